"""Make tables from several files agree on names, types and spellings."""

from collections import Counter
from collections.abc import Mapping

import pandas as pd

from harmonize.data.tables.numerals import matches
from harmonize.data.tables.options import Kind
from harmonize.data.tables.spelling import (
    fold_number,
    is_identifier,
    listing,
    match_name,
    merge_note,
    quoted,
    respellings,
)
from harmonize.data.tables.table import Note, Table, as_categorical, categorical, kind_of
from harmonize.errors import InputError

Columns = dict[str, pd.Series]  # one column, by the name of each table that has it
Notes = dict[str, list[str]]


def align(tables: Mapping[str, Table]) -> dict[str, Table]:
    """Give each shared column one name, one type and one set of categories.

    The first table to have a column names it. The tables passed in are not changed.
    """
    notes = {key: list(table.notes) for key, table in tables.items()}
    names: list[str] = []
    frames: dict[str, pd.DataFrame] = {}
    exact: set[str] = set()
    for key, table in tables.items():
        renames = _renames(list(table.frame), names)
        if renames:
            notes[key] = [
                Note.on(renames.get(n.column, n.column), n) if isinstance(n, Note) else n
                for n in notes[key]
            ]
            pairs = listing(f"{old!r} as {new!r}" for old, new in renames.items())
            notes[key].append(f"Matched column names to the other files, reading {pairs}.")
        frames[key] = table.frame.rename(columns=renames)
        names += [name for name in frames[key] if name not in names]
        exact |= {renames.get(name, name) for name in table.exact}

    for name in names:
        columns = {key: frame[name] for key, frame in frames.items() if name in frame}
        if len(columns) > 1:
            columns = _one_type(name, columns, notes)
            if all(kind_of(column) == "categorical" for column in columns.values()):
                columns = _one_spelling(name, columns, name in exact, notes)
            for key, column in columns.items():
                frames[key][name] = column
    return {key: Table(f, notes[key], frozenset(exact & set(f))) for key, f in frames.items()}


def _renames(own: list[str], known: list[str]) -> dict[str, str]:
    free = [name for name in known if name not in own]
    renames = {}
    for name in own:
        if name not in known and (found := match_name(name, free)):
            renames[name] = found
            free.remove(found)
    return renames


def _one_type(name: str, columns: Columns, notes: Notes) -> Columns:
    kinds = {kind_of(column): key for key, column in columns.items() if column.notna().any()}
    if set(kinds) == {"numeric", "categorical"}:
        return _numbers_as_codes(name, columns, kinds, notes)
    if len(kinds) > 1:
        found = " but ".join(f"{kind} in {key}" for kind, key in kinds.items())
        raise InputError(f"Column {name!r} is {found}. Correct the files, or set it under `types`.")
    if not kinds:
        return columns
    model = columns[next(iter(kinds.values()))].iloc[:0]  # an empty column takes the others' type
    return {k: c if c.notna().any() else model.reindex(c.index) for k, c in columns.items()}


def _numbers_as_codes(name: str, columns: Columns, kinds: dict[Kind, str], notes: Notes) -> Columns:
    """Numbers in one file and codes in another are all codes. Numbers and words are an error."""
    labels = pd.Series(
        [
            label
            for c in columns.values()
            if kind_of(c) == "categorical"
            for label in c.cat.categories
        ],
        dtype="str",
    )
    if not matches(labels, r"[+-]?\d+(?:\.\d+)?").any():
        raise InputError(
            f"Column {name!r} holds numbers in {kinds['numeric']} but text, such as "
            f"{quoted(labels[0])}, in {kinds['categorical']}. Write it the same way in both, "
            'or make it "categorical" under `types`.'
        )
    spelled = {fold_number(label): label for label in labels}  # 1001 becomes "01001"
    settled = dict(columns)
    for key, column in columns.items():
        if kind_of(column) != "categorical":
            codes = as_categorical(column)
            changes = {old: spelled.get(fold_number(old), old) for old in codes.cat.categories}
            settled[key] = _respell(codes, changes)
            text = f"Column {name!r} is read as categorical, as it is in {kinds['categorical']}"
            notes[key].append(Note.on(name, f"{text}; see `types`."))
    return settled


def _one_spelling(name: str, columns: Columns, exact: bool, notes: Notes) -> Columns:
    counts: Counter[str] = Counter()
    for column in columns.values():
        counts.update(column.value_counts().to_dict())
    changes = {} if exact or is_identifier(len(counts), counts.total()) else respellings(counts)
    categories = pd.Index(sorted(counts.keys() - changes.keys()), dtype="str")
    merged = {}
    for key, column in columns.items():
        if own := {old: new for old, new in changes.items() if old in column.cat.categories}:
            notes[key].append(Note.on(name, merge_note(name, own)))
            column = _respell(column, own)
        merged[key] = column.cat.set_categories(categories)
    return merged


def _respell(column: pd.Series, changes: Mapping[str, str]) -> pd.Series:
    labels = pd.Series([changes.get(label, label) for label in column.cat.categories], dtype="str")
    return categorical(labels, column.cat.codes.to_numpy())
