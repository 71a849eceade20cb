"""The leaderboard's judge, its rule for the standings, and a tiny run that downloads nothing."""

import shutil
import tomllib
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from harmonize.common.errors import InputError
from harmonize.data import downloads
from harmonize.data.dataset import Dataset
from harmonize.experiments import tables
from harmonize.experiments.cache import Cache
from harmonize.experiments.leaderboard import command
from harmonize.experiments.leaderboard.trial import divide, trial
from harmonize.experiments.runner import Runner
from harmonize.mechanisms import Dial, Mechanism
from harmonize.study.spec import load_study
from tests.helpers import toy_table

ROOT = Path(__file__).parents[1]
STUDY = """file = "t.csv"
person = "id"
{keys}
[groups.A]
private = "c6"
utility = "c7"
[groups.B]
private = "c8"
utility = "c9"
"""


class Signs(Mechanism):
    """Publishes the signs of some columns. Column 0 is G1's secret, and column 1 its utility."""

    dial = Dial("first", (1, 0))

    def __init__(self, first=1):
        self.first = first

    def fit(self, X, private, utility, context):
        return self

    def assign(self, X, persons=None):
        return (X[:, self.first : 2] > 0) @ [1, 2][self.first :]

    def transform(self, X, persons=None):
        return np.sign(X) * np.isin(np.arange(X.shape[1]), range(self.first, 2))


class Hidden(Mechanism):
    """Claims one cell, and hides the secret where no linear model sees it."""

    def fit(self, X, private, utility, context):
        return self

    def assign(self, X, persons=None):
        return np.zeros(len(X), int)

    def transform(self, X, persons=None):
        return np.column_stack([X[:, 0] * X[:, 5], X[:, 1:]])


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    shutil.copy(ROOT / command.NOTEBOOK, tmp_path / "notebooks")
    table = toy_table(600).add_prefix("c").assign(id=np.arange(600))
    pd.concat([table, table]).to_csv(tmp_path / "t.csv", index=False)
    table.assign(id=table["id"] + 600, c5=table["c5"] + 1).to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "fetch", lambda name: pytest.fail(f"{name} was fetched"))
    return tmp_path


def run(keys="", datasets="", mechanisms="fare", seeds=1, rows=None):
    Path("mine.toml").write_text(STUDY.format(keys=keys))
    runner = Runner(Cache(Path("cache")), jobs=1)
    command.leaderboard(runner, datasets, "mine.toml", mechanisms, seeds, rows, "", "cpu")
    return runner


def test_the_judge_finds_what_is_published_and_no_more():
    parts = divide(Dataset.of_paper("toy", toy_table(4000)), 0)
    found = trial({"safe": Signs(1), "open": Signs(0), "false": Hidden()}, {0: parts}, ())
    safe, bare, false = found.query("group == 'G1'").itertuples()
    assert safe.leak < 0.54 and safe.leak <= safe.leak_whole < 0.55 and safe.floor < 0.55
    assert safe.utility > 0.97 and 0.5 < safe.certificate < 0.56
    assert bare.leak > 0.97 and bare.certificate > 0.97
    assert safe.distortion == pytest.approx((5 + 2 - 2 * (2 / np.pi) ** 0.5) / 6, abs=0.02)
    assert false.leak > 0.9 and np.isnan(false.certificate)


def test_judges_and_groups_are_different_people(checkout):
    Path("mine.toml").write_text(STUDY.format(keys=""))
    parts = divide(command.load("mine.toml")[0], 0)
    tables = [rows.table for rows in (*parts.groups.values(), parts.evidence["A"].unseen)]
    assert list(map(len, tables)) == [150, 150, 300] and not pd.concat(tables).duplicated().any()


def test_every_mechanism_gets_as_many_settings():
    counts = {name: len(command.settings(name)) for name in command.ENTRANTS}
    assert counts == dict.fromkeys(command.ENTRANTS, 5) | {"none": 1}


@pytest.mark.parametrize("name", command.DATASETS)
def test_each_dataset_is_a_study_of_a_pinned_file(name):
    keys = tomllib.loads((command.STUDIES / f"{name}.toml").read_text())
    address, checksum = downloads.FILES[keys["file"]]
    assert len(address.split("/")[2]) == 40 and len(checksum) == 64
    assert len(load_study(keys).groups) == 2


def test_a_tiny_leaderboard_resumes_and_leaves_the_checkout_alone(checkout, monkeypatch):
    keys, mine = 'seed = 7\nmechanism = "drop"\nparameters = { count = 1 }', f"{__name__}:Signs"
    run(keys, mechanisms=f"fare {mine}")
    stage = checkout / "build/leaderboard"
    scores = pd.read_csv(stage / "results/leaderboard.csv")
    assert list(scores) == [*command.KEYS, *command.MEASURES] and set(scores["seed"]) == {7}
    sizes = scores.groupby("mechanism").size().to_dict()
    assert sizes == {"none": 2, "fare": 10, mine: 4, "drop (study)": 2}
    assert scores.drop(columns="certificate").notna().all(axis=None)
    assert set(pd.read_csv(stage / "results/leaderboard/development.csv")["seed"]) == {1007, 1008}
    assert "not run" in (stage / "results/tables/standings.md").read_text("utf-8")
    assert (stage / "figures/leaderboard.png").is_file() and not (checkout / "results").exists()

    monkeypatch.setattr(command.notebooks, "render", lambda *arguments: None)
    assert set(run(keys, mechanisms=f"fare {mine}").counts) == {"cached"}
    assert pd.read_csv(stage / "results/leaderboard.csv").equals(scores)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"keys": 'audit_file = "a.csv"'}, "`audit_file`"),
        ({"keys": 'format = "dta"'}, "`format`"),
        ({"datasets": "adlt"}, "'adlt'.*adult"),
        ({"mechanisms": "fair"}, "'fair'.*fare"),
        ({"seeds": 0}, "SEEDS"),
        ({"rows": 300}, "needs 400 people"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(checkout, given, message):
    with pytest.raises(InputError, match=message):
        run(**given)
    assert not (checkout / "build").exists()


def test_a_standing_is_chosen_on_development_seeds_alone():
    columns = ["mechanism", "setting", "seed", "leak", "utility"]

    def table(*rows):
        found = pd.DataFrame(rows, columns=columns).assign(dataset="d", group="G")
        return found.reindex(columns=[*command.KEYS, *command.MEASURES])

    development = table(
        ("m", "low", 1000, 0.52, 0.70), ("m", "middle", 1000, 0.54, 0.80),
        ("m", "high", 1000, 0.58, 0.90), ("leaky", "only", 1000, 0.70, 0.95),
    )  # fmt: skip
    scores = table(
        ("m", "middle", 0, 0.56, 0.74), ("m", "middle", 1, 0.56, 0.76),
        ("m", "high", 0, 0.50, 0.99), ("leaky", "only", 0, 0.50, 0.99),
    )  # fmt: skip
    names = {"pd": pd, "stats": stats, "tables": tables, "CASE": ["dataset", "group"]}
    names |= {"development": development, "scores": scores, "levels": [0.55]}
    for cell in nbformat.read(ROOT / command.NOTEBOOK, 4).cells:
        if "rule" in cell.metadata.get("tags", ()):
            exec(cell.source, names)
    shown = names["standings"](0.55)[["mechanism", "setting", "utility", "leak"]]
    assert shown.to_numpy().tolist() == [
        ["m", "middle", "0.750 ± 0.127", "0.560 ± 0.000 †"],  # t is 12.71 for two seeds
        ["leaky", "", "not reached", "lowest found: 0.700"],
    ]
