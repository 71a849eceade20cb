"""The paper's claims, each judged from the results by a rule that stands beside it."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from harmonize.experiments import paper, views
from harmonize.experiments.plan import ADVERSARIAL, RAW, TUNED
from harmonize.experiments.tables import span

VERDICTS = ("reproduced", "partly", "not reproduced")
CASE = ["dataset", "mechanism", "group"]
CLOSE = "private at most 0.05 above, utility at most 0.03 below"


class Found(Protocol):
    """Result tables by name."""

    def __getitem__(self, name: str) -> pd.DataFrame: ...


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


def of_paper(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the paper's own datasets and mechanisms."""
    names = [RAW.mechanism, *ADVERSARIAL]
    return (
        table.query(f"dataset in {list(TUNED)} and mechanism in {names}") if len(table) else table
    )


def under_protocol(found: Found, readings: pd.DataFrame) -> list[Claim]:
    """Does it replicate under the paper's own protocol? A claim that no run covers is left out."""
    scores, balance = of_paper(found["scores"]), found["balance"]
    claims = [*_accuracies(scores, balance, readings), *_comparisons(scores, balance)]
    if "uae-pupet" in set(scores["mechanism"]):
        claims += _information(of_paper(found["information"]))
        claims += [_embeddings(of_paper(found["tsne"])), _rounds(found["rounds"]), _unified(scores)]
    return [claim for claim in claims if len(claim.passed)]


def under_attack(found: Found) -> list[Claim]:
    """Does it hold under stronger attackers?"""
    leaks = _setting(views.audited(of_paper(found["scores"]), of_paper(found["releases"])))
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
        scores = {k: cross_val_score(model, points, rows[k], cv=KFold(3)) for k in views.LABELS}
        return pd.Series({label: folds.mean() for label, folds in scores.items()})

    return embedding.groupby(CASE, sort=False).apply(score)


def rises(information: pd.DataFrame, estimate: str) -> pd.Series:
    """In each case, the most that the private label's information rises as λp grows."""
    swept = information.query("label == 'private' and setting.str.startswith('lambda')")
    mean = swept.pivot_table(estimate, CASE, "lambda_p")
    return (mean - mean.cummin(axis=1)).max(axis=1)


def kept(information: pd.DataFrame, estimate: str) -> pd.DataFrame:
    """Each mechanism's information about each label, as a share of the raw rows'."""
    mean = views.select(information).pivot_table(estimate, CASE, "label")
    raw = mean.xs(RAW.mechanism, level="mechanism").reindex(mean.index.droplevel("mechanism"))
    return (mean / raw.where(raw > 0).to_numpy()).drop(RAW.mechanism, level="mechanism")


def round_margins(rounds: pd.DataFrame) -> pd.DataFrame:
    """Utility less leakage on validation rows, with a column for each of five rounds."""
    rows = rounds.query("setting == 'five-rounds'").eval("margin = utility - private")
    return rows.pivot_table("margin", ["dataset", "mechanism"], "round")


def unified_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """The unified network beside separate ones, on the seeds that both have."""
    both = views.select(views.best(scores), ("calibrated", "unified"))
    unified = both.xs("unified", level="setting").index
    return both[both.index.droplevel("setting").isin(unified)]


def nearest_reading(readings: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """The reading of UAE-PUPET that lies nearest to Table II, and its mean scores."""
    mean = views.means(readings).query("mechanism == 'uae-pupet'")
    gaps = mean - _papers(paper.TABLE_II, mean.droplevel("setting")).to_numpy()
    name = gaps.abs().mean(axis=1).groupby("setting").mean().idxmin()
    return str(name), mean.xs(name, level="setting")


def beyond_frontier(curves: pd.DataFrame) -> list[str]:
    """A sentence for each point of Table II that lies above the estimated frontier."""
    mean = curves.groupby(["dataset", "group", "leak"])["utility"].mean()
    sentences = []
    for (dataset, mechanism, group), (leak, utility) in paper.TABLE_II.stack("group").iterrows():
        reach = mean.get((dataset, group, leak), 1.0)
        if mechanism != RAW.mechanism and utility > reach:
            sentences.append(
                f"The paper's {mechanism} point for {dataset} {group} has utility {utility:.2f} at "
                f"a leak of {leak:.2f}, where we estimate that {reach:.3f} is the most possible."
            )
    return sentences or ["None of the paper's points lies beyond the estimated frontier."]


def _setting(per_seed: pd.DataFrame, setting: str = "calibrated") -> pd.DataFrame:
    return views.means(per_seed).xs(setting, level="setting")


def _papers(values: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    return values.stack("group").reindex(like.index)


def _pair(values: pd.DataFrame, digits: int) -> str:
    return f"private {span(values['private'], digits)}; utility {span(values['utility'], digits)}"


def _close(claim: str, rule: str, ours: pd.DataFrame) -> Claim:
    theirs = _papers(paper.TABLE_II, ours)
    passed = (ours - theirs).round(6).eval("private <= 0.05 and utility >= -0.03")
    return Claim(claim, _pair(theirs, 2), _pair(ours, 3), f"{rule}: {CLOSE}", passed)


def _accuracies(
    scores: pd.DataFrame, balance: pd.DataFrame, readings: pd.DataFrame
) -> Iterator[Claim]:
    best = views.best(scores)
    raw = _setting(best, "default").query("dataset == 'census'")
    theirs = _papers(paper.TABLE_II, raw)
    yield Claim("Raw rows reveal both labels (Table II)", _pair(theirs, 2), _pair(raw, 3),
                "within 0.015; census only, since our synthetic table was fitted to this row",
                ((raw - theirs).abs() <= 0.015).stack())  # fmt: skip
    hidden = "one label is hidden and the other kept (Table II)"
    yield _close(f"With the stated weights, {hidden}", "`literal`", _setting(best, "literal"))
    if len(readings):
        rule = f"the nearest of {len(readings.groupby(views.VARIANT))} readings, picked afterwards"
        claim = f"With the stated λp and other scaling, {hidden}"
        yield _close(claim, rule, nearest_reading(readings)[1])
    yield _close(f"With tuned weights, {hidden}", "`calibrated`", _setting(best))
    ours = _setting(views.tradeoffs(scores, balance))
    ours, theirs = ours["T"], _papers(paper.TABLE_III, ours)["T"]
    yield Claim("The tradeoff T is low (Table III)", span(theirs, 2), span(ours),
                "`calibrated`: at most 0.05 above", ours <= theirs + 0.05)  # fmt: skip


def _comparisons(scores: pd.DataFrame, balance: pd.DataFrame) -> Iterator[Claim]:
    tuned = _setting(views.best(scores))
    T = _setting(views.tradeoffs(scores, balance))["T"].unstack("mechanism")
    if set(ADVERSARIAL) <= set(T):
        theirs = paper.TABLE_III.stack("group")["T"].unstack("mechanism")
        lead, claimed = (t["alfr"] - t["uae-pupet"] for t in (T, theirs))
        yield Claim("UAE-PUPET beats ALFR (VI-C)", f"T lower by {span(claimed, 2)}",
                    f"T lower by {span(lead)}", "its mean T is lower", lead > 0)  # fmt: skip

    hard, soft = ((_setting(auroc) - tuned).stack() for auroc in views.aurocs(scores))
    yield Claim("AUROC is nearly the accuracy (VI-A)", "not given",
                f"differs by {span(hard)}; from probabilities it is higher by {span(soft)}",
                "within 0.02, from hard predictions as in the authors' earlier code",
                hard.abs() <= 0.02)  # fmt: skip
    models = views.select(views.by_model(scores)).pivot_table("accuracy", [*CASE, "label"], "model")
    top = models[["xgboost", "mlp"]].max(axis=1) >= models.max(axis=1) - 0.002
    yield Claim("XGBoost or the network is the best analyst (VI-A)", "Fig. 4",
                f"in {top.mean():.0%} of cases", "within 0.002 of the best", top)  # fmt: skip
    extra = pd.concat(
        _setting(views.best(scores, attack))["private"] - tuned["private"]
        for attack in ("aux", "aux_sanitized")
    )
    yield Claim("Auxiliary data does not help an attacker (VI-E)", "no gain", f"gain {span(extra)}",
                "gain at most 0.01", extra <= 0.01)  # fmt: skip


def _information(information: pd.DataFrame) -> list[Claim]:
    information = information.query("mechanism != 'alfr'")
    share = kept(information, "per_column")
    columns, joint = (rises(information, estimate) for estimate in ("per_column", "joint"))
    return [
        Claim("Information on the private label falls, and on the utility stays (Fig. 5)", "Fig. 5",
              f"share kept: {_pair(share, 2)}",
              "summed over columns: under half of the one, over 0.8 of the other",
              (share["private"] < 0.5) & (share["utility"] > 0.8)),
        Claim("A higher λp gives more privacy (VI-B)", "Fig. 5",
              f"largest rise in nats: {span(columns)} over columns, {span(joint)} jointly",
              "neither estimate rises by over 0.02 nats as λp grows",
              (columns <= 0.02) & (joint <= 0.02)),
    ]  # fmt: skip


def _embeddings(embedding: pd.DataFrame) -> Claim:
    first = embedding["dataset"] == embedding["dataset"].min()  # the paper shows the census alone
    after = separability(embedding[first & (embedding["mechanism"] == "uae-pupet")])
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
    ratio = spread.unstack("setting").eval("unified / calibrated").dropna()
    return Claim(
        "One network for both groups is unstable (IV-B)", "not given", f"spread × {span(ratio, 1)}",
        "accuracies spread over seeds at least twice as much as with separate networks", ratio >= 2,
    )  # fmt: skip
