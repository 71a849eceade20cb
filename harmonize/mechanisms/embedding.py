"""The space in which rows are near or far: their features and their utility probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonize.core.rows import Array
from harmonize.mechanisms.posteriors import principal_axes

AXES = 48  # features count through at most so many principal components
CLEAR = 0.35  # the variance of the probabilities of a balanced label that is easy to predict
MAX_BOOST = 25.0  # of the weight of a class that is rare or hard to predict
HARMLESS = 0.02  # of balanced accuracy, lost by always naming the likeliest class


@dataclass(frozen=True)
class Utility:
    """One utility label's part of the space."""

    columns: slice
    scales: Array
    rates: Array
    corners: Array | None  # if each centre stands for one class: its place on that class's axis


@dataclass(frozen=True)
class Embedding:
    """Features have a total variance of 1, and a wrong utility label costs at least its weight."""

    variance: float
    axes: Array
    utilities: list[Utility]

    @classmethod
    def fit(
        cls, X: Array, shares: Sequence[Array], weights: Sequence[float], decide: bool, focus: float
    ) -> Self:
        """Rare and faint classes are boosted, and left undecided if they would seldom win.

        With a `focus`, all but the first label count for 1 − `focus`. That label's point is then
        P(u | x) / P(u), and its corners are equally far out, so that the mean distance is linear
        in the balanced accuracy of naming each row's corner.
        """
        variance = max(float(X.var(0).sum()), 1e-6)
        axes = principal_axes(X, AXES) * (1 - focus) ** 0.5 / variance**0.5
        utilities, end = list[Utility](), axes.shape[1]
        for p, weight in zip(shares, weights, strict=True):
            rates = p.mean(0) + 1e-6
            rarity = np.minimum(1 / rates / len(rates), MAX_BOOST)
            faintness = max(CLEAR / (float(p.var(0) @ rarity) + 1e-9), 1)
            scales = np.sqrt(weight / 2 * np.clip(rarity * faintness, 1, MAX_BOOST))
            recalls = p / rates / len(rates)
            lost = recalls.max(1).mean() - recalls[np.arange(len(p)), p.argmax(1)].mean()
            if utilities:
                scales *= (1 - focus) ** 0.5
            corners = scales if decide and scales.all() and lost < HARMLESS else None
            if focus and weight and not utilities:
                corners = np.full(len(rates), np.sqrt(weight / 2 * min(faintness**0.5, MAX_BOOST)))
                scales = corners * rarity
            columns = slice(end, end := end + len(rates))
            utilities.append(Utility(columns, scales, rates, corners))
        return cls(variance, axes, utilities)

    def __call__(self, X: Array, shares: Sequence[Array]) -> Array:
        blocks = [p * utility.scales for p, utility in zip(shares, self.utilities, strict=True)]
        return np.hstack([X @ self.axes, *blocks], dtype=np.float32)

    def apart(self, points: Array) -> Array:
        """Points with their classes set far apart, so that every class gets a first centre."""
        blocks = [points]
        for u in self.utilities:
            leaning = (points[:, u.columns] / (u.scales * u.rates + 1e-9)).argmax(1)
            blocks.append(3 * u.scales.min() * np.eye(len(u.rates))[leaning])
        return np.hstack(blocks, dtype=np.float32)

    def decide(self, centres: Array) -> Array:
        """Give each centre one class of each decided label."""
        for u in self.utilities:
            if u.corners is not None:
                classes = (centres[:, u.columns] / u.corners).argmax(1)
                centres[:, u.columns] = np.diag(u.corners)[classes]
        return centres

    def lift(self, coefficients: Array, weights: Sequence[float]) -> Array:
        """Coefficients on points, as they are stored: on x / √variance and on √(weight / 2) · p."""
        coefficients = coefficients.astype(float)
        blocks = [self.variance**0.5 * self.axes @ coefficients[: self.axes.shape[1]]]
        for u, weight in zip(self.utilities, weights, strict=True):
            blocks.append(u.scales[:, None] / ((weight / 2) ** 0.5 or 1) * coefficients[u.columns])
        return np.vstack([*blocks, coefficients[self.utilities[-1].columns.stop :]])
