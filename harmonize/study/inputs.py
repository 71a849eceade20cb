"""Everything a run starts from, read and checked. Bad input stops here, before any training."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from os import PathLike
from typing import Any

import numpy as np

from harmonize.data.tables import match_name
from harmonize.errors import InputError
from harmonize.rows import Array, Labels
from harmonize.study import checks
from harmonize.study.files import AUDIT, WHOLE, File, read_files, require_column
from harmonize.study.labels import Classes, classify
from harmonize.study.sample import Sample, join
from harmonize.study.spec import Study, load_study
from harmonize.study.split import Split, deal, split_rows

MIN_PEOPLE = 100  # in each group, and in the audit file
MAX_FEATURES = 500


@dataclass(frozen=True)
class Inputs:
    """`groups` holds no group's own labels. Where they are known, only `split.trials` has them."""

    study: Study
    files: dict[str, dict[str, Any]]
    classes: dict[str, dict[str, Classes]]  # by group, then "private" or "utility"
    groups: dict[str, Sample]
    split: Split
    warnings: list[str]


def load_inputs(source: str | PathLike[str] | Mapping[str, Any]) -> Inputs:
    study = load_study(source)
    _require_distinct_columns(study)
    warnings: list[str] = []
    files = read_files(study, warnings)
    classes, labels = _labels(study, files, warnings)
    features = _features(files, classes, warnings)
    samples = {}
    for role, file in files.items():
        complete = np.ones(len(file.table.frame), bool)
        for held in labels[role].values():
            complete &= (held.private >= 0) & (held.utility >= 0)
        samples[role] = Sample(file.table.frame[features], labels[role], file.persons)[complete]

    auxiliary, truth = samples.pop(AUDIT, None), {}
    if auxiliary is not None:
        _require_people(auxiliary, f"`audit_file` ({files[AUDIT].name})")
        checks.require_further_rows(auxiliary, join(list(samples.values())))
    if WHOLE in samples:
        rng = np.random.default_rng([study.seed, 0])
        dealt, aside = deal(samples[WHOLE], list(study.groups), auxiliary is None, rng)
        truth = {name: rows.labels[name] for name, rows in dealt.items()}
        samples = {name: rows.without(name) for name, rows in dealt.items()}
        if aside is not None:
            auxiliary = aside
            warnings.append(
                f"{len(aside):,} rows of {files[WHOLE].name} are set aside for the audit, and are "
                "in no public file. Give an `audit_file` to publish them all."
            )
    for name, rows in samples.items():
        _require_people(rows, f"Group {name!r}")
    warnings += checks.overlaps(samples)
    split = split_rows(samples, truth, auxiliary, study.seed)
    _require_classes(split, classes)
    warnings += _risks(samples, classes)
    if study.person is None:
        warnings += checks.unused_identifiers(study.ignore)
    described = {f.name: f.summary | {"notes": f.table.notes} for f in files.values()}
    return Inputs(study, described, classes, samples, split, warnings)


def _require_distinct_columns(study: Study) -> None:
    """A label cut from another's column, by whatever rule, gives that one away."""
    uses = [
        (f"groups.{name}.{kind}", rule.column)
        for name, group in study.groups.items()
        for kind, rule in group.labels.items()
    ]
    for (first, a), (second, b) in combinations(uses, 2):
        if match_name(a, [b]):
            raise InputError(
                f"`{first}` and `{second}` both come from the column {a!r}. A group's own labels "
                "must be neither published nor read off each other: give each label its own column."
            )
    unused = {"ignore": study.ignore, "person": [study.person] if study.person else []}
    for key, columns in unused.items():
        for use, column in uses:
            if match_name(column, columns):
                raise InputError(
                    f"Column {column!r} is both `{use}` and under `{key}`. Choose one."
                )


def _labels(
    study: Study, files: Mapping[str, File], warnings: list[str]
) -> tuple[dict[str, dict[str, Classes]], dict[str, dict[str, Labels]]]:
    """Each group's classes, and for each file the labels that it holds."""
    classes: dict[str, dict[str, Classes]] = {}
    labels: dict[str, dict[str, Labels]] = {role: {} for role in files}
    for name, group in study.groups.items():
        others = {role: file for role, file in files.items() if role not in (name, AUDIT)}
        for kind, rule in group.labels.items():
            require_column(rule.column, f"groups.{name}.{kind}", list(others.values()))
            if AUDIT in files:
                require_column(rule.column, f"groups.{name}.{kind}", [files[AUDIT]])
        holders = {
            role: file
            for role, file in files.items()
            if all(file.find(rule.column) for rule in group.labels.values())
        }
        if not holders.keys() & others.keys():
            raise InputError(
                f"No other group's file holds both label columns of {name!r}. Add them."
            )
        classes[name] = {}
        codes: dict[str, dict[str, Array]] = {}
        for kind, rule in group.labels.items():
            columns = {f.name: f.table.frame[f.find(rule.column)] for f in holders.values()}
            key = f"groups.{name}.{kind}"
            classes[name][kind], codes[kind] = classify(rule, columns, key, warnings)
        for role, file in files.items():
            if role in holders:
                labels[role][name] = Labels(*(codes[kind][file.name] for kind in group.labels))
            elif any(file.find(rule.column) for rule in group.labels.values()):
                warnings.append(
                    f"{file.name} holds only one of the two labels of {name}. It is neither used "
                    "nor published."
                )
    return classes, labels


def _features(
    files: Mapping[str, File], classes: Mapping[str, Mapping[str, Classes]], warnings: list[str]
) -> list[str]:
    """The columns that are no label and that every group has."""
    labels = [label.column for pair in classes.values() for label in pair.values()]
    columns = {
        role: [column for column in file.table.frame if not match_name(column, labels)]
        for role, file in files.items()
    }
    groups = [role for role in files if role != AUDIT]
    shared = [c for c in columns[groups[0]] if all(c in columns[role] for role in groups)]
    for role in groups:
        if extra := [column for column in columns[role] if column not in shared]:
            warnings.append(
                f"{files[role].name}: left out columns that not every group has: "
                f"{', '.join(map(repr, extra))}."
            )
    if not any(files[role].table.frame[c].nunique() > 1 for c in shared for role in groups):
        raise InputError(
            "The groups share no feature column whose values vary. Check the files' headers, "
            "`header_row` and `ignore`."
        )
    if len(shared) > MAX_FEATURES:
        raise InputError(
            f"There are {len(shared):,} features, past the limit of {MAX_FEATURES}. List some "
            "under `ignore`."
        )
    for column in shared if AUDIT in files else ():
        require_column(column, "audit_file", [files[AUDIT]])
    return shared


def _require_people(rows: Sample, what: str) -> None:
    if rows.people < MIN_PEOPLE:
        unit = "rows" if rows.persons is None else "people"
        raise InputError(
            f"{what} has too few rows: {rows.people} usable {unit}, and it needs {MIN_PEOPLE}."
        )


def _require_classes(split: Split, classes: Mapping[str, Mapping[str, Classes]]) -> None:
    for name, trial in split.trials.items():
        teachers = join([split.fitted[other] for other in trial.others])
        for kind, label in classes[name].items():
            for rows in (teachers, trial.attacker, trial.target):
                if len(np.unique(getattr(rows.labels[name], kind))) < 2:
                    raise InputError(
                        f"`groups.{name}.{kind}`: too few rows are outside the most common class "
                        f"of {label.column!r} to both fit and audit. Add rows, or cut it otherwise."
                    )


def _risks(groups: Mapping[str, Sample], classes: Mapping[str, Mapping[str, Classes]]) -> list[str]:
    warnings = list(checks.identifiers(join(list(groups.values())).features))
    for name, rows in groups.items():
        known = join([other for other in groups.values() if name in other.labels])
        private = classes[name]["private"].column
        warnings += checks.giveaways(known.features, known.labels[name].private, private, name)
        if rows.people < len(rows):
            warnings.append(
                f"Group {name} has {len(rows):,} rows of {rows.people:,} people. The attacks and "
                "the certificate take one row at a time; whoever links a person's rows learns more."
            )
    return warnings
