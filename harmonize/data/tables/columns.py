"""Decide what a column of text is: numbers, dates or categories."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from harmonize.data.tables.dates import (
    has_short_year,
    looks_like_date,
    parse_dates,
    possible_orders,
)
from harmonize.data.tables.numerals import matches, parse_numbers, units
from harmonize.data.tables.options import Kind, ReadOptions
from harmonize.data.tables.spelling import (
    counted,
    is_identifier,
    listing,
    merge_note,
    quoted,
    respellings,
)
from harmonize.data.tables.table import categorical
from harmonize.data.tables.writer import unescape
from harmonize.errors import InputError

GAPS = {"", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n"}
# Gaps among numbers and dates, but real categories among words.
NUMBER_GAPS = {"-", "--", "–", "—", ".", "..", "none", "missing", "n.a.", "n.a", "nat"}
CODE = r"[A-HJ-NP-Z][A-Z]?\d\d[\d.]*"  # V57 or E878.1; a leading I or O is a mistyped digit
MEASURE = r"[-+]?\d[\d.,]* ?[\pL°][\pL/²³.]*"  # 72.5 kg


class TextColumn:
    """A column as its distinct values and a code for each row, so each value is parsed once."""

    def __init__(
        self,
        name: str,
        values: pd.Series,
        codes: np.ndarray,
        options: ReadOptions,
        where: Callable[[int], str],
    ) -> None:
        self.name, self.values, self.codes = name, values, codes
        self.options, self.where = options, where
        self.counts = np.bincount(codes, minlength=len(values))
        self.exact = name in options.exact
        markers = {marker.strip() for marker in options.missing}
        self.gap = _among(values, markers | ({""} if self.exact else GAPS))
        self.number_gap = self.gap | _among(values, NUMBER_GAPS)
        self.declared: Kind | None = "categorical" if self.exact else options.types.get(name)

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """Each distinct value as a number, for either decimal mark."""
        readings = {mark: np.full(len(self.values), np.nan) for mark in ".,"}
        for mark, numbers in parse_numbers(self.values[~self.number_gap]).items():
            readings[mark][~self.number_gap] = numbers
        return readings

    def decimal_evidence(self) -> str | None:
        """The decimal mark, if this column is mostly numbers and only one mark reads them."""
        if self.declared in ("categorical", "date"):
            return None
        point, comma = (self.counts[~np.isnan(self.numbers[mark])].sum() for mark in ".,")
        if point == comma or max(point, comma) < 0.9 * self.counts[~self.number_gap].sum():
            return None
        return "." if point > comma else ","

    def convert(self, decimal: str | None, notes: list[str]) -> pd.Series:
        """The typed column. `decimal` is the mark to assume where its values fit both."""
        if self.declared == "categorical":
            return self._categories(notes)
        if self.declared == "date":
            return self._dates(notes)
        if self.gap.all():
            notes.append(f"Column {self.name!r} has no values.")
        if self.declared == "numeric" or self.gap.all():
            return self._numbers(decimal, notes)
        is_number = ~(np.isnan(self.numbers["."]) & np.isnan(self.numbers[","]))
        if self._mostly(is_number):
            if reason := self._why_codes(is_number):
                notes.append(f"Column {self.name!r} is read as categorical: {reason}; see `types`.")
                return self._categories(notes)
            return self._numbers(decimal, notes)
        is_date = looks_like_date(self.values)
        if self._mostly(is_date):
            return self._dates(notes)
        for what, found in [("numbers", is_number), ("dates", is_date)]:
            if found.any() and (~found & ~self.number_gap).any():
                notes.append(
                    f"Column {self.name!r} mixes {what} and text, so it is read as categorical; "
                    "see `types` and `missing`."
                )
        measured = matches(self.values, MEASURE)
        if measured.sum() > 10 and self._mostly(measured):
            notes.append(
                f"Column {self.name!r} has numbers with a unit, so it is read as categorical; "
                "remove the unit to read them as numbers."
            )
        return self._categories(notes)

    def _mostly(self, fits: np.ndarray) -> bool:
        """Whether the values that do not fit are strays rather than categories."""
        strays = ~fits & ~self.number_gap
        good, bad = self.counts[fits].sum(), self.counts[strays].sum()
        few_rows = bad <= max(good / 9, min(2, good - 1))
        few_spellings = strays.sum() <= 3 and fits.sum() > 20
        return bool(good and (few_rows or few_spellings))

    def _why_codes(self, is_number: np.ndarray) -> str | None:
        strays = self.values[~is_number & ~self.number_gap]
        if len(strays):
            return (
                "it mixes numbers with codes that have a letter"
                if matches(strays, CODE).all()
                else None
            )
        numbers = self.values[is_number]
        if matches(numbers, r"0\d+").any() and matches(numbers, r"\d+").all():
            return "its leading zeros suggest codes"
        large = np.abs(self.numbers["."][is_number]) >= 2**53
        if large.any() and matches(numbers, r"[+-]?\d+").all():
            return "its whole numbers are too long to compute with exactly"
        return None

    def _refuse(self, bad: np.ndarray, problem: str) -> InputError:
        row = int(np.argmax(bad[self.codes]))
        value, others = quoted(self.values.iloc[self.codes[row]]), self.counts[bad].sum() - 1
        more = f" (and {others:,} more)" if others else ""
        return InputError(f"{self.where(row)}, column {self.name!r}: {value}{more} {problem}")

    def _refuse_strays(self, unread: np.ndarray, what: str, key: str) -> None:
        if (strays := unread & ~self.number_gap).any():
            keys = f"`{key}`" + " and `header_row`" * bool(strays[self.codes[0]])
            raise self._refuse(
                strays,
                f"is not {what}. Correct it, list it under `missing`, check {keys}, "
                'or make the column "categorical" under `types`.',
            )

    def _note_gaps(self, gap: np.ndarray, notes: list[str]) -> None:
        if (marked := gap & (self.values != "").to_numpy()).any():
            markers = listing(map(quoted, self.values[marked]))
            rows = counted(self.counts[marked].sum(), "row")
            notes.append(f"Column {self.name!r}: read {markers} as a gap in {rows}.")

    def _numbers(self, assumed: str | None, notes: list[str]) -> pd.Series:
        mark = self.options.decimal or self.decimal_evidence() or self._settle_mark(assumed, notes)
        numbers = self.numbers[mark]
        self._refuse_strays(np.isnan(numbers), "a number", "decimal")
        if np.isinf(numbers).any():
            raise self._refuse(
                np.isinf(numbers), "is infinite. Correct it, or list it under `missing`."
            )
        if found := units(self.values[~self.number_gap]):
            if len(found) > 1:
                odd = self.values.str.contains(found[1], regex=False).to_numpy()
                raise self._refuse(odd, f"is in another unit than {found[0]}. Use one unit.")
            notes.append(f"Column {self.name!r}: dropped the sign {found[0]} and kept the numbers.")
        gap = self.number_gap | np.isin(numbers, gap_numbers(self.options))
        self._note_gaps(gap, notes)
        return pd.Series(np.where(gap, np.nan, numbers)[self.codes])

    def _settle_mark(self, assumed: str | None, notes: list[str]) -> str:
        """Choose between the readings of 1,234 or 1.234, when no value in the column does."""
        point, comma = self.numbers["."], self.numbers[","]
        differ = (point != comma) & ~np.isnan(point) & ~np.isnan(comma)
        if not differ.any():
            return assumed or "."
        if assumed is None:
            problem = 'may have a decimal mark or a thousands mark. Set `decimal` to "." or ",".'
            raise self._refuse(differ, problem)
        if assumed == "," or self.values[differ].str.contains(",").any():
            notes.append(
                f"Column {self.name!r}: took {assumed!r} as the decimal mark; see `decimal`."
            )
        return assumed

    def _dates(self, notes: list[str]) -> pd.Series:
        values = self.values.where(~self.number_gap, "")
        given = self.options.date_order
        readings = {
            o: parse_dates(values, o) for o in ([given] if given else possible_orders(values))
        }
        failures = {order: np.isnat(dates).sum() for order, dates in readings.items()}
        best, *tied = (order for order in readings if failures[order] == min(failures.values()))
        dates = readings[best]
        for order in tied:
            if (differ := (dates != readings[order]) & ~np.isnat(dates)).any():
                problem = f'reads two ways. Set `date_order` to "{best}" or "{order}".'
                raise self._refuse(differ, problem)
        if not (given or tied):
            notes.append(f'Column {self.name!r}: read dates as "{best}"; see `date_order`.')
        self._refuse_strays(np.isnat(dates), "a date", "date_order")
        if has_short_year(values):
            notes.append(f"Column {self.name!r}: read two-digit years as 1969 to 2068.")
        self._note_gaps(self.number_gap, notes)
        return pd.Series(dates[self.codes])

    def _categories(self, notes: list[str]) -> pd.Series:
        labels = unescape(self.values).str.normalize("NFC").where(~self.gap)
        if not self.exact and not is_identifier(len(labels), len(self.codes)):
            counts = pd.Series(self.counts).groupby(labels).sum()
            if changes := respellings(counts.to_dict()):
                notes.append(merge_note(self.name, changes))
                labels = labels.map(changes).fillna(labels)
        self._note_gaps(self.gap, notes)
        return categorical(labels, self.codes)


def _among(values: pd.Series, markers: set[str]) -> np.ndarray:
    return matches(values, f"(?i:{'|'.join(map(re.escape, markers))})")


def gap_numbers(options: ReadOptions) -> np.ndarray:
    """The `missing` markers that are numbers, so that -999 covers -999.0 too."""
    if not options.missing:
        return np.empty(0)
    return parse_numbers(pd.Series(options.missing, dtype="str"))[options.decimal or "."]
