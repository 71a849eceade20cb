"""The study file: what to read, which labels each group has, and how to sanitize."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from harmonize.data.tables import ReadOptions
from harmonize.errors import InputError
from harmonize.mechanisms import MECHANISMS, Mechanism

MAX_GROUPS = 10
GROUP_NAME = re.compile(r"\w[\w -]{0,63}")  # becomes a file name


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the nearest known one."""
    by_case = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    names = list(by_case.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"


def _file(value: object) -> Path | pd.DataFrame:
    if isinstance(value, pd.DataFrame):
        return value
    if not isinstance(value, str | PathLike):
        raise ValueError("must be a path")
    return Path(value)


File = Annotated[Path | pd.DataFrame, PlainValidator(_file)]


class Strict(BaseModel):
    """A table of the study file, in which a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, keys: Any) -> Any:
        for key in keys if isinstance(keys, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return keys


class Label(Strict):
    """A column's own classes, a number cut at `above`, or membership of `one_of`."""

    column: str
    above: float | None = Field(None, allow_inf_nan=False, strict=True)
    one_of: list[str | bool | int | float] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.above is not None and self.one_of is not None:
            raise ValueError("give `above` or `one_of`, not both")
        return self


class Source(Strict, ReadOptions):
    """A file, and how to read it."""

    file: File | None = None


class GroupSpec(Source):
    private: Label
    utility: Label

    @property
    def labels(self) -> dict[str, Label]:
        return {"private": self.private, "utility": self.utility}

    @field_validator("private", "utility", mode="before")
    @classmethod
    def _column_alone(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class Study(Source):
    groups: dict[str, GroupSpec]
    audit_file: Source | None = None
    person: str | None = None
    ignore: list[str] = []
    mechanism: str = "certified"
    budget: float | None = Field(None, ge=0, le=1, strict=True)
    parameters: dict[str, Any] = {}
    seed: int = Field(0, ge=0, lt=2**31, strict=True)
    _folder: Path = PrivateAttr(Path())

    @field_validator("audit_file", mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        if isinstance(value, Mapping) and "file" not in value:
            raise ValueError("needs a `file`")
        return value if value is None or isinstance(value, Mapping) else {"file": value}

    @model_validator(mode="after")
    def _groups_have_rows(self) -> Self:
        if not 2 <= len(self.groups) <= MAX_GROUPS:
            raise ValueError(f"a study needs 2 to {MAX_GROUPS} [groups.NAME] tables")
        if len({name.casefold() for name in self.groups}) < len(self.groups):
            raise ValueError("two group names differ only in letter case. Rename one")
        for name, group in self.groups.items():
            if not GROUP_NAME.fullmatch(name):
                raise ValueError(f"group name {name!r} may hold letters, digits, space, _ and -")
            if (group.file is None) == (self.file is None):
                raise ValueError(
                    f"group {name!r} needs its own `file` or the top-level one, but not both"
                )
            if group.file is None and group.model_fields_set & set(ReadOptions.model_fields):
                raise ValueError(f"group {name!r} has no `file`: move its reading keys to the top")
        return self

    def locate(self, file: Path) -> Path:
        return self._folder / file.expanduser()

    def options(self, source: Source) -> ReadOptions:
        """The reading keys of one file: the top-level ones, overridden by its own."""
        keys = set(ReadOptions.model_fields)
        top, own = (s.model_dump(include=keys, exclude_unset=True) for s in (self, source))
        types = {"types": self.types | source.types}
        return ReadOptions.model_validate(top | own | types)

    def build_mechanism(self) -> Mechanism:
        """The unfitted mechanism that the study asks for."""
        if self.mechanism not in MECHANISMS:
            hint = suggest(self.mechanism, MECHANISMS)
            raise InputError(f"`mechanism`: there is no {self.mechanism!r}. {hint}")
        kind = MECHANISMS[self.mechanism]
        defaults = kind().get_params()
        given = self.parameters | ({} if self.budget is None else {"budget": self.budget})
        for key, value in given.items():
            if key not in defaults:
                hint = suggest(key, defaults) if defaults else "Remove it."
                raise InputError(f"Mechanism {self.mechanism!r} has no parameter {key!r}. {hint}")
            if not _same_kind(value, defaults[key]):
                raise InputError(f"`parameters.{key}` needs a value like {defaults[key]!r}.")
        return kind(**given)


def _same_kind(value: object, default: object) -> bool:
    if isinstance(default, tuple | list):
        return isinstance(value, tuple | list)
    kinds = (int, float) if isinstance(default, float) else (type(default),)
    return default is None or type(value) in kinds


def load_study(study: str | PathLike[str] | Mapping[str, Any]) -> Study:
    """A validated study, from a TOML file or from a mapping with the same keys."""
    if isinstance(study, Mapping):
        name, folder, keys = "study", Path(), study
    else:
        name, folder = Path(study).name, Path(study).parent
        try:
            keys = tomllib.loads(Path(study).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the study file {study}: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{name} is not a TOML file in UTF-8: {error}.") from None
    try:
        loaded = Study.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] == "missing":
            reason = "this key is required"
        stop = "" if reason.endswith((".", "?")) else "."
        raise InputError(f"{name}{f', `{key}`' if key else ''}: {reason}{stop}") from None
    loaded._folder = folder
    loaded.build_mechanism()
    return loaded
