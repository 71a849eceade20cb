"""A column before and after a release, described without any one person's value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from harmonize.audit.fidelity import ks_distance
from harmonize.core.rows import Array

CROWD = 10  # people: no figure rests on fewer
QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
SHOWN = 5  # categories of a column


@dataclass(frozen=True)
class Summary:
    """One side of a column. Dates are in days since 1970; what cannot be shown is NaN or empty."""

    gaps: float
    mean: float = np.nan
    deviation: float = np.nan
    quantiles: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()  # of `Compared.categories`


@dataclass(frozen=True)
class Compared:
    name: str
    kind: str  # "number", "date" or "category"
    distance: float  # Kolmogorov–Smirnov; for categories, the share of rows that changed hands
    categories: list[str]
    before: Summary
    after: Summary
    centres: tuple[str, str]  # the two medians as text, or empty


@dataclass(frozen=True, eq=False)
class Column:
    """A column's raw and published values as numbers, with NaN for a gap.

    A category is its place in `categories`, commonest first. All rare ones share the next number.
    """

    name: str
    kind: str
    before: Array
    after: Array
    persons: Array
    categories: list[str]

    @classmethod
    def of(cls, name: str, before: pd.Series, after: pd.Series, persons: Array) -> "Column":
        if before.dtype.kind in "iufM":
            kind = "date" if before.dtype.kind == "M" else "number"
            return cls(name, kind, _numbers(before), _numbers(after), persons, [])
        codes, names = pd.factorize(before)
        holders = pd.unique(persons * (len(names) + 1) + codes + 1) % (len(names) + 1)
        order = np.argsort(-np.bincount(codes + 1)[1:], kind="stable")
        common = [str(names[c]) for c in order[np.bincount(holders)[1:][order] >= CROWD]]
        return cls(
            name, "category", _places(before, common), _places(after, common), persons, common
        )

    @cached_property
    def shown(self) -> bool:
        """Whether enough people have a value for anything to be said of it."""
        if self.kind == "category":
            return bool(self.categories)
        return len(self._grid(self.before)) >= 2 * CROWD

    @cached_property
    def term(self) -> tuple[str, Array, Array]:
        """The column in a regression: its name, then its raw and its published numbers.

        A category is whether it is the commonest. A number is in raw standard deviations, with
        the mean for a gap.
        """
        if self.kind == "category":
            return f"{self.name} = {self.categories[0]}", self.before == 0, self.after == 0
        before, after = (
            (np.where(np.isnan(x), _mean(x), x) - _mean(self.before)) for x in self.cut
        )
        scale = self.compared.before.deviation or 1
        return self.name, before / scale, after / scale

    @cached_property
    def cut(self) -> list[Array]:
        """Both sides, each held between its tenth person from either end."""
        sides = [(x, self._grid(x)) for x in (self.before, self.after)]
        return [
            x.clip(grid[CROWD - 1], grid[-CROWD]) if len(grid) >= 2 * CROWD else x * np.nan
            for x, grid in sides
        ]

    @cached_property
    def compared(self) -> Compared:
        gaps = [float(np.isnan(x).mean()) for x in (self.before, self.after)]
        if self.kind == "category":
            a, b = (self.shares(x) for x in (self.before, self.after))
            shown = self.categories[:SHOWN]
            before = Summary(gaps[0], shares=tuple(a[: len(shown)].tolist()))
            after = Summary(gaps[1], shares=tuple(b[: len(shown)].tolist()))
            distance = float(np.abs(a - b).sum() / 2)
            return Compared(self.name, self.kind, distance, shown, before, after, ("", ""))
        before, after = map(self._summary, self.cut, gaps)
        a, b = (x[~np.isnan(x)] for x in (self.before, self.after))
        distance = ks_distance(a, b) if len(a) and len(b) else np.nan
        centres = self._centre(before), self._centre(after)
        return Compared(self.name, self.kind, distance, [], before, after, centres)

    def codes(self, x: Array) -> Array:
        """Categories as whole numbers: the common ones, then the rare ones, then gaps."""
        return np.nan_to_num(x, nan=len(self.categories) + 1).astype(int)

    def shares(self, x: Array) -> Array:
        return np.bincount(self.codes(x), minlength=len(self.categories) + 2) / len(x)

    def _grid(self, x: Array) -> Array:
        """One value of each person, in order."""
        known = ~np.isnan(x)
        return np.sort(x[known][~pd.Index(self.persons[known]).duplicated()])

    def _summary(self, x: Array, gaps: float) -> Summary:
        """A quantile is one person's value, so the mean of the ten people around it stands in."""
        if not len(grid := self._grid(x)):
            return Summary(gaps)
        x = x[~np.isnan(x)]
        points = np.quantile(x, QUANTILES)
        middles = (grid.searchsorted(points) + grid.searchsorted(points, "right")) // 2
        starts = np.clip(middles - CROWD // 2, 0, len(grid) - CROWD)
        quantiles = [grid[start : start + CROWD].mean() for start in starts]
        mean, *quantiles = (
            float(round(q) if self.kind == "date" else f"{q:.4g}") for q in (x.mean(), *quantiles)
        )
        return Summary(gaps, mean, float(f"{x.std() if np.ptp(x) else 0:.4g}"), tuple(quantiles))

    def _centre(self, summary: Summary) -> str:
        if not summary.quantiles:
            return ""
        median = summary.quantiles[len(QUANTILES) // 2]
        if self.kind == "date":
            return str(np.datetime64(int(median), "D").astype("datetime64[M]"))
        return f"{median:,.10g}"


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind not in "iufM":  # an empty column is published as text, "(withheld)"
        return np.full(len(column), np.nan)
    if column.dtype.kind == "M":
        return (column.to_numpy("datetime64[us]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return column.to_numpy(float, na_value=np.nan)


def _places(column: pd.Series, common: list[str]) -> Array:
    codes, names = pd.factorize(column)
    place = {name: i for i, name in enumerate(common)}
    return np.array([*(place.get(str(name), len(common)) for name in names), np.nan])[codes]


def _mean(x: Array) -> float:
    return float(np.nansum(x) / max(np.count_nonzero(~np.isnan(x)), 1))
