"""Plain sentences on the columns that collapsed in a release, and the relations that broke."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from harmonize.audit.columns import Column
from harmonize.core.rows import Array
from harmonize.data.crowd import CROWD
from harmonize.data.rules import Rule, Sheet, columns_in
from harmonize.data.tables.coders import WITHHELD
from harmonize.data.tables.spelling import counted

SHRUNK = 0.5  # of a column's standard deviation
MOVED = 0.15  # a distance between columns, or a change of a correlation
SHARE = 0.05  # a change in the share of rows that have a gap, or a zero
IMPOSSIBLE = 0.02  # of the published rows
SLIPS = 0.005  # of the raw rows, in which two columns may be out of order by mistake
EXAMPLES = 5  # sentences of each kind on relations

Found = tuple[float, str]  # how bad, and the sentence


def broken_rules(
    table: pd.DataFrame, learned: Iterable[Rule], given: Mapping[str, Rule]
) -> tuple[int, list[str]]:
    """How many rows break a rule, and which rules. A withheld value breaks none.

    A learned rule is named by its columns alone, since its threshold may be one person's number.
    """
    named = defaultdict(list, {f"your rule “{text}”": [rule] for text, rule in given.items()})
    for rule in learned:
        names = ", ".join(f"“{name}”" for name in sorted(columns_in(rule), key=str))
        named[f"a rule that every raw row obeys, on {names}"].append(rule)
    sheet, withheld, found = Sheet(table), table.isin([WITHHELD]), []
    wrong = np.zeros(len(table), bool)
    for name, rules in named.items():
        rows = sheet.broken(rules) & ~withheld[columns_in(rules[0])].to_numpy().any(1)
        wrong |= rows
        if count := int(rows.sum()):
            found.append((count, f"{counted(count, 'published row')} broke {name}."))
    return int(wrong.sum()), _worst(found, "broken rules")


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
    orders = filter(None, (_order(high, low) for high, low in permutations(columns, 2)))
    sentences += _worst(orders, "pairs of columns that are out of order")
    moved = _correlations(columns, before, after, chance)
    return sentences + _worst(moved, "pairs of columns that are correlated otherwise")


def _worst(found: Iterable[Found], kind: str) -> list[str]:
    worst = [sentence for _, sentence in sorted(found, reverse=True)]
    more = len(worst[EXAMPLES:])
    return worst[:EXAMPLES] + ([f"Further {kind}: {more:,}."] if more else [])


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


def _order(high: Column, low: Column) -> Found | None:
    """An order that a few slips in the raw rows keep from being a rule, and the release breaks."""
    if high.kind != low.kind or high.kind == "category":
        return None
    slips = np.count_nonzero(high.before < low.before)
    if not 0 < slips <= SLIPS * (ordered := np.count_nonzero(high.before >= low.before)):
        return None
    if (share := float(np.mean(high.after < low.after))) <= IMPOSSIBLE + CROWD / ordered:
        return None
    word = "precedes" if high.kind == "date" else "is below"
    where = f"{share:.0%} of the published rows, and in almost no raw row"
    return share, f"“{high.name}” {word} “{low.name}” in {where}."


def _correlations(
    columns: Sequence[Column], before: Array, after: Array, chance: float
) -> Iterator[Found]:
    change = np.triu(np.abs(after - before), 1)
    for i, j in np.argwhere(change > MOVED + 2 * chance):
        names = f"“{columns[i].term[0]}” and “{columns[j].term[0]}”"
        moved = f"from {before[i, j]:+.2f} to {after[i, j]:+.2f}"
        yield change[i, j], f"The correlation of {names} went {moved}."
