"""`make leaderboard`: turn every mechanism's dial on every dataset, and render the standings."""

import json
import time
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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
MEASURES = [
    "leak", "leak_whole", "floor", "certificate", "utility", "untold", "distortion", "ks", "seconds",
]  # fmt: skip

Settings = dict[str, Mechanism]


class Table(NamedTuple):
    """A dataset, the settings of each mechanism on it, and the seed from which its own count."""

    dataset: Dataset
    entrants: Mapping[str, Settings]
    first_seed: int = 0


def leaderboard(
    runner: Runner,
    datasets: str = "",
    study: str = "",
    mechanisms: str = "",
    seeds: int | None = None,
    rows: int | None = None,
    out: str = "",
    device: str = "cpu",
) -> None:
    """Only the whole leaderboard, with nothing changed, replaces the committed one."""
    start, stage = time.monotonic(), Path(out or "build/leaderboard")
    seeds, rows = SEEDS if seeds is None else seeds, PEOPLE if rows is None else rows
    if not 0 < seeds <= DEVELOPMENT_SEED:
        raise InputError(f"SEEDS is a count, from 1 to {DEVELOPMENT_SEED}, not {seeds}.")
    names = [*sources.names(datasets or ([] if study else DATASETS)), *([study] if study else [])]
    entered = list(dict.fromkeys(["none", *sources.names(mechanisms or ENTRANTS)]))
    entrants = {name: settings(name, device) for name in entered}
    loaded = [load(name, entrants) for name in names]
    people = {t.dataset.name: min(rows, sources.people(t.dataset)) for t in loaded}
    if len(people) < len(loaded):
        raise InputError("Two datasets have one name, and so would their results. Rename one.")
    for name, dataset in zip(people, (table.dataset for table in loaded), strict=True):
        if people[name] < (fewest := 2 * inputs.MIN_PEOPLE * len(dataset.interests)):
            raise InputError(
                f"{name} needs {fewest} people or more, and ROWS or its file has fewer."
            )
        print(f"{name}: each seed takes {people[name]:,} of {sources.people(dataset):,} people.")

    asked = [pair for t in loaded for pair in _tasks(t, seeds, people[t.dataset.name])]
    parts = zip(asked, runner.run([task for _, task in asked]), strict=True)
    found = pd.concat([part.assign(**keys) for (keys, _), part in parts])
    first = found["dataset"].map({t.dataset.name: t.first_seed for t in loaded})
    found = found.reindex(columns=[*KEYS, *MEASURES])
    chose = (found["seed"] - first).isin(DEVELOPMENT)
    record = results.machine() | {
        "code": own_code(leaderboard),
        "versions": versions(),
        "datasets": {t.dataset.name: _described(t.dataset, people) for t in loaded},
        "wall_seconds": round(time.monotonic() - start),
        "task_seconds": round(sum(runner.seconds.values())),
        "tasks": dict(runner.counts),
    }
    whole = ({*names}, {*entered}, seeds, rows, out) == (
        {*DATASETS},
        {*ENTRANTS},
        SEEDS,
        PEOPLE,
        "",
    )
    root = Path() if whole else stage
    write(root / "results/leaderboard.csv", results.csv_bytes(found[~chose]))
    development = found.loc[chose, [*KEYS, "leak", "utility"]]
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


def load(source: str, entrants: Mapping[str, Settings]) -> Table:
    """One of `DATASETS`, or a study file. A mechanism that it sets up is one more entrant."""
    if source in DATASETS:
        keys = tomllib.loads((STUDIES / f"{source}.toml").read_text("utf-8"))
        dataset = inputs.load(keys | {"file": fetch(keys["file"])}).dataset
        return Table(replace(dataset, name=source), entrants)
    if not Path(source).is_file():
        raise InputError(f"There is no dataset or study file {source!r}. {choices(DATASETS)}")
    dataset, own = sources.load(source)
    if dataset.audit:
        raise InputError("The leaderboard draws its judges from `file`: remove `audit_file`.")
    theirs = {f"{k} (study)": {"study": registry.build(k, given)} for k, given in own.items()}
    return Table(dataset, {**entrants, **theirs}, sources.first_seed(source))


def _tasks(table: Table, seeds: int, people: int) -> Iterator[tuple[dict[str, str], Task]]:
    """Networks train fastest with their seeds in one stack; other mechanisms share a seed's work."""
    dataset, first = table.dataset, table.first_seed
    splits = {first + s: divide(dataset, first + s, people) for s in (*range(seeds), *DEVELOPMENT)}
    development = [first + seed for seed in DEVELOPMENT]
    for name, swept in table.entrants.items():
        if (mechanism := next(iter(swept.values()))).iterative:
            batches = [({setting: swept[setting]}, splits) for setting in swept]
        else:
            batches = [(swept, {seed: splits[seed]}) for seed in splits]
        code = own_code(type(mechanism))
        for some, parts in batches:
            given = {setting: entrant.get_params() for setting, entrant in some.items()}
            identity = dataset.digest, people, name, code, given, list(parts), development
            cost = len(some) * len(parts) * (2 if mechanism.iterative else 1)
            task = Task(trial, (some, parts, development), identity, cost)
            yield {"dataset": dataset.name, "mechanism": name}, task


def _described(dataset: Dataset, people: Mapping[str, int]) -> dict[str, Any]:
    groups = {
        name: {"secret": s.column, "classes": len(s.names), "utility": wanted.utility.column}
        for name, wanted in dataset.interests.items()
        for s in wanted.secrets
    }
    sizes = {"people": sources.people(dataset), "taken": people[dataset.name]}
    return {"digest": dataset.digest, **sizes, "groups": groups}
