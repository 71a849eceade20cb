"""Scores of predictions, and the paper's tradeoff metrics."""

from typing import TypeVar

import numpy as np
import pandas as pd

from harmonize.rows import Array

Score = TypeVar("Score", float, pd.Series)
DELTA = 0.0001


def counts_of(rows: Array, columns: Array, width: int = 0) -> Array:
    """How often each pair of codes occurs."""
    width = max(width, int(columns.max()) + 1)
    return np.bincount(rows * width + columns, minlength=(rows.max() + 1) * width).reshape(
        -1, width
    )


def auroc(truth: Array, shares: Array) -> float:
    """The area under the ROC curve; for several classes, the mean of each against the rest."""
    present = np.unique(truth)
    if len(present) < 2:
        return np.nan
    areas = []
    for c in present[1:] if len(present) == 2 else present:
        values = shares[:, c] if c < shares.shape[1] else np.zeros(len(truth))
        hits, rest = np.sort(values[truth == c]), np.sort(values[truth != c])
        below = (rest.searchsorted(hits, "left") + rest.searchsorted(hits, "right")) / 2
        areas.append(below.mean() / len(rest))
    return float(np.mean(areas))


def accuracies(truth: Array, predicted: Array) -> dict[str, float]:
    """Accuracy and balanced accuracy, as they stand and as `leak`: after the best relabelling.

    A predictor that is reliably wrong, or that sorts people into classes under the wrong names,
    has a low accuracy and a high leak.
    """
    counts = counts_of(predicted.astype(np.int64), truth.astype(np.int64))
    sizes = counts.sum(0)
    recalls = counts / np.maximum(sizes, 1) / np.count_nonzero(sizes)
    return {
        "accuracy": float(np.trace(counts) / len(truth)),
        "balanced_accuracy": float(np.trace(recalls)),
        "leak": float(counts.max(1).sum() / len(truth)),
        "leak_balanced": float(recalls.max(1).sum()),
    }


def retained(after: Score, before: Score, chance: float = 0.5) -> Score:
    """M_p or M_u (equations 1 and 2): the share of the edge over chance that is left."""
    return (after - chance) / (before - chance)


def tradeoff(m_p: Score, m_u: Score) -> Score:
    """T (equation 3). Lower is better."""
    return m_p / (DELTA + m_u)
