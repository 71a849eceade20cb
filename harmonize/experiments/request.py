"""What a notebook or a make target asks for, answered from stored results or by training."""

import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.common.errors import InputError, choices
from harmonize.experiments import plan, results, sources
from harmonize.experiments.cache import own_code, versions
from harmonize.experiments.plan import DEVELOPMENT_SEED, KNOBS, MEASUREMENTS, RAW, TUNED, Plan, Size
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner

Tables = dict[str, pd.DataFrame]
STORED_ONLY = "HARMONIZE_STORED_ONLY"  # set while rendering: trust the results, and never train


@dataclass(frozen=True)
class Request:
    """`datasets` maps names to "census", "synthetic" or paths. No `mechanisms` means the usual.

    `knobs` replace the tuned weights or the rounds of the adversarial mechanisms. Torch is slow to
    load, so what needs it is imported only when something may have to be trained.
    """

    datasets: Mapping[str, str]
    mechanisms: Sequence[str] = ()
    size: Size = Size()  # noqa: RUF009
    measurements: Sequence[str] = tuple(MEASUREMENTS)
    device: str = "cpu"
    knobs: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seeds, rows = self.size.seeds, self.size.rows
        if type(seeds) is not int or not 0 < seeds <= DEVELOPMENT_SEED:
            raise InputError(f"`seeds` is a count, from 1 to {DEVELOPMENT_SEED}, not {seeds!r}.")
        if rows is not None and (type(rows) is not int or rows < 200):
            raise InputError(f"`rows` is one number of people, 200 or more, not {rows!r}.")
        for key, value in self.knobs.items():
            if key not in KNOBS:
                raise InputError(f"There is no parameter {key!r}. {choices(KNOBS)}")
            if type(value) not in (int, int if key == "rounds" else float):
                kind = "whole number" if key == "rounds" else "number"
                raise InputError(f"`{key}` must be a {kind}, not {value!r}.")
        if self.knobs and not any(map(plan.adversarial, set().union(*self.wanted().values()))):
            raise InputError(f"`{min(self.knobs)}` is for alfr and uae-pupet. Add one, or drop it.")

    def wanted(self, own: Iterable[str] = ()) -> dict[str, list[str]]:
        """Each measurement's mechanisms, and the raw rows. A study's `own` one joins the audit."""
        found = {
            k: [RAW.mechanism, *(self.mechanisms or MEASUREMENTS[k])] for k in self.measurements
        }
        found.get("audit", []).extend(own)
        return {name: list(dict.fromkeys(mechanisms)) for name, mechanisms in found.items()}

    def plan(self, name: str) -> Plan:
        dataset, own = sources.load(self.datasets[name], self.size.rows)
        wanted, first = self.wanted(own), sources.first_seed(self.datasets[name])
        given = {m: self._given(name, m, own) for m in sorted(set().union(*wanted.values()))}
        return Plan(dataset, wanted, self.size, given, first)

    def _given(self, dataset: str, mechanism: str, own: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters of a mechanism's main setting. A later source overrides an earlier."""
        if not plan.adversarial(mechanism):
            return own.get(mechanism, {})
        found = TUNED[dataset] | {"rounds": plan.ROUNDS} if dataset in TUNED else {}
        found |= {"steps": self.size.steps} if self.size.steps else {}
        device = {} if self.device == "cpu" else {"device": self.device}
        return {**found, **own.get(mechanism, {}), **self.knobs, **device}

    def run(self, plans: Sequence[Plan], runner: Runner) -> tuple[Tables, dict[str, Any]]:
        """The result tables, and the record that goes with them."""
        from harmonize.experiments.pipeline import compute

        start, record = time.monotonic(), results.machine()
        record |= {"code": own_code(compute), "versions": versions(), "device": self.device}
        record |= vars(self.size) | {
            "data": {p.dataset.name: p.dataset.digest for p in plans},
            "people": {p.dataset.name: p.dataset.people for p in plans},
            "first_seed": {p.dataset.name: p.first_seed for p in plans},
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
        """The tables: from `stored` for each mechanism that it ran as asked, and else computed."""
        pieces, plans, trusted = [], [], bool(os.environ.get(STORED_ONLY))
        for name in self.datasets:
            found = None if trusted or name in sources.PAPER_DATASETS else self.plan(name)
            audited = stored.record["measured"].get(name, {}).get("audit", ()) if stored else ()
            wanted = found.wanted if found else self.wanted(audited if trusted else ())
            held = self._held(stored, name, wanted, found) if stored else []
            if stored and held:
                pieces.append({k: self._rows(stored[k], name, held) for k in stored})
            missing = {k: [m for m in ms if m not in held] for k, ms in wanted.items()}
            if lacking := sorted(set().union(*missing.values())):
                if trusted:
                    raise InputError(
                        f"The stored results lack {', '.join(lacking)} on {name} in these "
                        "settings, and this command never trains. Run `make reproduce`."
                    )
                plans.append(replace(found or self.plan(name), wanted=missing))
        if plans:
            from harmonize.experiments.pipeline import compute

            computed = compute(plans, runner).items()
            pieces.append({k: results.read_csv(results.csv_bytes(table)) for k, table in computed})
        names = dict.fromkeys(name for tables in pieces for name in tables)
        return {k: pd.concat([t[k] for t in pieces if k in t], ignore_index=True) for k in names}

    def _held(
        self, stored: Results, name: str, wanted: Mapping[str, Sequence[str]], study: Plan | None
    ) -> list[str]:
        """The wanted mechanisms whose stored results on a dataset are those asked for."""
        record, size = stored.record, stored.size
        if name not in stored.datasets or self.size.seeds > size.seeds:
            return []
        if self.size.rows not in (size.rows, record["people"][name]):
            return []
        split = record["data"][name], record.get("first_seed", {}).get(name, 0)
        if study and (study.dataset.digest, study.first_seed) != split:
            return []
        names, measured = set().union(*wanted.values()), record["measured"][name]
        names -= {m for k, ms in wanted.items() for m in ms if m not in measured.get(k, ())}
        return [m for m in sorted(names) if self._ran_as_asked(stored, name, m, study)]

    def _ran_as_asked(self, stored: Results, name: str, mechanism: str, study: Plan | None) -> bool:
        """Whether the stored settings, and an outside mechanism's code, are those of today."""
        rows = stored["settings"].query("dataset == @name and mechanism == @mechanism")
        then = stored.record["parameters"][name].get(mechanism, {})
        ran = dict(zip(rows["setting"], map(json.loads, rows["parameters"]), strict=True))
        # An earlier version's results keep the weights and rounds of their day, but for knobs.
        free = {"device", *(set(KNOBS) - {*self.knobs} if stored.earlier and not study else ())}
        if os.environ.get(STORED_ONLY):  # a run is being rendered: load no mechanism
            asked, used = {**TUNED.get(name, {}), **self.knobs}, ran.get("calibrated")
            return not used or all(used.get(key) == asked[key] for key in set(asked) - free)
        given = study.given[mechanism] if study else self._given(name, mechanism, {})
        if plan.adversarial(mechanism):
            free |= {"lambda_p"} - {*given, *then}  # the run chose it
        for setting, used in (ran or {"default": then}).items():
            asked = plan.parameters(setting, given)
            now = json.loads(sources.described(mechanism, asked))
            if any(now.get(key) != used.get(key) for key in {*used, *asked} - free):
                return False
        return sources.mechanism_code(mechanism) == stored.record["mechanisms"].get(mechanism, "")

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
