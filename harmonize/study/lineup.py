"""Match the rows of anyone's release to the rows of the truth.

Rows that are out of step look perfectly private, so every sign of that is an error.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from harmonize.common.errors import InputError
from harmonize.common.metrics import counts_of
from harmonize.core.rows import Array
from harmonize.data.tables import ReadOptions, match_name
from harmonize.data.tables.table import as_categorical, kind_of
from harmonize.study.checks import LEVEL, binned
from harmonize.study.sources import read

SHUFFLED = (
    "Give --rows, a table whose column `source_row` has each published row's place in the truth, "
    "counted from 0. `harmonize run` writes one, as restricted/GROUP.rows.csv."
)


def source_rows(
    rows: Path | pd.DataFrame | None, published: int, true: int
) -> tuple[Array, Array | None]:
    """For each published row: its place in the truth and, if `rows` has cells, its cell."""
    if rows is None:
        if published != true:
            raise InputError(
                f"The rows do not line up: the release has {published:,} and the truth has "
                f"{true:,}. {SHUFFLED}"
            )
        return np.arange(true), None
    frame = read(rows, ReadOptions(header_row=1), "--rows").frame
    if "source_row" not in frame:
        raise InputError(f"--rows has no column 'source_row'. {SHUFFLED}")
    places = frame["source_row"]
    problems = {
        f"it has {len(frame):,} rows and the release has {published:,}": len(frame) != published,
        f"`source_row` must hold whole numbers from 0 to {true - 1:,}, the truth's last row": (
            not places.isin(range(true)).all()
        ),
        "`source_row` names a row twice": places.duplicated().any(),
    }
    for problem in (problem for problem, found in problems.items() if found):
        raise InputError(f"--rows does not line up: {problem}. Give the files of one release.")
    names = [name for name in ("cell_id", "cell") if name in frame]
    cells = pd.factorize(frame[names[0]], use_na_sentinel=False)[0] if names else None
    return places.to_numpy(np.int64), cells


def in_step(release: pd.DataFrame, truth: pd.DataFrame, sure: bool) -> bool | None:
    """Whether some column follows its namesake in the truth. None if they share no column.

    Where we are `sure` that one should, or the release is plainly a shuffled copy, it is an error.
    """
    pairs = [
        (column, truth[found])
        for name, column in release.items()
        if (found := match_name(str(name), truth.columns))
        and min(column.nunique(), truth[found].nunique()) > 1
    ]
    if not pairs:
        return None
    if any(_related(*pair) < LEVEL / len(pairs) for pair in pairs):
        return True
    if sure or any(_values(ours).equals(_values(theirs)) for ours, theirs in pairs):
        names = ", ".join(repr(column.name) for column, _ in pairs[:5])
        raise InputError(
            f"The rows do not line up: none of the columns that both files have ({names}) agrees "
            f"row for row, as if one were shuffled or sorted anew. {SHUFFLED}"
        )
    return False


def _related(a: pd.Series, b: pd.Series) -> float:
    """The p-value of independence, on a few ranges or groups of categories."""

    def codes(column: pd.Series) -> Array:
        found = binned(column, 5)
        return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found] % 5

    counts = counts_of(codes(a), codes(b))
    expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    kept = counts[expected.min(1) >= 2] if (expected.min(1) >= 2).sum() > 1 else counts
    kept = kept[:, kept.any(0)]
    return float(chi2_contingency(kept, lambda_="log-likelihood").pvalue)


def _values(column: pd.Series) -> pd.Series:
    column = as_categorical(column).astype("str") if kind_of(column) == "categorical" else column
    return column.sort_values(ignore_index=True)
