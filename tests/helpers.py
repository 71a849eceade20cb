"""Small generated groups whose labels are known functions of the features."""

import numpy as np
import pandas as pd

from harmonize.data.split import split
from harmonize.mechanisms.base import Context, Lesson


def toy_table(rows, seed=0):
    """Six independent columns. The labels are the signs of the first four."""
    x = np.random.default_rng(seed).standard_normal((rows, 6))
    return pd.DataFrame(np.hstack([x, x[:, :4] > 0]))


def toy_split(rows=1500, seed=0):
    return split(toy_table(3 * rows, seed), seed, (rows, rows, rows))


def toy_lesson(rows=1500, seed=0):
    own, other = toy_split(rows, seed).groups
    labels = other.labels["G1"]
    return Lesson(other.features, labels.private, labels.utility, Context(seed, b"k", own, [other]))
