"""From the names that users type to datasets and mechanisms.

What is slow to load is imported where it is used, since reading stored results needs none of it.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from harmonize.common.errors import InputError, choices
from harmonize.data.dataset import Dataset
from harmonize.experiments.cache import own_code

PAPER_DATASETS: dict[str, Callable[[], Any]] = {
    "census": lambda: resolve_name("harmonize.data.census:load_census")(),
    "synthetic": lambda: resolve_name("harmonize.data.synthetic:make_synthetic")(),
}
RELEASE_KEYS = ("format", "weight")  # of a study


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
    if source in PAPER_DATASETS:
        dataset = Dataset.of_paper(source, PAPER_DATASETS[source]())
        return replace(dataset, people=rows or dataset.people), {}
    from harmonize.study.inputs import load as load_study

    name, inputs = dataset_name(source), load_study(Path(source))
    dataset, study = inputs.dataset, inputs.study
    if reason := _obstacle(dataset, study.model_fields_set):
        raise InputError(
            f"The experiments cannot run {source}: {reason} `harmonize run` takes it as it is."
        )
    named = study.model_fields_set & {"mechanism", "budget", "parameters"}
    given = {str(study.mechanism): study.given_parameters} if named else {}
    return replace(dataset, name=name, people=rows or people(dataset)), given


def first_seed(source: str) -> int:
    """A study's `seed`, from which its seeds are counted."""
    from harmonize.study.spec import load_study

    return 0 if source in PAPER_DATASETS else load_study(source).seed


def people(dataset: Dataset) -> int:
    """How many people each seed splits."""
    return dataset.people or (dataset.whole.people if dataset.whole else 0)


def _obstacle(dataset: Dataset, keys: set[str]) -> str:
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
    if unused := [key for key in RELEASE_KEYS if key in keys]:
        return f"they write no release and weigh no rows, so `{unused[0]}` would have no effect."
    return ""


def is_a(mechanism: str, *built_in: str) -> bool:
    """Whether a mechanism is one of these, or a subclass of one."""
    return issubclass(_registry().find(mechanism, True), tuple(map(_registry().find, built_in)))


def described(mechanism: str, given: dict[str, Any]) -> str:
    """All of a mechanism's parameters, as JSON."""
    return json.dumps(_registry().build(mechanism, given, True).get_params(), default=repr)


def mechanism_code(name: str) -> str:
    """A checksum of an outside mechanism's source, and nothing for a built-in one."""
    kind = _registry().find(name, may_import=True)
    return "" if kind.__module__.startswith("harmonize.") else own_code(kind, ours=False)


def _registry() -> Any:
    return resolve_name("harmonize.mechanisms.registry")
