"""The paper's claims, each judged from the scores by a rule that stands beside it."""

from typing import NamedTuple

import pandas as pd
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from harmonize.experiments import paper, tables, views
from harmonize.experiments.page import span
from harmonize.experiments.results import Results

VERDICTS = ("reproduced", "partly", "not reproduced")
CASE = ["dataset", "mechanism", "group"]


class Claim(NamedTuple):
    """`passed` says, for each case that the claim covers, whether the rule is met."""

    claim: str
    paper: str
    ours: str
    rule: str
    passed: pd.Series


def judge(passed: pd.Series) -> str:
    """Reproduced if the rule is met in every case, and partly if in at least half."""
    return VERDICTS[0 if passed.all() else 1 if passed.mean() >= 0.5 else 2]


def table(claims: list[Claim]) -> pd.DataFrame:
    rows = pd.DataFrame([claim[:4] for claim in claims], columns=["claim", "paper", "ours", "rule"])
    rows["cases met"] = [f"{claim.passed.sum()} of {len(claim.passed)}" for claim in claims]
    return rows.assign(verdict=[f"**{judge(claim.passed)}**" for claim in claims])


def under_protocol(results: Results) -> list[Claim]:
    """Does it replicate under the paper's own protocol?"""
    scores = results["scores"]
    return [
        *_accuracies(scores),
        *_comparisons(scores),
        _information(results["information"]),
        _embeddings(results["tsne"]),
        _rounds(results["rounds"]),
        _unified(scores),
    ]


def under_attack(results: Results) -> list[Claim]:
    """Does it hold under stronger attackers?"""
    leaks = _setting(views.leaks(results["scores"]), "calibrated")
    claimed = _papers(paper.TABLE_II, leaks)["private"]
    attackers = {
        "proxy": "who goes through the predicted utility label",
        "labels_only": "who reads the published labels alone",
        "adaptive": "who sends labelled rows through the service",
        "strongest": "who takes the best of all attacks",
    }
    rule = "`calibrated`: at most 0.05 above Table II"
    return [
        Claim(f"Privacy holds against one {who}", span(claimed, 2), span(leaks[attack]), rule,
              leaks[attack] <= claimed + 0.05)
        for attack, who in attackers.items()
    ]  # fmt: skip


def separability(embedding: pd.DataFrame) -> pd.DataFrame:
    """How well a point's 15 neighbours in the plane predict each label."""

    def score(rows: pd.DataFrame) -> pd.Series:
        model, points = KNeighborsClassifier(15), rows[["x", "y"]].to_numpy()
        labels = ("private", "utility")
        return pd.Series({k: cross_val_score(model, points, rows[k], cv=3).mean() for k in labels})

    return embedding.groupby(["dataset", "mechanism", "group"]).apply(score)


def round_margins(rounds: pd.DataFrame) -> pd.DataFrame:
    """Utility less leakage on validation rows, with a column for each round."""
    rows = rounds[rounds["setting"] == "five-rounds"]
    rows = rows.assign(margin=rows["utility"] - rows["private"])
    return rows.pivot_table("margin", ["dataset", "mechanism"], "round")


def unified_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """The unified network beside separate ones, on the seeds that both have."""
    both = views.select(views.best(scores), [("uae-pupet", s) for s in ("calibrated", "unified")])
    seeds = both.xs("unified", level="setting").index.unique("seed")
    return both[both.index.isin(seeds, level="seed")]


def beyond_frontier(curves: pd.DataFrame) -> list[str]:
    """A sentence for each point of Table II that lies above the estimated frontier."""
    mean = curves.groupby(["dataset", "group", "leak"])["utility"].mean()
    sentences = []
    for (dataset, mechanism, group), (leak, utility) in paper.TABLE_II.stack("group").iterrows():
        reach = mean.get((dataset, group, leak), 1.0)
        if mechanism != "none" and utility > reach:
            sentences.append(
                f"The paper's {mechanism} point for {dataset} {group} has utility {utility:.2f} at "
                f"a leak of {leak:.2f}, where we estimate that {reach:.3f} is the most possible."
            )
    return sentences or ["None of the paper's points lies beyond the estimated frontier."]


def _setting(per_seed: pd.DataFrame, setting: str) -> pd.DataFrame:
    return views.means(per_seed).xs(setting, level="setting")


def _papers(values: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return values.stack("group").reindex(like.index)


def _pair(values: pd.DataFrame, digits: int) -> str:
    return f"private {span(values['private'], digits)}; utility {span(values['utility'], digits)}"


def _accuracies(scores: pd.DataFrame) -> list[Claim]:
    best = views.best(scores)
    raw = _setting(views.select(best, [tables.RAW]), "default")
    theirs = _papers(paper.TABLE_II, raw)
    claims = [
        Claim("Raw rows reveal both labels (Table II)", _pair(theirs, 2), _pair(raw, 3),
              "within 0.015", ((raw - theirs).abs() <= 0.015).stack())
    ]  # fmt: skip
    for setting, words in (("literal", "the stated"), ("calibrated", "tuned")):
        ours = _setting(best, setting)
        theirs = _papers(paper.TABLE_II, ours)
        gap = ours - theirs
        claims.append(
            Claim(f"With {words} weights, one label is hidden and the other kept (Table II)",
                  _pair(theirs, 2), _pair(ours, 3),
                  f"`{setting}`: private at most 0.05 above, utility at most 0.03 below",
                  (gap["private"] <= 0.05) & (gap["utility"] >= -0.03))
        )  # fmt: skip
    ours = _setting(views.tradeoffs(scores), "calibrated")
    ours, theirs = ours["T"], _papers(paper.TABLE_III, ours)["T"]
    tradeoff = Claim("The tradeoff T is low (Table III)", span(theirs, 2), span(ours),
                     "`calibrated`: at most 0.05 above", ours <= theirs + 0.05)  # fmt: skip
    return [*claims, tradeoff]


def _comparisons(scores: pd.DataFrame) -> list[Claim]:
    tuned = _setting(views.best(scores), "calibrated")
    T = _setting(views.tradeoffs(scores), "calibrated")["T"].unstack("mechanism")
    lead, theirs = (
        T["alfr"] - T["uae-pupet"],
        paper.TABLE_III.stack("group")["T"].unstack("mechanism"),
    )
    gap = (_setting(views.best(scores, metric="auroc"), "calibrated") - tuned).stack()
    extra = pd.concat(
        _setting(views.best(scores, attack), "calibrated")["private"] - tuned["private"]
        for attack in ("aux", "aux_sanitized")
    )
    rows = views.by_model(scores).query("setting == 'calibrated' or mechanism == 'none'")
    models = rows.pivot_table("accuracy", [*CASE, "label"], "model")
    top = models[["xgboost", "mlp"]].max(axis=1) >= models.max(axis=1) - 0.002
    return [
        Claim("UAE-PUPET beats ALFR (VI-C)",
              f"T lower by {span(theirs['alfr'] - theirs['uae-pupet'], 2)}",
              f"T lower by {span(lead)}", "its mean T is lower", lead > 0),
        Claim("AUROC is nearly the accuracy (VI-A)", "not given", f"higher by {span(gap)}",
              "within 0.02", gap.abs() <= 0.02),
        Claim("XGBoost or the network is the best analyst (VI-A)", "Fig. 4",
              f"in {top.mean():.0%} of cases", "within 0.002 of the best", top),
        Claim("Auxiliary data does not help an attacker (VI-E)", "no gain", f"gain {span(extra)}",
              "gain at most 0.01", extra <= 0.01),
    ]  # fmt: skip


def _information(information: pd.DataFrame) -> Claim:
    mean = information.pivot_table("joint", ["dataset", "group"], ["setting", "label"])
    kept = mean["calibrated"] / mean["default"]
    return Claim(
        "Information on the private label falls, and on the utility stays (Fig. 5)", "Fig. 5",
        f"share kept: {_pair(kept, 2)}",
        "joint bound: under half of the one, over 0.8 of the other",
        (kept["private"] < 0.5) & (kept["utility"] > 0.8),
    )  # fmt: skip


def _embeddings(embedding: pd.DataFrame) -> Claim:
    after = separability(embedding).xs("uae-pupet", level="mechanism")
    after = after.loc[[after.index[0][0]]]  # the paper shows the census alone
    return Claim(
        "In t-SNE, private classes mix and utility classes stay apart (Fig. 6)", "Fig. 6",
        _pair(after, 3), "neighbours in the plane: private under 0.65, utility over 0.8",
        pd.concat([after["private"] < 0.65, after["utility"] > 0.8]),
    )  # fmt: skip


def _rounds(rounds: pd.DataFrame) -> Claim:
    margins = round_margins(rounds)
    gain = margins.iloc[:, 1:].max(axis=1) - margins[1]
    return Claim(
        "More rounds help (implied by IV-B)", "not given", f"best later round: {span(gain)}",
        "some later round's utility less leakage beats the first's by 0.01", gain > 0.01,
    )  # fmt: skip


def _unified(scores: pd.DataFrame) -> Claim:
    spread = unified_scores(scores).groupby(["dataset", "setting", "group"]).std().mean(axis=1)
    spread = spread.unstack("setting")
    ratio = spread["unified"] / spread["calibrated"]
    return Claim(
        "One network for both groups is unstable (IV-B)", "not given", f"spread × {span(ratio, 1)}",
        "accuracies spread over seeds at least twice as much as with separate networks", ratio >= 2,
    )  # fmt: skip
