"""What each group hands to the third party."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harmonize.errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True)
class Labels:
    """One group's two labels on some rows, as class codes counted from 0."""

    private: Array
    utility: Array

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.private[rows], self.utility[rows])


@dataclass(frozen=True)
class Group:
    """A group's standardized features, and the *other* groups' labels on its rows.

    `labels` is keyed by the group whose labels they are. `persons` holds one integer a row, equal
    for rows of one person; None means that every row is another person.
    """

    name: str
    features: Array
    labels: Mapping[str, Labels]
    persons: Array | None = None

    def __post_init__(self) -> None:
        if self.name in self.labels:
            raise InputError(f"Group {self.name!r} must not hand over its own labels.")
        if not np.isfinite(self.features).all():
            raise InputError(f"The features of group {self.name!r} hold gaps or infinities.")
        for owner, labels in self.labels.items():
            if not len(labels.private) == len(labels.utility) == len(self.features):
                raise InputError(f"Group {self.name!r} needs one label of {owner!r} for each row.")

    def __getitem__(self, rows: Array | slice) -> Self:
        labels = {owner: held[rows] for owner, held in self.labels.items()}
        persons = None if self.persons is None else self.persons[rows]
        return type(self)(self.name, self.features[rows], labels, persons)

    @property
    def published(self) -> Array:
        """The labels that go out in the clear: a private and a utility column for each owner."""
        columns = [c for held in self.labels.values() for c in (held.private, held.utility)]
        return np.column_stack(columns) if columns else np.zeros((len(self.features), 0), int)

    def held_out(self, share: float, rng: np.random.Generator) -> Array:
        """A mask of about `share` of the rows, which keeps the rows of one person together."""
        persons = np.arange(len(self.features)) if self.persons is None else self.persons
        people = np.unique(persons)
        return np.isin(persons, rng.permutation(people)[: max(1, round(share * len(people)))])
