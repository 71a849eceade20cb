"""The study keys that settle how an ambiguous file is read."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from harmonize.data.tables.spelling import match_name

Kind = Literal["numeric", "categorical", "date"]
ANY_TEXT = "\0"  # under `missing`: whatever stands among numbers or dates and is not one


class ReadOptions(BaseModel):
    """Whatever is left unset is worked out from the file. docs/tables.md explains each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    header_row: int | None = Field(default=None, ge=0)  # counted from 1; 0 means no header
    data_row: int | None = Field(default=None, ge=1)
    footer_rows: int | None = Field(default=None, ge=0)
    columns: list[str] | None = None
    types: dict[str, Kind] = {}
    exact: list[str] = []
    missing: list[str] | dict[str, list[str]] = []  # for every column, or by column
    sheet: str | int | None = None
    member: str | None = None
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    placeholder_dates: Literal["gap", "keep"] = "gap"

    @property
    def gaps(self) -> dict[str, list[str]]:
        """`missing` by column, where "*" is every column."""
        return self.missing if isinstance(self.missing, dict) else {"*": self.missing}

    def markers(self, column: str) -> list[str]:
        return [marker.strip() for key in ("*", column) for marker in self.gaps.get(key, [])]

    def for_columns(self, names: list[str]) -> Self:
        """The options in one table's spelling. They may serve other files, with other columns."""
        exact = list(filter(None, (match_name(name, names) for name in self.exact)))
        types = {match_name(name, names): kind for name, kind in self.types.items()}
        missing = {match_name(name, [*names, "*"]): gaps for name, gaps in self.gaps.items()}
        types |= dict.fromkeys(exact, "categorical")
        return self.model_copy(update={"types": types, "exact": exact, "missing": missing})

    @field_validator("separator", mode="before")
    @classmethod
    def _spelled_tab(cls, value: object) -> object:
        return "\t" if value in ("tab", r"\t") else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f'unknown encoding {value!r}; try "utf-8" or "cp1252"') from None
        return value


DEFAULTS = ReadOptions()
