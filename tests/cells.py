"""Populations for the tests of cells, whose labels are known functions of the features."""

import numpy as np

from harmonize.common.metrics import counts_of
from harmonize.core.rows import Labels
from harmonize.mechanisms import Context


def normal(rows, seed, columns=4):
    return np.random.default_rng(seed).standard_normal((rows, columns))


def signs(x):
    """The secret is the sign of the first column, and the utility that of the second."""
    return Labels((x[:, 0] > 0).astype(int), (x[:, 1] > 0).astype(int))


def population(rows, seed):
    """Three unequal private classes, tied to the utility label and to a published one."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 4)).astype(np.float32)
    private = np.digitize(x[:, 0] + 0.3 * x[:, 1] + 0.2 * rng.standard_normal(rows), [0, 1.2])
    return (
        x,
        Labels(private, (x[:, 1] > 0).astype(int)),
        signs(x @ [[1, 0], [0, 0], [3, 0], [0, 1]]),
    )


def fitted(mechanism, own, other=None, secret=b"k"):
    """Without `other`, the group learns from its own labels."""
    other = own if other is None else other
    labels, context = other.labels[own.name], Context(0, secret, own, [other])
    return mechanism.copy().fit(other.features, labels.private, labels.utility, context)


def best_balanced(cells, labels):
    """The best balanced accuracy that any rule has, given the cells."""
    counts = counts_of(cells, labels)
    return (counts / counts.sum(0)).max(1).sum() / counts.shape[1]
