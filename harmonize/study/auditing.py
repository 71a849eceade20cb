"""Judge any tool's release against the true labels: `harmonize audit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harmonize.audit.attacks import ORDER
from harmonize.audit.evaluation import evaluate
from harmonize.audit.publishing import own_predictions
from harmonize.audit.release import Observed, Release
from harmonize.common.errors import InputError
from harmonize.common.files import atomic
from harmonize.common.metrics import odds_limits
from harmonize.common.threads import own_threads
from harmonize.core.rows import Array, Labels, Rows
from harmonize.data.dataset import MAX_CLASSES, Classes
from harmonize.data.tables import Codec, ReadOptions, Table, match_name
from harmonize.data.tables.table import kind_of
from harmonize.study import advice, figures
from harmonize.study.evidence import Assumptions
from harmonize.study.findings import Finding, Usefulness
from harmonize.study.inputs import require_people
from harmonize.study.labels import classify, parse_rule
from harmonize.study.lineup import in_step, source_rows
from harmonize.study.manifest import MANIFEST
from harmonize.study.output import require_free_report
from harmonize.study.report import render, summary, write_report
from harmonize.study.sources import person_keys, read, require_column, summarize
from harmonize.study.spec import Label, validated
from harmonize.study.vectors import read_vectors

MAX_NAMED = 60  # columns that are each tried alone, to say which one exposes people

Rule = str | Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class Audit:
    """What `harmonize.audit_release` returns. `audit` is `audit.json`."""

    audit: dict[str, Any]

    def __repr__(self) -> str:
        return summary("Release", self.audit)

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> None:
        """Write `report.html` and `audit.json`. `force` replaces an earlier audit."""
        require_free_report(Path(folder), force)
        with atomic(Path(folder)) as draft:
            draft.mkdir()
            write_report(draft, self.audit, render("audit.html", self.audit))


def audit_files(
    release: Path | pd.DataFrame | Array,
    truth: Path | pd.DataFrame,
    private: Sequence[Rule],
    utility: Rule | None,
    rows: Path | pd.DataFrame | None,
    person: str | None,
    odds: float | None,
    reading: Mapping[str, Any],
) -> Audit:
    if not private or not 1 <= (1 if odds is None else odds) < np.inf:
        raise InputError("Name at least one --private label. --odds, if given, must be 1 or more.")
    if isinstance(release, Path) and rows is None and (release.parent / ".." / MANIFEST).is_file():
        raise InputError(f"The rows of {release} are shuffled. Give --rows, from restricted/.")
    first, second = _name(release, "release"), _name(truth, "truth")
    published = _read_release(release, first)
    true = read(truth, validated(ReadOptions, reading, "--read"), second)
    places, cells = source_rows(rows, len(published.frame), len(true.frame))
    frame, warnings = true.frame.iloc[places].reset_index(drop=True), list[str]()
    persons = person_keys(true, person, second)[places] if person else None

    secrets = [_label("--private", rule, frame, second, warnings) for rule in private]
    useful = _label("--utility", utility, frame, second, warnings) if utility else None
    labels = [*secrets, *filter(None, [useful])]
    if len({label.column for label, _ in labels}) < len(labels):
        raise InputError("Two labels come from one column. Give each its own.")
    held = Labels.of([codes for _, codes in secrets], labels[-1][1])
    complete = np.min([codes for _, codes in labels], axis=0) >= 0
    seen = Observed(_as_rows(published.frame, persons), held, cells)[complete]
    require_people(seen.rows, "The release")

    if (lined_up := in_step(published.frame, frame, sure=rows is not None)) is False:
        warnings.append(
            "No column of the release follows its namesake in the truth. If the rows are out of "
            "step, every figure here understates the leak."
        )
    rates = [np.bincount(secret) / len(secret) for secret in seen.truth.secrets]
    target = Release(
        seen,
        cross_fit=True,
        whole=True,
        synthetic=True,  # so that it is judged against guessing, and counted by `cell` alone
        position=np.flatnonzero(complete),
        limits=[odds_limits(rate, odds) for rate in rates] if odds else (),
        attacks=["adaptive", ORDER],
    )
    basis = Assumptions(repeats=seen.rows.people < len(seen), unlike_rows=lined_up is False)
    with own_threads():
        found = _judged(
            target, [label for label, _ in secrets], useful[0] if useful else None, basis
        )
    files = {
        name: summarize(table.frame) | {"notes": table.without(table.frame).notes}
        for name, table in ((first, published), (second, true))
    }
    found["warnings"] += warnings
    return Audit(figures.plain(found | {"files": files, "lined_up": lined_up, "odds": odds}))


def _name(source: object, role: str) -> str:
    return str(source) if isinstance(source, Path) else role


def _read_release(release: Path | pd.DataFrame | Array, name: str) -> Table:
    if isinstance(release, np.ndarray) or (isinstance(release, Path) and release.suffix == ".npy"):
        return Table(read_vectors(release, name)[0])
    return read(release, ReadOptions(), name)


def _label(
    key: str, rule: Any, truth: pd.DataFrame, name: str, warnings: list[str]
) -> tuple[Classes, Array]:
    label = validated(
        Label, parse_rule(rule, truth.columns) if isinstance(rule, str) else rule, key
    )
    require_column(label.column, key, {name: truth.columns})
    column = truth[match_name(label.column, truth.columns)]
    classes, codes = classify(label, {name: column}, key, warnings)
    return classes, codes[name]


def _as_rows(table: pd.DataFrame, persons: Array | None) -> Rows:
    """All that a reader of the file sees, with the gaps and rare categories that encoding hides.

    Columns of few values also count as published labels, so that each is tried alone.
    """
    sizes = table.nunique(dropna=False)
    if not (varying := table[sizes.index[sizes > 1]]).shape[1]:
        return Rows("", np.zeros((len(table), 1), np.float32), {}, persons, table)
    numbers = varying.select_dtypes(np.float32)
    blocks = [numbers.to_numpy(), varying.isna().loc[:, varying.isna().any()].to_numpy()]
    if (
        (rest := varying.drop(columns=list(numbers)))
        .dropna(axis=1, how="all")
        .nunique()
        .gt(1)
        .any()
    ):
        blocks.append(Codec.fit(rest, min_count=1).encode(rest))
    labels = {}
    for name, column in rest.items():
        if kind_of(column) == "categorical" or sizes[name] <= MAX_CLASSES:
            codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
            labels[str(name)] = Labels.of([], codes)
            blocks += [codes, np.bincount(codes)[codes]] if sizes[name] > MAX_CLASSES else []
    features = np.column_stack(blocks).astype(np.float32)
    return Rows("", features, dict(list(labels.items())[:MAX_NAMED]), persons, table)


def _judged(
    release: Release, secrets: Sequence[Classes], utility: Classes | None, basis: Assumptions
) -> figures.Json:
    seen, columns = release.target, list(release.target.rows.labels)
    if utility:  # a release may hold this label itself, which is no prediction
        copy = match_name(utility.column, seen.rows.table.columns)
        rest = (
            _as_rows(seen.rows.table.drop(columns=copy), seen.rows.persons) if copy else seen.rows
        )
        release = replace(release, predictions=own_predictions(Observed(rest, seen.truth)))
    found = evaluate({"release": release}, seed=0)["release"]
    limits: Sequence[Array | None] = release.limits or [None for _ in secrets]
    people = found.attacker_rows * seen.rows.people // len(seen)
    findings = [
        Finding(label, secret, basis, people, columns, True, None, limit)
        for label, secret, limit in zip(secrets, found.secrets, limits, strict=True)
    ]
    useful = utility and Usefulness(utility, found)
    return {
        "rows": len(seen),
        "attacker_rows": found.attacker_rows,
        "scored_rows": found.scored_rows,
        "secrets": {f.label.column: figures.secret_figures(f) for f in findings},
        **(figures.utility_figures(useful) if useful else {"utility": None}),
        "verdict": figures.overall(findings) | {"utility": useful and advice.utility(useful)},
        "warnings": list(advice.cautions("", basis, findings, 0)),
    }
