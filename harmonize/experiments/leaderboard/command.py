"""`make leaderboard`: turn every mechanism's dial on every dataset, and render the standings."""

import json
import time
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.common.errors import InputError, choices
from harmonize.core.mechanism import Dial, Mechanism
from harmonize.data.dataset import Dataset
from harmonize.data.downloads import fetch
from harmonize.experiments import notebooks, results, sources, tables
from harmonize.experiments.cache import own_code, versions, write
from harmonize.experiments.leaderboard.trial import PEOPLE, divide, trial
from harmonize.experiments.plan import DEVELOPMENT_SEED
from harmonize.experiments.runner import Runner, Task
from harmonize.mechanisms import registry
from harmonize.study import inputs

STUDIES, NOTEBOOK = Path(__file__).with_name("studies"), Path("notebooks/12_leaderboard.ipynb")
DATASETS = ("census", "adult", "acs", "credit", "diabetes")
ENTRANTS = (
    "none", "alfr", "uae-pupet", "certified", "lookalike", "fare", "threshold",
    "repair", "microaggregation", "leace", "noise", "drop", "prediction",
)  # fmt: skip
SEEDS, DEVELOPMENT = 5, (DEVELOPMENT_SEED, DEVELOPMENT_SEED + 1)
KEYS = ["dataset", "mechanism", "setting", "seed", "group"]
MEASURES = ["leak", "leak_whole", "floor", "certificate", "utility"]
MEASURES += ["untold", "distortion", "ks", "seconds"]

Settings = dict[str, Mechanism]


def leaderboard(
    runner: Runner,
    datasets: str,
    study: str,
    mechanisms: str,
    seeds: int | None,
    rows: int | None,
    out: str,
    device: str,
) -> None:
    """Only the whole leaderboard, with nothing changed, replaces the committed one."""
    start, stage = time.monotonic(), Path(out or "build/leaderboard")
    size = SEEDS if seeds is None else seeds, PEOPLE if rows is None else rows
    if not 0 < size[0] <= DEVELOPMENT_SEED:
        raise InputError(f"SEEDS is a count, from 1 to {DEVELOPMENT_SEED}, not {seeds}.")
    names = [*sources.names(datasets or ([] if study else DATASETS)), *([study] if study else [])]
    entrants = {m: settings(m, device) for m in ["none", *sources.names(mechanisms or ENTRANTS)]}
    whole = ({*names}, {*entrants}, size, out) == ({*DATASETS}, {*ENTRANTS}, (SEEDS, PEOPLE), "")
    about, asked = {}, list[tuple[dict[str, str], Task]]()
    for name in names:
        dataset, own, first = load(name)
        if dataset.name in about:
            raise InputError(f"Two datasets are called {dataset.name}. Rename the study's file.")
        about[dataset.name] = _described(dataset, size[1])
        asked += _tasks(dataset, entrants | own, first, *size)

    parts = zip(asked, runner.run([task for _, task in asked]), strict=True)
    found = pd.concat([part.assign(**keys) for (keys, _), part in parts], ignore_index=True)
    reported = found[found["reported"]].reindex(columns=[*KEYS, *MEASURES])
    development = found.loc[~found["reported"], [*KEYS, "leak", "utility"]]
    record = results.machine() | {"code": own_code(leaderboard), "versions": versions()}
    record |= {"wall_seconds": round(time.monotonic() - start), "tasks": dict(runner.counts)}
    record |= {"task_seconds": round(sum(runner.seconds.values())), "datasets": about}
    root = Path() if whole else stage
    write(root / "results/leaderboard.csv", results.csv_bytes(reported))
    write(root / "results/leaderboard/development.csv", results.csv_bytes(development))
    write(root / "results/leaderboard/run.json", f"{json.dumps(record, indent=2)}\n".encode())

    notebooks.render([NOTEBOOK], root, stage / "html", 1)
    standings = (root / "results/tables/standings.md").read_text("utf-8")
    if whole:
        page = Path("README.md")
        write(page, tables.fill(page.read_text("utf-8"), {"standings": standings}).encode())
    print(f"{standings}\nWrote {root / 'results/leaderboard.csv'} and {root / NOTEBOOK}.")


def settings(name: str, device: str = "cpu") -> Settings:
    """A mechanism at each value of its dial or, if it declares none, as it is."""
    mechanism = registry.build(name, {}, may_import=True)
    dial = mechanism.dial or Dial("", ())
    fixed = {**dial.fixed, **({"device": device} if "device" in mechanism.get_params() else {})}
    turned = {f"{dial.parameter}={value}": {dial.parameter: value} for value in dial.values}
    return {
        setting: registry.configure(mechanism, fixed | given)
        for setting, given in (turned or {"default": {}}).items()
    }


def load(source: str) -> tuple[Dataset, dict[str, Settings], int]:
    """One of `DATASETS` or a study file, the mechanism that it sets up, if any, and its seed."""
    if source in DATASETS:
        keys = tomllib.loads((STUDIES / f"{source}.toml").read_text("utf-8"))
        dataset = inputs.load(keys | {"file": fetch(keys["file"])}).dataset
        return replace(dataset, name=source), {}, 0
    if not Path(source).is_file():
        raise InputError(f"There is no dataset or study file {source!r}. {choices(DATASETS)}")
    dataset, given = sources.load(source)
    if dataset.audit:
        raise InputError("The leaderboard draws its judges from `file`. Remove `audit_file`.")
    own = {f"{name} (study)": {"study": registry.build(name, given[name])} for name in given}
    return dataset, own, sources.first_seed(source)


def _tasks(
    dataset: Dataset, entrants: Mapping[str, Settings], first: int, seeds: int, people: int
) -> Iterator[tuple[dict[str, str], Task]]:
    """Networks train fastest with their seeds in one stack. Others share their work on one seed."""
    development = [first + seed for seed in DEVELOPMENT]
    splits = {s: divide(dataset, s, people) for s in (*range(first, first + seeds), *development)}
    for name, swept in entrants.items():
        if (mechanism := next(iter(swept.values()))).iterative:
            batches = [({setting: swept[setting]}, splits) for setting in swept]
        else:
            batches = [(swept, {seed: splits[seed]}) for seed in splits]
        code = own_code(type(mechanism))
        for some, parts in batches:
            given = {setting: entrant.get_params() for setting, entrant in some.items()}
            identity = dataset.digest, people, name, code, given, list(parts), development
            task = Task(trial, (some, parts, development), identity, cost=len(some) * len(parts))
            yield {"dataset": dataset.name, "mechanism": name}, task


def _described(dataset: Dataset, rows: int) -> dict[str, Any]:
    """What the notebook says of a dataset, once it is found to be large enough."""
    people, fewest = sources.people(dataset), 2 * inputs.MIN_PEOPLE * len(dataset.interests)
    if (taken := min(rows, people)) < fewest:
        raise InputError(f"{dataset.name} needs {fewest} people; ROWS and its file give {taken}.")
    print(f"{dataset.name}: each seed takes {taken:,} of its {people:,} people.")
    groups = {
        name: {"secret": s.column, "classes": len(s.names), "utility": wanted.utility.column}
        for name, wanted in dataset.interests.items()
        for s in wanted.secrets
    }
    return {"digest": dataset.digest, "people": people, "taken": taken, "groups": groups}
