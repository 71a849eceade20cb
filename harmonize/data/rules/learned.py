"""Find the rules that every row obeys, where chance cannot be the reason.

The evidence for a rule is minus the logarithm of the chance that unrelated columns would obey it.
It is about the number of people who would then break it. A person counts once, however many rows
they have.
"""

from collections.abc import Iterator
from itertools import permutations, product

import numpy as np
import pandas as pd
from scipy import sparse

from harmonize.core.rows import Array
from harmonize.data.crowd import CROWD, is_common
from harmonize.data.rules.conditions import Comparison, Condition, Equality, Rule, Sheet

EVIDENCE = 20
EDGE = 5 * CROWD  # rows just past a threshold, among which a crowd must differ from those before it
USUAL = 0.05  # of the rows: only a value that more hold may be found to sum up other columns
GLANCE = 200  # rows, which show most pairs of columns to be in no order
VALUES = 5000  # in all columns together, about which rules are sought: those that most rows hold
LEVELS = 100  # values, beyond which fractions that no category could settle are measurements
SUM_NUMBERS = 200_000  # among which sums are sought; what is found is checked on every row


def learn(table: pd.DataFrame, persons: Array | None) -> list[Rule]:
    persons = np.arange(len(table)) if persons is None else pd.factorize(persons)[0]
    sheet, weights = Sheet(table), 1 / np.bincount(persons)[persons]
    numbers, dates = ([n for n in table if table[n].dtype.kind in kinds] for kinds in ("iuf", "M"))
    found = [
        *_totals(sheet, numbers, weights),
        *_orders(sheet, numbers, weights),
        *_orders(sheet, dates, weights),
        *_pairs(sheet, list(_thresholds(sheet, numbers + dates, persons)), persons, weights),
    ]
    return list(dict.fromkeys(found))


def _totals(sheet: Sheet, names: list[str], weights: Array) -> Iterator[Rule]:
    """Columns that are a sum or a difference of smaller ones, and perhaps of a constant."""
    if len(names) < 2:
        return
    step = 1 + len(weights) * len(names) // SUM_NUMBERS
    x = np.column_stack([sheet.numbers(name)[::step] for name in names])
    order = np.argsort(np.nansum(np.abs(x), axis=0), kind="stable")
    names, known, x = [names[i] for i in order], ~np.isnan(x[:, order]), np.nan_to_num(x[:, order])
    for rows in {mask.tobytes(): mask for mask in (known.all(1), *known.T)}.values():
        if weights[::step][rows].sum() < EVIDENCE + len(names):
            continue
        centred = x[rows] - x[rows].mean(0)
        triangle = np.asarray(np.linalg.qr(centred, mode="r"))
        free = np.abs(triangle.diagonal()) > 1e-9 * np.linalg.norm(centred, axis=0)
        for total in np.flatnonzero(~free & (np.ptp(centred, axis=0) > 0)):
            parts = np.flatnonzero(free[:total])
            signs = -np.linalg.lstsq(triangle[:, parts], triangle[:, total])[0].round().astype(int)
            terms, signs = np.r_[total, parts[signs != 0]], np.r_[1, signs[signs != 0]]
            varied = x[rows, total] != np.median(x[rows, total])
            if np.abs(signs).max() > 1 or weights[::step][rows][varied].sum() < EVIDENCE:
                continue
            constant = round(float(np.median(x[rows][:, terms] @ signs)), 6)
            for gaps_are_zero in (True, False):
                columns = tuple(names[i] for i in terms)
                uneven = Comparison(columns, tuple(signs.tolist()), "<>", constant, gaps_are_zero)
                if not sheet.meets(uneven).any():
                    yield ((uneven, True),)
                    break


def _orders(sheet: Sheet, names: list[str], weights: Array) -> Iterator[Rule]:
    """A column that is never below another, and perhaps never equal, though their ranges meet."""
    shuffle = np.random.default_rng(0).permutation(len(weights))
    for pair in permutations(names, 2):
        high, low = map(sheet.numbers, pair)
        if (high[:GLANCE] < low[:GLANCE]).any() or (high < low).any():
            continue
        for outcome, test in (("<", np.less), ("=", np.equal)):
            by_chance = test(high, low[shuffle]) & ~np.isnan(low)
            if not test(high, low).any() and weights[by_chance].sum() >= EVIDENCE:
                yield ((Comparison(pair, (1, -1), outcome), True),)


def _thresholds(sheet: Sheet, names: list[str], persons: Array) -> Iterator[Comparison]:
    """Both sides of each number up to which another column has one value, and then stops short.

    Where the other column only fades out, the threshold would be one person's number.
    """
    for name, sign in product(names, (1, -1)):
        x = sign * sheet.numbers(name)
        order = np.argsort(x, kind="stable")[: np.count_nonzero(~np.isnan(x))]
        cuts, x = set(), x[order]
        for codes, _ in (sheet.codes(other) for other in sheet.table if other != name):
            if len(order) < 2 * CROWD or np.ptp(codes[order[:CROWD]]):
                continue
            differ = np.flatnonzero(codes[order] != codes[order[0]])
            if len(differ) and x[differ[0]] > x[0]:
                end = max(x.searchsorted(x[differ[0]], "right"), differ[0] + EDGE)
                if len(np.unique(persons[order[differ[differ < end]]])) >= CROWD:
                    cuts.add(x.searchsorted(x[differ[0]]))
        for cut in sorted(cuts):
            yield Comparison((name,), (sign,), "<=", float(x[cut - 1]))
            yield Comparison((name,), (sign,), "=>", float(x[cut]))


def _values(sheet: Sheet, persons: Array) -> tuple[list[Condition], list[Array]]:
    """The values about which rules are sought, and the rows that hold each."""
    found = list[tuple[Condition, Array]]()
    fractions = [n for n in sheet.table.select_dtypes(float) if np.nansum(sheet.numbers(n) % 1)]
    most = max([LEVELS, *(len(sheet.codes(n)[1]) for n in sheet.table.select_dtypes("category"))])
    for name in sheet.table:
        codes, places = sheet.codes(name)
        rows, values = np.flatnonzero(is_common(codes, persons)), list(places)
        if name in fractions and len(places) > most:  # a measurement: only its heaps, such as 0
            rows = rows[np.bincount(codes)[codes[rows]] * LEVELS >= len(codes)]
        for code, members in pd.Series(rows).groupby(codes[rows]).indices.items():
            found.append((Equality((name,), (values[code],)), rows[members]))
    kept = np.sort(np.argsort([-len(rows) for _, rows in found], kind="stable")[:VALUES])
    return [found[i][0] for i in kept], [found[i][1] for i in kept]


def _pairs(
    sheet: Sheet, thresholds: list[Comparison], persons: Array, weights: Array
) -> Iterator[Rule]:
    """Two conditions, each on one column, for which one of the four combinations never occurs."""
    conditions, holders = _values(sheet, persons)
    is_value = np.arange(len(conditions) + len(thresholds)) < len(conditions)
    conditions += thresholds
    holders += [np.flatnonzero(sheet.meets(threshold)) for threshold in thresholds]
    if not conditions:
        return
    counts, n = np.array([len(rows) for rows in holders]), len(persons)
    ones = np.ones(counts.sum(), np.int32)
    met = sparse.csr_array(
        (ones, np.concatenate(holders), np.r_[0, counts.cumsum()]), (len(counts), n)
    )
    by_row, owners = met.T.tocsr(), pd.factorize(pd.Series([c.columns for c in conditions]))[0]
    people = {True: met @ weights, False: weights.sum() - met @ weights}
    surprise = {k: -np.log(np.maximum(people[not k], 1) / weights.sum()) for k in people}

    for owner in range(owners.max() + 1):
        own = np.flatnonzero(owners == owner)
        both, first = (met[own] @ by_row).toarray(), counts[own, None]
        never = {
            (True, True): both == 0,
            (True, False): both == first,
            (False, True): both == counts,
            (False, False): both + n == first + counts,
        }
        # A code whose every value settles its group has the evidence of all its values together.
        settles = never[True, False] & is_value & is_value[own, None]
        every = np.bincount(owners, settles.sum(0)) == is_value[own].sum()
        pooled = np.bincount(owners, people[True][own] @ settles * surprise[False])
        determined = settles & (every & (pooled >= EVIDENCE))[owners]
        # A value may sum up all that it settles: "on no drug", exactly when each drug is "no".
        for k, settled in zip(own, settles & (owners != owner) & (counts < n), strict=True):
            share = counts[k] / n
            if share > USUAL and share * people[False][k] >= EVIDENCE and settled.sum() > 1:
                met_all = ((conditions[j], True) for j in np.flatnonzero(settled))
                if not sheet.broken([rule := (*met_all, (conditions[k], False))]).any():
                    yield rule
        for (a, b), empty in never.items():
            size = people[a][own, None]
            enough = (size >= CROWD) & (surprise[b] >= EVIDENCE / size.clip(1))
            enough &= (is_value[own, None] | a) & (is_value | b)  # a threshold has its other side
            enough |= determined & (a and not b)
            for i, j in np.argwhere(empty & enough & (owners != owner)):
                parts = sorted([(own[i], a), (j, b)])
                yield tuple((conditions[k], truth) for k, truth in parts)
