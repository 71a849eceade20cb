"""Published methods that ours are measured against. docs/leaderboard.md has the references."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from harmonize.common.classifiers import probabilities
from harmonize.core.mechanism import Context, Dial, Mechanism
from harmonize.core.networks import one_hot
from harmonize.core.rows import Array
from harmonize.mechanisms.baselines import require
from harmonize.mechanisms.posteriors import fit_posteriors
from harmonize.mechanisms.reuse import once

GAMMAS = (0.999, 0.99, 0.97, 0.95, 0.92, 0.87, 0.8, 0.72, 0.65, 0.55, 0.4, 0.2)  # that FARE tries
HIGHEST_PRICE = 20.0  # that the threshold tries
CUTS = 64  # quantiles of a column at which FARE may split it
LEVELS = np.linspace(0, 1, 201)  # of the quantiles that a repair matches


class Centres(Mechanism):
    """A mechanism that publishes one row for each cell: the mean of the rows that fell in it."""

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

    Without a `gamma` it searches, as its authors do, over γ and the number of leaves: for the most
    useful tree that is expected to leak at most `budget` above guessing, in balanced accuracy.
    """

    dial = Dial("budget", (0.03, 0.045, 0.06, 0.085, 0.1))

    budget: float = 0.04
    gamma: float | None = None
    leaves: int = 200
    min_leaf: int = 100

    def check_parameters(self) -> None:
        require(self, "budget", 0, 1)
        require(self, "leaves", 1)
        require(self, "min_leaf", 1)
        if self.gamma is not None:
            require(self, "gamma", 0, 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        gammas = GAMMAS if self.gamma is None else [self.gamma]
        trees = once(_grow, X, private, utility, gammas, self.leaves, self.min_leaf)
        self.splits_ = trees[0]
        if self.gamma is None:
            pruned = [tree[:size] for tree in trees for size in range(len(tree) + 1)]
            leak, use = once(_prospects, trees, X, private, utility, context.own.features).T
            self.splits_ = pruned[np.where(leak <= self.budget + 1e-9, use, -1).argmax()]
        return self._average(X, self.assign(X), len(self.splits_) + 1)

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        *_, cells = _descend(self.splits_, X)
        return cells


def _grow(
    X: Array, private: Array, utility: Array, gammas: Sequence[float], leaves: int, min_leaf: int
) -> list[Array]:
    """A tree for each γ. Row i of a tree is the leaf, column and cut that give leaf i + 1."""
    quantiles = [np.unique(np.quantile(x, np.arange(1, CUTS) / CUTS, method="lower")) for x in X.T]
    columns = np.repeat(np.arange(len(quantiles)), list(map(len, quantiles)))
    below = (X[:, columns] <= (cuts := np.concatenate(quantiles))).astype(np.float32, order="C")
    classes = np.hstack([one_hot(utility), one_hot(private)])

    def best_split(rows: Array, gamma: float) -> tuple[float, int]:
        """n·Gini is n − Σ counts² / n, and the first term is the same before and after."""
        weights = np.where(np.arange(classes.shape[1]) <= utility.max(), 1, 0) - gamma
        left, both = (below[rows].T @ classes[rows]).astype(float), classes[rows].sum(0)
        sides = np.array([left, both - left])
        sizes = sides.sum(2) / 2  # each row has two labels
        gains = (sides**2 @ weights / sizes.clip(1)).sum(0) - both**2 @ weights / rows.sum()
        gains[sizes.min(0) < min_leaf] = 0
        return gains.max(), gains.argmax()

    def tree(gamma: float) -> Array:
        cells, splits = np.zeros(len(X), np.int64), []
        best = {0: best_split(cells == 0, gamma)}
        while len(best) < leaves and max(best.values())[0] > 1e-9:
            leaf, (_, cut) = max(best.items(), key=lambda item: item[1][0])
            cells[(cells == leaf) & (below[:, cut] == 0)] = new = len(best)
            splits.append((leaf, columns[cut], cuts[cut]))
            best |= {part: best_split(cells == part, gamma) for part in (leaf, new)}
        return np.array(splits, float).reshape(-1, 3)

    return [tree(gamma) for gamma in gammas]


def _descend(tree: Array, X: Array) -> Iterator[Array]:
    """Each row's leaf, before the first split and after each."""
    yield (cells := np.zeros(len(X), np.int64))
    for new, (leaf, column, cut) in enumerate(tree, 1):
        yield (cells := np.where((cells == leaf) & (X[:, int(column)] > cut), new, cells))


def _prospects(trees: list[Array], X: Array, private: Array, utility: Array, own: Array) -> Array:
    """The leak and the utility, above guessing, that each tree promises at each size."""
    rows = np.vstack([X, own])
    chances = [probabilities(network, rows) for network in fit_posteriors(X, [private, utility])]
    return np.array([[_edge(c, p) for p in chances] for t in trees for c in _descend(t, rows)])


def _edge(cells: Array, chances: Array) -> float:
    """The best rule's balanced accuracy above guessing, given each row's chance of each class."""
    recalls = [np.bincount(cells, p) / p.sum() for p in chances.T if p.any()]
    return (np.max(recalls, axis=0).sum() - 1) / len(recalls)


@dataclass(repr=False, eq=False)
class Threshold(Centres, name="threshold"):
    """Menon and Williamson's optimal fair classifier (2018), published as its classes' mean rows.

    With two classes it is one bit: whether the utility's posterior exceeds a price times the
    secret's, each centred and divided by its label's variance. The price is the least at which it
    is expected to leak at most `budget` above guessing, in balanced accuracy. With more classes,
    which the original lacks, each pays for the secret classes that it would favour.
    """

    dial = Dial("budget", (0.025, 0.035, 0.045, 0.08, 0.092))

    budget: float = 0.04

    def check_parameters(self) -> None:
        require(self, "budget", 0, 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        self.private_, self.utility_ = fit_posteriors(X, [private, utility])
        self.private_rates_, self.utility_rates_ = (
            np.bincount(labels).clip(1) / len(X) for labels in (private, utility)
        )
        secret, useful = self._ratios(np.vstack([X, context.own.features]))
        chances = np.vstack([one_hot(private), secret[len(X) :] * self.private_rates_])

        def recalls(decisions: Array) -> Array:
            """Each decision's rate in each secret class."""
            counts = chances.T @ np.eye(useful.shape[1])[decisions]
            return counts / chances.sum(0).clip(1e-9)[:, None]

        favours = (unpriced := recalls(useful.argmax(1))) - unpriced.mean(0)
        favours /= 2 * np.abs(favours).max() or 1
        cost, low, high = secret @ favours, 0.0, HIGHEST_PRICE
        for _ in range(40):  # by bisection; too high a price leaks the secret the other way round
            price = (low + high) / 2
            decisions = (useful - price * cost).argmax(1)
            same_way = np.vdot(recalls(decisions), favours) > 0
            leaks = same_way and _edge(decisions, chances) > self.budget
            low, high = (price, high) if leaks else (low, price)
        self.prices_ = high * favours
        return self._average(X, self.assign(X), useful.shape[1])

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        secret, useful = self._ratios(X)
        return (useful - secret @ self.prices_).argmax(1)

    def _ratios(self, X: Array) -> tuple[Array, Array]:
        """Each class's posterior over its share. Of two, the difference is (η − π) / (π(1 − π))."""
        secret, useful = (probabilities(n, X.astype(float)) for n in (self.private_, self.utility_))
        useful[:, 0] += 1e-6 * X.sum(1)  # parts the rows that tie, where the original tosses a coin
        return secret / self.private_rates_, useful / self.utility_rates_


@dataclass(repr=False, eq=False)
class Repair(Mechanism, name="repair"):
    """Feldman et al.'s geometric repair (KDD 2015), which gives the classes equal columns.

    A value keeps its rank within its secret class, and moves `strength` of the way to the median of
    the classes' quantiles at that rank. The original knows each row's class; here it is predicted.
    """

    dial = Dial("strength", (1.0, 0.9, 0.75, 0.5, 0.25))

    strength: float = 1.0

    def check_parameters(self) -> None:
        require(self, "strength", 0, 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        [self.private_] = fit_posteriors(X, [private])
        self.rates_ = np.bincount(private).clip(1) / len(X)
        guessed = self._guess(X)
        self.classes_ = np.unique(guessed)
        self.quantiles_ = np.array([np.quantile(X[guessed == c], LEVELS, 0) for c in self.classes_])
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        guessed, middle, moved = self._guess(X), np.median(self.quantiles_, 0), X.astype("f4")
        for c, quantiles in zip(self.classes_, self.quantiles_, strict=True):
            for column, (own, common) in enumerate(zip(quantiles.T, middle.T, strict=True)):
                x, (values, ties) = X[guessed == c, column], np.unique(own, return_inverse=True)
                ranks = np.bincount(ties, LEVELS) / np.bincount(ties)  # equal values share a rank
                target = np.interp(np.interp(x, values, ranks), LEVELS, common)
                moved[guessed == c, column] = x + self.strength * (target - x)
        return moved

    def _guess(self, X: Array) -> Array:
        return (probabilities(self.private_, X) / self.rates_).argmax(1)


@dataclass(repr=False, eq=False)
class Microaggregation(Centres, name="microaggregation"):
    """Domingo-Ferrer and Torra's MDAV (2005): at least `k` of the group's rows share each mean.

    The row furthest from the mean of those left takes its nearest k − 1; then the row furthest from
    that one does. The original stops there, and cannot place a new row. Here every row goes to the
    nearest centre, and centres are closed, emptiest first, until each has `k` rows again.
    """

    several_secrets = True
    dial = Dial("k", (1600, 1200, 800, 300, 100))

    k: int = 50

    def check_parameters(self) -> None:
        require(self, "k", 1)

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        left = own = context.own.features
        centres, anchor = list[Array](), own.mean(0)
        while len(left) >= 2 * self.k:
            far = left[np.square(left - anchor).sum(1).argmax()]
            order = np.square(left - far).sum(1).argsort(kind="stable")
            centres.append(left[order[: self.k]].mean(0))
            left = left[order[self.k :]]
            anchor = far if len(centres) % 2 and len(left) >= 2 * self.k else left.mean(0)
        self.centres_ = np.array([*centres, left.mean(0)], float)
        while True:
            sizes = np.bincount(cells := self.assign(own), minlength=len(self.centres_))
            if sizes.min() >= min(self.k, len(own)):
                return self._average(own, cells, len(sizes))
            self.centres_ = np.delete(self.centres_, sizes.argmin(), 0)

    def assign(self, X: Array, persons: Array | None = None) -> Array:
        return pairwise_distances_argmin(X.astype(float), self.centres_)
