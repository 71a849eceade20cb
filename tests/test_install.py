"""The package works outside the checkout. Dependencies are those already installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*command, cwd, site=None):
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    env |= {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(site or "")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files_of(package):
    found = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}


@pytest.fixture
def source(tmp_path):
    """A copy of the project, so that building leaves nothing in the checkout."""
    copy = tmp_path / "source"
    ignore = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(ROOT / "harmonize", copy / "harmonize", ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install(what, source):
    site = source.parent / "site"
    call(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, what, cwd=source.parent)
    assert files_of(site / "harmonize") == files_of(source / "harmonize")
    show = "import harmonize; print(harmonize.__file__)"
    assert call(sys.executable, "-c", show, cwd=source.parent, site=site).startswith(str(site))
    return site


def test_the_demo_runs_from_a_wheel(source, tmp_path):
    call(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source, cwd=tmp_path)
    site = install(next(tmp_path.glob("*.whl")), source)
    call(site / "bin/harmonize", "demo", "d", cwd=tmp_path, site=site)
    for table in tmp_path.glob("d/*.csv"):  # fewer rows, to save time
        table.write_text("".join(table.read_text().splitlines(keepends=True)[:300]))
    call(site / "bin/harmonize", "run", "d/study.toml", "--out", "r", cwd=tmp_path, site=site)
    assert "Published file not certified" in (tmp_path / "r/report.html").read_text()


@pytest.mark.skipif(shutil.which("git") is None, reason="needs git")
def test_a_git_url_installs_the_same_files(source, tmp_path):
    shutil.copy(ROOT / ".gitignore", source)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=0"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        call(*git, *command, cwd=source)
    site = install(f"git+{source.as_uri()}", source)
    assert "apply" in call(site / "bin/harmonize", "--help", cwd=tmp_path, site=site)


def test_help_imports_nothing_heavy(tmp_path):
    code = "import sys, harmonize.study.cli; print(*sys.modules)"
    loaded = call(sys.executable, "-c", code, cwd=tmp_path, site=ROOT).split()
    assert not {"numpy", "pandas", "pydantic", "torch", "sklearn"} & set(loaded)
