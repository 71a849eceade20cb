"""Rows of a user's table, in the user's units, with the labels that they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
import pandas as pd

from harmonize.data.tables.table import as_categorical
from harmonize.errors import InputError
from harmonize.rows import Array, Labels


@dataclass(frozen=True)
class Sample:
    """`features` is indexed by source row; `labels` is keyed by the group they belong to."""

    features: pd.DataFrame
    labels: Mapping[str, Labels]
    persons: Array | None = None

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: Array) -> Self:
        labels = {owner: held[rows] for owner, held in self.labels.items()}
        persons = None if self.persons is None else self.persons[rows]
        return type(self)(self.features.iloc[rows], labels, persons)

    def without(self, owner: str) -> Self:
        labels = {name: held for name, held in self.labels.items() if name != owner}
        return type(self)(self.features, labels, self.persons)

    @property
    def people(self) -> int:
        return len(self) if self.persons is None else len(np.unique(self.persons))

    def lottery(self, rng: np.random.Generator) -> Array:
        """Each person's place in a random order, counted from 0, on every row of that person."""
        if self.persons is None:
            return rng.permutation(len(self))
        person, people = pd.factorize(self.persons)
        return rng.permutation(len(people))[person]

    def one_row_a_person(self, rng: np.random.Generator) -> Self:
        """A random row of each person, in random order."""
        rows = rng.permutation(len(self))
        if self.persons is not None:
            rows = rows[~pd.Index(self.persons[rows]).duplicated()]
        return self[rng.permutation(rows)]


def join(samples: Sequence[Sample]) -> Sample:
    """All the rows, with the labels that every sample holds."""
    labels = {
        owner: Labels(
            np.concatenate([sample.labels[owner].private for sample in samples]),
            np.concatenate([sample.labels[owner].utility for sample in samples]),
        )
        for owner in samples[0].labels
        if all(owner in sample.labels for sample in samples)
    }
    persons = [sample.persons for sample in samples if sample.persons is not None]
    features = pd.concat([sample.features for sample in samples])
    return Sample(features, labels, np.concatenate(persons) if persons else None)


def person_keys(column: pd.Series, exact: bool, file: str) -> Array:
    """An integer for each identifier, the same in any file.

    Unless `exact`, P1 is p1 and 007 is 7, since files of one hospital rarely agree on either.
    """
    if gaps := int(column.isna().sum()):
        raise InputError(
            f"{file}: the `person` column {column.name!r} has {gaps:,} gaps. Fill in or remove "
            "those rows."
        )
    values = as_categorical(column).cat
    texts = values.categories.tolist()
    if not exact:
        texts = [text.casefold().removesuffix(".0").lstrip("0") for text in texts]
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<i8")[values.codes]
