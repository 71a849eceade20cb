"""The paper's division of a table into two groups and auxiliary rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harmonize.data.groups import Array, Group, Labels
from harmonize.errors import InputError

PAPER_ROWS = (31_000, 31_000, 10_000)
OTHER = {"G1": "G2", "G2": "G1"}


@dataclass(frozen=True)
class Split:
    """`groups` goes to the third party. The rest is for the audit alone."""

    groups: tuple[Group, Group]
    truth: dict[str, Labels]  # each group's own labels on its own rows
    auxiliary: Array
    auxiliary_labels: dict[str, Labels]


def split(
    table: pd.DataFrame,
    seed: int,
    rows: tuple[int, int, int] = PAPER_ROWS,
    scaling: str = "z-score",
) -> Split:
    """Split a table whose last four columns are G1's private and utility labels, then G2's.

    Features are scaled by the two groups' rows, which is all that the third party has.
    """
    if len(table) < sum(rows):
        raise InputError(f"The table has {len(table):,} complete rows; {sum(rows):,} are needed.")
    order = np.random.default_rng(seed).permutation(len(table))
    first, second, third, _ = np.split(order, np.cumsum(rows))
    values, codes = table.iloc[:, :-4].to_numpy(float), table.iloc[:, -4:].to_numpy(np.int64)
    seen = values[np.concatenate([first, second])]
    scalings = {"z-score": (seen.mean(0), seen.std(0)), "min-max": (seen.min(0), np.ptp(seen, 0))}
    shift, scale = scalings[scaling]
    x = ((values - shift) / np.where(scale > 0, scale, 1)).astype(np.float32, order="C")
    g1, g2 = Labels(codes[:, 0], codes[:, 1]), Labels(codes[:, 2], codes[:, 3])
    return Split(
        (Group("G1", x[first], {"G2": g2[first]}), Group("G2", x[second], {"G1": g1[second]})),
        {"G1": g1[first], "G2": g2[second]},
        x[third],
        {"G1": g1[third], "G2": g2[third]},
    )
