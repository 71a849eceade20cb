"""The paper's US Census table: 2017 American Community Survey tracts, from the US Census Bureau."""

import os
from pathlib import Path

import pandas as pd
import pooch
import requests

from harmonize.common.errors import InputError

URL = (
    "https://raw.githubusercontent.com/bishwasmandal246/uae-pupet/"
    "9ea9484256e7fd1d78421de8c4130db0d4be6aa1/"
)
FILES = {
    "TrainData.csv": "e3441abc26d3ddbdc39c21f02472fb741df48d3912c4633aff304044375abe74",
    "TestData.csv": "37d7eaed77ecd631f7de3e75715ec9a9abb01f438f0e8d0ee06d6466d7a51dec",
}
KAGGLE_FILE = "acs2017_census_tract_data.csv"
FEATURES = [
    "Men", "VotingAgeCitizen", "IncomePerCap", "Poverty", "Professional", "Service",
    "Unemployment", "Hispanic", "Black", "Asian", "Native", "Pacific",
]  # fmt: skip
THRESHOLDS = {"Income": 55_000, "Employed": 2_000, "White": 70, "Women": 2_000}


class CensusUnavailable(InputError):
    """The table is not on disk and could not be downloaded."""


def data_folder() -> Path:
    """`HARMONIZE_DATA`, or else the user's cache."""
    return Path(os.environ.get("HARMONIZE_DATA") or pooch.os_cache("harmonize")).expanduser()


def census_files() -> list[Path]:
    """The authors' two files, or else Kaggle's; the former are downloaded if neither is there."""
    folder = data_folder()
    for names in (list(FILES), [KAGGLE_FILE]):
        for place in (folder / "census", folder):
            paths = [place / name for name in names]
            if all(path.is_file() for path in paths):
                return [_verified(path) for path in paths]
    return [_download(folder / "census" / name) for name in FILES]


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


def _verified(path: Path) -> Path:
    if path.name in FILES and pooch.file_hash(str(path)) != FILES[path.name]:
        raise InputError(f"{path} is damaged: its checksum is wrong. Delete it to fetch it again.")
    return path


def _download(path: Path) -> Path:
    if path.is_file():
        return _verified(path)
    try:
        return Path(pooch.retrieve(URL + path.name, FILES[path.name], path.name, path.parent))
    except (requests.RequestException, OSError) as error:
        raise CensusUnavailable(
            f"The census table could not be downloaded ({type(error).__name__}). Save "
            f"{' and '.join(URL + name for name in FILES)}, or {KAGGLE_FILE} from Kaggle's "
            f'"US Census Demographic Data", in {path.parent}, or point HARMONIZE_DATA at them.'
        ) from error
    except ValueError as error:
        message = f"The download of {path.name} is damaged: its checksum is wrong. It was not kept."
        raise InputError(message) from error
