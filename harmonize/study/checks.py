"""Signs, visible without training, that a study will not do what its author expects."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from harmonize.errors import InputError
from harmonize.rows import Array
from harmonize.study.sample import Sample

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|nbr|ssn|mrn|e-?mail|phone|name)$)|[a-z](Id|ID)$"
)
GIVEAWAY = 0.95  # balanced accuracy from one feature


def identifiers(features: pd.DataFrame) -> Iterator[str]:
    """Warn about features that name people rather than describe them."""
    for name, column in features.items():
        values = column.dropna()
        distinct = values.nunique()
        share = distinct / max(len(values), 1)
        if isinstance(column.dtype, pd.CategoricalDtype):
            by_values = share > 0.5
        else:  # a serial number is whole, never repeats, and fills much of its range
            whole = is_float_dtype(column) and bool((values % 1 == 0).all())
            by_values = whole and share > 0.99 and values.max() - values.min() < 5 * distinct
        if distinct > 20 and (by_values or (share > 0.05 and IDENTIFIER_NAME.search(str(name)))):
            yield (
                f"Column {name!r} looks like an identifier ({distinct:,} different values in "
                f"{len(values):,} rows) but is used as a feature. Add it to `ignore`, or make it "
                "the `person`."
            )


def unused_identifiers(ignored: Iterable[str]) -> Iterator[str]:
    """For a study without `person`: an ignored identifier may be hiding repeated people."""
    for name in filter(IDENTIFIER_NAME.search, ignored):
        yield (
            f"Every row is taken for another person. If the ignored column {name!r} identifies "
            "people, make it the `person`, so that repeats are found."
        )


def readability(column: pd.Series, label: Array) -> float:
    """Balanced accuracy of a lookup table from one column, built on half the rows."""
    if isinstance(column.dtype, pd.CategoricalDtype) or column.nunique() <= 30:
        bins = pd.factorize(column, use_na_sentinel=False)[0]
    else:
        quantile = column.rank(pct=True).fillna(-1)
        bins = pd.factorize(np.floor(quantile * min(100, len(column) // 10)))[0]
    built = np.random.default_rng(0).random(len(label)) < 0.5
    counts = np.zeros((bins.max() + 1, label.max() + 1))
    np.add.at(counts, (bins[built], label[built]), 1)
    guess = (counts / np.maximum(counts.sum(axis=0), 1)).argmax(axis=1)[bins[~built]]
    return float(pd.Series(guess == label[~built]).groupby(label[~built]).mean().mean())


def giveaways(features: pd.DataFrame, private: Array, label: str, group: str) -> Iterator[str]:
    """Warn about features that all but equal a private label."""
    for name, column in features.items():
        if (score := readability(column, private)) >= GIVEAWAY:
            yield (
                f"Column {name!r} all but equals {label!r}, the private label of {group}: it "
                f"gives a balanced accuracy of {score:.2f} alone. Add it to `ignore`."
            )


def _repeats(a: Sample, b: Sample) -> tuple[int, float]:
    """Rows of `a` whose features are also in `b`, and how many chance would explain.

    A fresh row meets its twin in a table about as often as the table's own rows do (Good-Turing).
    """
    ours, theirs = (pd.util.hash_pandas_object(s.features, index=False) for s in (a, b))
    return int(ours.isin(theirs).sum()), len(a) * float(theirs.duplicated(keep=False).mean())


def _shared_people(a: Sample, b: Sample) -> int:
    if a.persons is None or b.persons is None:
        return 0
    return len(np.intersect1d(a.persons, b.persons))


def overlaps(groups: Mapping[str, Sample]) -> Iterator[str]:
    """Refuse people who are in two groups. Without `person`, warn about rows that are."""
    for (first, a), (second, b) in combinations(groups.items(), 2):
        if shared := _shared_people(a, b):
            raise InputError(
                f"{shared:,} people (by `person`) are in both {first} and {second}, and each group "
                "publishes the other's private label. Keep each person in one file. If the files "
                "only number their people alike, make the identifiers differ."
            )
        if a.persons is None and (found := _repeats(a, b)[0]):
            yield (
                f"{found:,} rows of {first} also appear in {second}, with every feature equal. "
                "If they are the same people, each group publishes the other's secret: keep each "
                "person once, or set `person`."
            )


def require_further_rows(audit: Sample, published: Sample) -> None:
    """Refuse an audit file that repeats the groups' rows: its certificate would be void."""
    if shared := _shared_people(audit, published):
        raise InputError(
            f"`audit_file` shares {shared:,} people with the groups. A certificate needs people "
            "whom no mechanism was fitted on: remove them from one side."
        )
    found, by_chance = _repeats(audit, published)
    if found > 1.2 * by_chance + 4 * np.sqrt(by_chance) + 5:
        raise InputError(
            f"{found:,} rows of `audit_file` also appear in the groups (chance explains about "
            f"{by_chance:,.0f}). A certificate needs further people: remove them from one side."
        )
