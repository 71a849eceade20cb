"""Relations that hold in every real row, and that leaves of twenty people would only approach."""

from collections.abc import Mapping, Sequence

import numpy as np

from harmonize.core.rows import Array
from harmonize.data.tables.coders import WITHHELD
from harmonize.mechanisms.synthesis.columns import (
    CROWD,
    Categories,
    Column,
    Numbers,
    blur,
    first_rows,
)

RULE = 0.9  # of the rows, whose category must settle another column for that to be a rule
SLIPS = 0.01  # of the rows, in which two dates may be out of order by mistake
PLACEHOLDER = 0.05  # of the rows: a date that more share, such as 9999-12-31, follows no other


def follow_rule(column: Column, donors: Mapping[Column, Array], drawn: Array) -> Array:
    """The donors `drawn`, except that a town's donor gives the region too.

    That tells nothing of the donor: everyone in the town, ten people or more, has that region.
    """
    values = np.nan_to_num(column.values, nan=np.inf)
    for other, theirs in donors.items():
        if not isinstance(other, Categories):
            continue
        example = np.zeros(len(other.names) + 1)
        example[other.codes] = values
        mixed = np.bincount(other.codes, values != example[other.codes]) > 0
        named = np.array([False, *(name != WITHHELD for name in other.names)])
        eligible = other.usable & named[other.codes]
        settled = eligible & ~mixed[other.codes] & column.usable
        if settled.sum() > RULE * eligible.sum() and values[settled].min() < values[settled].max():
            return np.where(settled[theirs], theirs, drawn)
    return drawn


def keep_order(
    columns: Sequence[Numbers],
    donors: Mapping[Column, Array],
    values: dict[Column, Array],
    rng: np.random.Generator,
) -> None:
    """Mend `values`, so that an end keeps its distance from its start and a part fits its whole."""
    for i, column in enumerate(columns):
        alike = [other for other in columns[:i] if other.is_date == column.is_date]
        for start in _starts(column, alike) if column.is_date else ():
            values[column] = _after(start, column, donors[column], values, rng)
        for other in alike:
            if sign := _order(column, other):
                wrong = sign * (values[column] - values[other]) < 0
                values[column][wrong] = values[other][wrong]


def _order(column: Numbers, other: Numbers) -> int:
    """1 if `column` is never below `other`, −1 if it is never above, and otherwise 0."""
    for rows in (slice(1000), slice(None)):  # most pairs are settled by a glance
        gap = column.values[rows] - other.values[rows]
        below, above = np.count_nonzero(gap < 0), np.count_nonzero(gap > 0)
        if min(below, above) > column.is_date * SLIPS * len(column.values):
            return 0
    if min(below, above) > SLIPS * (below + above):
        return 0
    if not column.is_date and np.nansum(other.values % 1) and not np.nansum(column.values % 1):
        return 0  # whole numbers stay whole
    enough = len(first_rows(column.persons, ~np.isnan(gap))) >= 2 * CROWD
    return enough * (-1 if below > above else 1)


def _starts(column: Numbers, dates: Sequence[Numbers]) -> list[Numbers]:
    """The dates from which this one's distance varies less than it does itself, the best last."""
    own = _ordinary(column)
    limit = _spread(own, column.persons)
    spreads = {date: _spread(own - _ordinary(date), column.persons) for date in dates}
    return sorted((date for date in dates if spreads[date] < limit), key=lambda d: -spreads[d])


def _after(
    start: Numbers,
    column: Numbers,
    donors: Array,
    values: Mapping[Column, Array],
    rng: np.random.Generator,
) -> Array:
    """The synthetic start plus the donor's own span, blurred, wherever there are both.

    It leaves the column's range only where no span would reach it.
    """
    step, drawn = min(start.step, column.step), values[column]
    spans = blur((_ordinary(column) - _ordinary(start)) / step, column.persons, donors, rng) * step
    known = ~np.isnan(values[start] + spans) & ~np.isin(values[start], _placeholders(start))
    if not known.any():
        return drawn
    starts, spans, moved = values[start][known], spans[known], drawn.copy()
    within = np.clip(starts + spans, drawn[known].min(), drawn[known].max())
    moved[known] = np.clip(within, starts + spans.min(), starts + spans.max())
    return moved


def _placeholders(column: Numbers) -> Array:
    """The first and the last date, if many rows share them."""
    ends = np.array([np.fmin.reduce(column.values), np.fmax.reduce(column.values)])
    return ends[(column.values == ends[:, None]).mean(1) > PLACEHOLDER]


def _ordinary(column: Numbers) -> Array:
    return np.where(np.isin(column.values, _placeholders(column)), np.nan, column.values)


def _spread(x: Array, persons: Array) -> float:
    x = x[first_rows(persons, ~np.isnan(x))]
    return float(np.abs(x - np.median(x)).mean()) if len(x) >= 2 * CROWD else np.inf
