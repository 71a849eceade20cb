"""One run of a study: fit, release, audit, and write the output folder."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from secrets import token_bytes
from typing import Any

import numpy as np
import pandas as pd

from harmonize.data.tables import Codec, write_csv
from harmonize.errors import InputError
from harmonize.rows import Group
from harmonize.sharing import share
from harmonize.study.evaluate import Evaluation, cautions
from harmonize.study.inputs import Inputs
from harmonize.study.labels import Classes
from harmonize.study.output import ADD_UP, require_free_folder, restrict, staged
from harmonize.study.overview import describe
from harmonize.study.report import compare, render
from harmonize.study.sample import Sample, join
from harmonize.study.sanitizer import FORMAT_VERSION, Sanitizer, save_sanitizers, secret_order
from harmonize.study.verdict import judge


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """What `harmonize.run` returns. Printing it gives the verdicts, and never a row.

    `public[group]` is the table to publish. `rows[group]` has, for each of its rows, the source
    row and the predicted utility label, and must stay private. `audit` is `audit.json`.
    """

    public: dict[str, pd.DataFrame]
    rows: dict[str, pd.DataFrame]
    audit: dict[str, Any]
    _report: str
    _sanitizers: dict[str, Sanitizer]
    _secret: bytes

    def __repr__(self) -> str:
        parts = ("headline", "attack", "certificate", "utility")
        return "\n\n".join(
            f"{name}: " + "\n  ".join(figures["verdict"][part] for part in parts)
            for name, figures in self.audit["groups"].items()
        )

    def save(self, folder: str | PathLike[str], *, force: bool = False) -> None:
        """Write the output folder, whole or not at all. `force` replaces an earlier release."""
        require_free_folder(Path(folder), force)
        with staged(Path(folder)) as draft:
            public, restricted = draft / "public", draft / "restricted"
            public.mkdir(parents=True)
            restricted.mkdir(mode=0o700)
            for name, table in self.public.items():
                write_csv(table, public / f"{name}.csv")
                write_csv(self.rows[name], restricted / f"{name}.rows.csv")
            save_sanitizers(self._sanitizers, self._secret, restricted)
            restrict(restricted)
            audit = json.dumps(self.audit, indent=2, allow_nan=False)
            (draft / "audit.json").write_text(audit + "\n", encoding="utf-8")
            (draft / "report.html").write_text(self._report, encoding="utf-8")
            require_free_folder(Path(folder), force)  # another run may have finished meanwhile


def fit(inputs: Inputs, secret: bytes) -> tuple[dict[str, Sanitizer], int]:
    """Each group's sanitizer, and the round chosen. Only `split.fitted` is looked at."""
    study, fitted = inputs.study, inputs.split.fitted
    everyone = join(list(fitted.values()))
    codec = Codec.fit(everyone.features, everyone.persons)
    if not codec.width:
        raise InputError("No feature has two values that are common enough to learn from.")
    groups = [
        Group(name, codec.encode(rows.features), rows.labels, rows.persons)
        for name, rows in fitted.items()
    ]
    with np.errstate(over="ignore", invalid="ignore"):  # a diverged fit has its own message
        sharing = share(groups, study.build_mechanism(), study.seed, secret)
    sanitizers = {
        name: Sanitizer(codec, mechanism, study.person, study.options(study.groups[name]))
        for name, mechanism in sharing.mechanisms.items()
    }
    return sanitizers, sharing.round


def run_study(
    inputs: Inputs, secret: bytes | None = None, progress: Callable[[str], object] = str
) -> Result:
    """Run a study in memory. A fixed `secret` makes it repeatable, and unfit to publish."""
    study, secret = inputs.study, secret or token_bytes(32)
    progress(f"Fitting {study.mechanism} for {', '.join(inputs.groups)} ...")
    sanitizers, chosen = fit(inputs, secret)
    released = {
        name: Sample(sanitizers[name](rows.features, rows.persons), rows.labels)
        for name, rows in inputs.groups.items()
    }
    audit = {
        "format_version": FORMAT_VERSION,
        "mechanism": study.mechanism,
        "parameters": study.build_mechanism().get_params(),
        "seed": study.seed,
        "round": chosen,
        **describe(inputs),
    }
    public, links, plots = {}, {}, {}
    for name, rows in inputs.groups.items():
        progress(f"Attacking the table of {name} ...")
        measured, predicted = Evaluation(name, inputs, sanitizers[name], released).run()
        figures = audit["groups"][name] = audit["groups"][name] | measured
        figures["verdict"] = judge(figures, study.audit_file is not None)
        audit["warnings"] += [f"Group {name}: {w}" for w in sanitizers[name].mechanism.warnings_]
        audit["warnings"] += cautions(name, figures)

        order = secret_order(len(rows), secret + b"order of " + name.encode())
        public[name] = _table(released[name][order], inputs.classes)
        utility = inputs.classes[name]["utility"]
        links[name] = pd.DataFrame({utility.column: utility.text(predicted[order])})
        links[name].insert(0, "source_row", rows.features.index[order], allow_duplicates=True)
        plots[name] = compare(rows.features, released[name].features)
    audit["warnings"].append(ADD_UP)
    return Result(public, links, audit, render(audit, plots), sanitizers, secret)


def _table(rows: Sample, classes: Mapping[str, Mapping[str, Classes]]) -> pd.DataFrame:
    """Sanitized features, then the other groups' labels as classes."""
    table = rows.features.reset_index(drop=True)
    for owner, held in rows.labels.items():
        for kind, label in classes[owner].items():
            table[label.column] = label.text(getattr(held, kind))
    return table
