"""A gap goes out as it was written: N, ?, refused or an empty cell.

In every frame a gap is NaN. A column with one way of writing it has that in its `Legend`. One with
several gets a further column that says which, is synthesized like any other, and is folded back in.
"""

import pandas as pd

from harmonize.data.tables.table import Legend, as_categorical

KIND = " (kind of gap)"  # ends the name of that further column
EMPTY = "(empty)"  # the kind of an empty cell


def kinds_of(column: pd.Series, written: pd.Series | None) -> pd.Series:
    """How each gap of a column is written, and NaN where it has a value."""
    texts = pd.Series(written, column.index).astype("str").fillna("")
    return as_categorical(texts.replace("", EMPTY).where(column.isna()))


def kinds_apart(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The user's own columns, and those that give kinds of gap."""
    kinds = [name for name in frame if str(name).endswith(KIND) and name[: -len(KIND)] in frame]
    return frame.drop(columns=kinds), frame[kinds]


def gap_texts(column: pd.Series, kinds: pd.Series | None, legend: Legend) -> pd.Series:
    """What to write in each gap of a column. NaN where it has a value, or is to stay empty."""
    texts = pd.Series(kinds, column.index[column.isna()]).astype("str").replace(EMPTY, "")
    texts = texts.where(texts.isin(legend.gaps), legend.gap)
    return texts[texts != ""].reindex(column.index)
