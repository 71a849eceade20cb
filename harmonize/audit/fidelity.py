"""How much of the raw table survives in a release."""

import numpy as np
from scipy.stats import ks_2samp

from harmonize.audit.analysts import Problem, predict
from harmonize.rows import Array


def distortion(raw: Array, released: Array) -> float:
    """Squared error over the raw variance, on standardized features. Releasing the mean gives 1."""
    variance = raw.var(0, dtype=np.float64).sum()
    error = np.square(released - raw, dtype=np.float64).mean(0).sum()
    return float(error / variance) if variance else 0.0


def marginal_error(raw: Array, released: Array) -> float:
    """The Kolmogorov–Smirnov distance between a raw and a released column, on average."""
    return float(ks_2samp(raw, released, axis=0, method="asymp").statistic.mean())


def correlation_error(raw: Array, released: Array) -> float:
    """The mean absolute change in the correlation of two columns. A constant column has none."""

    def correlations(x: Array) -> Array:
        x = x.astype(np.float64)
        z = (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), np.inf)
        return (z.T @ z / len(z))[np.triu_indices(x.shape[1], 1)]

    return float(np.abs(correlations(raw) - correlations(released)).mean())


def untold_accuracy(raw: Array, released: Array, seed: int) -> float:
    """Accuracy on an untold task: is a random mixture of the raw columns above its median?

    The analyst learns from half of the released rows, and is scored on the other half.
    """
    mixture = raw @ np.random.default_rng(seed).standard_normal(raw.shape[1])
    labels = (mixture > np.median(mixture)).astype(int)
    problem = Problem(released[::2], labels[::2], released[1::2])
    answers = predict([problem], seed, ("logistic", "xgboost"))[0].values()
    return max(float((shares.argmax(1) == labels[1::2]).mean()) for shares in answers)
