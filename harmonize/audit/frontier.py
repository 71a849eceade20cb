"""An estimate of the best utility that any mechanism can have at each leakage, for two classes."""

import numpy as np

from harmonize.common.classifiers import fit_classifiers, probabilities
from harmonize.common.errors import InputError
from harmonize.core.rows import Array

PRICES = np.tan(np.linspace(-1.55, 1.55, 311))


def frontier(
    eta_p: Array, eta_u: Array, private: Array, utility: Array, leaks: Array, balanced: bool = False
) -> Array:
    """The highest accuracy on `utility` at each of `leaks`, or NaN where nothing leaks so little.

    Whatever a mechanism releases, releasing the analyst's decision in its place is as useful and
    leaks no more. The best decisions at a price λ for leakage are 1[(η_u − ½) > λ · (η_p − ½)], so
    sweeping λ traces the frontier, as far as the posteriors η are right. In `balanced` accuracy,
    each label's share takes the place of its ½.
    """
    _require_two_classes(private, utility)
    half_p, half_u = (private.mean(), utility.mean()) if balanced else (0.5, 0.5)
    decisions = (eta_u - half_u) > PRICES[:, None] * (eta_p - half_p)
    agreement, accuracy = (
        np.average(decisions == y, 1, 1 / np.bincount(y)[y] if balanced else None)
        for y in (private, utility)
    )
    guessing = 0.5 if balanced else max(private.mean(), 1 - private.mean())
    leak = np.maximum(np.maximum(agreement, 1 - agreement), guessing)
    best = np.where(leak <= leaks[:, None], accuracy, -np.inf).max(1)
    return np.where(np.isfinite(best), best, np.nan)


def posteriors(known: Array, labels: tuple[Array, Array], rows: Array, seed: int) -> list[Array]:
    """η_p and η_u on `rows`, learned from the `known` rows and their two labels."""
    _require_two_classes(*labels)
    networks = fit_classifiers([known, known], labels, seed)
    return [1 - probabilities(network, rows)[:, 0] for network in networks]


def _require_two_classes(*labels: Array) -> None:
    if any(codes.max() > 1 for codes in labels):
        raise InputError("The frontier is estimated only for labels that have two classes.")
