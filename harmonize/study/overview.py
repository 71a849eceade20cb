"""What `harmonize check` tells: the files as they were read, and the groups made of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harmonize.study.inputs import Inputs
from harmonize.study.sample import join


def describe(inputs: Inputs) -> dict[str, Any]:
    """Plain JSON. Class shares are counted on the other groups' rows."""
    groups: dict[str, dict[str, Any]] = {}
    for name, rows in inputs.groups.items():
        known = join([other for other in inputs.groups.values() if name in other.labels])
        groups[name] = {
            "rows": len(rows),
            "people": None if rows.persons is None else rows.people,
            "fitted_rows": len(inputs.split.fitted[name]),
            "publishes": [
                c.column for owner in rows.labels for c in inputs.classes[owner].values()
            ],
            "labels": {},
        }
        for kind, label in inputs.classes[name].items():
            sizes = np.bincount(getattr(known.labels[name], kind), minlength=len(label.names))
            shares = dict(zip(label.names, (sizes / len(known)).tolist(), strict=True))
            groups[name]["labels"][kind] = {"column": label.column, "classes": shares}
    features = list(next(iter(inputs.groups.values())).features)
    return {
        "files": inputs.files,
        "features": features,
        "groups": groups,
        "warnings": list(inputs.warnings),
    }


def notes(overview: Mapping[str, Any]) -> list[str]:
    """Every choice made in reading the files."""
    return [f"{name}: {note}" for name, file in overview["files"].items() for note in file["notes"]]


def as_text(overview: Mapping[str, Any]) -> str:
    lines = []
    for name, file in overview["files"].items():
        lines.append(f"{name}: {file['rows']:,} rows, {len(file['columns'])} columns")
        width = max(map(len, file["columns"]))
        for column, kind in file["columns"].items():
            role = "feature" if column in overview["features"] else ""
            gaps = f"{file['gaps'][column]:,} gaps" if column in file["gaps"] else ""
            lines.append(f"  {column:{width}}  {kind:11}  {role:7}  {gaps}".rstrip())
        lines += [*(f"  Note: {note}" for note in file["notes"]), ""]
    for name, group in overview["groups"].items():
        lines.append(f"Group {name}: {group['rows']:,} rows")
        for kind, label in group["labels"].items():
            shares = ", ".join(f"{c!r} {share:.1%}" for c, share in label["classes"].items())
            lines.append(f"  {kind} label {label['column']!r}: {shares}")
        lines.append(f"  publishes in the clear: {', '.join(group['publishes']) or 'no label'}")
    return "\n".join(lines)
