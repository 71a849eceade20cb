"""Which settings a run takes, and when stored scores may stand in for one."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harmonize.audit.frontier import frontier
from harmonize.common.errors import InputError
from harmonize.experiments import pipeline, plan, results, sources
from harmonize.experiments.cache import Cache
from harmonize.experiments.plan import OF_PAPER, Size
from harmonize.experiments.request import STORED_ONLY, Request, named
from harmonize.experiments.results import Results
from harmonize.experiments.runner import Runner
from harmonize.mechanisms import ALFR
from harmonize.study.spec import Source, Study
from tests.helpers import toy_table

ROOT = Path(__file__).parents[1]
MINE = f"{__name__}:Mine"
SMALL = Request(named("synthetic"), ["alfr"], Size(1, 400, 4), ["accuracy"])
GROUPS = """
file = "people.csv"
groups.A = { private = "c6", utility = "c7" }
groups.B = { private = "c8", utility = "c9" }
"""


class Mine(ALFR):
    pass


@pytest.fixture
def trained(monkeypatch):
    """The plans that `answer` would compute."""
    plans = []
    monkeypatch.setattr(pipeline, "compute", lambda asked, _: plans.extend(asked) or {})
    return plans


def store(folder, request):
    """A results folder that holds a request's settings, and no scores."""
    [found] = plans = [request.plan(name) for name in request.datasets]
    settings = pipeline.settings(found).assign(dataset=found.dataset.name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "compute", lambda *_: {"settings": settings})
        results.save(folder, *request.run(plans, Runner(Cache(folder))))
    return Results(folder)


def study(folder, keys=""):
    toy_table(600).add_prefix("c").to_csv(folder / "people.csv", index=False)
    (folder / "study.toml").write_text(keys + GROUPS)
    return Request(named(str(folder / "study.toml")), size=Size(1, None, 4))


def lacking(plans):
    return {name for found in plans for names in found.wanted.values() for name in names}


def test_a_changed_knob_trains_and_shows_what_it_trained_with(tmp_path):
    stored, runner = store(tmp_path, SMALL), Runner(Cache(tmp_path / "cache"), jobs=1)
    found = replace(SMALL, knobs={"lambda_p": 0, "rounds": 2}).answer(stored, runner)
    used = found["settings"].query("mechanism == 'alfr'").set_index("setting")
    assert used["lambda_p"].to_dict() == {"calibrated": 0, "literal": 0.2}
    assert set(used["rounds"]) == {2} and set(used["steps"]) == {4}
    assert set(found["scores"]["setting"]) == {"calibrated", "literal"}


def test_a_knob_at_its_stored_value_trains_nothing(tmp_path, trained):
    knobs = {"lambda_p": 0.7, "alpha": 1, "rounds": 1}
    replace(SMALL, knobs=knobs).answer(store(tmp_path, SMALL), None)
    assert not trained


@pytest.mark.parametrize("tuned", [{"lambda_p": 0.0}, {"lambda_u": 1.0}, {"width": 8}])
def test_edited_weights_are_never_shown_over_stored_scores(tmp_path, monkeypatch, trained, tuned):
    stored = store(tmp_path, SMALL)
    monkeypatch.setitem(plan.TUNED, "synthetic", plan.TUNED["synthetic"] | tuned)
    SMALL.answer(stored, None)
    assert lacking(trained) == {"alfr"}


def test_rendering_refuses_edited_weights(tmp_path, monkeypatch):
    stored = store(tmp_path, SMALL)
    monkeypatch.setenv(STORED_ONLY, "1")
    assert len(SMALL.answer(stored, None)["settings"])
    monkeypatch.setitem(plan.TUNED, "synthetic", {"lambda_p": 0.0})
    with pytest.raises(InputError, match="lack alfr on synthetic in these settings"):
        SMALL.answer(stored, None)


def test_a_folder_without_settings_has_those_of_its_release(tmp_path, trained):
    committed = Results(ROOT)
    record = committed.record | {"parameters": {"census": {}, "synthetic": {}}}
    results.save(tmp_path, {"scores": committed["scores"].query("seed == 0")}, record)
    request = Request(named("census synthetic"), measurements=["accuracy"])
    used = request.answer(Results(tmp_path), None)["settings"].query("mechanism == 'alfr'")
    used = used.set_index(["dataset", "setting"]).sort_index()
    assert list(used["lambda_p"]) == [3, 0.2, 0.5, 0.2] and not trained
    assert set(used["steps"]) == {ALFR().steps} == {plan.USUAL_STEPS}
    assert set(used["rounds"]) == {2}
    replace(request, knobs={"rounds": 1}).answer(Results(tmp_path), None)
    assert lacking(trained) == {"alfr", "uae-pupet"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"knobs": {"rounds": 1.5}}, "`rounds` must be a whole number"),
        ({"knobs": {"alpha": "high"}}, "`alpha` must be a number"),
        ({"knobs": {"lambda_p": -1}}, "`lambda_p` of alfr must be"),
        ({"knobs": {"lambda_u": 2}, "mechanisms": ["noise"]}, "`lambda_u` is for alfr"),
    ],
)
def test_bad_knobs_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        replace(SMALL, **change).answer(None, Runner(Cache(tmp_path), jobs=1))


def test_a_subclass_of_alfr_gets_the_weights_steps_and_device():
    found = replace(SMALL, mechanisms=[MINE], device="cuda").plan("synthetic")
    weights = {"lambda_p": 0.7, "lambda_u": 0.2, "rounds": 1}
    assert found.given[MINE] == weights | {"steps": 4, "device": "cuda"}
    assert {v.setting for v in found.depths(0) if v.mechanism == MINE} == {"calibrated", "literal"}


def test_a_studys_keys_reach_the_tasks(tmp_path):
    def keys(text):
        found = study(tmp_path, text).plan("study")
        return {task.key for _, task in pipeline.tasks(found)}, pipeline.settings(found)

    usual, _ = keys("")
    budgeted, used = keys("budget = 0.11")
    [text] = used.query("mechanism == 'certified' and setting == 'default'")["parameters"]
    assert json.loads(text)["budget"] == 0.11 and budgeted != usual
    assert keys("seed = 7")[0].isdisjoint(usual)

    request = study(tmp_path, 'mechanism = "alfr"\nparameters = { lambda_p = 0.7, steps = 9 }')
    found = replace(request, mechanisms=["noise"]).plan("study")
    assert "alfr" in found.wanted["audit"]
    assert pipeline.calibrate(found, None)[0].given["alfr"] == {"lambda_p": 0.7, "steps": 9}


def test_every_study_key_takes_effect_or_is_refused(tmp_path):
    in_the_dataset = {"groups", "audit_file", "person", "ignore", "one_row", "rules"}
    in_the_plan = {"mechanism", "budget", "parameters", "seed"}
    others = set(Study.model_fields) - set(Source.model_fields) - in_the_dataset - in_the_plan
    assert others == set(sources.RELEASE_KEYS)
    with pytest.raises(InputError, match="`format` would have no effect"):
        study(tmp_path, 'format = "parquet"').plan("study")


@pytest.mark.parametrize(("keys", "again"), [("", set()), ("budget = 0.1", {"certified"})])
def test_a_study_is_run_again_where_its_keys_changed(tmp_path, trained, keys, again):
    stored = store(tmp_path / "results", study(tmp_path))
    study(tmp_path, keys).answer(stored, None)
    assert lacking(trained) == again


def test_make_reproduce_reuses_make_papers_training_and_attacks():
    whole = Request(named("synthetic"))
    paper, everything = (
        {task.key: task for _, task in pipeline.tasks(request.plan("synthetic"))}
        for request in (replace(whole, measurements=OF_PAPER), whole)
    )

    def fits(tasks):
        return {need.key for task in tasks.values() for need, _ in task.needs.values()}

    assert fits(paper) < fits(everything)
    deepened = [task for key, task in paper.items() if key not in everything]
    assert {variant.setting for task in deepened for variant in task.needs} == {"literal"}
    assert len(deepened) == plan.SIDE_SEEDS
    scored = [t.arguments for t in everything.values() if t.function.__name__ == "score"]
    attacked = [(seed, *variant) for _, seed, depths, _ in scored for variant in depths]
    assert len(attacked) == len(set(attacked))
    for setting in ("literal", "calibrated"):
        assert {(seed, "alfr", setting) for seed in range(25)} <= set(attacked)


def test_a_baseline_is_fitted_on_every_seed_that_measures_it():
    request = Request(named("synthetic"), ["noise"], Size(3, 400), ["information"])
    asked = [(seed, *task.needs) for seed, task in pipeline.tasks(request.plan("synthetic"))]
    assert (2, ("noise", "default")) in asked


def test_stored_results_are_read_without_torch_or_xgboost():
    script = (
        "import sys; from harmonize.experiments.request import *;"
        "Request(named('census')).answer(Results('.'), None); print(*sys.modules)"
    )
    environment = os.environ | {STORED_ONLY: "1"}
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
    assert not {b"torch", b"xgboost", b"sklearn"} & set(loaded.split())


def test_the_balanced_frontier_of_a_rare_label_that_is_independent_of_the_secret():
    """Saying "no" to everyone is right nine times in ten, and is worth 0.5 in balanced accuracy."""
    rng = np.random.default_rng(0)
    secret, high = rng.integers(2, size=(2, 20_000))
    chance = 0.02 + 0.16 * high  # so `high` holds 90% of the positives and 45.6% of the rest
    labels = secret, (rng.random(20_000) < chance).astype(int), np.array([0.52])
    assert frontier(secret, chance, *labels) == pytest.approx(0.9, abs=0.01)
    assert frontier(secret, chance, *labels, balanced=True) == pytest.approx(0.722, abs=0.01)
