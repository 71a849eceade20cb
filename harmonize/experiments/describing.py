"""Tasks that describe a seed's tables: their classes, information, fidelity and shape."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from harmonize.audit import information
from harmonize.audit.fidelity import fidelity
from harmonize.audit.frontier import frontier, posteriors
from harmonize.common.metrics import guessing
from harmonize.core.mechanism import Mechanism
from harmonize.core.rows import Array, Rows, join
from harmonize.core.sharing import publish
from harmonize.data.dataset import Dataset
from harmonize.data.split import Evidence, split
from harmonize.experiments.training import Fitted, Tables

LABELS = ("private", "utility")
PER_COLUMN_NUMBERS = 48_000  # in the rows that the per-column estimate takes
TSNE_ROWS, SAMPLE_ROWS = 1500, 400
BINS = 24


def balance(dataset: Dataset, seed: int) -> Tables:
    """What each label is, and what guessing scores on it."""
    rows = []
    for group, evidence in split(dataset, seed).evidence.items():
        interests, truth = dataset.interests[group], evidence.scored.labels[group]
        for label, classes in zip(LABELS, [*interests.secrets, interests.utility], strict=True):
            codes = getattr(truth, label)
            rows.append({
                "group": group, "label": label, "column": classes.column, "rows": len(codes),
                "classes": len(np.unique(codes)), "majority": guessing(codes).plain,
            })  # fmt: skip
    return {"balance": pd.DataFrame(rows).assign(mechanism="none")}


def best_possible(dataset: Dataset, seed: int) -> Tables:
    """The estimated frontier of each group whose two labels have two classes."""
    parts, leaks, curves = split(dataset, seed), np.linspace(0.5, 1, 101), [pd.DataFrame()]
    for name, group in parts.groups.items():
        others = join([rows for rows in parts.groups.values() if name in rows.labels])
        held, truth = others.labels[name], parts.evidence[name].scored.labels[name]
        if held.private.max() == held.utility.max() == 1:
            p, u = posteriors(others.features, (held.private, held.utility), group.features, seed)
            for balanced in (False, True):
                best = frontier(p, u, truth.private, truth.utility, leaks, balanced)
                curve = {"group": name, "balanced": balanced, "leak": leaks, "utility": best}
                curves.append(pd.DataFrame(curve).dropna())
    return {"frontier": pd.concat(curves).assign(mechanism="none")}


def mutual_information(dataset: Dataset, seed: int, fitted: Fitted) -> Tables:
    """Both estimates, between each group's release and its own two labels."""
    rows, tables = [], []
    for names, mechanism, public, evidence in _published(dataset, seed, fitted):
        x, truth = public.features, evidence.scored.labels[public.name]
        n = max(1000, PER_COLUMN_NUMBERS // x.shape[1])
        for label in LABELS:
            tables.append((x, codes := getattr(truth, label)))
            rows.append(names | {
                "label": label, "lambda_p": mechanism.get_params().get("lambda_p", np.nan),
                "per_column": information.per_column(x[:n].astype(float), codes[:n], seed),
            })  # fmt: skip
    joint = information.joint_lower_bounds(tables, seed)
    return {"information": pd.DataFrame(rows).assign(joint=joint)}


def embedding(dataset: Dataset, seed: int, fitted: Fitted) -> Tables:
    """t-SNE of some of each group's released rows.

    The synthetic table's rows are nobody's, so they are kept for the notebook to embed.
    """
    frames, kept = [], dataset.name == "synthetic"
    for names, _, public, evidence in _published(dataset, seed, fitted):
        n = min(SAMPLE_ROWS if kept else TSNE_ROWS, max(60, len(public) // 4))
        rows, truth = public.features[:n], evidence.scored.labels[public.name][:n]
        points = pd.DataFrame(rows if kept else embed(rows), dtype=float).round(2)
        points = points.add_prefix("f") if kept else points.set_axis(["x", "y"], axis=1)
        frames.append(pd.DataFrame(names | vars(truth)).join(points))
    return {"samples" if kept else "tsne": pd.concat(frames)}


def embed(rows: Array) -> Array:
    """t-SNE, after a little noise that parts equal rows."""
    tsne = TSNE(perplexity=min(30, len(rows) // 2), max_iter=750, random_state=0)
    return tsne.fit_transform(rows + np.random.default_rng(0).normal(0, 1e-3, rows.shape))


def resemblance(dataset: Dataset, seed: int, fitted: Fitted) -> Tables:
    """How much of the raw table survives in each release."""
    rows = []
    for names, _, public, evidence in _published(dataset, seed, fitted):
        found = fidelity(evidence.scored, public, evidence.auxiliary, seed)
        rows.append(names | vars(found))
    return {"fidelity": pd.DataFrame(rows)}


def densities(dataset: Dataset, seed: int, fitted: Fitted) -> Tables:
    """The first group's rows, counted on a grid over two related columns."""
    frames = [pd.DataFrame()]
    for names, _, public, evidence in _published(dataset, seed, fitted):
        raw = evidence.scored.table.select_dtypes("number").astype(float)
        raw = raw.loc[:, raw.quantile(0.2) < raw.quantile(0.8)]  # none that is mostly one value
        if public.name == next(iter(dataset.interests)) and raw.shape[1] > 1:
            pair = _related(raw)
            edges = np.linspace(raw[pair].quantile(0.02), raw[pair].quantile(0.98), BINS + 1).T
            table = public.table[pair].astype(float).dropna().to_numpy()
            shares = np.histogramdd(table, list(edges))[0].ravel() / len(public)
            x, y = np.meshgrid(*((e[1:] + e[:-1]) / 2 for e in edges), indexing="ij")
            grid = {"x": x.ravel(), "y": y.ravel(), "percent": 100 * shares}
            frames.append(pd.DataFrame(names | {"across": pair[0], "up": pair[1]} | grid))
    return {"densities": pd.concat(frames)}


def _related(table: pd.DataFrame) -> list[str]:
    """Two finely graded columns that are clearly correlated, yet not copies of each other."""
    grades = table.nunique().sort_values(ascending=False, kind="stable")
    table = table[grades.index[: max(2, (grades >= 2 * BINS).sum())]]
    distance = (table.corr("spearman").abs() - 0.7).abs() + np.eye(table.shape[1])
    return list(distance.fillna(1).stack().idxmin())


def _published(
    dataset: Dataset, seed: int, fitted: Fitted
) -> Iterator[tuple[dict[str, object], Mechanism, Rows, Evidence]]:
    parts = split(dataset, seed)
    for (name, setting), sharing in fitted.items():
        for group, mechanism in sharing.mechanisms.items():
            public = publish(mechanism, parts.groups[group])
            names: dict[str, object] = {"mechanism": name, "setting": setting, "group": group}
            yield names, mechanism, public, parts.evidence[group]
