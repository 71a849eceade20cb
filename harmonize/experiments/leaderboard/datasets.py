"""The leaderboard's tables, each a study file in studies/."""

import tomllib
from dataclasses import replace
from pathlib import Path

from harmonize.data.dataset import Dataset
from harmonize.data.downloads import fetch
from harmonize.experiments import sources
from harmonize.study import inputs

STUDIES = Path(__file__).with_name("studies")
DATASETS = ("census", "adult", "acs", "credit", "diabetes")


def load(source: str) -> Dataset:
    """One of `DATASETS`, whose file is downloaded on first use, or a user's study file."""
    if source not in DATASETS:
        return sources.load(source)[0]
    keys = tomllib.loads((STUDIES / f"{source}.toml").read_text("utf-8"))
    return replace(inputs.load(keys | {"file": fetch(keys["file"])}).dataset, name=source)
