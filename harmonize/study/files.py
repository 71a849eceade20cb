"""Read a study's files, and take out the columns that must go no further."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.data.tables import ReadOptions, Table, align, match_name, read_table, tidy
from harmonize.data.tables.table import kind_of
from harmonize.errors import InputError
from harmonize.rows import Array
from harmonize.study.sample import person_keys
from harmonize.study.spec import Source, Study, suggest

AUDIT, WHOLE = ":audit", ":whole"  # roles of files that are no group's; no group has such a name


@dataclass(frozen=True)
class File:
    """`table` holds features and labels alone. `summary` describes the file as it was read."""

    name: str
    table: Table
    persons: Array | None
    summary: dict[str, Any]

    def find(self, column: str) -> str | None:
        return match_name(column, self.table.frame.columns)


def read(source: Path | pd.DataFrame, options: ReadOptions, name: str) -> Table:
    if isinstance(source, pd.DataFrame):
        return tidy(source, options, name)
    return read_table(source, options)


def notes_about(table: Table, columns: Iterable[str]) -> list[str]:
    """The reader's notes, less those on other columns, whose values they might quote."""
    others = tuple(f"Column {name!r}" for name in set(table.frame) - set(columns))
    return [note for note in table.notes if not note.startswith((*others, "`types` names"))]


def require_column(column: str, key: str, files: Sequence[File]) -> None:
    known = [name for file in files for name in file.summary["columns"]]
    if not any(match_name(column, file.summary["columns"]) for file in files):
        where = " or ".join(file.name for file in files)
        hint = suggest(column, known)
        if known[0] == "column_1":
            hint = "The file seems to have no header: give names under `columns`."
        raise InputError(f"`{key}`: there is no column {column!r} in {where}. {hint}")


def read_files(study: Study, warnings: list[str]) -> dict[str, File]:
    """Every file by its role: a group's name, `WHOLE` or `AUDIT`. Their columns are aligned."""
    sources: dict[str, Source] = {WHOLE: study} if study.file is not None else dict(study.groups)
    if study.audit_file is not None:
        sources[AUDIT] = study.audit_file
    names = {role: _name(role, source) for role, source in sources.items()}
    files = {}
    for role, source in sources.items():
        repeated = list(names.values()).count(names[role]) > 1
        name = f"{names[role]} ({role.lstrip(':')})" if repeated else names[role]
        files[role] = _read_file(study, role, source, name, warnings)

    typed = [column for source in (study, *sources.values()) for column in source.types]
    for key, columns in {"ignore": study.ignore, "types": typed}.items():
        for column in columns:
            require_column(column, key, list(files.values()))
    aligned = align({file.name: file.table for file in files.values()})
    return {role: replace(file, table=aligned[file.name]) for role, file in files.items()}


def _name(role: str, source: Source) -> str:
    if isinstance(source.file, Path):
        return source.file.as_posix()
    return {AUDIT: "audit_file", WHOLE: "file"}.get(role, role)


def _read_file(study: Study, role: str, source: Source, name: str, warnings: list[str]) -> File:
    own = (
        [rule.column for rule in study.groups[role].labels.values()] if role in study.groups else []
    )
    unused = [*study.ignore, *own, *filter(None, [study.person])]
    where = study.locate(source.file) if isinstance(source.file, Path) else source.file
    options = study.options(source)
    try:
        table = read(where, options, name)
    except InputError as error:  # a column that is thrown away need not have a clear type
        if "column" not in str(error):
            raise
        types = options.types | dict.fromkeys(unused, "categorical")
        table = read(where, options.model_copy(update={"types": types}), name)

    frame = table.frame
    summary = {
        "rows": len(frame),
        "columns": {
            column: "categorical" if kind_of(values) == "categorical" else "numeric"
            for column, values in frame.items()
        },
        "gaps": {column: int(gaps) for column, gaps in frame.isna().sum().items() if gaps},
    }
    persons = None
    if study.person is not None:
        require_column(study.person, "person", [File(name, table, None, summary)])
        column = match_name(study.person, frame.columns)
        persons = person_keys(frame[column], column in table.exact, name)
    for column in filter(None, (match_name(column, frame.columns) for column in own)):
        warnings.append(
            f"{name} holds {column!r}, a label of {role} itself. It is neither used nor published."
        )
    kept = frame.drop(columns=list({match_name(c, frame.columns) for c in unused} - {None}))
    return File(name, Table(kept, notes_about(table, kept), table.exact), persons, summary)
