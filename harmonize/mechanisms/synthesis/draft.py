"""The synthetic table as it grows by one column after another, each held to the rules."""

import numpy as np
import pandas as pd

from harmonize.common.errors import InputError
from harmonize.core.rows import Array
from harmonize.data.rules import Comparison, Rule, Sheet, columns_in
from harmonize.mechanisms.synthesis.columns import Column, Numbers
from harmonize.mechanisms.synthesis.relations import add_up, after, starts_of
from harmonize.mechanisms.synthesis.trees import choose_donors

# For a row that breaks a rule: how many other donors it tries, and how far beyond its leaf.
REDRAWS = ((16, 0), (32, 100), (64, 1000), (512, 2**40))


class Draft:
    def __init__(self, size: int, rules: list[Rule], rng: np.random.Generator) -> None:
        self.rng, self.table = rng, pd.DataFrame(index=range(size))
        self.rules = [(set(columns_in(rule)), rule) for rule in rules]
        alone = (rule[0][0] for rule in rules if len(rule) == 1)
        self.totals = [c for c in alone if isinstance(c, Comparison) and c.outcomes == "<>"]
        self.donors, self.values = dict[Column, Array](), dict[Column, Array]()
        self.failed = np.zeros(size, bool)

    def depth(self, name: str) -> int:
        """How many parts the column is a total of."""
        return max((len(c.columns) for c in self.totals if c.columns[0] == name), default=0)

    def add(self, name: str, column: Column, label: bool) -> None:
        """Draw a column, and draw again for the rows in which it breaks a rule."""
        have, size = {*self.table, name}, len(self.table)
        rules = [rule for names, rule in self.rules if name in names and names <= have]
        donors, leaves = choose_donors(column, self.donors, size, label, self.rng)
        values = self._draw(column, donors, np.arange(size))
        for total in self.totals:
            if isinstance(column, Numbers) and name in total.columns and have >= {*total.columns}:
                excess = self._sheet(name, column, values, np.arange(size)).difference(total)
                values = add_up(column, values, excess * total.signs[total.columns.index(name)])
        wrong = self._sheet(name, column, values, np.arange(size)).broken(rules)
        for most, reach in REDRAWS:
            if not len(rows := np.flatnonzero(wrong & ~self.failed)):
                break
            rows = np.repeat(rows, tries := min(most, max(4 * size, 50_000) // len(rows)))
            others = leaves.near(rows, reach, self.rng)
            fresh = self._draw(column, others, rows)
            fits = ~self._sheet(name, column, fresh, rows).broken(rules).reshape(-1, tries)
            first = (np.arange(len(fits)) * tries + fits.argmax(1))[fits.any(1)]
            donors[rows[first]], values[rows[first]] = others[first], fresh[first]
            wrong[rows[first]] = False
        self.failed |= wrong
        self.donors[column], self.values[column] = donors, values
        self.table = self.table.join(column.restore(values).rename(name))

    def finish(self) -> pd.DataFrame:
        """The table. A row that no donor could mend gives its place to another synthetic row."""
        if self.failed.all():
            raise InputError("No synthetic row obeys all the `rules`. Remove those on rare values.")
        rows, sound = np.arange(len(self.table)), np.flatnonzero(~self.failed)
        rows[self.failed] = np.resize(self.rng.permutation(sound), self.failed.sum())
        return self.table.iloc[rows].reset_index(drop=True)

    def _draw(self, column: Column, donors: Array, rows: Array) -> Array:
        values = column.draw(donors, self.rng)
        if isinstance(column, Numbers) and column.is_date:
            dates = [other for other in self.values if isinstance(other, Numbers) and other.is_date]
            for start in starts_of(column, dates):
                values = after(start, self.values[start][rows], column, values, donors, self.rng)
        return values

    def _sheet(self, name: str, column: Column, values: Array, rows: Array) -> Sheet:
        table = self.table.iloc[rows].reset_index(drop=True)
        return Sheet(table.join(column.restore(values).rename(name)))
