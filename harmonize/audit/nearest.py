"""Nearest neighbours: exact among a few thousand wide rows, and otherwise very near ones."""

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree

from harmonize.core.rows import Array

NARROW = 20  # columns, up to which a k-d tree is quickest
DISTRICT = 400  # rows
HOMES = 3  # each row is listed in so many districts, so that few neighbours lie across a border
OUTLIERS = 0.15  # the share of queries, furthest from any district, that are searched exactly


def nearest(rows: Array, queries: Array, k: int) -> tuple[Array, Array]:
    """For each query, the distances to its `k` nearest rows, and those rows' positions."""
    if rows.shape[1] <= NARROW:
        axes = np.linalg.eigh(rows.T @ rows)[1]  # a rotation keeps distances, and helps the tree
        tree = KDTree(rows @ axes, leafsize=32, balanced_tree=False)
        return tree.query(queries @ axes, range(1, k + 1), eps=2)
    few = len(rows) < 10 * DISTRICT or len(queries) < 100
    index = (_exact if few else _by_district)(rows, queries, k)
    distances = [np.linalg.norm(rows[column] - queries, axis=1) for column in index.T]
    return np.column_stack(distances), index


def _by_district(rows: Array, queries: Array, k: int) -> Array:
    """Cluster the rows by one step of k-means, and search only the query's own cluster."""
    starts = rows[np.random.default_rng(0).permutation(len(rows))[::DISTRICT]]
    centres = pd.DataFrame(rows).groupby(_exact(starts, rows, 1)[:, 0]).mean().to_numpy(rows.dtype)
    homes = _exact(centres, rows, min(HOMES, len(centres)))
    asked, index = _exact(centres, queries, 1)[:, 0], np.zeros((len(queries), k), np.int64)
    remoteness = np.linalg.norm(queries - centres[asked], axis=1)
    asked[remoteness > np.quantile(remoteness, 1 - OUTLIERS)] = -1  # a district with no members
    for district in np.unique(asked):
        members = np.nonzero(homes == district)[0]
        members = members if len(members) >= k else np.arange(len(rows))
        index[asked == district] = members[_exact(rows[members], queries[asked == district], k)]
    return index


def _exact(rows: Array, queries: Array, k: int) -> Array:
    half = np.square(rows).sum(1) / 2
    parts = np.array_split(queries, 1 + len(queries) // 256)
    return torch.cat([torch.from_numpy(x @ rows.T - half).topk(k).indices for x in parts]).numpy()
