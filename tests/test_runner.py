"""Caching, resuming, and running on several workers."""

import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from harmonize.common.errors import InputError
from harmonize.data.dataset import Dataset
from harmonize.experiments import cache, runner, scoring, training
from harmonize.experiments.cache import Cache
from harmonize.experiments.pipeline import fitting
from harmonize.experiments.runner import Runner, Task
from harmonize.mechanisms import ALFR
from tests.helpers import toy_table

DATA = Dataset.of_paper("toy", toy_table(600))


def scores(run, *more):
    tasks = []
    for seed, fit in fitting(DATA, "uae-pupet", {"steps": 10, "rounds": 1}, range(2)).items():
        arguments, needs = (seed, {("a", "b"): "paper"}, False), {("a", "b"): (fit, seed)}
        tasks.append(Task(scoring.score, (DATA, *arguments), arguments, 1, needs))
    return pd.concat(found["scores"] for found in run.run([*tasks, *more])[:2])


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return scores(Runner(Cache(tmp_path_factory.mktemp("cache")), jobs=1))


def test_scores_are_the_same_with_two_workers_and_after_a_damaged_resume(expected, tmp_path):
    assert scores(Runner(Cache(tmp_path), jobs=2)).equals(expected)
    again = Runner(Cache(tmp_path), jobs=1)
    assert scores(again).equals(expected) and again.counts == {"cached": 2}  # and no fit is read
    cut, flipped, gone = tmp_path.iterdir()
    cut.write_bytes(cut.read_bytes()[:-1])
    flipped.write_bytes(flipped.read_bytes()[:50] + b"?" + flipped.read_bytes()[51:])
    gone.unlink()
    resumed = Runner(Cache(tmp_path), jobs=1)
    assert scores(resumed).equals(expected) and resumed.counts == {"computed": 3}


def note(name, log, *_):
    log.append(name)
    return [1 / (name != "crash")]


def test_long_chains_go_first_and_a_crash_loses_nothing_else(tmp_path):
    log = []

    def task(name, cost, *needs):
        return Task(note, (name, log), (name,), cost, {need.key: (need, 0) for need in needs})

    crash = task("crash", 4)
    tasks = [task("short", 1), task("long", 9, task("first", 0.1)), task("never", 1, crash)]
    with pytest.raises(ZeroDivisionError):
        Runner(Cache(tmp_path), jobs=1).run(tasks)
    assert log == ["first", "long", "crash", "short"] and len(list(tmp_path.iterdir())) == 3


def test_the_key_follows_data_settings_and_code(monkeypatch):
    def key(data=DATA, steps=10):
        return fitting(data, "alfr", {"steps": steps}, range(1))[0].key

    other = Dataset.of_paper("toy", toy_table(600, seed=1))
    keys = [key(), key(other), key(replace(DATA, people=500)), key(steps=11)]
    assert key() == keys[0]
    monkeypatch.setattr(runner, "_code", lambda _: "edited")
    assert len({*keys, key()}) == 5


def test_editing_an_outside_mechanism_or_its_helper_changes_its_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_helper.py").write_text("def shrink(x): return x / 2\n")
    (tmp_path / "edited.py").write_text(
        "from edited_helper import shrink\nfrom harmonize.mechanisms import Mechanism\n"
        "class Mine(Mechanism): pass\n"
    )
    importlib.invalidate_caches()
    keys = []
    for name in ("unrelated.py", "unrelated.py", "edited.py", "edited_helper.py"):
        with (tmp_path / name).open("a") as file:
            file.write("# changed\n")
        keys.append(fitting(DATA, "edited:Mine", {}, range(1))[0].key)
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_key_covers_the_code_that_its_task_runs_and_nothing_that_shows_results():
    ran = set()
    sys.setprofile(lambda frame, *_: ran.add(frame.f_code.co_filename))
    try:
        fitted = training.fit(DATA, ALFR(steps=2), [0])
    finally:
        sys.setprofile(None)
    covered = {*cache.sources(training.__name__), *cache.sources(ALFR.__module__)}
    assert fitted and {p for p in map(Path, ran) if p.is_relative_to(cache.PACKAGE)} <= covered
    names = {path.relative_to(cache.PACKAGE).as_posix() for path in covered}
    assert not {"audit/evaluation.py", "experiments/scoring.py", "mechanisms/cells.py"} & names
    scored = {path.relative_to(cache.PACKAGE).parts for path in cache.sources(scoring.__name__)}
    assert not [parts for parts in scored if parts[0] == "study" or parts[-1] == "page.py"]


def interrupt(name, log):
    """The first time that it is given "c", it presses Ctrl-C."""
    log.append(name)
    if log == ["a", "b", "c"]:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    return name


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_an_interrupted_run_loses_only_the_task_in_flight(tmp_path):
    log = []
    tasks = [Task(interrupt, (name, log), (name,)) for name in "abcd"]
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Runner(Cache(tmp_path), jobs=1).run(tasks)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert Runner(Cache(tmp_path), jobs=1).run(tasks) == list("abcd") and log == list("abccd")


def test_the_time_left_follows_each_stages_work_and_pace():
    fits = [Task(note, (), (i,), 100, stage="training") for i in range(3)]
    attacks = [Task(note, (), (i,), 5, stage="attacking") for i in range(21)]
    progress = runner.Progress(fits + attacks, workers=2)
    assert progress.left({}) == (300 + 105) / 2
    progress.finish(fits[0], 200)  # twice as slow as guessed, and so may the attacks be
    assert progress.left({}) == (400 + 210) / 2
    progress.finish(attacks[0], 5)
    assert progress.left({fits[1]: 50}) == (150 + 200 + 100) / 2
    for task in (fits[1], *attacks[1:]):
        progress.finish(task, task.cost * (2 if task in fits else 1))
    assert progress.left({fits[2]: 20}) == 180  # one task cannot be shared


def test_a_worker_with_other_code_or_libraries_is_refused():
    with pytest.raises(InputError, match="another version"):
        runner.perform(note, ("a", []), "other code", cache.versions())
    with pytest.raises(InputError, match=r"has torch .*, not 1\.0"):
        runner.perform(note, ("a", []), runner._code(note), cache.versions() | {"torch": "1.0"})


def die_once(marker):
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), 9)


def test_a_dask_cluster_gives_the_same_scores_though_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    commands = [[*dask, "scheduler", f"--port={port}", *local]]
    commands += [[*dask, "worker", address, "--nthreads=1", "--no-nanny", *local]] * 2
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    processes = [subprocess.Popen(command, cwd=tmp_path, env=environment) for command in commands]
    try:
        with distributed.Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        run = Runner(Cache(tmp_path / "cache"), scheduler=address)
        assert scores(run, Task(die_once, (tmp_path / "died",), ())).equals(expected)
        assert sorted(process.poll() or 0 for process in processes) == [-9, 0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
