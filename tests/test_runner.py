"""Caching, resuming, and running on several workers."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from harmonize.errors import InputError
from harmonize.experiments import cache, runner, tasks
from harmonize.experiments.cache import Cache, write_together
from harmonize.experiments.pipeline import fits
from harmonize.experiments.plan import Trial
from harmonize.experiments.runner import Runner, Task
from harmonize.experiments.tasks import Arm, Data
from tests.helpers import toy_table

PLAN = {
    Arm("uae-pupet", "small"): Trial({"steps": 10}, 2, {}),
    Arm("certified", "small"): Trial({"cells": 3}, 2, {}),
}
DATA = Data(toy_table(900), (300, 300, 300))


def scores(run):
    fitting = fits(DATA, PLAN)
    scoring = [
        Task(tasks.score, (DATA, seed, {arm: sharing}, {arm: "paper"}), (arm, seed))
        for (arm, seeds), block in zip(fitting, run.run(list(fitting.values())), strict=True)
        for seed, sharing in zip(seeds, block, strict=True)
    ]
    return pd.concat(found["scores"] for found in run.run(scoring))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return scores(Runner(Cache(tmp_path_factory.mktemp("cache")), jobs=1))


def test_scores_are_the_same_with_two_workers_and_after_a_damaged_resume(expected, tmp_path):
    assert scores(Runner(Cache(tmp_path), jobs=2)).equals(expected)
    cut, flipped, gone, *_ = sorted(tmp_path.iterdir())
    cut.write_bytes(cut.read_bytes()[:-1])
    flipped.write_bytes(flipped.read_bytes()[:50] + b"?" + flipped.read_bytes()[51:])
    gone.unlink()
    resumed = Runner(Cache(tmp_path), jobs=1)
    assert scores(resumed).equals(expected) and resumed.counts == {"computed": 3, "cached": 4}


def test_the_key_follows_data_settings_and_code(monkeypatch):
    def key(data=DATA, steps=10):
        return next(
            iter(fits(data, {Arm("alfr", "a"): Trial({"steps": steps}, 1, {})}).values())
        ).key

    other = Data(DATA.table.replace(DATA.table.iloc[0, 0], 0.5), DATA.rows)
    keys = [key(), key(other), key(Data(DATA.table, (200, 200, 200))), key(steps=11)]
    assert key() == keys[0]
    monkeypatch.setattr(runner, "code_digest", lambda: "edited")
    assert len({*keys, key()}) == 5


def test_the_code_digest_covers_every_module_that_a_task_imports(tmp_path):
    script = "import sys, harmonize.experiments.tasks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    paths = [Path(*name.split(".")[1:]) for name in loaded if name.startswith("harmonize.")]
    modules = {cache.PACKAGE / f"{p}.py" for p in paths if not (cache.PACKAGE / p).is_dir()}
    covered = {path for pattern in cache.SOURCES for path in cache.PACKAGE.glob(pattern)}
    assert modules - covered == {cache.PACKAGE / "errors.py"}
    copy = shutil.copytree(cache.PACKAGE, tmp_path / "copy")
    (copy / "audit/metrics.py").write_text("edited")
    assert cache.code_digest(copy) != cache.code_digest()


def test_a_full_disk_replaces_nothing_and_leaves_nothing(tmp_path, monkeypatch):
    files, outcomes = [tmp_path / "a", tmp_path / "b"], iter([None, OSError(28, "No space left")])
    write_together(dict.fromkeys(files, b"old"))

    def fsync(_):
        if error := next(outcomes):
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        write_together(dict.fromkeys(files, b"new"))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old", b"old"]


def test_a_worker_with_other_code_is_refused():
    with pytest.raises(InputError, match="another version"):
        runner._perform(0, Task(abs, (1,), ()), "other code")


def test_a_dask_cluster_gives_the_same_scores_though_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    commands = [[*dask, "scheduler", f"--port={port}", *local]]
    commands += [[*dask, "worker", address, "--nthreads=1", "--no-nanny", *local]] * 2
    processes = [subprocess.Popen(command, cwd=tmp_path) for command in commands]

    def die_once(marker):
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return "survived"

    try:
        with distributed.Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        run = Runner(Cache(tmp_path / "cache"), scheduler=address)
        fatal = Task(die_once, (tmp_path / "died",), ())
        assert run.run([*fits(DATA, PLAN).values(), fatal])[-1] == "survived"
        assert scores(run).equals(expected)
        time.sleep(0.1)
        assert sorted(process.poll() or 0 for process in processes) == [-9, 0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
