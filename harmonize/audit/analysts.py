"""The models that analysts and attackers train."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import joblib
import numpy as np
import xgboost
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from harmonize.nn.classifiers import fit_classifiers, probabilities
from harmonize.rows import Array

PAPER_MODELS = ("logistic", "forest", "xgboost", "mlp")
MODELS = (*PAPER_MODELS, "neighbours", "lookup")
NEIGHBOURS = 15
STACK = 12  # networks trained together; more would leave the processor's cache

Predictor = Callable[[Array], Array]  # standardized rows to class probabilities


@dataclass(frozen=True)
class Problem:
    """Rows to learn from and rows to predict. `weighted` makes every class count equally.

    `only` limits the models that answer this problem.
    """

    features: Array
    labels: Array
    test_features: Array
    weighted: bool = False
    only: Sequence[str] = MODELS


@dataclass(frozen=True)
class _Training:
    """A problem's training rows, standardized, with the classes that occur numbered from 0."""

    x: Array
    y: Array
    weights: Array | None
    classes: Array
    mean: Array
    scale: Array

    @classmethod
    def of(cls, problem: Problem) -> Self:
        classes, y, counts = np.unique(problem.labels, return_inverse=True, return_counts=True)
        weights = (counts.mean() / counts)[y] if problem.weighted else None
        x = problem.features.astype(np.float64)
        mean, scale = x.mean(0), np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)
        return cls(_standardize(x, mean, scale), y, weights, classes, mean, scale)


def predict(
    problems: Sequence[Problem], seed: int, models: Sequence[str] = PAPER_MODELS
) -> list[dict[str, Array]]:
    """Each model's class probabilities for each problem. Equal training rows are fitted once."""
    alike: dict[str, list[int]] = defaultdict(list)
    for i, problem in enumerate(problems):
        alike[joblib.hash((problem.features, problem.labels, problem.weighted))].append(i)
    shapes: dict[tuple[int, ...], list[list[int]]] = defaultdict(list)
    for members in alike.values():
        first = problems[members[0]]
        shapes[(*first.features.shape, len(np.unique(first.labels)))].append(members)

    answers: list[dict[str, Array]] = [{} for _ in problems]
    for same in shapes.values():
        for start in range(0, len(same), STACK):
            stack = same[start : start + STACK]
            trainings = [_Training.of(problems[members[0]]) for members in stack]
            asked = [[m for m in models if any(m in problems[i].only for i in s)] for s in stack]
            fitted = _fit(trainings, seed, asked)
            for members, training, predictors in zip(stack, trainings, fitted, strict=True):
                for i in members:
                    chosen = {m: predictors[m] for m in models if m in problems[i].only}
                    answers[i] = _answer(training, chosen, problems[i].test_features)
    return answers


def _fit(
    trainings: Sequence[_Training], seed: int, asked: Sequence[Sequence[str]]
) -> list[dict[str, Predictor]]:
    if len(trainings[0].classes) == 1:
        return [dict.fromkeys(models, lambda x: np.ones((len(x), 1))) for models in asked]
    fitted = [
        {model: _FITTERS[model](training, seed) for model in models if model != "mlp"}
        for training, models in zip(trainings, asked, strict=True)
    ]
    if neural := {i: trainings[i] for i, models in enumerate(asked) if "mlp" in models}:
        x, y, weights = zip(*((t.x, t.y, t.weights) for t in neural.values()), strict=True)
        for i, network in zip(neural, fit_classifiers(x, y, seed, weights), strict=True):
            fitted[i]["mlp"] = partial(probabilities, network)
    return fitted


def _answer(training: _Training, predictors: dict[str, Predictor], rows: Array) -> dict[str, Array]:
    x = _standardize(rows, training.mean, training.scale)
    _, first, inverse = np.unique(_bytes(x), return_index=True, return_inverse=True)
    answers = {}
    for model, predictor in predictors.items():
        shares = np.zeros((len(first), training.classes[-1] + 1), np.float32)
        shares[:, training.classes] = predictor(x[first])
        answers[model] = shares[inverse]
    return answers


def _standardize(x: Array, mean: Array, scale: Array) -> Array:
    return np.clip((x - mean) / scale, -1e6, 1e6).astype(np.float32, order="C") + np.float32(0)


def _bytes(x: Array) -> Array:
    """Each row as one value that can be sorted and compared."""
    return x.view(f"V{x.shape[1] * x.itemsize}").ravel()


def _logistic(t: _Training, seed: int) -> Predictor:
    model = LogisticRegression(C=100, solver="lbfgs", max_iter=1000)
    return model.fit(t.x.astype(np.float64), t.y, t.weights).predict_proba


def _trees(
    t: _Training, target: Array, rounds: int, bins: int = 256, **params: object
) -> Predictor:
    data = xgboost.QuantileDMatrix(t.x, target, weight=t.weights, max_bin=bins, nthread=1)
    booster = xgboost.train({"nthread": 1, "max_bin": bins, **params}, data, rounds)

    def shares(x: Array) -> Array:
        p = booster.inplace_predict(x).clip(0, 1)
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p

    return shares


def _forest(t: _Training, seed: int) -> Predictor:
    """A random forest on XGBoost's histogram splitter. Squared error on classes is Gini's index."""
    target = t.y if len(t.classes) == 2 else np.eye(len(t.classes))[t.y]
    return _trees(
        t, target, 1, num_parallel_tree=50, eta=1, reg_lambda=1e-5, max_depth=12, bins=64,
        min_child_weight=min(3, len(t.y) / 300), subsample=0.4 if len(t.y) > 3000 else 0.63,
        colsample_bynode=1.2 * t.x.shape[1] ** -0.5 if t.x.shape[1] > 2 else 1, seed=seed,
    )  # fmt: skip


def _xgboost(t: _Training, seed: int) -> Predictor:
    if len(t.classes) == 2:
        return _trees(t, t.y, 70, eta=0.2, objective="binary:logistic", seed=seed)
    return _trees(t, t.y, 70, eta=0.2, objective="multi:softprob", num_class=len(t.classes))


def _tally(t: _Training) -> tuple[Array, Array]:
    """The distinct training rows, in the order of their bytes, and each one's class counts."""
    _, first, inverse = np.unique(_bytes(t.x), return_index=True, return_inverse=True)
    counts = np.zeros((len(first), len(t.classes)))
    np.add.at(counts, (inverse, t.y), 1 if t.weights is None else t.weights)
    return t.x[first], counts


def _neighbours(t: _Training, seed: int) -> Predictor:
    """The nearest distinct rows vote, by inverse distance. A k-d tree serves narrow tables."""
    rows, counts = _tally(t)
    k = min(NEIGHBOURS, len(rows))

    def shares(x: Array) -> Array:
        if x.shape[1] <= 20:
            axes = np.linalg.eigh(rows.T @ rows)[
                1
            ]  # a rotation keeps distances, and helps the tree
            tree = KDTree(rows @ axes, leafsize=32, balanced_tree=False)
            distance, index = tree.query(x @ axes, range(1, k + 1), eps=2)
        else:
            distance, index = NearestNeighbors(n_neighbors=k).fit(rows).kneighbors(x)
        votes = np.einsum("nk,nkc->nc", 1 / (distance + 1e-6), counts[index])
        return votes / votes.sum(1, keepdims=True)

    return shares


def _lookup(t: _Training, seed: int) -> Predictor:
    """The classes of identical training rows, or the overall shares where there is none."""
    rows, counts = _tally(t)

    def shares(x: Array) -> Array:
        index = np.searchsorted(_bytes(rows), _bytes(x)).clip(max=len(rows) - 1)
        found = (rows[index] == x).all(1, keepdims=True)
        votes = found * counts[index] + 1e-3 * counts.sum(0) / counts.sum()
        return votes / votes.sum(1, keepdims=True)

    return shares


_FITTERS = {
    "logistic": _logistic,
    "forest": _forest,
    "xgboost": _xgboost,
    "neighbours": _neighbours,
    "lookup": _lookup,
}
