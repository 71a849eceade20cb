"""Views of the result tables. Each is indexed by dataset, mechanism, setting, seed and group."""

import numpy as np
import pandas as pd
from scipy import stats

from harmonize.audit.analysts import PAPER_MODELS
from harmonize.audit.scores import IMBALANCE
from harmonize.common.metrics import retained, tradeoff
from harmonize.experiments.plan import MEASUREMENTS, RAW

VARIANT = ["dataset", "mechanism", "setting"]
RELEASE = [*VARIANT, "seed", "group"]
LABELS = ("private", "utility")
MAIN = ("default", "calibrated")  # the setting by which a mechanism is judged
ORDER = (RAW.mechanism, *MEASUREMENTS["audit"])  # outside mechanisms follow


def select(table: pd.DataFrame, settings: tuple[str, ...] = MAIN) -> pd.DataFrame:
    """The rows in the given settings: by dataset, then mechanism, then in the order given."""
    keys = table.reset_index()[VARIANT]
    rank = pd.Index(ORDER).get_indexer(keys["mechanism"]) % (len(ORDER) + 1)
    keys = keys.assign(rank=rank, setting=pd.Index(settings).get_indexer(keys["setting"]))
    order = ["dataset", "rank", "mechanism", "setting"]
    return table.iloc[keys[keys["setting"] >= 0].sort_values(order, kind="stable").index]


def sanitized(table: pd.DataFrame, settings: tuple[str, ...] = MAIN) -> pd.DataFrame:
    """`select`, without the raw rows."""
    return select(table, settings).query("mechanism != 'none'")


def chance(balance: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """What guessing scores on each label of each dataset and group, as a mean over seeds."""
    level = 1 / balance["classes"] if balanced else balance["majority"]
    return balance.assign(level=level).pivot_table("level", ["dataset", "group"], "label")


def unbalanced(balance: pd.DataFrame) -> bool:
    """Whether some label's classes differ so much in size that accuracy alone would mislead."""
    return bool((balance["majority"] * balance["classes"] > IMBALANCE).any())


def by_model(scores: pd.DataFrame, attack: str = "paper", weighted: bool = False) -> pd.DataFrame:
    """The four analysts under one attack. On a private label, being reliably wrong counts."""
    models = scores["model"].str.removesuffix("-weighted") if weighted else scores["model"]
    rows = scores[(scores["attack"] == attack) & models.isin(PAPER_MODELS)]
    useful = rows["label"] == "utility"
    return rows.assign(
        accuracy=rows["accuracy"].where(useful, rows["leak"]),
        balanced_accuracy=rows["balanced_accuracy"].where(useful, rows["leak_balanced"]),
        auroc=rows["auroc"].where(useful, 0.5 + (rows["auroc"] - 0.5).abs()),
    )


def best(scores: pd.DataFrame, attack: str = "paper", metric: str = "accuracy") -> pd.DataFrame:
    """The paper's measure: the best of the four analysts, with a column for each label."""
    rows = by_model(scores, attack, weighted=metric == "balanced_accuracy")
    return rows.pivot_table(metric, RELEASE, "label", aggfunc="max")


def aurocs(scores: pd.DataFrame) -> list[pd.DataFrame]:
    """The best analyst's AUROC from hard predictions, and from probabilities.

    For two classes the former equals balanced accuracy, which also stands in for it with more.
    """
    rows = by_model(scores)
    return [rows.pivot_table(k, RELEASE, "label", "max") for k in ("balanced_accuracy", "auroc")]


def tradeoffs(scores: pd.DataFrame, balance: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """M_p, M_u and T, each release against the raw rows of the same seed.

    Where the raw rows barely beat guessing there is no edge to take a share of, and they are NaN.
    """
    after = best(scores, metric="balanced_accuracy" if balanced else "accuracy")
    raw = after.xs(RAW, level=["mechanism", "setting"])
    before = raw.reindex(after.index.droplevel(["mechanism", "setting"])).set_axis(after.index)
    cases = after.index.droplevel(["mechanism", "setting", "seed"])
    guess = chance(balance, balanced).reindex(cases).set_axis(after.index)
    before = before.where(before > guess + 0.01)
    m_p, m_u = (retained(after[label], before[label], guess[label]) for label in LABELS)
    table = pd.DataFrame({"M_p": m_p, "M_u": m_u, "T": tradeoff(m_p, m_u).where(m_u > 0)})
    return table.drop(RAW.mechanism, level="mechanism").rename_axis(columns="metric")


def leaks(scores: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """Fully audited releases, with each attack's best model."""
    private = scores[scores["label"] == "private"]
    table = private.pivot_table("leak_balanced" if balanced else "leak", RELEASE, "attack", "max")
    return table.dropna(subset="adaptive") if "adaptive" in table else table[:0]


def audited(scores: pd.DataFrame, releases: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """Each evaluation's figures beside its attacks, all in accuracy or all in balanced accuracy."""
    table = releases.set_index(RELEASE).drop(columns="warnings")
    twins = table.filter(like="_balanced")
    table = table.drop(columns=twins.columns)
    if balanced:
        table = table.assign(**twins.rename(columns=lambda name: name.removesuffix("_balanced")))
    table = table.join(leaks(scores, balanced))
    return table.assign(above_floor=table["strongest"] - table["floor"])


def dial(audited: pd.DataFrame, mechanism: str) -> pd.DataFrame:
    """One mechanism at each value of its dial, on the seeds that have them all."""
    table = audited[audited.index.isin([mechanism], level="mechanism")]
    values = table.groupby(["dataset", "seed", "group"])["dial"].transform("size")
    return table[values == values.max()].sort_values(["dataset", "group", "dial"], kind="stable")


def first_views(counted: pd.DataFrame, releases: pd.DataFrame) -> pd.DataFrame:
    """The first dataset's and group's views, by their share of the rarest private class."""
    table = counted.merge(releases[[*RELEASE, "dial"]]).query("dataset == dataset.min()")
    table = table.query("group == group.min()").query("base == base.min()")
    return table.query("code == code.min() and (setting == 'default' or mechanism == 'lookalike')")


def means(table: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, indexed by dataset, mechanism, setting and group."""
    return table.groupby([*VARIANT, "group"], sort=False).mean()


def margin(values: pd.Series) -> float:
    """Half the width of a 95% Student interval for the mean over seeds."""
    n = values.count()
    return float(stats.t.isf(0.025, n - 1) * values.sem()) if n > 1 else np.nan


def agreement(ours: pd.DataFrame, committed: pd.DataFrame) -> pd.DataFrame:
    """Whether each mean of a new run lies within the committed run's spread over seeds.

    One row for each variant, showing the score that strays furthest. The allowance is three
    standard errors of a difference of means, and never under 0.005.
    """

    def summary(scores: pd.DataFrame) -> pd.DataFrame:
        table = best(scores).assign(strongest=leaks(scores).max(axis=1)).stack().dropna()
        return table.groupby([*VARIANT, "group", "label"]).agg(["mean", "std", "count"])

    new, old = summary(ours).align(summary(committed), join="inner")
    error = old["std"] * (1 / old["count"] + 1 / new["count"]) ** 0.5
    table = pd.DataFrame({"yours": new["mean"], "committed": old["mean"]})
    table["allowed"] = (3 * error).fillna(0).clip(lower=0.005)
    strain = (table["yours"] - table["committed"]).abs() / table["allowed"]
    table["agrees"] = np.where(strain <= 1, "yes", "NO")
    return table.loc[strain.groupby(VARIANT).idxmax()].reset_index()
