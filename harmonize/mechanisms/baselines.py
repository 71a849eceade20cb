"""Simple mechanisms that a learned one should beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import RidgeClassifier

from harmonize.common.classifiers import fit_classifiers, probabilities
from harmonize.common.errors import InputError
from harmonize.common.metrics import auroc
from harmonize.core.mechanism import Context, Mechanism, key_of, table_rng
from harmonize.core.rows import Array, Labels, Rows

SAMPLE = 10_000  # rows on which a baseline measures anything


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

    several_secrets = True

    scale: float = 0.7

    def check_parameters(self) -> None:
        if not 0 <= self.scale < np.inf:
            raise InputError(f"`scale` of noise must be 0 or more, not {self.scale}.")

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        self.key_ = key_of(context)
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return X + self.scale * table_rng(self.key_, X).standard_normal(X.shape, np.float32)


@dataclass(repr=False, eq=False)
class DropColumns(Mechanism, name="drop"):
    """Blanks the `count` columns that, each alone, tell most about any one secret."""

    several_secrets = True

    count: int = 4

    def check_parameters(self) -> None:
        if not self.count >= 0:
            raise InputError(f"`count` of drop must be 0 or more, not {self.count}.")

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        rows = np.random.default_rng(context.seed).permutation(len(X))[:SAMPLE]
        secrets = Labels(private, utility)[rows].secrets
        information = np.max([mutual_info_classif(X[rows], s, random_state=0) for s in secrets], 0)
        self.kept_ = np.argsort(np.argsort(-information)) >= self.count
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return np.where(self.kept_, X, 0)


class LEACE(Mechanism, name="leace"):
    """Belrose et al.'s least-squares erasure of all that a linear model could read.

    It holds for the encoded rows. Decoding them to categories and whole numbers can undo it.
    """

    several_secrets = True

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        from concept_erasure import LeaceEraser

        secrets = Labels(private, utility).secrets
        one_hot = torch.tensor(np.hstack([np.eye(s.max() + 1)[s] for s in secrets]))
        eraser = LeaceEraser.fit(torch.tensor(X, dtype=torch.float64), one_hot)
        self.projection_, self.mean_ = eraser.P.numpy(), X.mean(0, dtype=np.float64)

        rows, codec = (
            np.random.default_rng(context.seed).permutation(len(X))[:SAMPLE],
            context.own.encoding,
        )
        decoded = codec.encode(codec.decode(self.transform(X[rows])))
        left = max(_linear_auroc(decoded, s[rows]) for s in secrets)
        self.warnings_ = []
        if left > 0.5:
            self.warnings_ = [
                "LEACE's erasure does not survive in this table: rounding its output to the "
                "table's categories and numbers restores what it removed, and a linear model "
                f"reads a secret from the published rows with an AUROC of {left:.2f}."
            ]
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return ((X - self.mean_) @ self.projection_.T + self.mean_).astype(np.float32)


class PredictionOnly(Mechanism, name="prediction"):
    """The predicted utility label alone, written as the average row of that class."""

    several_secrets = True

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        [self.network_] = fit_classifiers([X], [utility], context.seed)
        shares = probabilities(self.network_, X)
        self.rows_ = shares.T @ X / shares.sum(0)[:, None]
        return self

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        return self.rows_[probabilities(self.network_, X).argmax(1)]


def _linear_auroc(X: Array, y: Array) -> float:
    """A linear model's AUROC for the class that it reads best, or 0.5 if chance explains that."""
    half, best = len(X) // 2, 0.5
    for member in y == np.unique(y)[:, None]:
        if (fewest := min(min(m.sum(), (~m).sum()) for m in np.split(member, [half]))) > 0:
            scores = RidgeClassifier().fit(X[:half], member[:half]).decision_function(X[half:])
            area = auroc(member[half:].astype(int), np.column_stack([-scores, scores]))
            if area > 0.52 + 1.3 / fewest**0.5:  # over three standard errors
                best = max(best, area)
    return best
