"""Views of the scores, the verdict's rules, and the commands behind the Makefile."""

import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from filelock import FileLock

from harmonize.data.census import CensusUnavailable
from harmonize.errors import InputError
from harmonize.experiments import __main__ as commands
from harmonize.experiments import notebooks, plan, readme, results, tables, verdict, views
from harmonize.experiments.results import Results

ROOT = Path(__file__).parents[1]
COLUMNS = ["mechanism", "label", "attack", "model", "accuracy"]
SCORES = pd.DataFrame(
    [
        ("none", "private", "paper", "mlp", 0.9),
        ("none", "utility", "paper", "mlp", 1.0),
        ("alfr", "private", "paper", "mlp", 0.55),
        ("alfr", "private", "paper", "forest", 0.4),
        ("alfr", "private", "paper", "neighbours", 0.65),
        ("alfr", "private", "adaptive", "mlp", 0.8),
        ("alfr", "utility", "paper", "mlp", 0.9),
        ("alfr", "utility", "paper", "forest", 0.05),
    ],
    columns=COLUMNS,
).assign(dataset="census", setting="default", seed=0, group="G1", auroc=0.5)
SCORES["leak"] = 0.5 + (SCORES["accuracy"] - 0.5).abs()


def test_views_by_hand():
    assert views.best(SCORES).iloc[0].tolist() == pytest.approx([0.6, 0.9])
    assert views.tradeoffs(SCORES).iloc[0].tolist() == pytest.approx([0.25, 0.8, 0.25 / 0.8001])
    assert views.leaks(SCORES)[["paper", "strongest"]].to_numpy().tolist() == [[0.65, 0.8]]
    assert views.margin(pd.Series([1.0, 2.0, 3.0])) == pytest.approx(4.303 / 3**0.5, abs=1e-3)


@pytest.mark.parametrize(("shift", "agrees"), [(0.01, "yes"), (0.05, "NO")])
def test_agreement_is_judged_by_the_spread_over_seeds(shift, agrees):
    committed = pd.concat(
        SCORES.assign(seed=seed, leak=SCORES["leak"] + 0.01 * (seed % 3)) for seed in range(9)
    )
    table = views.agreement(committed.assign(leak=committed["leak"] + shift), committed)
    assert table.set_index("mechanism")["agrees"].to_dict() == {"alfr": agrees, "none": "yes"}


def test_the_rule_of_verdicts():
    words = [verdict.judge(pd.Series([True] * n + [False] * (4 - n))) for n in (4, 2, 1)]
    assert words == ["reproduced", "partly", "not reproduced"]


def test_latex_escapes_its_cells():
    assert r"M\_p & 1 $\pm$ 2" in tables.latex(pd.DataFrame({"a": ["*M_p*"], "b": ["1 ± 2"]}))


def test_a_changed_score_is_refused(tmp_path):
    results.save(tmp_path, {"scores": SCORES}, {})
    assert len(Results(tmp_path)["scores"]) == len(SCORES)
    path = tmp_path / "results/scores.csv"
    path.write_text(path.read_text().replace("0.55", "0.54"))
    with pytest.raises(InputError, match=r"scores\.csv is not the file"):
        Results(tmp_path)["scores"]


def test_the_committed_results_are_a_complete_run_and_the_readme_shows_them():
    committed, text = Results(ROOT), (ROOT / "README.md").read_text("utf-8")
    seeds = committed["scores"].groupby(views.ARM)["seed"].nunique().to_dict()
    assert seeds == {
        (dataset, *arm): max(trial.depths.values())
        for dataset in plan.DATASETS
        for arm, trial in plan.trials(dataset, plan.Size()).items()
        if trial.depths
    }
    assert "*0.88*" in text and readme.refreshed(text, committed) == text


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_committed_cells_have_outputs_since_nbval_skips_those_without(path):
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code" and "page." in cell.source:
            assert cell.outputs
        assert set(cell.metadata) <= {"tags"}


def test_pages_link_to_each_other_and_load_nothing(tmp_path):
    notebooks.write_html(sorted(ROOT.glob("notebooks/0[12]*.ipynb")), tmp_path)
    page = (tmp_path / "01_problem_and_data.html").read_text("utf-8")
    assert '<nav><a href="01_problem' in page and '.ipynb"' not in page and "<script" not in page


def test_an_unknown_parameter_is_refused_and_a_failure_leaves_no_notebook(tmp_path):
    source, target = ROOT / "notebooks/04_tradeoffs.ipynb", tmp_path / "out.ipynb"
    with pytest.raises(InputError, match="no parameter rot"):
        notebooks.execute(source, target, rot=".")
    with pytest.raises(Exception, match="holds no results"):
        notebooks.execute(source, target, root=str(tmp_path))
    assert not target.exists()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A checkout in which training gives the committed scores at once, and nothing is rendered."""
    shutil.copytree(ROOT / "results", tmp_path / "results")
    shutil.copy(ROOT / "README.md", tmp_path)
    monkeypatch.chdir(tmp_path)
    found = {name: Results(ROOT)[name] for name in ("scores", "fidelity", "certificates")}
    monkeypatch.setattr(commands, "compute", lambda *_: found)
    monkeypatch.setattr(commands, "render", lambda *_: None)
    monkeypatch.setattr(commands, "load_census", lambda: SCORES[["leak"]])
    monkeypatch.setattr(commands, "census_files", list)
    return lambda: Results(tmp_path).record == Results(ROOT).record


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ("reproduce", False),
        ("reproduce --seeds 24", True),
        ("reproduce --datasets census", True),
        ("quick", True),
    ],
)
def test_only_a_complete_run_replaces_the_results(checkout, arguments, kept, capsys):
    assert commands.main(arguments.split()) == 0 and checkout() == kept
    assert ("agrees" in capsys.readouterr().out) == arguments.startswith("reproduce")


def test_without_the_census_the_run_says_so_twice_and_keeps_the_results(
    checkout, monkeypatch, capsys
):
    def unavailable():
        raise CensusUnavailable("Get it here.")

    monkeypatch.setattr(commands, "load_census", unavailable)
    assert commands.main(["reproduce"]) == 0 and checkout()
    assert capsys.readouterr().err.count("Get it here.") == 2
    assert Results("build/reproduce").datasets == ["synthetic"]


def test_a_second_run_at_once_is_refused(checkout, capsys):
    with FileLock("build/lock"):
        assert commands.main(["reproduce"]) == 2
    assert checkout() and "Another run" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--seeds=0", "--datasets=sensus", "--device=tpu", "--jobs=0"])
def test_bad_variables_are_named(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        commands.main(["quick", option])
    assert option[2:].split("=")[0].upper() + " " in capsys.readouterr().err.splitlines()[-1]
