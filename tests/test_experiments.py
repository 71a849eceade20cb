"""Views of the scores, the rules of the paper's claims, and stored results."""

import hashlib
import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from harmonize.common.errors import InputError
from harmonize.experiments import claims, notebooks, page, paper, readme, results, tables, views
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
    columns = {"label": views.LABELS, "majority": majority, "classes": classes}
    return pd.DataFrame({"dataset": "census", "group": "G1", **columns})


def test_views_by_hand():
    assert views.best(SCORES).iloc[0].tolist() == pytest.approx([0.6, 0.9])
    found = views.tradeoffs(SCORES, balance()).iloc[0].tolist()
    assert found == pytest.approx([0.25, 0.8, 0.25 / 0.8001])
    assert views.leaks(SCORES)[["paper", "adaptive"]].to_numpy().tolist() == [[0.65, 0.8]]
    assert views.margin(pd.Series([1.0, 2.0, 3.0])) == pytest.approx(4.303 / 3**0.5, abs=1e-3)


def test_each_label_has_its_own_chance_level():
    five = balance((0.3, 0.8), (5, 2))
    assert views.tradeoffs(SCORES, five).iloc[0].tolist()[:2] == pytest.approx([0.5, 0.5])
    assert views.tradeoffs(SCORES, five, True)["M_p"].item() == pytest.approx(0.4 / 0.7)
    assert tables.table_ii(SCORES, five, True)["G1 private"].iloc[0] == "0.200"
    low = SCORES.assign(accuracy=0.2, leak=0.21)
    assert views.best(low)["private"].tolist() == [0.21, 0.21]
    assert views.tradeoffs(SCORES, balance((0.9, 0.5)))["T"].isna().all()  # no edge to lose


@pytest.mark.parametrize(("shift", "agrees"), [(0.01, "yes"), (0.05, "NO")])
def test_agreement_is_judged_by_the_spread_over_seeds(shift, agrees):
    committed = pd.concat(
        SCORES.assign(seed=seed, leak=SCORES["leak"] + 0.01 * (seed % 3)) for seed in range(9)
    )
    table = views.agreement(committed.assign(leak=committed["leak"] + shift), committed)
    assert set(table["agrees"]) == {agrees}


def test_the_rule_of_verdicts():
    words = [claims.judge(pd.Series([True] * n + [False] * (4 - n))) for n in (4, 2, 1)]
    assert words == ["reproduced", "partly", "not reproduced"]


def verdicts(shift):
    """The verdicts on ALFR, if every analyst scores Table II plus `shift` on the private label."""
    rows = paper.TABLE_II.stack(["group", "label"]).rename("accuracy").reset_index()
    rows = rows.query("mechanism != 'uae-pupet'")
    rows.loc[rows.eval("label == 'private' and mechanism == 'alfr'"), "accuracy"] += shift
    for column, values in {
        "setting": ["default", "literal", "calibrated"],
        "model": ["xgboost", "mlp"],
        "attack": ["paper", "aux", "aux_sanitized"],
    }.items():
        rows = rows.merge(pd.DataFrame({column: values}), how="cross")
    rows = rows[(rows["mechanism"] == "none") == (rows["setting"] == "default")].assign(seed=0)
    rows = rows.assign(
        **dict.fromkeys(["leak", "leak_balanced", "balanced_accuracy"], rows.accuracy)
    )
    even = rows[["dataset", "group", "label"]].assign(majority=0.5)
    found = {"scores": rows.assign(auroc=rows["accuracy"] + 0.05), "balance": even}
    return claims.table(claims.under_protocol(found, pd.DataFrame())).set_index("claim")


@pytest.mark.parametrize(("shift", "word"), [(0.05, "reproduced"), (0.06, "not reproduced")])
def test_the_claims_follow_the_scores(shift, word):
    table = verdicts(shift)
    assert set(table.filter(like="weights", axis=0)["verdict"]) == {f"**{word}**"}
    assert table.filter(like="Raw rows", axis=0)["cases met"].item() == "4 of 4"  # census alone
    auroc = table.filter(like="AUROC", axis=0).iloc[0]
    assert auroc["verdict"] == "**reproduced**" and "higher by 0.050" in auroc["ours"]


def test_a_rise_of_information_is_found_anywhere_in_the_sweep():
    swept = pd.DataFrame({"lambda_p": [0, 1, 3, 10], "joint": [0.4, 0.1, 0.25, 0.2]})
    swept = swept.assign(dataset="d", mechanism="m", group="g", label="private", setting="lambda")
    assert claims.rises(swept, "joint").item() == pytest.approx(0.15)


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
    assert tables.table_ii(opened["scores"], opened["balance"])["G1 private"].iloc[0] == "0.600"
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
    ],
)
def test_bad_parameters_are_named(given, message):
    with pytest.raises(InputError, match=message):
        page.Page(["accuracy"], **{"datasets": "synthetic"} | given)


def test_the_committed_results_are_a_complete_run_and_the_readme_shows_them():
    committed, text = Results(ROOT), (ROOT / "README.md").read_text("utf-8")
    plan = Plan(load("synthetic")[0], Request(named("synthetic")).wanted)
    planned = {(*variant, seed) for seed in range(Size().seeds) for variant in plan.depths(seed)}
    assert committed.datasets == ["census", "synthetic"] and committed.size == Size()
    for _, rows in committed["scores"].groupby("dataset"):
        assert set(rows.groupby(["mechanism", "setting", "seed"]).groups) == planned
    assert all(block in text for block in readme.blocks(committed).values())


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.stem)
def test_committed_cells_have_outputs_since_nbval_skips_those_without(path):
    cells = nbformat.read(path, 4).cells
    calls = ("page.say(", "page.table(", "page.figure(", "print(")
    showing = [c for c in cells if c.cell_type == "code" and any(k in c.source for k in calls)]
    assert showing and all(cell.outputs for cell in showing if "warned" not in cell.source)
    assert all(set(cell.metadata) <= {"tags"} for cell in cells)


def test_pages_link_to_each_other_and_load_nothing(tmp_path):
    notebooks.write_html(sorted(ROOT.glob("notebooks/0[12]*.ipynb")), tmp_path)
    text = (tmp_path / "01_problem_and_data.html").read_text("utf-8")
    assert '<nav><a href="01_problem' in text and '.ipynb"' not in text and "<script" not in text
