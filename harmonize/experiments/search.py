"""What each choice that the paper leaves open changes, on seeds that are never reported."""

from dataclasses import replace
from typing import Any

import pandas as pd

from harmonize.data.split import PAPER_ROWS
from harmonize.experiments import tables, tasks, views
from harmonize.experiments.pipeline import fits
from harmonize.experiments.plan import CALIBRATED, DEVELOPMENT_SEED, Trial
from harmonize.experiments.runner import Runner, Task
from harmonize.experiments.tasks import Arm, Data

SEEDS = 4
CHANGES: list[dict[str, Any]] = [
    {},
    {"lambda_p": 0.2},
    {"lambda_p": 1.0},
    {"lambda_p": 6.0},
    {"lambda_u": 3.0},
    {"alpha": 12.0, "lambda_p": 0.2},
    {"scaling": "min-max"},
    {"scaling": "min-max", "lambda_p": 0.2},
    {"width": 64},
    {"latent": 6},
    {"noise": 0.5},
    {"steps": 500},
    {"steps": 3000},
    {"rate": 0.001, "critic_rate": 0.001},
]


def search(census: pd.DataFrame, runner: Runner) -> pd.DataFrame:
    """One round of calibrated UAE-PUPET on the census, with one thing changed at a time."""
    trials = []
    for change in CHANGES:
        params = CALIBRATED["census", "uae-pupet"] | {"rounds": 1} | change
        data = Data(census, PAPER_ROWS, str(params.pop("scaling", "z-score")))
        arm = Arm("uae-pupet", ", ".join(f"{k} = {v}" for k, v in change.items()) or "no change")
        [task] = fits(data, {arm: Trial(params, SEEDS, {})}, DEVELOPMENT_SEED).values()
        trials.append((data, arm, replace(task, cost=1)))
    scoring = [
        Task(tasks.score, (data, seed, {arm: sharing}, {arm: "paper"}), (task.key, seed))
        for (data, arm, task), block in zip(
            trials, runner.run([t for *_, t in trials]), strict=True
        )
        for seed, sharing in enumerate(block, DEVELOPMENT_SEED)
    ]
    return pd.concat(
        views.best(found["scores"].assign(dataset="census", seed=task.arguments[1])).reset_index()
        for task, found in zip(scoring, runner.run(scoring), strict=True)
    )


def refreshed(text: str, found: pd.DataFrame) -> str:
    """`text` with the table of the search written afresh."""
    table = tables.by_arm(found.set_index(views.RELEASE), tables.plain)
    table = table.drop(columns=["dataset", "mechanism"]).rename(columns={"setting": "change"})
    return tables.fill(text, {"search": tables.markdown(table)})
