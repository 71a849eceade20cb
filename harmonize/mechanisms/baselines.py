"""Simple mechanisms that a learned one should beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.feature_selection import mutual_info_classif

from harmonize.mechanisms.base import Context, Mechanism, key_of, table_rng
from harmonize.nn.classifiers import fit_classifiers, probabilities
from harmonize.rows import Array, Rows


class Identity(Mechanism, name="none"):
    """No privacy: the rows as they are."""

    several_secrets = True

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return X

    def publish(self, rows: Rows) -> tuple[pd.DataFrame, None]:
        return rows.table, None


@dataclass(repr=False, eq=False)
class GaussianNoise(Mechanism, name="noise"):
    """Independent noise of `scale` standard deviations on every column."""

    scale: float = 0.7

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        self.key_ = key_of(context)
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return X + self.scale * table_rng(self.key_, X).standard_normal(X.shape, np.float32)


@dataclass(repr=False, eq=False)
class DropColumns(Mechanism, name="drop"):
    """Blanks the `count` columns that, each alone, tell most about the private label."""

    count: int = 4

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        rows = np.random.default_rng(context.seed).permutation(len(X))[:10_000]
        information = mutual_info_classif(X[rows], private[rows], random_state=0)
        self.kept_ = np.argsort(np.argsort(-information)) >= self.count
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return np.where(self.kept_, X, 0)


class LEACE(Mechanism, name="leace"):
    """Belrose et al.'s least-squares erasure of all that a linear model could read."""

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        from concept_erasure import LeaceEraser

        one_hot = torch.tensor(np.eye(private.max() + 1)[private])
        eraser = LeaceEraser.fit(torch.tensor(X, dtype=torch.float64), one_hot)
        self.projection_, self.mean_ = eraser.P.numpy(), X.mean(0, dtype=np.float64)
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return ((X - self.mean_) @ self.projection_.T + self.mean_).astype(np.float32)


class PredictionOnly(Mechanism, name="prediction"):
    """The predicted utility label alone, written as the average row of that class."""

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        [self.network_] = fit_classifiers([X], [utility], context.seed)
        shares = probabilities(self.network_, X)
        self.rows_ = shares.T @ X / shares.sum(0)[:, None]
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return self.rows_[probabilities(self.network_, X).argmax(1)]
