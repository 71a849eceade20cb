"""A synthetic table with a group's statistics and nobody's row."""

import numpy as np
import pandas as pd

from harmonize.common.errors import InputError
from harmonize.core.rows import Array, Rows
from harmonize.data.scaler import Scaler
from harmonize.data.tables.codec import WIDE
from harmonize.mechanisms.synthesis.columns import CROWD, Categories, Column, Numbers, column_of
from harmonize.mechanisms.synthesis.relations import keep_order
from harmonize.mechanisms.synthesis.trees import LEAF, choose_donors
from harmonize.mechanisms.synthesis.vectors import draw_vectors

__all__ = ["synthesize"]


def synthesize(rows: Rows, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """As many made-up rows as `rows` has, in random order: a table, and its published labels."""
    if rows.people < LEAF:
        raise InputError(
            f"A synthetic table needs {LEAF} people or more, and {rows.name!r} has {rows.people}."
        )
    if isinstance(rows.codec, Scaler) and rows.table.shape[1] > WIDE:
        return draw_vectors(rows, rng)
    persons = np.arange(len(rows)) if rows.persons is None else pd.factorize(rows.persons)[0]
    kept = _fair_share(persons, rng)
    table, persons = rows.table.iloc[kept], persons[kept]
    features = [column_of(column, persons) for _, column in table.items()]
    labels = [Categories(pd.Series(codes), persons) for codes in rows.published[kept].T]

    donors = choose_donors(sorted(features, key=_turn), labels, len(rows), rng)
    values = {column: column.draw(chosen, rng) for column, chosen in donors.items()}
    keep_order([column for column in donors if isinstance(column, Numbers)], donors, values, rng)
    made = pd.concat([column.restore(values[column]) for column in features], axis=1)
    codes = np.array([label.restore(values[label]) for label in labels], np.int64)
    return made.set_axis(table.columns, axis=1), codes.reshape(len(labels), len(rows)).T


def _fair_share(persons: Array, rng: np.random.Generator) -> Array:
    """The rows to learn from, shuffled. Nobody gives more of them than the tenth person does."""
    counts = np.sort(np.bincount(persons))
    most = min(counts[-CROWD], LEAF * np.median(counts))
    rows = rng.permutation(len(persons))
    return rows[pd.Series(rows).groupby(persons[rows]).cumcount() < most]


def _turn(column: Column) -> tuple[bool, float]:
    """Categories first, a town before its region. Then numbers, a start before its open end."""
    if isinstance(column, Categories):
        return False, -len(column.names)
    return True, np.isnan(column.values).mean()
