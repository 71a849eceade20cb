"""Tiny runs of the whole pipeline, through the commands behind the Makefile."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from harmonize.common.errors import InputError
from harmonize.data.census import CensusUnavailable
from harmonize.experiments import __main__ as commands
from harmonize.experiments import notebooks, search, sources
from harmonize.experiments.cache import Cache
from harmonize.experiments.plan import CELLS, Size
from harmonize.experiments.request import Request, named
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner
from tests import kernels

ROOT = Path(__file__).parents[1]
ONE_ROW = 1 / 620  # of a group in the tiny run
TREES = "model in ('forest', 'xgboost')"
STUDY = """
file = "people.csv"
person = "id"
groups.north = { private = "grade", utility = "a" }
groups."far south" = { private = "b", utility = "c" }
groups.NA = { private = "d", utility = "e" }
"""
OUTSIDE = """
from harmonize.mechanisms import Mechanism

class Halves(Mechanism):
    def fit(self, X, private, utility, context):
        self.rows_ = X[:2]
        return self

    def assign(self, X, persons=None):
        return (X[:, 0] > 0).astype(int)

    def transform(self, X, persons=None):
        return self.rows_[self.assign(X)]
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Runs a command in a checkout whose path holds braces, beside a study of three groups."""
    folder = tmp_path / "{checkout}"
    for name in ("notebooks", "results"):
        shutil.copytree(ROOT / name, folder / name)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "outside", raising=False)
    for name in ("STUDY", "OUT", "MECHANISMS"):
        monkeypatch.delenv(name, raising=False)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((900, 5))
    table = pd.DataFrame(x).add_prefix("x").mask(rng.random(x.shape) < 0.02)
    table = table.assign(
        town=rng.choice(["Ayr", "Ely", "Rye"], 900), id=rng.integers(800, size=900)
    )
    table["grade"] = np.digitize(x[:, 0], [-1.3, -0.8, -0.3, 0.2])
    table[list("abcde")] = (x + 0.3 * rng.standard_normal(x.shape) > 0.4).astype(int)
    table.to_csv("people.csv", index=False)
    Path("study.toml").write_text(STUDY)
    Path("outside.py").write_text(OUTSIDE)
    return lambda *arguments: CliRunner().invoke(commands.app, [*arguments, "--jobs=1"])


def test_the_tiny_run_has_its_known_scores_and_renders_every_notebook(make):
    done = make("tiny", "--datasets=synthetic")
    assert done.exit_code == 0, (done.output, done.exception)
    ours, first = Results("build/tiny")["scores"], pd.read_csv(ROOT / "tests/golden/tiny.csv")
    assert list(ours) == list(first)
    ours, first = ours.set_index(kernels.KEYS), first.set_index(kernels.KEYS)

    # Trees on rows that no network made give the first release's scores exactly.
    fixed = first.query(f"mechanism in ('none', 'noise') and {TREES}")
    assert len(fixed) == 48 and ours.loc[fixed.index].equals(fixed)

    # Four kernels understate the range over all, so one score may leave it by twice the widest.
    known = pd.read_csv(kernels.FILE).join(ours["leak"], kernels.KEYS)
    known["gap"] = (known["leak"] - known["leak"].clip(known["low"], known["high"])).abs()
    known["spread"], celled = known["high"] - known["low"], known["mechanism"].isin(CELLS)
    assert known["leak"].notna().all() and set(CELLS) <= set(known["mechanism"])
    assert known.query(f"mechanism == 'drop' and {TREES}")["gap"].max() == 0
    cells, rest = known[celled], known[~celled]
    assert rest["gap"].max() <= 2 * rest["spread"].max() + ONE_ROW
    assert rest["gap"].mean() <= rest["spread"].mean() + ONE_ROW / 2
    # One person in another cell deals many rows afresh, so only these mechanisms' means are held.
    assert cells.groupby("mechanism")["gap"].mean().max() <= known["spread"].max() / 2
    assert len(list(Path("build/tiny/html").glob("*.html"))) == 12
    assert "cases met" in Path("build/tiny/results/tables/verdict_protocol.md").read_text("utf-8")


def test_a_misspelt_parameter_lists_the_choices_and_leaves_no_notebook(tmp_path):
    with pytest.raises(InputError, match=r"no parameter 'sedes'. Choose from: datasets, mech"):
        notebooks.execute(ROOT / "notebooks/04_tradeoffs.ipynb", tmp_path / "out.ipynb", sedes=2)
    assert not (tmp_path / "out.ipynb").exists()


def test_adapt_writes_a_release(make):
    Path("study.toml").write_text('mechanism = "noise"' + STUDY.replace("groups.NA", "#"))
    done = make("adapt", "--study=study.toml")
    assert done.exit_code == 0, (done.output, done.exception)
    assert len(pd.read_csv("study-release/public/north.csv")) > 300
    assert "far south" in Path("build/adapt/html/10_own_data.html").read_text("utf-8")


def test_the_search_fills_every_table_of_its_page(tmp_path, monkeypatch):
    monkeypatch.setattr("harmonize.common.classifiers.STEPS", (16, 16))
    monkeypatch.setitem(sources.PAPER_DATASETS, "census", sources.PAPER_DATASETS["synthetic"])
    monkeypatch.setattr(search, "CHANGES", {k: v[-1:] for k, v in search.CHANGES.items()})
    found = search.search(Runner(Cache(tmp_path), jobs=1), Size(1, 600, 5))
    assert set(found["seed"]) == {1000}
    blocks = search.blocks(found)
    assert "alpha = 0.0833, from_releases = False" in blocks["readings"]
    assert "G2 certificate" in blocks["cells"]
    assert all(f"<!-- {k} -->" in (ROOT / "docs/choices.md").read_text("utf-8") for k in blocks)


def test_a_study_with_an_outside_mechanism(make, monkeypatch):
    monkeypatch.setattr("harmonize.common.classifiers.STEPS", (16, 16))  # nothing below reads them
    monkeypatch.setattr("harmonize.audit.attacks.MAX_FOLDS", 2)
    for path in Path("notebooks").glob("0[13-7]*"):
        path.unlink()
    done = make("tiny", "--study=study.toml", "--out=out", "--mechanisms=alfr outside:Halves")
    assert done.exit_code == 0, (done.output, done.exception)
    stored = Results("out")
    releases = stored["releases"].query("mechanism == 'outside:Halves'").set_index("group")
    assert set(releases.index) == {"north", "far south", "NA"}
    assert releases.loc["north", "majority_balanced"] == 0.2  # of five classes
    assert (
        0.3
        < releases.loc["north", "exact_balanced"]
        < releases.loc["north", "certificate_balanced"]
    )
    assert stored["calibration"].query("chosen")["lambda_p"].nunique() == 1
    for name in ("table2_accuracy", "audit", "fidelity", "certified"):
        table = Path(f"out/results/tables/{name}.md").read_text("utf-8")
        assert "outside:Halves" in table and "the paper's*" not in table
    assert Results(".").record == Results(ROOT).record

    runner = Runner(Cache(Path(".cache/tasks")), jobs=1)
    request = Request(named("study.toml"), ["alfr", "outside:Halves"], stored.size, ["accuracy"])
    assert len(request.answer(stored, runner)["scores"]) == len(stored["scores"])
    assert not runner.counts
    Path("outside.py").write_text(OUTSIDE + "# edited\n")
    request.answer(stored, runner)
    assert runner.counts == {"computed": 2}  # its fit and its scores


@pytest.fixture
def kept(make, monkeypatch):
    """Training gives the committed scores at once, and rendering fails. Are the results kept?"""
    monkeypatch.setattr("harmonize.experiments.pipeline.compute", lambda *_: found)
    monkeypatch.setattr(commands, "report", lambda *_: 1 / 0)
    monkeypatch.setitem(sources.PAPER_DATASETS, "census", sources.PAPER_DATASETS["synthetic"])
    found = {"scores": Results(ROOT)["scores"].query("seed == 0")}
    return lambda: Results(".").record == Results(ROOT).record


@pytest.mark.parametrize(
    "option", ["", "--seeds=24", "--datasets=census", "--mechanisms=alfr", "--out=elsewhere"]
)
def test_only_a_complete_run_replaces_the_results_even_if_rendering_fails(make, kept, option):
    done = make("reproduce", *option.split())
    assert isinstance(done.exception, ZeroDivisionError) and "agrees" in done.output
    assert kept() == bool(option)


def test_without_the_census_the_run_says_so_and_keeps_the_results(make, kept, monkeypatch):
    def unavailable():
        raise CensusUnavailable("Get it here.")

    monkeypatch.setitem(sources.PAPER_DATASETS, "census", unavailable)
    assert "Get it here." in make("reproduce").output and kept()
    assert Results("build/reproduce").datasets == ["synthetic"]


def test_a_second_run_at_once_is_refused(make):
    with FileLock("build/lock"):
        done = make("reproduce")
    assert done.exit_code == 2 and "Another run" in done.output


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--seeds=0", "is a count"),
        ("--datasets=sensus", "Choose from: census"),
        ("--mechanisms=nowhere:Mine", "cannot be loaded"),
        ("--device=tpu", "DEVICE must"),
        ("--out=.", "OUT is the checkout"),
        ("--study=none.toml", "No study file"),
        ("--rows=80000", "has 72,000 people"),
    ],
)
def test_bad_variables_are_named(make, option, message):
    done = make("quick", "--datasets=synthetic", option)
    assert done.exit_code == 2 and message in done.output


@pytest.mark.parametrize(
    ("study", "reason"),
    [
        (STUDY.replace('"grade"', '["grade", "x4"]').replace('"x4"', '"town"'), "has several"),
        ("\n".join(STUDY.splitlines()[:4]), "two or more groups"),
    ],
)
def test_a_study_of_another_shape_is_refused_with_the_reason(make, study, reason):
    Path("study.toml").write_text(study)
    done = make("quick", "--study=study.toml")
    assert done.exit_code == 2 and reason in done.output and "harmonize run" in done.output
