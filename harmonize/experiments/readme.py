"""Keeps the README's results in step with the scores: text between markers is generated."""

from harmonize.experiments import tables, views
from harmonize.experiments.page import span
from harmonize.experiments.results import Results


def blocks(results: Results) -> dict[str, str]:
    scores = results["scores"]
    audited = views.audited(scores, results["fidelity"], results["certificates"])
    paper_view = views.means(views.best(scores))
    tuned, literal = (views.select(paper_view, a) for a in (tables.CALIBRATED, tables.LITERAL))
    attacked = views.means(views.select(audited, tables.CALIBRATED))
    cells = views.means(views.select(audited, [tables.CERTIFIED]))
    summary = (
        "- **What replicates.** Under the paper's own attack, with tuned weights, private "
        f"accuracy falls to {span(tuned['private'], 2)} while utility stays at "
        f"{span(tuned['utility'], 2)}.\n"
        "- **What does not.** In our reading, the paper's stated λp = 0.2 leaves "
        f"{span(literal['private'], 2)}. And an attacker who sends labelled rows through the "
        f"service reads the tuned releases at {span(attacked['strongest'], 2)}.\n"
        "- **What holds instead.** Our `certified` mechanism keeps the strongest attack at "
        f"{span(cells['strongest'], 2)}, at most {cells['above_floor'].max():.3f} above what the "
        f"published labels give away alone, with utility {span(cells['utility'], 2)} and a bound "
        f"of {span(cells['certificate'])} on any attacker's average accuracy. "
        "Its table is coarser.\n"
    )
    return {
        "summary": summary,
        "table-ii": tables.markdown(tables.table_ii(scores, tables.plain)),
        "audit": tables.markdown(tables.headline(audited)),
    }


def refreshed(text: str, results: Results) -> str:
    return tables.fill(text, blocks(results))
