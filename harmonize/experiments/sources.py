"""From the names that users type to datasets and mechanisms."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harmonize.common.errors import InputError, choices
from harmonize.core.mechanism import is_built_in
from harmonize.data.census import load_census
from harmonize.data.dataset import Dataset
from harmonize.data.synthetic import make_synthetic
from harmonize.experiments.cache import own_code
from harmonize.mechanisms import registry

PAPER_DATASETS = {"census": load_census, "synthetic": make_synthetic}


def names(given: str | Sequence[str]) -> list[str]:
    """A list, or names between spaces or commas. The path of a file may hold either."""
    if isinstance(given, str) and not Path(given).is_file():
        given = re.findall(r"""[^\s,'"\[\]]+""", given)
    return [given] if isinstance(given, str) else list(dict.fromkeys(map(str, given)))


def dataset_name(source: str) -> str:
    """What the tables call a dataset: a study is named after its file."""
    if source in PAPER_DATASETS:
        return source
    if not (path := Path(source)).is_file():
        known = choices([*PAPER_DATASETS, "or the path of a study file"])
        raise InputError(f"There is no dataset or study file {source!r}. {known}")
    return path.name if path.stem in PAPER_DATASETS else path.stem


def load(source: str, rows: int | None = None) -> tuple[Dataset, dict[str, dict[str, Any]]]:
    """A dataset of `rows` people, and the parameters that it gives to a mechanism."""
    name = dataset_name(source)
    if source in PAPER_DATASETS:
        dataset, given = Dataset.of_paper(name, PAPER_DATASETS[name]()), {}
    else:
        from harmonize.study.inputs import load as load_study

        inputs = load_study(Path(source))
        dataset, given = inputs.dataset, {inputs.study.mechanism: dict(inputs.study.parameters)}
    if reason := _obstacle(dataset):
        raise InputError(
            f"The notebooks cannot run {source}: {reason} `harmonize run` takes it as it is."
        )
    return replace(dataset, name=name, people=rows or people(dataset)), given


def people(dataset: Dataset) -> int:
    """How many people each seed splits."""
    return dataset.people or (dataset.whole.people if dataset.whole else 0)


def _obstacle(dataset: Dataset) -> str:
    interests = dataset.interests.values()
    if dataset.whole is None:
        return (
            "they split one table afresh for each seed and score each release against its true "
            "labels, so they need a single `file` that holds every group's labels."
        )
    if len(interests) < 2 or any(group.own_labels for group in interests):
        return "the paper's setting needs two or more groups, each learning from the others' rows."
    if any(len(group.secrets) > 1 for group in interests):
        return "the paper's tables have one private label for each group, and this has several."
    return ""


def mechanism_code(name: str) -> str:
    """A checksum of an outside mechanism's source, and nothing for a built-in one."""
    kind = registry.find(name, may_import=True)
    return "" if is_built_in(kind) else own_code(kind)
