"""An estimate of the best utility that any mechanism can have at each leakage, for two classes."""

import numpy as np

from harmonize.common.classifiers import fit_classifiers, probabilities
from harmonize.common.errors import InputError
from harmonize.core.rows import Array

PRICES = np.tan(np.linspace(-1.55, 1.55, 311))


def frontier(
    private_shares: Array, utility_shares: Array, private: Array, utility: Array, leaks: Array
) -> Array:
    """The highest accuracy on `utility` at each of `leaks`, or NaN where nothing leaks so little.

    Whatever a mechanism releases, releasing the analyst's decision in its place is as useful and
    leaks no more. The best decisions at a price λ for leakage are 1[(2η_u − 1) > λ · (2η_p − 1)],
    so sweeping λ traces the frontier, as far as the posteriors η are right.
    """
    _require_two_classes(private, utility)
    decisions = (2 * utility_shares - 1) > PRICES[:, None] * (2 * private_shares - 1)
    agreement = (decisions == private).mean(1)
    leak = np.maximum(np.maximum(agreement, 1 - agreement), max(private.mean(), 1 - private.mean()))
    accuracy = (decisions == utility).mean(1)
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
