"""Small generated groups whose labels are known functions of the features."""

import numpy as np
import pandas as pd

from harmonize.core.mechanism import Context, FitArguments
from harmonize.core.rows import Rows
from harmonize.data.dataset import Dataset
from harmonize.data.scaler import Scaler
from harmonize.data.split import split


def toy_table(rows, seed=0):
    """Six independent columns. The labels are the signs of the first four."""
    x = np.random.default_rng(seed).standard_normal((rows, 6))
    return pd.DataFrame(np.hstack([x, x[:, :4] > 0]))


def toy_split(rows=1500, seed=0):
    """G1 and G2 with about `rows` rows each, and a third as many auxiliary rows."""
    return split(Dataset.of_paper("toy", toy_table(round(rows * 72 / 31), seed)), seed)


def toy_arguments(rows=1500, seed=0):
    own, other = toy_split(rows, seed).groups.values()
    labels, context = other.labels["G1"], Context(seed, b"k", own, [other])
    return FitArguments(other.features, labels.private, labels.utility, context)


def rows_of(name, x, labels, persons=None):
    """Rows whose encoded features are `x` itself."""
    table = pd.DataFrame(x).add_prefix("x")
    codec = Scaler(list(table), [0.0] * x.shape[1], [1.0] * x.shape[1], "float64")
    return Rows.of(name, table, labels, persons).encoded(codec)
