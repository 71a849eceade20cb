"""Dates that follow others at a distance, which leaves of twenty people would only approach."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from harmonize.core.rows import Array
from harmonize.data.crowd import CROWD
from harmonize.mechanisms.synthesis.columns import Column, blur, first_rows

PLACEHOLDER = 0.05  # of the rows: a date that more share, such as 9999-12-31, follows no other


def starts_of(column: Column, dates: Sequence[Column]) -> list[Column]:
    """The dates from which this one's distance varies less than it does itself, the best last."""
    own = _ordinary(column)
    limit = _spread(own, column.persons)
    spreads = {date: _spread(own - _ordinary(date), column.persons) for date in dates}
    return sorted((date for date in dates if spreads[date] < limit), key=lambda d: -spreads[d])


def after(
    start: Column, starts: Array, column: Column, drawn: Array, donors: Array, rng: Generator
) -> Array:
    """The synthetic start plus the donor's own span, blurred, wherever there are both.

    It leaves the column's range only where no span would reach it.
    """
    step = min(start.step, column.step)
    spans = blur((_ordinary(column) - _ordinary(start)) / step, column.persons, donors, rng) * step
    known = ~np.isnan(starts + spans) & ~np.isin(starts, _placeholders(start))
    if not known.any():
        return drawn
    starts, spans, moved = starts[known], spans[known], drawn.copy()
    within = np.clip(starts + spans, drawn[known].min(), drawn[known].max())
    moved[known] = np.clip(within, starts + spans.min(), starts + spans.max())
    return moved


def _placeholders(column: Column) -> Array:
    """The first and the last date, if many rows share them."""
    ends = np.array([np.fmin.reduce(column.values), np.fmax.reduce(column.values)])
    return ends[(column.values == ends[:, None]).mean(1) > PLACEHOLDER]


def _ordinary(column: Column) -> Array:
    return np.where(np.isin(column.values, _placeholders(column)), np.nan, column.values)


def _spread(x: Array, persons: Array) -> float:
    x = x[first_rows(persons, ~np.isnan(x))]
    return float(np.abs(x - np.median(x)).mean()) if len(x) >= 2 * CROWD else np.inf
