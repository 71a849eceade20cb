"""Views of the score table. Each is indexed by dataset, mechanism, setting, seed and group."""

import numpy as np
import pandas as pd
from scipy import stats

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.audit.metrics import retained, tradeoff

ARM = ["dataset", "mechanism", "setting"]
RELEASE = [*ARM, "seed", "group"]


def by_model(scores: pd.DataFrame, attack: str = "paper") -> pd.DataFrame:
    """The four analysts under one attack. On a private label, being reliably wrong counts."""
    rows = scores[(scores["attack"] == attack) & scores["model"].isin(PAPER_MODELS)].copy()
    private = rows["label"] == "private"
    for column in ("accuracy", "auroc"):
        rows.loc[private, column] = 0.5 + (rows.loc[private, column] - 0.5).abs()
    return rows


def best(scores: pd.DataFrame, attack: str = "paper", metric: str = "accuracy") -> pd.DataFrame:
    """The paper's measure: the best of the four analysts, with a column for each label."""
    return by_model(scores, attack).pivot_table(metric, RELEASE, "label", aggfunc="max")


def tradeoffs(scores: pd.DataFrame) -> pd.DataFrame:
    """M_p, M_u and T, each release against the raw rows of the same seed."""
    after = best(scores)
    raw = after.xs(("none", "default"), level=["mechanism", "setting"])
    before = raw.reindex(after.index.droplevel(["mechanism", "setting"])).set_axis(after.index)
    m_p, m_u = (retained(after[label], before[label]) for label in ("private", "utility"))
    table = pd.DataFrame({"M_p": m_p, "M_u": m_u, "T": tradeoff(m_p, m_u)})
    return table.drop("none", level="mechanism").rename_axis(columns="metric")


def leaks(scores: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """Fully audited releases: each attack's best model, the `strongest` of all, and the utility."""
    private = scores[scores["label"] == "private"]
    table = private.pivot_table("leak_balanced" if balanced else "leak", RELEASE, "attack", "max")
    table = table.dropna(subset="adaptive")
    return table.assign(strongest=table.max(axis=1), utility=best(scores)["utility"])


def audited(
    scores: pd.DataFrame, fidelity: pd.DataFrame, certificates: pd.DataFrame
) -> pd.DataFrame:
    """`leaks`, with fidelity and, where there is one, the certificate that covers the labels."""
    table = leaks(scores).join(fidelity.set_index(RELEASE))
    covering = certificates[certificates["covers_labels"]].set_index(RELEASE)
    table["certificate"] = covering["accuracy"]
    table["above_floor"] = table["strongest"] - table["labels_only"]
    table["certificate_gap"] = table["certificate"] - table["strongest"]
    return table


def select(table: pd.DataFrame, arms: list[tuple[str, str]]) -> pd.DataFrame:
    """The rows of the given (mechanism, setting) pairs: by dataset, then in the order given."""
    keys = table.index.to_frame(index=False)
    pairs = pd.MultiIndex.from_frame(keys[["mechanism", "setting"]])
    keys["rank"] = pd.MultiIndex.from_tuples(arms).get_indexer(pairs)
    return table.iloc[keys[keys["rank"] >= 0].sort_values(["dataset", "rank"], kind="stable").index]


def means(table: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, indexed by dataset, mechanism, setting and group."""
    return table.groupby([*ARM, "group"]).mean()


def margin(values: pd.Series) -> float:
    """Half the width of a 95% Student interval for the mean over seeds."""
    return float(stats.t.isf(0.025, len(values) - 1) * values.sem()) if len(values) > 1 else np.nan


def agreement(ours: pd.DataFrame, committed: pd.DataFrame) -> pd.DataFrame:
    """Whether each mean of a new run lies within the committed run's spread over seeds.

    One row for each arm, showing the score that strays furthest. The allowance is three standard
    errors of a difference of means, and never under 0.005.
    """

    def summary(scores: pd.DataFrame) -> pd.DataFrame:
        table = best(scores).assign(strongest=leaks(scores)["strongest"]).stack().dropna()
        return table.groupby([*ARM, "group", "label"]).agg(["mean", "std", "count"])

    new, old = summary(ours).align(summary(committed), join="inner")
    error = old["std"] * (1 / old["count"] + 1 / new["count"]) ** 0.5
    table = pd.DataFrame({"yours": new["mean"], "committed": old["mean"]})
    table["allowed"] = (3 * error).fillna(0).clip(lower=0.005)
    strain = (table["yours"] - table["committed"]).abs() / table["allowed"]
    table["agrees"] = np.where(strain <= 1, "yes", "NO")
    return table.loc[strain.groupby(ARM).idxmax()].reset_index()
