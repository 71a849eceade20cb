"""The probabilities of labels given a row, on which the balance of cells rests.

A network that has memorized noise is wrong about whole cells. So each label is learnt from the
columns that bear on it, unless all columns predict it better, and wide vectors are learnt from
their principal components. Either map is folded into the network, which then reads whole rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2
from sklearn.utils.extmath import randomized_svd

from harmonize.common.classifiers import fit_classifiers, probabilities
from harmonize.common.threads import each
from harmonize.core.rows import Array
from harmonize.mechanisms.reuse import once

REDUCED, COMPONENTS = 256, 64  # rows of more encoded columns than the first keep the second
SAMPLE = 5000  # rows from which columns and components are chosen
FEW_IDLE = 8  # so few idle columns do a network no harm
HELD = 0.2  # of the rows, to choose between two networks


def principal_axes(X: Array, count: int, rng: np.random.Generator) -> Array:
    """Orthonormal columns that span most of the variance; all of it, if `X` is narrow."""
    if X.shape[1] <= count:
        return np.eye(X.shape[1], dtype=np.float32)
    sample = X[rng.permutation(len(X))[:SAMPLE]]
    axes = randomized_svd(sample - sample.mean(0), count, n_iter=2, random_state=0)[2]
    return axes.T.astype(np.float32)


def fit_posteriors(X: Array, labels: Sequence[Array], rows: Array | None = None) -> list[Array]:
    """A network for each label, in the form that `probabilities` runs, from all or some `rows`."""
    if rows is not None:
        rows = np.union1d(rows, [y.argmax() for y in labels]).astype(int)  # keep the last class
        X, labels = X[rows], [y[rows] for y in labels]
    return each(lambda y: once(_posterior, X, y), labels)


def _posterior(X: Array, y: Array) -> Array:
    """It depends on the rows alone, so that every mechanism and group can share it."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(X))
    axes = principal_axes(X, COMPONENTS if X.shape[1] > REDUCED else REDUCED, rng)
    if X.shape[1] > REDUCED:
        axes /= max(float((X[order[:SAMPLE]] @ axes).std()), 1e-6)
    whole = X @ axes
    telling = np.flatnonzero(_telling(X[order[:SAMPLE]], y[order[:SAMPLE]]))
    if 0 < len(telling) <= min(X.shape[1] - FEW_IDLE, X.shape[1] // 4, REDUCED):
        held = np.setdiff1d(order[: int(HELD * len(X))], y.argmax())
        kept, narrow = np.setdiff1d(order, held), X[:, telling]
        few, rival = fit_classifiers([narrow, whole[kept]], [y, y[kept]], 0)
        if _loss(few, narrow[held], y[held]) < _loss(rival, whole[held], y[held]):
            return _calibrated(_reading(few, np.arange(X.shape[1])[:, None] == telling), X, y)
    [network] = fit_classifiers([whole], [y], 0)
    return _calibrated(_reading(network, axes), X, y)


def _calibrated(network: Array, X: Array, y: Array) -> Array:
    """Shift the last biases until each class's mean probability is its share of the rows.

    Stopping early can leave them a few points apart, and every cell's aim starts from that mean.
    """
    odds, shares = probabilities(network, X).astype(float) + 1e-30, np.bincount(y) / len(y)
    factors = np.ones(len(shares))
    for _ in range(30):
        factors = (shares + 1e-30) / (1 / (odds @ factors) @ odds / len(y))
    network[-len(shares) :] += np.log(factors)
    return network


def _telling(X: Array, y: Array) -> Array:
    """A mask of the columns whose mean or spread differs between classes beyond chance."""
    members = (y == np.unique(y)[:, None]).astype(np.float32)
    centred, statistics = X - X.mean(0), []
    for values in (centred, np.abs(centred)):
        sums = members @ (values - values.mean(0))
        between = (sums**2 / members.sum(1, keepdims=True)).sum(0)
        statistics.append(between / np.maximum(values.var(0), 1e-9))
    return np.maximum(*statistics) > chi2.isf(0.1 / X.shape[1], max(len(members) - 1, 1))


def _loss(network: Array, X: Array, y: Array) -> float:
    return -float(np.log(probabilities(network, X)[np.arange(len(y)), y] + 1e-6).sum())


def _reading(network: Array, axes: Array) -> Array:
    """The network that gives on `X` what `network` gives on `X @ axes`."""
    start, inputs, units = 1 + int(network[0]), int(network[1]), int(network[2])
    sizes, first, rest = np.split(network, [start, start + inputs * units])
    first = first.reshape(units, inputs) @ axes.T
    return np.concatenate([sizes[:1], [len(axes)], sizes[2:], first.ravel(), rest], dtype="f4")
