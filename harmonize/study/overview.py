"""What `harmonize check` tells: the files as they were read, and the groups made of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harmonize.core.rows import Array
from harmonize.data.dataset import Classes
from harmonize.study.inputs import Inputs


def describe(inputs: Inputs) -> dict[str, Any]:
    """Plain JSON. Class shares are counted on the rows that a group learns from."""
    groups: dict[str, dict[str, Any]] = {}
    for name, rows in inputs.split.groups.items():
        known, wanted = inputs.known(name).labels[name], inputs.dataset.interests[name]
        secrets = [_shares(*pair) for pair in zip(wanted.secrets, known.secrets, strict=True)]
        groups[name] = {
            "rows": len(rows),
            "people": None if rows.persons is None else rows.people,
            "fitted_rows": len(rows) - (0 if rows.reserved is None else int(rows.reserved.sum())),
            "learn_from": "own" if wanted.own_labels else "others",
            "publishes": [label.column for label in inputs.published_labels(name)],
            "labels": {
                "private": secrets[0],
                "secrets": secrets,
                "utility": _shares(wanted.utility, known.utility),
            },
        }
    return {
        "files": {
            file.name: file.summary | {"notes": file.table.without(inputs.identifying).notes}
            for file in inputs.files
        },
        "features": list(rows.table),
        "groups": groups,
        "warnings": list(dict.fromkeys(inputs.warnings)),
    }


def _shares(label: Classes, codes: Array) -> dict[str, Any]:
    shares = np.bincount(codes, minlength=len(label.names)) / len(codes)
    return {"column": label.column, "classes": dict(zip(label.names, shares.tolist(), strict=True))}


def notes(overview: Mapping[str, Any]) -> list[str]:
    """Every choice made in reading the files."""
    return [f"{name}: {note}" for name, file in overview["files"].items() for note in file["notes"]]


def as_text(overview: Mapping[str, Any]) -> str:
    lines = []
    for name, file in overview["files"].items():
        lines.append(f"{name}: {file['rows']:,} rows, {len(file['columns'])} columns")
        width = max(map(len, file["columns"]))
        for column, kind in (file["columns"] | dict.fromkeys(file["dates"], "date")).items():
            role = "feature" if column in overview["features"] else ""
            gaps = f"{file['gaps'][column]:,} gaps" if column in file["gaps"] else ""
            lines.append(f"  {column:{width}}  {kind:11}  {role:7}  {gaps}".rstrip())
        if "vectors" in file:
            lines.append(f"  The features are vectors of {' × '.join(map(str, file['vectors']))}.")
        lines += [*(f"  Note: {note}" for note in file["notes"]), ""]
    for name, group in overview["groups"].items():
        lines.append(f"Group {name}: {group['rows']:,} rows")
        secrets = [("private", label) for label in group["labels"]["secrets"]]
        for kind, label in (*secrets, ("utility", group["labels"]["utility"])):
            shares = ", ".join(f"{c!r} {share:.1%}" for c, share in label["classes"].items())
            lines.append(f"  {kind} label {label['column']!r}: {shares}")
        lines.append(f"  labels in its public file: {', '.join(group['publishes']) or 'none'}")
    return "\n".join(lines)
