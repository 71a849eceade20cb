"""What several notebooks take from the result tables. Notebook 2 derives `best` on the page."""

import pandas as pd

from harmonize.common.metrics import PAPER_MODELS
from harmonize.experiments.plan import MEASUREMENTS, RAW

VARIANT = ["dataset", "mechanism", "setting"]
CASE = [*VARIANT, "group"]  # what a mean over seeds is taken for
RELEASE = [*VARIANT, "seed", "group"]
MAIN = ("default", "calibrated")  # the setting by which a mechanism is judged
ORDER = (RAW.mechanism, *MEASUREMENTS["audit"])  # outside mechanisms follow


def select(table: pd.DataFrame, settings: tuple[str, ...] = MAIN) -> pd.DataFrame:
    """The rows in the given settings: by dataset, then mechanism, then in the order given."""
    keys = table.reset_index()[VARIANT]
    rank = pd.Index(ORDER).get_indexer(keys["mechanism"]) % (len(ORDER) + 1)
    keys = keys.assign(rank=rank, setting=pd.Index(settings).get_indexer(keys["setting"]))
    order = ["dataset", "rank", "mechanism", "setting"]
    return table.iloc[keys[keys["setting"] >= 0].sort_values(order, kind="stable").index]


def means(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby(CASE, sort=False).mean()


def chance(balance: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """What guessing scores on each label of each dataset and group, as a mean over seeds."""
    level = 1 / balance["classes"] if balanced else balance["majority"]
    return balance.assign(level=level).pivot_table("level", ["dataset", "group"], "label")


def best(scores: pd.DataFrame, attack: str = "paper", balanced: bool = False) -> pd.DataFrame:
    """The paper's measure: the best of its four analysts, with a column for each label."""
    models = scores["model"].str.removesuffix("-weighted") if balanced else scores["model"]
    rows = scores[(scores["attack"] == attack) & models.isin(PAPER_MODELS)]
    useful, leak = ("balanced_accuracy", "leak_balanced") if balanced else ("accuracy", "leak")
    score = rows[useful].mask(rows["label"] == "private", rows[leak])
    return rows.assign(score=score).pivot_table("score", RELEASE, "label", "max")


def audited(releases: pd.DataFrame, balanced: bool = False) -> pd.DataFrame:
    """Each audit's figures, plain or balanced. `raw` is the strongest attack on the raw rows."""
    table = releases.set_index(RELEASE).drop(columns="warnings").sort_index()
    if balanced:
        twins = table.filter(like="_balanced")
        table = table.assign(**twins.rename(columns=lambda name: name.removesuffix("_balanced")))
    raw = table.xs(RAW.mechanism, level="mechanism").groupby(["dataset", "group"])["strongest"]
    return table.reset_index().join(raw.mean().rename("raw"), raw.keys).set_index(RELEASE)


def agreement(ours: pd.DataFrame, committed: pd.DataFrame) -> pd.DataFrame:
    """For each variant, the mean of a new run that strays furthest from the committed run's.

    It agrees if within three standard errors of a difference of means, or within 0.005.
    """

    def summary(scores: pd.DataFrame) -> pd.DataFrame:
        adaptive = scores[scores["attack"].str.startswith("adaptive")].groupby(RELEASE)["leak"]
        table = best(scores).assign(adaptive=adaptive.max()).stack().dropna()
        return table.groupby([*CASE, "label"]).agg(["mean", "std", "count"])

    new, old = summary(ours).align(summary(committed), join="inner")
    error = old["std"] * (1 / old["count"] + 1 / new["count"]) ** 0.5
    table = pd.DataFrame({"yours": new["mean"], "committed": old["mean"]})
    table["allowed"] = (3 * error).fillna(0).clip(lower=0.005)
    strain = (table["yours"] - table["committed"]).abs() / table["allowed"]
    table["agrees"] = (strain <= 1).map({True: "yes", False: "NO"})
    return table.loc[strain.groupby(VARIANT).idxmax()].reset_index()
