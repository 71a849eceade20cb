"""The paper's US Census table: 2017 American Community Survey tracts, from the US Census Bureau."""

from pathlib import Path

import pandas as pd

from harmonize.common.errors import InputError
from harmonize.data.downloads import Unavailable, fetch, on_disk

FILES = ("TrainData.csv", "TestData.csv")  # the authors'
KAGGLE_FILE = "acs2017_census_tract_data.csv"
FEATURES = [
    "Men", "VotingAgeCitizen", "IncomePerCap", "Poverty", "Professional", "Service",
    "Unemployment", "Hispanic", "Black", "Asian", "Native", "Pacific",
]  # fmt: skip
THRESHOLDS = {"Income": 55_000, "Employed": 2_000, "White": 70, "Women": 2_000}


class CensusUnavailable(InputError):
    """The table is not on disk and could not be downloaded."""


def census_files() -> list[Path]:
    """The authors' two files, or else Kaggle's; the former are downloaded if neither is there."""
    if not all(map(on_disk, FILES)) and (kaggle := on_disk(KAGGLE_FILE)):
        return [kaggle]
    try:
        return [fetch(name) for name in FILES]
    except Unavailable as error:
        raise CensusUnavailable(
            f"The census table is {' and '.join(FILES)}, or {KAGGLE_FILE} from Kaggle's "
            f'"US Census Demographic Data". {error}'
        ) from error


def load_census() -> pd.DataFrame:
    """Twelve features, then G1's private and utility labels and G2's, cut as in section V-B."""
    table = pd.concat([_read(path) for path in census_files()], ignore_index=True).dropna()
    labels = table[list(THRESHOLDS)].gt(pd.Series(THRESHOLDS)).astype(int)
    return pd.concat([table[FEATURES], labels], axis=1).reset_index(drop=True)


def _read(path: Path) -> pd.DataFrame:
    try:
        columns = [*FEATURES, *THRESHOLDS]
        return pd.read_csv(path, usecols=columns, dtype=float, encoding_errors="replace")
    except ValueError as error:
        raise InputError(f"{path} is not the census tract table: {error}") from error
