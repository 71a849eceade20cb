"""What each choice that the paper leaves open changes, on seeds that are never reported."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.experiments import paper, results, scoring, sources, tables, views
from harmonize.experiments.cache import write
from harmonize.experiments.pipeline import fitting
from harmonize.experiments.plan import ADVERSARIAL, DEVELOPMENT_SEED, ROUNDS, TUNED, Size, Variant
from harmonize.experiments.runner import Runner, Task

SEEDS, FULL = 3, Size()
STATED, RAW_ROWS = {"lambda_p": paper.WEIGHTS["lambda_p"]}, {"from_releases": False}
# By section: the dataset, the mechanism, and what differs from its main setting. On the census's
# 12 columns, alpha = 12 is the squared error summed in place of averaged.
CHANGES: dict[str, list[tuple[str, str, dict[str, Any]]]] = {
    "readings": [
        ("census", "uae-pupet", STATED),
        ("census", "uae-pupet", STATED | RAW_ROWS),
        ("census", "uae-pupet", STATED | {"alpha": 12.0}),
        ("census", "uae-pupet", STATED | {"scaling": "min-max"}),
        ("census", "uae-pupet", STATED | {"alpha": 12.0, "scaling": "min-max"}),
        ("census", "uae-pupet", STATED | {"alpha": 12.0, "scaling": "min-max"} | RAW_ROWS),
        ("census", "uae-pupet", STATED | {"alpha": 1 / 12} | RAW_ROWS),
        ("census", "alfr", STATED | {"alpha": 1 / 12} | RAW_ROWS),
    ],
    "earlier": [("census", "uae-pupet", {"alpha": 12.0, "lambda_p": v}) for v in (0.0, 10.0, 70.0)],
    "weights": [
        *(("census", name, {"lambda_p": v}) for name in ADVERSARIAL for v in (1.0, 3.0, 6.0)),
        *(
            ("synthetic", name, {"lambda_p": p, "lambda_u": u})
            for name in ADVERSARIAL
            for p, u in ((0.5, 0.2), (0.7, 0.2), (1.0, 0.2), (0.7, 1.0))
        ),
    ],
    "training": [
        ("census", "uae-pupet", change)
        for change in (
            {}, {"rounds": 2}, RAW_ROWS, {"lambda_u": 3.0}, {"width": 64}, {"latent": 6},
            {"noise": 0.5}, {"steps": 500}, {"steps": 3000}, {"rate": 0.001, "critic_rate": 0.001},
        )
    ],
    "cells": [
        *(("census", "certified", change) for change in (
            {}, {"cells": 48}, {"utility_weight": 1.0}, {"utility_weight": 10.0},
        )),
        *(("census", "lookalike", change) for change in (
            {}, {"cells": 16}, {"cells": 96}, {"utility_weight": 10.0}, {"utility_weight": 200.0},
            {"temperature": 0.1},
        )),
    ],
}  # fmt: skip
HEADINGS = {"exact": "best possible", "certificate": "certificate", "delivered": "utility"}


def search(runner: Runner, size: Size = FULL) -> pd.DataFrame:
    """Every change, with a row for each seed and group."""
    datasets = {name: sources.load(name, size.rows)[0] for name in TUNED}
    seeds, asked = range(DEVELOPMENT_SEED, DEVELOPMENT_SEED + min(SEEDS, size.seeds)), []
    for section, changes in CHANGES.items():
        for name, mechanism, change in changes:
            depth, parameters = "counts", dict(change)
            if mechanism in ADVERSARIAL:
                short = {"steps": size.steps} if size.steps else {}
                depth, parameters = "paper", TUNED[name] | {"rounds": ROUNDS} | change | short
            dataset = replace(datasets[name], scaling=parameters.pop("scaling", "z-score"))
            variant = Variant(mechanism, "searched")
            for seed, fit in fitting(dataset, mechanism, parameters, seeds).items():
                arguments = (seed, {variant: depth}, False)
                needs = {variant: (fit, seed)}
                task = Task(scoring.score, (dataset, *arguments), arguments, 4, needs, "attacking")
                names = {"dataset": name, "setting": _words(change), "seed": seed}
                asked.append((section, names, task))
    rows = []
    for (section, names, _), found in zip(asked, runner.run([t for *_, t in asked]), strict=True):
        if section == "cells":
            table = found["releases"].assign(**names).set_index(views.RELEASE)[list(HEADINGS)]
        else:
            table = views.best(found["scores"].assign(**names))
        rows.append(table.reset_index().assign(section=section))
    return pd.concat(rows)


def _words(change: dict[str, Any]) -> str:
    shown = {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in change.items()}
    return ", ".join(f"{k} = {v}" for k, v in shown.items()) or "no change"


def blocks(found: pd.DataFrame) -> dict[str, str]:
    """Each section's means for docs/choices.md, below the paper's values where it has some."""
    made = {}
    for name, rows in found.groupby("section", sort=False):
        scores = rows.drop(columns="section").set_index(views.RELEASE).dropna(axis=1, how="all")
        ours = tables.by_variant(scores.rename(columns=HEADINGS), tables.plain)
        made[str(name)] = tables.markdown(tables.beside_paper(ours, paper.TABLE_II))
    return made


def refresh(root: Path, runner: Runner) -> None:
    """Run the search, and write results/search.csv and the tables of docs/choices.md."""
    content, page = results.csv_bytes(search(runner)), root / "docs/choices.md"
    write(root / "results/search.csv", content)
    write(page, tables.fill(page.read_text("utf-8"), blocks(results.read_csv(content))).encode())
