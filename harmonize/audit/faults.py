"""Plain sentences on the columns that collapsed in a release, and the relations that broke."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from harmonize.audit.columns import CROWD, Column
from harmonize.core.rows import Array

SHRUNK = 0.5  # of a column's standard deviation
MOVED = 0.15  # a distance between columns, or a change of a correlation
SHARE = 0.05  # a change in the share of rows that have a gap, or a zero
IMPOSSIBLE = 0.02  # of the published rows
EXAMPLES = 5  # sentences of each kind on relations

Found = tuple[float, str]  # how bad, and the sentence


def faults(columns: Sequence[Column], before: Array, after: Array, people: int) -> list[str]:
    """`before` and `after` are the correlations of the columns' terms.

    Each limit is widened by what chance alone does to a table of so many people.
    """
    chance = 2 / people**0.5
    sentences = [
        f"“{column.name}” {'; '.join(found)}."
        for column in columns
        if (found := list(_in_column(column, chance)))
    ]
    pairs = list(combinations(columns, 2))
    kinds = {
        "out of order": (_order(a, b) for a, b in pairs),
        "in combinations that do not occur": (_combination(a, b, chance) for a, b in pairs),
        "correlated otherwise": _correlations(columns, before, after, chance),
    }
    for kind, candidates in kinds.items():
        worst = sorted(filter(None, candidates), reverse=True)
        sentences += [sentence for _, sentence in worst[:EXAMPLES]]
        if more := len(worst[EXAMPLES:]):
            sentences.append(f"Further pairs of columns that are {kind}: {more:,}.")
    return sentences


def _in_column(column: Column, chance: float) -> Iterator[str]:
    found = column.compared
    before, after = found.before, found.after
    if column.kind == "category":
        a, b = (column.shares(x)[:-2] for x in (column.before, column.after))
        lost = (b == 0) & (a >= 0.01)
        if lost.any():
            yield f"lost {lost.sum()} of its categories, which held {a[lost].sum():.0%} of the rows"
        elif found.distance > MOVED + chance * len(a) ** 0.5 / 2:
            yield f"changed: {found.distance:.0%} of its rows would have to change category"
    else:
        local = chance / (1 - before.gaps) ** 0.5
        if after.deviation < (SHRUNK - local) * before.deviation or (
            after.deviation == 0 < before.deviation
        ):
            yield f"collapsed to {after.deviation / before.deviation:.0%} of its standard deviation"
        elif found.distance > MOVED + local:
            yield f"changed shape, by a Kolmogorov–Smirnov distance of {found.distance:.2f}"
        zeros = [np.mean(x == 0) for x in (column.before, column.after)]
        if column.kind == "number" and zeros[0] - zeros[1] > SHARE + chance:
            yield f"was zero in {zeros[0]:.0%} of the rows, and is now in {zeros[1]:.0%}"
        low, high = np.nanmin(column.before), np.nanmax(column.before)
        if (beyond := np.mean((column.after < low) | (column.after > high))) > IMPOSSIBLE + chance:
            yield f"lies outside its raw range in {beyond:.0%} of the rows"
    if abs(before.gaps - after.gaps) > SHARE + chance:
        yield f"was empty in {before.gaps:.0%} of the rows, and is now in {after.gaps:.0%}"


def _order(a: Column, b: Column) -> Found | None:
    """One column that is never below another in the raw rows, and often is in the release."""
    if a.kind != b.kind or a.kind == "category":
        return None
    for high, low in ((a, b), (b, a)):
        wrong = np.count_nonzero(high.before < low.before)
        if wrong > 0.005 * len(a.before):
            continue
        both = np.count_nonzero(high.before >= low.before) + wrong
        share = float(np.mean(high.after < low.after))
        if both >= 2 * CROWD and wrong <= 0.005 * both and share > IMPOSSIBLE + CROWD / both:
            word = "precedes" if a.kind == "date" else "is below"
            return share, (
                f"“{high.name}” {word} “{low.name}” in {share:.0%} of the published rows, and in "
                f"{'almost ' if wrong else ''}no raw row."
            )
    return None


def _combination(a: Column, b: Column, chance: float) -> Found | None:
    """Two common categories that meet in the release, and in no raw row."""
    if a.kind != "category" or b.kind != "category":
        return None
    width = len(b.categories) + 2
    raw = a.codes(a.before) * width + b.codes(b.before)
    published = a.codes(a.after) * width + b.codes(b.after)
    common = (a.after < len(a.categories)) & (b.after < len(b.categories))
    share = float(np.mean(common & ~np.isin(published, raw)))
    if share <= IMPOSSIBLE:
        return None
    # Good and Turing: fresh people would bring new pairs about as often as a pair has one holder.
    expected = np.mean(pd.Series(a.persons).groupby(raw).transform("nunique") == 1)
    if share <= IMPOSSIBLE + 2 * expected + chance / 2:
        return None
    return share, (
        f"{share:.0%} of the published rows have a “{a.name}” and a “{b.name}” that never go "
        "together in the raw rows."
    )


def _correlations(
    columns: Sequence[Column], before: Array, after: Array, chance: float
) -> Iterator[Found]:
    change = np.triu(np.abs(after - before), 1)
    for i, j in np.argwhere(change > MOVED + 2 * chance):
        names = f"“{columns[i].term[0]}” and “{columns[j].term[0]}”"
        moved = f"from {before[i, j]:+.2f} to {after[i, j]:+.2f}"
        yield change[i, j], f"The correlation of {names} went {moved}."
