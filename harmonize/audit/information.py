"""Mutual information between released features and a label, in nats."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import entropy
from sklearn.feature_selection import mutual_info_classif

from harmonize.nn.classifiers import fit_classifiers, probabilities
from harmonize.rows import Array


def per_column(features: Array, labels: Array, seed: int) -> float:
    """The nearest-neighbour estimate for each column alone, summed.

    It counts shared information twice and misses what columns reveal only together.
    """
    return float(mutual_info_classif(features, labels, random_state=seed).sum())


def joint_lower_bounds(tables: Sequence[tuple[Array, Array]], seed: int) -> list[float]:
    """For each (features, labels): the label's entropy less a classifier's held-out log-loss."""
    standard = [(x - x.mean(0)) / np.where(x.std(0) > 0, x.std(0), 1) for x, _ in tables]
    networks = fit_classifiers([x[::2] for x in standard], [y[::2] for _, y in tables], seed)
    bounds = []
    for network, x, (_, labels) in zip(networks, standard, tables, strict=True):
        truth = labels[1::2]
        shares = probabilities(network, x[1::2])[np.arange(len(truth)), truth]
        loss = -np.log(shares.clip(1e-7)).mean()
        bounds.append(max(0.0, float(entropy(np.bincount(truth)) - loss)))
    return bounds
