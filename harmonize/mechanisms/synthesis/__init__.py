"""A synthetic table with a group's statistics and nobody's row."""

import numpy as np
import pandas as pd

from harmonize.common.errors import InputError
from harmonize.core.rows import Array, Rows
from harmonize.data.crowd import CROWD
from harmonize.data.rules import given, learn
from harmonize.data.tables.codec import codec_of
from harmonize.data.vectors import is_vectors
from harmonize.mechanisms.synthesis.columns import Categories, Column, column_of
from harmonize.mechanisms.synthesis.draft import Draft
from harmonize.mechanisms.synthesis.trees import LEAF
from harmonize.mechanisms.synthesis.vectors import draw_vectors

__all__ = ["synthesize"]


def synthesize(rows: Rows, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """As many made-up rows as `rows` has, in random order: a table, and its published labels."""
    if rows.people < LEAF:
        raise InputError(
            f"A synthetic table needs {LEAF} people or more, and {rows.name!r} has {rows.people}."
        )
    if is_vectors(rows):
        return draw_vectors(rows, rng)
    persons = np.arange(len(rows)) if rows.persons is None else pd.factorize(rows.persons)[0]
    codec = codec_of(rows)
    labels = pd.DataFrame(rows.published).astype("category")  # named 0, 1 and so on
    table = rows.table.reset_index(drop=True).join(labels)
    rules = [*learn(table, persons), *given(codec.rules, rows.table).values()]
    kept = _fair_share(persons, rng)
    columns = {name: column_of(table[name].iloc[kept], persons[kept]) for name in table}

    draft = Draft(len(rows), rules, rng)
    features = [name for name in rows.table if name != codec.weight]
    features.sort(key=lambda name: _turn(columns[name], draft.depth(name)))
    if features:  # the column with most strata, such as a region, leads
        features.insert(0, features.pop(np.argmax([columns[n].strata.max() for n in features])))
    for name in (*features, *labels, *filter(None, [codec.weight])):
        draft.add(name, columns[name], label=name in labels)
    made = draft.finish()
    return made[list(rows.table)], made[list(labels)].to_numpy(np.int64)


def _fair_share(persons: Array, rng: np.random.Generator) -> Array:
    """The rows to learn from, shuffled. Nobody gives more of them than the tenth person does."""
    counts = np.sort(np.bincount(persons))
    most = min(counts[-CROWD], LEAF * np.median(counts))
    rows = rng.permutation(len(persons))
    return rows[pd.Series(rows).groupby(persons[rows]).cumcount() < most]


def _turn(column: Column, depth: int) -> tuple[float, ...]:
    """Categories first, a town before its region.

    Then numbers: parts before their total, and a start before its open end.
    """
    if isinstance(column, Categories):
        return False, -len(column.names)
    return True, depth, np.isnan(column.values).mean()
