"""Keeps the README's results in step with the scores: text between markers is generated."""

from harmonize.experiments import tables, views
from harmonize.experiments.plan import BASELINES, SIDE_SEEDS
from harmonize.experiments.results import Results
from harmonize.experiments.tables import span

COLUMNS = {
    "utility": "Utility",
    "paper": "The paper's attack",
    "strongest": "Strongest attack",
    "certificate": "Certificate",
}


def blocks(results: Results) -> dict[str, str]:
    scores = results["scores"]
    best = views.means(views.best(scores))
    tuned, literal = (best.xs(name, level="setting") for name in ("calibrated", "literal"))
    audited = views.select(views.audited(scores, results["releases"]))
    attacked = views.means(audited).xs("calibrated", level="setting")
    each = audited.query("mechanism == 'lookalike'")
    ours, seeds = views.means(each), results.size.seeds
    summary = (
        f"Each range covers both datasets and both groups, and is of means over {seeds} seeds.\n\n"
        "- **What replicates.** Under the paper's own attack, with tuned weights, accuracy on the "
        f"private label falls to {span(tuned['private'], 2)} while utility stays at "
        f"{span(tuned['utility'], 2)}.\n"
        "- **What does not.** In our main reading of the paper, its stated λp = 0.2 leaves "
        f"{span(literal['private'], 2)}; [other readings](docs/choices.md) come closer. An "
        "attacker who sends labelled rows through the service reads the tuned releases at "
        f"{span(attacked['strongest'], 2)}.\n"
        "- **What holds instead.** The strongest of our attacks reads our `lookalike` mechanism at "
        f"{span(ours['strongest'], 2)} (worst seed {each['strongest'].max():.3f}), with utility "
        f"{span(ours['utility'], 2)}. For any attacker who reads one published row of a person "
        "drawn like the labelled ones, the certificate bounds average accuracy at 95% confidence: "
        f"its mean is {span(ours['certificate'])}, and its worst seed "
        f"{each['certificate'].max():.3f}.\n"
    )
    census = audited.query(f"dataset == 'census' and mechanism not in {BASELINES}")
    cells = census.groupby(["mechanism", "group"], sort=False)[list(COLUMNS)].agg(tables.plain)
    worst = census.groupby("mechanism", sort=False)["strongest"].max().map("{:.3f}".format)
    table = cells.groupby("mechanism", sort=False).agg(lambda pair: " / ".join(filter(None, pair)))
    table.insert(3, "Its worst seed", worst)
    table = table.rename(columns=COLUMNS).rename_axis("Mechanism").reset_index()
    caption = (
        f"Accuracy on the census, G1 / G2, as means over {seeds} seeds (`none`, the raw rows: "
        f"{min(seeds, SIDE_SEEDS)}). Guessing scores about "
        f"{census['majority'].mean():.2f} on the private label.\n"
    )
    return {"summary": summary, "headline": f"{tables.markdown(table)}\n{caption}"}
