"""One group's fitted mechanism, from a table to a table, and how it is kept in `restricted/`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from secrets import token_bytes
from typing import Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors import numpy as tensors

from harmonize.data.tables import Codec, ReadOptions, Table, match_name
from harmonize.data.tables.coders import NumberCoder
from harmonize.data.tables.options import Kind
from harmonize.data.tables.spelling import listing, quoted
from harmonize.errors import InputError
from harmonize.mechanisms import MECHANISMS, Mechanism
from harmonize.rows import Array
from harmonize.study.files import notes_about, read
from harmonize.study.output import ADD_UP
from harmonize.study.sample import person_keys
from harmonize.study.spec import suggest

FORMAT_VERSION = 1


def secret_order(rows: int, secret: bytes) -> Array:
    """A uniformly random order that nobody can work out without the secret."""
    draws = np.frombuffer(hashlib.shake_256(secret).digest(8 * rows), "<u8")
    return np.argsort(draws)


@dataclass(frozen=True)
class Sanitizer:
    codec: Codec
    mechanism: Mechanism
    person: str | None
    options: ReadOptions  # how the group's file was read

    def __call__(self, features: pd.DataFrame, persons: Array | None) -> pd.DataFrame:
        return self.codec.decode(self.mechanism.transform(self.codec.encode(features), persons))

    def apply(self, rows: Path | pd.DataFrame, keep_order: bool) -> tuple[pd.DataFrame, list[str]]:
        """The sanitized features of new rows, and what the user should know about them."""
        name = "rows" if isinstance(rows, pd.DataFrame) else str(rows)
        table, persons = self._read(rows, name), None
        if self.person is not None:
            column = match_name(self.person, table.frame.columns)
            persons = person_keys(table.frame[column], column in table.exact, name)
        used = [match_name(column, table.frame.columns) or column for column in self.codec.columns]
        warnings = notes_about(table, used)
        for column, values in self.codec.unseen(table.frame).items():
            warnings.append(
                f"Column {column!r} has categories that the mechanism has not seen: "
                f"{listing(map(quoted, values), 10)}. They count as rare or missing values."
            )
        if rest := [column for column in table.frame if column not in used]:
            warnings.append(f"Left out the columns that are not features: {listing(rest, 10)}.")
        released = self(table.frame, persons)
        if keep_order:
            warnings.append("The rows keep their order, which can leak. Shuffle before publishing.")
        else:
            released = released.iloc[secret_order(len(released), token_bytes(32))]
        warnings.append(f"The report did not measure these rows. {ADD_UP}")
        return released.reset_index(drop=True), warnings

    def _read(self, rows: Path | pd.DataFrame, name: str) -> Table:
        """Read with the study's keys or, if the file is laid out otherwise, as it comes."""
        needed = [*self.codec.columns, *filter(None, [self.person])]
        types: dict[str, Kind] = dict.fromkeys(needed, "categorical")
        for coder in self.codec.coders:
            if isinstance(coder, NumberCoder):
                types[coder.name] = "date" if coder.date_unit else "numeric"
        spelling = self.options.model_dump(include={"exact", "missing", "date_order"})
        # Rows to skip belong to one file. They come last, since in another they may be data.
        layout = self.options.model_dump(exclude={"data_row", "footer_rows"})
        errors = []
        for keys in (layout, spelling, self.options.model_dump()):
            options = ReadOptions.model_validate(keys | {"types": self.options.types | types})
            try:
                table = read(rows, options, name)
            except InputError as error:
                errors.append(error)
                continue
            absent = [column for column in needed if not match_name(column, table.frame.columns)]
            if not absent:
                return table
            hint = suggest(absent[0], table.frame.columns)
            errors.append(InputError(f"{name}: there is no column {absent[0]!r}. {hint}"))
        raise errors[0]

    @classmethod
    def load(cls, folder: Path, group: str) -> Self:
        """Load from JSON and safetensors, neither of which can run code."""
        if not (folder / "manifest.json").is_file():
            raise InputError(f"{folder} holds no manifest.json. Give the folder that `run` wrote.")
        try:
            manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
            if (version := manifest["format_version"]) != FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format version {version}, and this program reads version "
                    f"{FORMAT_VERSION}. Use the version of Harmonize that wrote it."
                )
            if group not in manifest["groups"]:
                hint = suggest(group, manifest["groups"])
                raise InputError(f"The release has no group {group!r}. {hint}")
            if manifest["mechanism"] not in MECHANISMS:
                raise InputError(f"Import the mechanism {manifest['mechanism']!r} first.")
            entry, weights = (
                manifest["groups"][group],
                (folder / f"{group}.safetensors").read_bytes(),
            )
            if hashlib.sha256(weights).hexdigest() != entry["sha256"]:
                raise ValueError("checksum")
            mechanism = MECHANISMS[manifest["mechanism"]](**entry["parameters"])
            mechanism.restore(tensors.load(weights))
            codec, options = Codec.from_dict(manifest["codec"]), ReadOptions(**entry["reading"])
            return cls(codec, mechanism, manifest["person"], options)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, FileNotFoundError, SafetensorError):
            raise InputError(f"{folder} is damaged. Restore it from a copy.") from None


def save_sanitizers(sanitizers: Mapping[str, Sanitizer], secret: bytes, folder: Path) -> None:
    """Write the sanitizers of one run, which share their encoding and kind of mechanism."""
    groups = {}
    for name, sanitizer in sanitizers.items():
        state = {key: array.copy(order="C") for key, array in sanitizer.mechanism.state().items()}
        weights = tensors.save(state)
        (folder / f"{name}.safetensors").write_bytes(weights)
        groups[name] = {
            "parameters": sanitizer.mechanism.get_params(),
            "reading": sanitizer.options.model_dump(exclude_defaults=True),
            "sha256": hashlib.sha256(weights).hexdigest(),
        }
    first = next(iter(sanitizers.values()))
    manifest = {
        "format_version": FORMAT_VERSION,
        "mechanism": first.mechanism.name,
        "person": first.person,
        "groups": groups,
        "codec": first.codec.to_dict(),
    }
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    (folder / "secret.key").write_text(secret.hex(), encoding="ascii")
