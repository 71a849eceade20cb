"""A synthetic table with a group's statistics and nobody's row."""

import numpy as np
import pandas as pd

from harmonize.common.errors import InputError
from harmonize.core.rows import Array, Rows
from harmonize.data.crowd import CROWD
from harmonize.data.rules import given, learn
from harmonize.data.tables.codec import codec_of
from harmonize.data.vectors import is_vectors
from harmonize.mechanisms.synthesis.columns import Categories, Column, Numbers
from harmonize.mechanisms.synthesis.draft import Draft
from harmonize.mechanisms.synthesis.trees import LEAF, turns
from harmonize.mechanisms.synthesis.vectors import draw_vectors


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
    # Nobody gives more rows than the person with the tenth most.
    kept = turns(persons, rng) < np.sort(np.bincount(persons))[-CROWD]
    columns: dict[str, Column] = {
        name: (Numbers if values.dtype.kind in "iufM" else Categories)(values[kept], persons[kept])
        for name, values in table.items()
    }
    draft = Draft(len(rows), rules, rng)

    def turn(name: str) -> tuple[float, ...]:
        """A town before its region; then numbers: parts before a total, a start before an end."""
        if isinstance(column := columns[name], Categories):
            return False, -len(column.names)
        parts = [len(total.columns) for total in draft.totals if total.columns[0] == name]
        return True, max(parts, default=0), np.isnan(column.values).mean()

    features = sorted((name for name in rows.table if name != codec.weight), key=turn)
    lead = max(features, key=lambda name: columns[name].strata.max())
    for name in dict.fromkeys([lead, *features, *labels, *filter(None, [codec.weight])]):
        draft.add(name, columns[name], label=name in labels)
    made = draft.finish()
    return made[list(rows.table)], made[list(labels)].to_numpy(np.int64)
