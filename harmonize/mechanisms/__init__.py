"""Sanitizers, all behind one protocol."""

from harmonize.mechanisms import baselines
from harmonize.mechanisms.adversarial import ALFR, UAEPUPET
from harmonize.mechanisms.base import MECHANISMS, Context, Mechanism
from harmonize.mechanisms.certified import Certified
from harmonize.mechanisms.lookalike import Lookalike

__all__ = [
    "ALFR",
    "MECHANISMS",
    "UAEPUPET",
    "Certified",
    "Context",
    "Lookalike",
    "Mechanism",
    "baselines",
]
