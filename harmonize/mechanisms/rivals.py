"""Published methods that ours are measured against. docs/leaderboard.md has the references."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonize.common.classifiers import fit_classifiers, probabilities
from harmonize.common.errors import InputError
from harmonize.common.metrics import accuracies
from harmonize.core.mechanism import Context, Dial, Mechanism
from harmonize.core.networks import one_hot
from harmonize.core.rows import Array

CUTS = 64  # quantiles of a column at which FARE may split it
PRICES = np.tan(np.linspace(0, 1.5, 301))  # that the threshold tries


def require(mechanism: Mechanism, key: str, least: float, most: float = np.inf) -> None:
    """Refuse a parameter that is not a finite number within these limits."""
    value = mechanism.get_params()[key]
    if not (least <= value <= most and np.isfinite(value)):
        limits = f"between {least} and {most}" if most < np.inf else f"{least} or more"
        raise InputError(f"`{key}` of {mechanism.name} must be {limits}, not {value}.")


class Centres(Mechanism):
    """A mechanism that publishes one row for each cell: the mean of the rows that it learned from."""

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return self.rows_[self.assign(X, persons)]

    def _average(self, X: Array, cells: Array, count: int) -> Self:
        """An empty cell gets the mean of all the rows."""
        members = (X[cells == cell] for cell in range(count))
        self.rows_ = np.array([(rows if len(rows) else X).mean(0) for rows in members])
        return self


@dataclass(repr=False, eq=False)
class FARE(Centres, name="fare"):
    """Jovanović, Balunović, Dimitrov and Vechev's fair tree (ICML 2023), grown best split first.

    It lowers (1 − γ)·Gini(utility) + γ·(0.5 − Gini(secret)), so a split gains by sorting the
    utility's classes and loses by sorting the secret's. The original publishes a leaf's median and
    can split categories into any two sets; this one publishes the mean and splits off one.
    """

    dial = Dial("gamma", (0.97, 0.9, 0.8, 0.65, 0.4))

    gamma: float = 0.85
    leaves: int = 200
    min_leaf: int = 100

    def check_parameters(self) -> None:
        require(self, "gamma", 0, 1)
        require(self, "leaves", 1)
        require(self, "min_leaf", 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        cuts = [np.unique(np.quantile(x, np.arange(1, CUTS) / CUTS, method="lower")) for x in X.T]
        columns = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
        below = (X[:, columns] <= np.concatenate(cuts)).astype(np.float32)
        classes = np.hstack([one_hot(utility), one_hot(private)])
        weights = np.where(np.arange(classes.shape[1]) <= utility.max(), 1, 0) - self.gamma

        def best_split(rows: Array) -> tuple[float, int]:
            """n·Gini is n − Σ counts² / n, and the first term is the same before and after."""
            left, both = (below[rows].T @ classes[rows]).astype(float), classes[rows].sum(0)
            sides = np.array([left, both - left])
            sizes = sides.sum(2) / 2  # each row has two labels
            gains = (sides**2 @ weights / sizes.clip(1)).sum(0) - both**2 @ weights / rows.sum()
            gains[sizes.min(0) < self.min_leaf] = 0
            return gains.max(), gains.argmax()

        cells, splits = np.zeros(len(X), np.int64), []
        best = {0: best_split(cells == 0)}
        while len(best) < self.leaves:
            leaf = max(best, key=lambda leaf: best[leaf][0])
            gain, cut = best[leaf]
            if gain < 1e-9:
                break
            cells[(cells == leaf) & (below[:, cut] == 0)] = new = len(best)
            splits.append((leaf, columns[cut], np.concatenate(cuts)[cut]))
            best |= {part: best_split(cells == part) for part in (leaf, new)}
        self.splits_ = np.array(splits, float).reshape(-1, 3)
        return self._average(X, cells, len(best))

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        cells = np.zeros(len(X), np.int64)
        for new, (leaf, column, cut) in enumerate(self.splits_, 1):
            cells[(cells == leaf) & (X[:, int(column)] > cut)] = new
        return cells


@dataclass(repr=False, eq=False)
class Threshold(Centres, name="threshold"):
    """Menon and Williamson's optimal fair classifier (2018), published as its classes' mean rows.

    With two classes it is one bit: whether the utility's posterior exceeds a price times the
    secret's, each centred and divided by its label's variance. The price is the least at which the
    rows it learns from leak no more than `budget` above guessing, in balanced accuracy. With more
    classes, which the original lacks, each pays for the secret classes that it would favour.
    """

    dial = Dial("budget", (0.03, 0.04, 0.047, 0.085, 0.095))

    budget: float = 0.04

    def check_parameters(self) -> None:
        require(self, "budget", 0, 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        self.private_, self.utility_ = fit_classifiers([X, X], [private, utility], context.seed)
        self.private_rates_, self.utility_rates_ = (
            np.bincount(labels).clip(1) / len(X) for labels in (private, utility)
        )
        secret, useful = self._ratios(X)
        favours = one_hot(private).T @ np.eye(useful.shape[1])[useful.argmax(1)]
        favours /= len(X) * self.private_rates_[:, None]  # each decision's rate, by secret class
        favours -= favours.mean(0)
        favours /= 2 * np.abs(favours).max() or 1
        cost, guess = secret @ favours, 1 / len(favours)
        decisions = ((useful - price * cost).argmax(1) for price in PRICES)
        leaks = np.array([accuracies(private, cells)["leak_balanced"] for cells in decisions])
        self.prices_ = PRICES[leaks.clip(guess + self.budget).argmin()] * favours
        return self._average(X, self.assign(X), useful.shape[1])

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        secret, useful = self._ratios(X)
        return (useful - secret @ self.prices_).argmax(1)

    def _ratios(self, X: Array) -> tuple[Array, Array]:
        """Each class's posterior over its share. Of two, the difference is (η − π) / (π(1 − π))."""
        return (
            probabilities(self.private_, X) / self.private_rates_,
            probabilities(self.utility_, X) / self.utility_rates_,
        )
