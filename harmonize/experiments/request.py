"""What a notebook or a make target asks for, answered from stored results or by training."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.common.errors import InputError
from harmonize.experiments import results, sources
from harmonize.experiments.cache import code_digest, versions
from harmonize.experiments.pipeline import compute
from harmonize.experiments.plan import DEVELOPMENT_SEED, MEASUREMENTS, RAW, Plan, Size
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner
from harmonize.experiments.training import Tables
from harmonize.mechanisms import registry

STORED_ONLY = "HARMONIZE_STORED_ONLY"  # set while rendering: trust the results, and never train


@dataclass(frozen=True)
class Request:
    """`datasets` maps names to "census", "synthetic" or paths. No `mechanisms` means the usual."""

    datasets: Mapping[str, str]
    mechanisms: Sequence[str] = ()
    size: Size = Size()  # noqa: RUF009
    measurements: Sequence[str] = tuple(MEASUREMENTS)
    device: str = "cpu"

    def __post_init__(self) -> None:
        seeds, rows = self.size.seeds, self.size.rows
        if type(seeds) is not int or not 0 < seeds <= DEVELOPMENT_SEED:
            raise InputError(f"`seeds` is a count, from 1 to {DEVELOPMENT_SEED}, not {seeds!r}.")
        if rows is not None and (type(rows) is not int or rows < 200):
            raise InputError(f"`rows` is one number of people, 200 or more, not {rows!r}.")

    @property
    def wanted(self) -> dict[str, list[str]]:
        """The mechanisms of each measurement. The raw rows are always among them."""
        return {
            name: list(dict.fromkeys([RAW.mechanism, *(self.mechanisms or MEASUREMENTS[name])]))
            for name in self.measurements
        }

    def plan(self, name: str) -> Plan:
        dataset, given = sources.load(self.datasets[name], self.size.rows)
        for mechanism in self.mechanisms:
            registry.find(mechanism, may_import=True)
        return Plan(dataset, self.wanted, self.size, given, self.device)

    def run(self, plans: Sequence[Plan], runner: Runner) -> tuple[Tables, dict[str, Any]]:
        """The result tables, and the record that goes with them."""
        start, record = time.monotonic(), results.machine()
        record |= {"code": code_digest(), "versions": versions(), "device": self.device}
        record |= vars(self.size) | {
            "data": {p.dataset.name: p.dataset.digest for p in plans},
            "people": {p.dataset.name: p.dataset.people for p in plans},
            "parameters": {p.dataset.name: p.given for p in plans},
            "sources": {p.dataset.name: self.datasets[p.dataset.name] for p in plans},
            "mechanisms": {name: sources.mechanism_code(name) for name in self.mechanisms},
            "measured": {p.dataset.name: p.wanted for p in plans},
        }
        return compute(plans, runner), record | {
            "wall_seconds": round(time.monotonic() - start),
            "task_seconds": {kind: round(seconds) for kind, seconds in runner.seconds.items()},
            "tasks": dict(runner.counts),
        }

    def answer(self, stored: Results | None, runner: Runner) -> Tables:
        """The tables: from `stored` for each mechanism that it has measured, and else computed."""
        pieces, plans = [], []
        for name in self.datasets:
            held = self._held(stored, name) if stored else []
            if stored and held:
                pieces.append({k: self._rows(stored[k], name, held) for k in stored})
            missing = {k: [m for m in ms if m not in held] for k, ms in self.wanted.items()}
            if lacking := sorted(set().union(*missing.values())):
                if os.environ.get(STORED_ONLY):
                    raise InputError(
                        f"The stored results lack {', '.join(lacking)} on {name}, and this command "
                        "never trains. Run `make reproduce`."
                    )
                plans.append(replace(self.plan(name), wanted=missing))
        computed = compute(plans, runner).items()
        pieces.append({k: results.read_csv(results.csv_bytes(table)) for k, table in computed})
        names = dict.fromkeys(name for tables in pieces for name in tables)
        return {k: pd.concat([t[k] for t in pieces if k in t], ignore_index=True) for k in names}

    def _held(self, stored: Results, name: str) -> list[str]:
        """The wanted mechanisms whose stored results on a dataset are those asked for."""
        record, size = stored.record, stored.size
        if name not in stored.datasets or self.size.seeds > size.seeds:
            return []
        if self.size.rows not in (size.rows, record["people"][name]):
            return []
        names, measured = set().union(*self.wanted.values()), record["measured"][name]
        names -= {m for k, ms in self.wanted.items() for m in ms if m not in measured.get(k, ())}
        if os.environ.get(STORED_ONLY):
            return list(names)
        if name not in sources.PAPER_DATASETS:
            plan = self.plan(name)
            if (plan.dataset.digest, plan.given) != (
                record["data"][name],
                record["parameters"][name],
            ):
                return []
        return [m for m in names if sources.mechanism_code(m) == record["mechanisms"].get(m, "")]

    def _rows(self, table: pd.DataFrame, dataset: str, mechanisms: list[str]) -> pd.DataFrame:
        owner = table.get("mechanism", pd.Series(RAW.mechanism, table.index))
        early = table.get("seed", 0) < self.size.seeds
        return table[(table["dataset"] == dataset) & owner.isin(mechanisms) & early]


def named(given: str | Sequence[str]) -> dict[str, str]:
    """Datasets by name, from what the user typed."""
    found = {sources.dataset_name(source): source for source in sources.names(given)}
    if len(found) < len(sources.names(given)):
        raise InputError("Two study files have one name, and so would their results. Rename one.")
    return {
        k: v if v in sources.PAPER_DATASETS else str(Path(v).resolve()) for k, v in found.items()
    }
