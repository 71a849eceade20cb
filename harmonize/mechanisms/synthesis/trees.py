"""Column by column, each synthetic row takes the value of a real row that is like it so far.

That row is its donor for the column: a random member of its leaf, in a tree that predicts the
column from the earlier ones (Reiter, 2005).
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from harmonize.mechanisms.synthesis.columns import CROWD, Categories, Column, Numbers, first_rows
from harmonize.mechanisms.synthesis.relations import follow_rule
from harmonize.rows import Array

LEAF = 20  # people
TREE_PEOPLE = 20_000  # from whom a tree is grown; all the others then join its leaves
PREDICTORS = 12  # the earlier columns, at most, on which a tree may split


def choose_donors(
    columns: Sequence[Column], size: int, rng: np.random.Generator
) -> dict[Column, Array]:
    """For each column in turn, the donors of `size` synthetic rows."""
    donors: dict[Column, Array] = {}
    for column in columns:
        real, made = _leaves(column, donors, size, rng)
        usable = np.flatnonzero(column.usable)
        donors[column] = follow_rule(column, donors, usable[deal(real[usable], made, rng)])
    return donors


def deal(real: Array, made: Array, rng: np.random.Generator) -> Array:
    """For each leaf in `made`, one of its members in `real`. All are dealt before any repeats."""
    members = np.argsort(real + rng.random(len(real)) / 2)
    sizes, order = np.bincount(real), rng.permutation(len(made))
    turn = np.empty(len(made), int)
    turn[order] = pd.Series(order).groupby(made[order]).cumcount()
    return members[(sizes.cumsum() - sizes)[made] + turn % sizes[made]]


def _leaves(
    column: Column, donors: Mapping[Column, Array], size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The leaf of each real row, and of each synthetic one."""
    earlier = [other for other in donors if other.basis.size]
    if not earlier or not column.basis.size:
        return np.zeros(len(column.values), int), np.zeros(size, int)
    rows = rng.permutation(first_rows(column.persons, column.usable))[:TREE_PEOPLE]
    y = column.basis[rows].astype(float)
    y -= y.mean(0)
    terms = {other: _terms(other, rows, y) for other in earlier}
    earlier.sort(key=lambda other: -_explained(terms[other][rows], y))

    # A tree is poor at sums of many columns, so a linear prediction is one of its predictors.
    x = np.hstack([terms[other][rows] for other in earlier]).astype(float)
    x -= x.mean(0)
    weights = np.linalg.solve(x.T @ x + CROWD * np.eye(x.shape[1]), x.T @ y)
    weights = weights @ _main_axis(x @ weights)
    ends = np.cumsum([terms[other].shape[1] for other in earlier])[:-1]
    parts = {o: terms[o] @ w for o, w in zip(earlier, np.split(weights, ends), strict=True)}
    splits = {
        other: other.ranks if isinstance(other, Numbers) else terms[other][:, 0]
        for other in earlier[:PREDICTORS]
    }
    real = np.column_stack([sum(parts.values()), *splits.values()])
    made = np.column_stack(
        [sum(parts[o][donors[o]] for o in parts), *(splits[o][donors[o]] for o in splits)]
    )
    tree = DecisionTreeRegressor(min_samples_leaf=LEAF, random_state=rng.integers(2**31))
    tree.fit(real[rows], y)
    return tree.apply(real), tree.apply(made)


def _terms(column: Column, rows: Array, y: Array) -> Array:
    """A column as a predictor of `y`. Categories are put in the order of their mean `y`."""
    if not isinstance(column, Categories):
        return column.basis
    codes, count = column.codes[rows], len(column.names) + 1
    sums = np.column_stack([np.bincount(codes, target, count) for target in y.T])
    means = sums / (np.bincount(codes, minlength=count)[:, None] + CROWD)
    score = means @ _main_axis(means[codes])
    return (score / (score[codes].std() or 1)).astype(np.float32)[column.codes, None]


def _main_axis(x: Array) -> Array:
    return np.linalg.eigh(x.T @ x)[1][:, -1]


def _explained(x: Array, y: Array) -> float:
    return float(np.square(x.T @ y).sum(1).max())
