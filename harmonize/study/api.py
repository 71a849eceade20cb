"""The public Python API, which `harmonize` exports. The command line runs the same code."""

import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from harmonize.study.inputs import load_inputs
from harmonize.study.overview import describe, notes
from harmonize.study.result import Result, run_study
from harmonize.study.sanitizer import Sanitizer

__all__ = ["Result", "apply", "check", "run"]


def check(study: str | PathLike[str] | Mapping[str, Any]) -> dict[str, Any]:
    """Read a study's tables and describe them, as `harmonize check --json` does.

    `study` is a study file, or a mapping with its keys in which any `file` may be a DataFrame.
    """
    return describe(load_inputs(study))


def run(study: str | PathLike[str] | Mapping[str, Any]) -> Result:
    """Sanitize and audit a study under a fresh secret. Nothing is written until `Result.save`."""
    result = run_study(load_inputs(study))
    _warn([*notes(result.audit), *result.audit["warnings"]])
    return result


def apply(
    folder: str | PathLike[str],
    rows: pd.DataFrame | str | PathLike[str],
    *,
    group: str,
    keep_order: bool = False,
) -> pd.DataFrame:
    """Sanitize new rows of `group` with the release saved in `folder`."""
    sanitizer = Sanitizer.load(Path(folder, "restricted"), group)
    released, said = sanitizer.apply(
        rows if isinstance(rows, pd.DataFrame) else Path(rows), keep_order
    )
    _warn(said)
    return released


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, UserWarning, stacklevel=3)
