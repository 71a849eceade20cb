"""The core's promises: its size, its independence, and the paths that it replaced."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import harmonize.core
from harmonize import InputError
from harmonize.core.adversarial import ALFR
from harmonize.core.rows import Labels, Rows

FILES = sorted(Path(harmonize.core.__file__).parent.glob("*.py"))


def test_the_core_is_at_most_900_lines_in_seven_files():
    assert len(FILES) <= 7
    assert sum(len(file.read_text("utf-8").splitlines()) for file in FILES) <= 900


def test_the_core_loads_nothing_else_of_ours_and_no_trees_readers_or_plotting():
    modules = ", ".join(f"harmonize.core.{file.stem}" for file in FILES if file.stem != "__init__")
    code = f"import sys, {modules}; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    loaded = done.stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("harmonize.")} == {"core"}
    assert not {"xgboost", "matplotlib", "seaborn", "pyreadstat", "python_calamine"} & set(loaded)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("rows", "Rows"),
        ("sharing", "share"),
        ("errors", "InputError"),
        ("threads", "own_threads"),
        ("mechanisms.base", "Mechanism"),
        ("mechanisms.adversarial", "UAEPUPET"),
        ("nn.networks", "Stack"),
        ("nn.classifiers", "fit_classifiers"),
        ("audit.metrics", "accuracies"),
    ],
)
def test_an_earlier_path_gives_the_same_object_as_its_present_one(path, name):
    found = getattr(importlib.import_module(f"harmonize.{path}"), name)
    assert found is getattr(sys.modules[found.__module__], name)


def test_a_pickle_that_names_an_earlier_path_loads():
    assert pickle.loads(b"charmonize.mechanisms.adversarial\nALFR\n.") is ALFR


@pytest.mark.parametrize(
    ("X", "labels", "cause"),
    [
        ([1.0, 2.0], [0, 1], "matrix"),
        ([[1.0], [np.nan]], [0, 1], "finite"),
        ([[1.0], [2.0]], [0, 1, 1], "every row"),
        ([[1.0], [2.0]], [0.5, 1.0], "code"),
        ([[1.0], [2.0]], [-1, 1], "code"),
    ],
)
def test_arrays_that_are_not_a_labelled_table_are_refused(X, labels, cause):
    with pytest.raises(InputError, match=cause):
        Rows.from_arrays("a", np.array(X), {"b": Labels(np.array(labels), np.array(labels))})
