"""A gap goes out as it was written: N, ?, refused or an empty cell.

In every frame a gap is NaN. A column with one way of writing it has that in its `Legend`. One with
several gets a further column that says which, is synthesized like any other, and is folded back in.
"""

from collections.abc import Mapping

import pandas as pd

from harmonize.data.tables.table import Legend, Table, as_categorical

KIND = " (kind of gap)"  # ends the name of that further column
EMPTY = "(empty)"  # the kind of an empty cell


def kinds_of(table: Table, name: str) -> pd.Series:
    """How each gap of a column is written, and NaN where it has a value."""
    written = table.gaps.get(name, pd.Series("", table.frame.index)).astype("str")
    return as_categorical(written.replace("", EMPTY).where(table.frame[name].isna()))


def kinds_apart(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The user's own columns, and those that give kinds of gap."""
    kinds = [name for name in frame if str(name).endswith(KIND) and name[: -len(KIND)] in frame]
    return frame.drop(columns=kinds), frame[kinds]


def gap_texts(frame: pd.DataFrame, name: str, legends: Mapping[str, Legend]) -> pd.Series:
    """What to write in each gap of a column. NaN where it has a value, or is to stay empty."""
    legend = legends.get(name, Legend())
    kinds = frame.get(f"{name}{KIND}", pd.Series(None, frame.index)).astype("str")
    texts = kinds.replace(EMPTY, "").where(lambda text: text.isin(legend.gaps), legend.gap)
    return texts.where(frame[name].isna() & (texts != ""))
