"""Views of the scores, their cells and files, and stored results."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pytest

from harmonize.common.errors import InputError
from harmonize.experiments import page, results, tables, views
from harmonize.experiments.plan import Plan, Size
from harmonize.experiments.request import STORED_ONLY, Request, named
from harmonize.experiments.results import Results
from harmonize.experiments.sources import load

ROOT = Path(__file__).parents[1]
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
    columns=["mechanism", "label", "attack", "model", "accuracy"],
).assign(dataset="census", setting="default", seed=0, group="G1", auroc=0.5)
SCORES["leak"] = SCORES["leak_balanced"] = 0.5 + (SCORES["accuracy"] - 0.5).abs()
SCORES["balanced_accuracy"] = SCORES["accuracy"]


def balance(majority=(0.5, 0.5), classes=2):
    columns = {"label": ["private", "utility"], "majority": majority, "classes": classes}
    return pd.DataFrame({"dataset": "census", "group": "G1", **columns})


def test_the_best_of_the_papers_four_analysts_counts_and_being_wrong_leaks():
    assert views.best(SCORES).iloc[0].tolist() == pytest.approx([0.6, 0.9])
    low = SCORES.assign(accuracy=0.2, leak=0.21)
    assert views.best(low).to_numpy().tolist() == [[0.21, 0.2]] * 2


def test_each_label_has_its_own_chance_level():
    five = balance((0.3, 0.8), (5, 2))
    assert views.chance(five).iloc[0].tolist() == [0.3, 0.8]
    assert views.chance(five, balanced=True).iloc[0].tolist() == [0.2, 0.5]


@pytest.mark.parametrize(("shift", "agrees"), [(0.01, "yes"), (0.05, "NO")])
def test_agreement_is_judged_by_the_spread_over_seeds(shift, agrees):
    committed = pd.concat(
        SCORES.assign(seed=seed, leak=SCORES["leak"] + 0.01 * (seed % 3)) for seed in range(9)
    )
    table = views.agreement(committed.assign(leak=committed["leak"] + shift), committed)
    assert set(table["agrees"]) == {agrees}


def test_users_text_stays_text():
    table = pd.DataFrame({"column": ["=a|<b>*"], "score": ["*-0.1 ± 2*"]})
    assert "=a&#124;&#60;b&#62;&#42;" in tables.markdown(table)
    assert tables.csv(table).endswith("'=a|<b>*,-0.1 ± 2\n")
    assert r"M\_p & 1 $\pm$ 2" in tables.latex(pd.DataFrame({"a": ["*M_p*"], "b": ["1 ± 2"]}))


def test_a_changed_score_is_refused_and_names_stay_names(tmp_path):
    results.save(tmp_path, {"scores": SCORES.assign(group="NA", dataset="01")}, {"measured": {}})
    assert Results(tmp_path)["scores"].iloc[0][["group", "dataset"]].tolist() == ["NA", "01"]
    path = tmp_path / "scores.csv"
    path.write_text(path.read_text().replace("0.55", "0.54"))
    with pytest.raises(InputError, match=r"scores\.csv is not the file"):
        Results(tmp_path)["scores"]


def test_a_results_folder_of_the_first_release_opens(tmp_path, monkeypatch):
    files = {
        "scores.csv": (ROOT / "tests/golden/tiny.csv").read_bytes(),
        "balance.csv": b"dataset,seed,group,label,share\nsynthetic,0,G1,private,0.4\n",
    }
    record = {"data": {"synthetic": "x"}, "seeds": 1, "rows": [620, 620, 200]}
    record["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    for name, content in (files | {"provenance.json": json.dumps(record).encode()}).items():
        (tmp_path / name).write_bytes(content)
    assert Results(tmp_path)["scores"].equals(pd.read_csv(tmp_path / "scores.csv"))
    monkeypatch.setenv(STORED_ONLY, "1")
    opened = page.Page(["accuracy"], root=tmp_path)
    assert views.chance(opened["balance"])["private"].item() == 0.6 and len(opened["scores"])
    with pytest.raises(InputError, match="never trains"):
        page.Page(["audit"], root=tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"datasets": "sensus"}, "Choose from: census, synthetic"),
        ({"mechanisms": "alfa"}, "Choose from: alfr, certified"),
        ({"seeds": "[1,2]"}, "is a count"),
        ({"rows": "620,620"}, "one number of people"),
        ({"save": "false"}, "True or False"),
        ({"lambda_p": "high"}, "must be a number"),
    ],
)
def test_bad_parameters_are_named(given, message):
    with pytest.raises(InputError, match=message):
        page.Page(["accuracy"], **{"datasets": "synthetic"} | given)


def test_the_committed_results_are_a_complete_run():
    committed = Results(ROOT)
    plan = Plan(load("synthetic")[0], Request(named("synthetic")).wanted())
    planned = {(*variant, seed) for seed in range(Size().seeds) for variant in plan.depths(seed)}
    assert committed.datasets == ["census", "synthetic"] and committed.size == Size()
    for _, rows in committed["scores"].groupby("dataset"):
        assert set(rows.groupby(["mechanism", "setting", "seed"]).groups) == planned
