"""Notice, from the rows alone, that people have several rows each.

One person's rows agree on whatever does not change. So we tie rows on one column after another,
and ask whether the tied rows then agree on further columns too, as strangers would not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from harmonize.common.metrics import numbered
from harmonize.core.rows import Array, Rows
from harmonize.data.tables.spelling import listing

COLUMNS = 200  # that are searched
STARTS, STEPS = 6, 12  # columns that a search starts from, and that it ties on
FEW_SETS, FEW_ROWS = 30, 0.02  # fewer tied sets, or a smaller share of further rows, go unnoticed
STEADY = 0.9  # Cohen's kappa between tied rows, from which they agree on a column
SURPRISE, WITH_SECRET = 6, 2  # bits in that agreement; fewer will do if it takes in a secret
FEW_VALUES, MANY_ROWS = 100, 50  # a column with so few values, or so many rows to each, is a code


def guess_persons(files: Mapping[str, Rows], warnings: list[str]) -> list[Rows]:
    """Each named file's rows. If people seem to repeat, the rows of each get one identifier."""
    found = {file: singling_out(rows) for file, rows in files.items()}
    if not any(found.values()):
        return list(files.values())
    named, taken = [], 0
    for file, rows in files.items():
        persons = np.arange(len(rows))
        if columns := found[file]:
            persons = numbered(_codes(rows.table[columns]))
            warnings.append(
                f"{file}: people seem to repeat. Its {len(rows):,} rows fall into "
                f"{persons.max() + 1:,} sets that agree on {listing(list(map(repr, columns)), 8)}, "
                "as strangers would not. Each set is taken for one person, and nothing is "
                'certified. Name an identifier as `person`, and set `one_row` to "first" for a '
                "certificate. If each row is another person, make a row number the `person`."
            )
        named.append(replace(rows, persons=taken + persons))
        taken += len(rows)
    return named


def singling_out(rows: Rows) -> list[str]:
    """The columns on which the rows of one person agree. Empty if nobody seems to repeat."""
    if rows.table.empty:
        return []
    table = rows.table.iloc[:, :: 1 + rows.table.shape[1] // COLUMNS]
    secrets = [codes for held in rows.labels.values() for codes in held.secrets]
    codes = np.column_stack([_codes(table), *secrets])
    codes = np.random.default_rng(0).permutation(codes).astype(np.int32)
    usual = np.array([np.square(np.bincount(column) / len(codes)).sum() for column in codes.T])
    tied = np.flatnonzero(codes[:, : table.shape[1]].max(0) < (1 - FEW_ROWS) * len(codes))
    starts = tied[np.argsort(usual[tied], kind="stable")][:STARTS]
    found = [key for start in starts for key in _keys(codes, usual, table.shape[1], start)]
    best = min(found, key=lambda key: numbered(codes[:, key]).max(), default=[])
    return table.columns[sorted(best)].tolist()


def _keys(codes: Array, usual: Array, features: int, start: int) -> Iterator[list[int]]:
    """Tie on the feature that tied rows most agree on, until that agreement is a surprise.

    The columns after the `features` are secrets. `usual` is how often two strangers agree.
    """
    key, chosen = codes[:, start].astype(np.int64), [start]
    while len(chosen) <= min(STEPS, features):
        second = np.flatnonzero(pd.Series(key).groupby(key).cumcount() == 1)  # one pair a set
        first = np.unique(key, return_index=True)[1][key[second]]
        if len(second) < FEW_SETS or key.max() > (1 - FEW_ROWS) * len(key):
            return
        kappa = ((codes[first] == codes[second]).mean(0) - usual) / (1 - usual).clip(1e-9)
        kappa[chosen] = -np.inf
        agreed = np.flatnonzero((kappa >= STEADY) & (usual ** len(second) < 1e-4))
        secret = (agreed >= features).any()
        # An area settles its density, and an industry its sector, with nobody repeating.
        least = max(FEW_VALUES, 0 if secret else len(key) / MANY_ROWS)
        coarse = [j for j in chosen if codes[:, j].max() < least]
        news = [int(k) for k in agreed if all(_adds(codes[:, k], codes[:, j]) for j in coarse)]
        enough = WITH_SECRET if news and news[-1] >= features else SURPRISE
        if len(news) > 1 and _surprise(codes, sorted(chosen, key=usual.item), news, first) > enough:
            yield [*chosen, *agreed[agreed < features]]
            return
        chosen.append(int(kappa[:features].argmax()))
        key = pd.factorize(key * len(key) + codes[:, chosen[-1]])[0]


def _surprise(codes: Array, tied: list[int], agreed: list[int], rows: Array) -> float:
    """Bits in the agreement of `rows`, beyond that of rows which differ in the first `tied` column.

    Children of one age agree on having no job and no spouse, but so do children of any age.
    """

    def twins(columns: list[int]) -> Array:
        key = numbered(codes[:, columns])
        return np.bincount(key)[key[rows]]

    alike, agreeing = (twins(tied[1:] + more) - twins(tied + more) for more in ([], agreed))
    return -np.log2((1 + (agreeing / alike.clip(1)).sum()) / (1 + np.count_nonzero(alike)))


def _adds(column: Array, given: Array) -> bool:
    """Whether rows that agree on `given` still differ in `column`."""
    return numbered(np.column_stack([given, column])).max() > 1.1 * given.max()


def _codes(table: pd.DataFrame) -> Array:
    return np.column_stack([pd.factorize(c, use_na_sentinel=False)[0] for _, c in table.items()])
