"""Public tables, each from a pinned address and checked against its SHA-256."""

import os
from pathlib import Path

import pooch
import requests

from harmonize.common.errors import InputError

HOST = "https://raw.githubusercontent.com/"
CENSUS = "bishwasmandal246/uae-pupet/9ea9484256e7fd1d78421de8c4130db0d4be6aa1/"
FILES = {  # by our name for it: its repository, commit and path, and its checksum
    "TrainData.csv": (
        CENSUS + "TrainData.csv",
        "e3441abc26d3ddbdc39c21f02472fb741df48d3912c4633aff304044375abe74",
    ),
    "TestData.csv": (
        CENSUS + "TestData.csv",
        "37d7eaed77ecd631f7de3e75715ec9a9abb01f438f0e8d0ee06d6466d7a51dec",
    ),
    "adult.data": (
        "DataResponsibly/Datasets/6574f35cb1a6b730755953e7fe16f37e79a9ab17/"
        "AdultIncomeData/adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    ),
    "acs_national2019.csv": (
        "usnistgov/SDNist/76b74a1ed2725f35980b786b8f00764117cd9bdb/"
        "BenchmarkData/ACSDataExcerpts/national/national2019.csv",
        "9e039c8e47c9e998d60f66fd50ec620fc2d0703decdc21f3069c9844fbef979b",
    ),
    "credit_default.csv": (
        "JielingChen/credit_card_default_prediction/173c9fe69060e9962304b6023efa700b70c27489/"
        "default%20of%20credit%20card%20clients.csv",
        "848715ec0c4b9671f35005d70b697689de8f9c39330af227e3fd6c7d76918d5d",
    ),
    "dataset_diabetes.zip": (
        "swatia600/MyDiabetesCare/d350d3a73013880bc3e30cff60acc783292cab32/"
        "data/dataset_diabetes.zip",
        "2cc570fc34b09ba1169d94b68c27ce3802dce7dc4ab6082bed833a6c195507a5",
    ),
}
PATIENCE = 30  # seconds for which a server may stay silent


class Unavailable(InputError):
    """A file is not on disk and could not be downloaded."""


def data_folder() -> Path:
    """`HARMONIZE_DATA`, or else the user's cache."""
    return Path(os.environ.get("HARMONIZE_DATA") or pooch.os_cache("harmonize")).expanduser()


def on_disk(name: str) -> Path | None:
    """The file of that name in the data folder, or in its `census` or `examples` folder."""
    paths = (data_folder() / folder / name for folder in ("census", "", "examples"))
    return next((path for path in paths if path.is_file()), None)


def fetch(name: str) -> Path:
    """One of `FILES`, downloaded on first use. A download that fails leaves no file."""
    address, checksum = FILES[name]
    if path := on_disk(name):
        if pooch.file_hash(str(path)) != checksum:
            raise InputError(f"{path} is damaged: its checksum is wrong. Delete it to fetch it.")
        return path
    folder, downloader = data_folder(), pooch.HTTPDownloader(timeout=PATIENCE)
    try:
        return Path(pooch.retrieve(HOST + address, checksum, name, folder, downloader=downloader))
    except (requests.RequestException, OSError) as error:
        raise Unavailable(
            f"{name} could not be downloaded ({type(error).__name__}). Save {HOST + address} as "
            f"{folder / name}, or point HARMONIZE_DATA at a folder that holds it."
        ) from error
    except ValueError as error:
        message = f"The download of {name} is damaged: its checksum is wrong. It was not kept."
        raise InputError(message) from error
