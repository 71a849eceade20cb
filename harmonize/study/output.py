"""Output that appears whole or not at all, and replaces nothing by accident."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harmonize.errors import InputError

ADD_UP = (
    "Two releases of the same people add up: whoever holds both can learn more than either "
    "report says. Publish one release, once."
)
_RELEASE_FILES = (
    "report.html",
    "audit.json",
    "public/*.csv",
    "restricted/manifest.json",
    "restricted/secret.key",
    "restricted/*.safetensors",
    "restricted/*.rows.csv",
)


def require_free_folder(folder: Path, force: bool) -> None:
    """Refuse a folder that is in use. `force` allows one that holds a release and nothing else."""
    _require_writable(folder)
    if folder.resolve() == Path.cwd() or os.path.ismount(folder):
        raise InputError(
            f"{folder} cannot be swapped for the release. Name a new folder inside it."
        )
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not (folder / "restricted" / "manifest.json").is_file():
        raise InputError(f"{folder} exists and is not a release. Choose a new or empty folder.")
    if not force:
        raise InputError(
            f"{folder} holds an earlier release. Choose another folder, or replace it with "
            f"--force. {ADD_UP}"
        )
    ours = {path for pattern in _RELEASE_FILES for path in folder.glob(pattern)}
    for path in folder.rglob("*"):
        if path not in ours and not path.is_dir() and path.name != ".DS_Store":
            raise InputError(
                f"--force would delete {path}, which is no part of a release. Move it."
            )


def require_free_file(path: Path, force: bool, source: Path) -> None:
    _require_writable(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a CSV file.")
    if path.resolve() == source.resolve():
        raise InputError(f"{path} is the input file. Give --out another name.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or replace it with --force.")


def _require_writable(path: Path) -> None:
    parent = next(folder for folder in path.resolve().parents or [path] if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path at which to build a file or folder, renamed to `target` if nothing goes wrong."""
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".harmonize-", dir=target.parent) as scratch:
        draft, old = Path(scratch, "new"), Path(scratch, "old")
        yield draft
        try:
            if target.is_dir():
                target.rename(old)
            draft.replace(target)
        except BaseException:
            if old.exists() and not target.exists():
                old.rename(target)
            raise


def restrict(folder: Path) -> None:
    """Make a folder of files readable by its owner alone."""
    folder.chmod(0o700)
    for path in folder.iterdir():
        path.chmod(0o600)
