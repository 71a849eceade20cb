"""The study keys that settle how an ambiguous file is read."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Kind = Literal["numeric", "categorical", "date"]


class ReadOptions(BaseModel):
    """Whatever is left unset is worked out from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    header_row: int | None = Field(
        default=None, ge=0, description="Counted from 1; 0 means no header"
    )
    data_row: int | None = Field(default=None, ge=1, description="Where the data starts, from 1")
    footer_rows: int | None = Field(default=None, ge=0, description="Rows to skip at the end")
    columns: list[str] | None = Field(default=None, description="Names for a file with no header")
    types: dict[str, Kind] = Field(default={}, description="The type of a column")
    exact: list[str] = Field(
        default=[], description="Text columns whose spellings are never merged"
    )
    missing: list[str] = Field(default=[], description="Further values that mean a gap")
    sheet: str | int | None = Field(
        default=None, description="A sheet's name, or its position from 1"
    )
    member: str | None = Field(default=None, description="The file to read inside a zip archive")
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]$', description="One character")
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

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
