"""What the notebooks work out on the page: their cells run here, on scores with known answers."""

import json
import re
from collections import defaultdict
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import nbformat
import pandas as pd
import pytest
import seaborn

from harmonize.common.errors import InputError
from harmonize.experiments import notebooks, page, paper, readme, style
from harmonize.experiments.request import STORED_ONLY
from harmonize.experiments.results import Results

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture(scope="module")
def committed():
    stored = Results(ROOT)
    found = {name: stored[name] for name in stored}
    return {
        name: table[(table["dataset"] == "census") & (table.get("seed", 0) < 2)]
        for name, table in found.items()
    }


@pytest.fixture
def run(committed, monkeypatch):
    """Runs a notebook on two seeds of the census, with some tables replaced. It draws nothing."""
    monkeypatch.setenv(STORED_ONLY, "1")
    monkeypatch.setattr(style, "finish", MagicMock())
    monkeypatch.setattr(page.Page, "figure", lambda self, name, _, caption: self.say(caption))
    usual = {"root": ROOT, "datasets": "census", "seeds": 2}

    def run(number, changed=(), **parameters):
        said, kept, draw, names = [], {}, MagicMock(), {}
        monkeypatch.setattr(page, "display", lambda shown: said.append(shown.data))
        monkeypatch.setattr(page.Page, "keep", lambda _, path, text: kept.update({path: text}))
        for name in ("relplot", "catplot", "FacetGrid"):
            monkeypatch.setattr(seaborn, name, draw)
        monkeypatch.setattr(Results, "__getitem__", lambda _, k: (committed | dict(changed))[k])
        for cell in json.loads(NOTEBOOKS[number - 1].read_text("utf-8"))["cells"]:
            tags = cell["metadata"].get("tags", ())
            if cell["cell_type"] == "code" and "digits" not in tags:
                exec("".join(cell["source"]), names)
                names |= usual | parameters if "parameters" in tags else {}
        tables = {
            Path(path).stem: pd.read_csv(StringIO(text.decode()), dtype=str, na_filter=False)
            for path, text in kept.items()
            if path.endswith(".csv")
        }
        drawn = [call.kwargs.get("data", *call.args) for call in draw.call_args_list]
        return SimpleNamespace(text="\n".join(said), tables=tables, drawn=drawn, names=names)

    return run


def scoring(committed, values):
    """The committed scores' rows, in which every model scores `values` on the paper's releases."""
    values = values.stack(["group", "label"]).rename("value")
    scores = committed["scores"].join(values, values.index.names, how="inner")
    columns = ["accuracy", "balanced_accuracy", "leak", "leak_balanced"]
    value = scores.pop("value")
    return scores.assign(**dict.fromkeys(columns, value), auroc=(value + 0.01))


@pytest.mark.parametrize("number", [2, 3, 4, 6, 7, 8, 9, 11])
def test_the_order_of_the_stored_rows_changes_no_text_table_or_figure(run, committed, number):
    shuffled = {name: table.sample(frac=1, random_state=1) for name, table in committed.items()}
    first, second = run(number), run(number, shuffled)
    assert first.tables and first.text == second.text
    assert all(a.equals(b) for a, b in zip(first.drawn, second.drawn, strict=True))


def test_the_tradeoffs_are_the_papers_equations_with_each_labels_own_chance(run, committed):
    balance = committed["balance"].assign(majority=0.5)
    balance.loc[balance["label"] == "utility", "majority"] = 0.6
    balance.loc[balance.eval("label == 'private' and group == 'G2'"), "majority"] = 0.975
    found = run(4, {"scores": scoring(committed, paper.TABLE_II), "balance": balance})
    row = found.tables["table3_tradeoffs"].query("setting == 'calibrated'").iloc[0]  # census, ALFR
    assert row[["G1 M_p", "G1 M_u", "G1 T"]].tolist() == ["0.211", "0.844", "0.249"]  # 8/38, 27/32
    assert row[["G2 M_p", "G2 T"]].tolist() == ["", ""]  # the raw rows have no edge to lose


def test_a_difference_has_students_interval(run, committed):
    scores = scoring(committed, paper.TABLE_II)
    scores.loc[scores.eval("mechanism == 'alfr' and seed == 1"), "leak"] += 0.02
    found = run(4, {"scores": scores})
    gaps = found.names["gaps"].get_group(("census", "uae-pupet", "G1"))
    margin = float(found.tables["mechanism_difference"]["difference"][0].split("±")[1])
    assert margin == pytest.approx(12.706 * (gaps.max() - gaps.min()) / 2, abs=1e-3) and margin


@pytest.mark.parametrize(
    ("shifts", "word"),
    [((0.05, 0.05), "reproduced"), ((0.05, 0.06), "partly"), ((0.06, 0.06), "not reproduced")],
)
def test_the_verdicts_follow_the_scores(run, committed, shifts, word):
    values = paper.TABLE_II.copy()
    for group, shift in zip(("G1", "G2"), shifts, strict=True):
        values.loc[values.index.isin(["alfr", "uae-pupet"], 1), (group, "private")] += shift
    found = run(7, {"scores": scoring(committed, values)})
    table = found.tables["verdict_protocol"].set_index("claim")
    assert set(table.filter(like="weights", axis=0)["verdict"]) == {word}
    assert table.filter(like="Raw rows", axis=0)["cases met"].item() == "4 of 4"
    assert "higher by 0.010" in table.filter(like="AUROC", axis=0)["ours"].item()
    assert "lead over ALFR reproduces" in found.text and table.filter(like="rounds", axis=0).empty


def test_a_rise_of_information_is_found_anywhere_in_the_sweep(run, committed):
    curve = committed["information"]["lambda_p"].map(defaultdict(lambda: 0.2, {1: 0.1, 3: 0.25}))
    changed = {"information": committed["information"].assign(joint=curve)}
    assert "climbs back from its lowest mean by 0.150 nats" in run(3, changed).text
    assert "0.150 jointly" in run(7, changed).text


def test_the_headline_has_table_iis_attack_each_floor_and_the_rival_that_beats_us(run):
    table_ii = run(2).tables["table2_accuracy"].query("setting == 'calibrated'").iloc[0]
    headline = run(8).tables["headline"].set_index("mechanism")
    both = [table_ii[f"{group} private"].split()[0] for group in ("G1", "G2")]
    assert headline.loc["alfr", "The paper's attack"] == " / ".join(both)
    assert headline.loc["lookalike", "Floor"] < "0.55" < headline.loc["certified", "Floor"]
    assert headline.loc["prediction", "Distortion"] > headline.loc["none", "Distortion"]


def test_an_unbalanced_table_is_drawn_in_balanced_accuracy(run, committed):
    curves = committed["frontier"].drop_duplicates(["dataset", "seed", "group", "leak"])
    changed = {
        "balance": committed["balance"].assign(majority=0.8),
        "scores": committed["scores"].assign(balanced_accuracy=0.625, leak_balanced=0.625),
        "releases": committed["releases"].assign(strongest_balanced=0.5, utility_balanced=0.75),
        "frontier": pd.concat(curves.assign(balanced=b, utility=1 - b / 8) for b in (False, True)),
    }
    assert set(run(2, changed).drawn[0]["score"]) == {0.625}
    audit = run(8, changed)
    assert set(audit.drawn[-1][["strongest", "utility"]].stack()) == {0.5, 0.75}
    assert set(audit.names["frontier"]) == {0.875}


@pytest.mark.parametrize(("number", "name"), [(8, "headline"), (9, "certified"), (11, "odds")])
def test_a_certificate_above_the_attack_on_raw_rows_is_called_empty(run, committed, number, name):
    releases = committed["releases"].copy()
    releases.loc[releases["certificate"].notna(), "certificate"] = 0.93  # G1's raw rows leak less
    cells = run(number, {"releases": releases}).tables[name].filter(regex="(?i)certificate")
    shown = " / ".join(filter(None, cells.iloc[:, 0])).split(" / ")
    assert "empty" in shown[0] and "empty" not in shown[-1]


def test_the_banner_tells_of_a_short_run_and_a_changed_weight_is_not_shown_over_it(run, committed):
    short = {"settings": committed["settings"].assign(steps=100)}
    assert "100 of 1,500 steps" in run(6, short).text and "steps" not in run(6).text
    assert "full size" not in NOTEBOOKS[0].read_text("utf-8")
    with pytest.raises(InputError, match="in these settings"):
        run(2, lambda_p=0)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_cells_are_short_and_have_outputs_since_nbval_skips_those_without(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert max(len(cell.source.splitlines()) for cell in cells) <= 12
    showing = [c for c in cells if re.search(r"(?m)^(page\.(say|table|figure)|print)\(", c.source)]
    assert all(cell.outputs for cell in showing) and any(cell.outputs for cell in cells)
    assert all(set(cell.metadata) <= {"tags"} for cell in cells)


def test_the_readme_shows_what_the_notebooks_show():
    outputs = [
        o for p in NOTEBOOKS for c in nbformat.read(p, 4).cells for o in c.get("outputs", ())
    ]
    shown = "\n".join(o.get("data", {}).get("text/markdown", "") for o in outputs).split()
    blocks, text = readme.blocks(Results(ROOT)), (ROOT / "README.md").read_text("utf-8")
    assert {"summary", "headline"} <= blocks.keys()
    for block in blocks.values():
        assert block in text and " ".join(block.split()) in " ".join(shown).replace("](../", "](")


def test_pages_link_to_each_other_load_nothing_and_describe_their_pictures(tmp_path):
    picture = {"data": {"image/png": "AAAA"}, "metadata": {"image/png": {"alt": 'A "<b>" curve'}}}
    cells = [
        nbformat.v4.new_markdown_cell("# Title\n[Next](other.ipynb)"),
        nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", **picture)]),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "one.ipynb")
    notebooks.write_html([tmp_path / "one.ipynb"], tmp_path)
    text = (tmp_path / "one.html").read_text("utf-8")
    assert '<nav><a href="one.html">Title' in text and 'href="other.html"' in text
    assert re.search(r"""<img alt=.A ("|&quot;)&lt;b&gt;\1 curve""", text) and "<script" not in text
