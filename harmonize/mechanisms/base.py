"""The protocol that every mechanism follows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator

from harmonize.data.groups import Array, Group

MECHANISMS: dict[str, type["Mechanism"]] = {}


@dataclass(frozen=True)
class Context:
    """What else the third party has: the rows to protect and the other groups' rows, all raw."""

    seed: int
    secret: bytes
    own: Group
    others: Sequence[Group]


class Lesson(NamedTuple):
    """The arguments of `Mechanism.fit`."""

    X: Array
    private: Array
    utility: Array
    context: Context


class Mechanism(BaseEstimator):
    """A sanitizer. `class Mine(Mechanism, name="mine")` adds one to `MECHANISMS`.

    Keep what `fit` learns in NumPy arrays whose names end in an underscore: those are what is
    saved. An `iterative` mechanism learns from the other groups' latest releases for `rounds`
    rounds; any other learns once, from their raw rows.
    """

    name: ClassVar[str]
    iterative: ClassVar[bool] = False
    rounds: int = 1
    warnings_: Sequence[str] = ()

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name = name
            MECHANISMS[name] = cls

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        """Learn from standardized rows of the other groups, and this group's labels on them."""
        raise NotImplementedError

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        """Sanitize standardized rows. The result has the shape of `X`."""
        raise NotImplementedError

    def fit_copies(self, lessons: Sequence[Lesson]) -> list[Self]:
        """One fitted copy for each lesson. Override it to fit them together."""
        return [self.copy().fit(*lesson) for lesson in lessons]

    def copy(self) -> Self:
        """An unfitted mechanism with the same parameters."""
        return type(self)(**self.get_params())

    def state(self) -> dict[str, Array]:
        """What `fit` learned, the secret included."""
        fitted = {key: value for key, value in vars(self).items() if key.endswith("_")}
        return {key: value for key, value in fitted.items() if isinstance(value, np.ndarray)}

    def restore(self, state: Mapping[str, Array]) -> Self:
        """Take back what `state` returned."""
        for key, array in state.items():
            setattr(self, key, array)
        return self


def key_of(context: Context) -> Array:
    """A key for the group's random choices, as an array that is saved with the mechanism."""
    digest = hashlib.sha256(context.secret + context.own.name.encode()).digest()
    return np.frombuffer(digest, np.uint8).copy()


def table_rng(key: Array, X: Array) -> np.random.Generator:
    """Noise that is fresh for every row, and repeats only when the whole table does."""
    digest = hashlib.blake2b(np.ascontiguousarray(X).tobytes(), key=key.tobytes()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def row_uniforms(key: Array, X: Array, persons: Array | None) -> Array:
    """A number in [0, 1) for each row that depends on the key, the row and its person alone."""
    rows = np.ascontiguousarray(X, np.float32) + np.float32(0)  # -0.0 and 0.0 are one value
    data = rows.view(np.uint8)
    if persons is not None:
        data = np.hstack([data, np.ascontiguousarray(persons, np.int64)[:, None].view(np.uint8)])
    secret = key.tobytes()
    digests = b"".join(hashlib.blake2b(r.data, key=secret, digest_size=8).digest() for r in data)
    return (np.frombuffer(digests, "<u8") >> 11) * 2.0**-53
