"""Publish groups' tables so that each keeps one label predictable and another hidden.

The names in `__all__` are the stable API. They are imported on first use, to keep start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from harmonize.errors import InputError

if TYPE_CHECKING:
    from harmonize.study.api import Result, apply, check, run

__all__ = ["InputError", "Result", "apply", "check", "run"]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(import_module("harmonize.study.api"), name)
    raise AttributeError(f"module 'harmonize' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
