"""The encoding of a table that holds only measurements: the paper's tables, and vectors."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from harmonize.common.errors import InputError
from harmonize.core.rows import Array

CHUNK = 4096  # rows at a time, so that no float64 copy of a wide table is made


@dataclass(frozen=True)
class Scaler:
    """(x − shift) / scale for each column, and nothing else."""

    columns: list[str]
    shift: list[float]
    scale: list[float]
    dtype: str  # of decoded tables

    @classmethod
    def fit(cls, frame: pd.DataFrame, scaling: str = "z-score") -> Self:
        """`scaling` is "z-score" or "min-max"."""
        columns = (column.to_numpy(float) for _, column in frame.items())
        pairs = [
            (x.mean(), x.std()) if scaling == "z-score" else (x.min(), np.ptp(x)) for x in columns
        ]
        shift, scale = np.array(pairs).T
        dtype = "float32" if (frame.dtypes == np.float32).all() else "float64"
        return cls(list(frame), shift.tolist(), np.where(scale > 0, scale, 1).tolist(), dtype)

    def encode(self, frame: pd.DataFrame) -> Array:
        values = frame[self.columns].to_numpy()
        encoded = np.empty(values.shape, np.float32)
        for start in range(0, len(values), CHUNK):
            rows = slice(start, start + CHUNK)
            encoded[rows] = (values[rows] - np.array(self.shift)) / self.scale
        return encoded

    def decode(self, encoded: Array) -> pd.DataFrame:
        if not np.isfinite(encoded).all():
            raise InputError("The mechanism's output is not finite, so its fit diverged.")
        values = np.multiply(encoded, self.scale, dtype=self.dtype)
        values += np.array(self.shift, self.dtype)
        return pd.DataFrame(values, columns=self.columns, copy=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
