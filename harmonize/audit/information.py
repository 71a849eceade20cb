"""Mutual information between released features and a label, in nats."""

from collections.abc import Sequence

import numpy as np
from scipy.special import digamma
from scipy.stats import entropy

from harmonize.audit.analysts import Problem, predict
from harmonize.core.rows import Array

K = 3  # neighbours


def per_column(features: Array, labels: Array, seed: int) -> float:
    """The nearest-neighbour estimate for each column alone, summed.

    It counts shared information twice and misses what columns reveal only together. This is the
    estimate of Ross (2014) that scikit-learn's `mutual_info_classif` gives, by sorting, not trees.
    """
    x = features / np.where(np.ptp(features, axis=0) > 0, features.std(0, dtype=float), 1)
    ties = np.random.default_rng(seed).standard_normal(x.shape)
    x += 1e-10 * np.maximum(1, np.abs(x).mean(0)) * ties
    classes = [x[labels == c] for c in np.unique(labels)]
    classes = [np.sort(rows.T) for rows in classes if len(rows) > 1]
    return float(sum(_ross(column) for column in zip(*classes, strict=True)))


def _ross(classes: Sequence[Array]) -> float:
    """From one column's sorted values in each class."""
    everyone, total = np.sort(np.concatenate(classes)), 0.0
    for x in classes:
        n, k = len(x), min(K, len(x) - 1)
        padded = np.pad(x, k, constant_values=(-np.inf, np.inf))
        reaches = [np.maximum(x - padded[j : j + n], padded[j + k :][:n] - x) for j in range(k + 1)]
        radius = np.min(reaches, axis=0) * (1 - 1e-12)  # just short of the k-th neighbour
        within = everyone.searchsorted(x + radius) - everyone.searchsorted(x - radius, "right")
        total += (digamma(k) - digamma(n) - digamma(within.clip(1))).sum()
    return max(0.0, digamma(len(everyone)) + total / len(everyone))


def joint_lower_bounds(tables: Sequence[tuple[Array, Array]], seed: int) -> list[float]:
    """For each (features, labels): the label's entropy less a classifier's held-out log-loss."""
    problems = [Problem(x[::2], labels[::2], x[1::2]) for x, labels in tables]
    bounds = []
    for answer, (_, labels) in zip(predict(problems, seed, ["mlp"]), tables, strict=True):
        truth, shares = labels[1::2].astype(np.int64), answer["mlp"]
        right = (shares * (truth[:, None] == np.arange(shares.shape[1]))).sum(1)
        loss = -np.log(right.clip(1e-7)).mean()
        bounds.append(max(0.0, float(entropy(np.bincount(truth)) - loss)))
    return bounds
