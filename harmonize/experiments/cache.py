"""Finished tasks on disk, and checksums of the code that their results depend on."""

import ast
import hashlib
import inspect
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import cloudpickle

from harmonize.common.files import atomic

PACKAGE, STANDARD_LIBRARY = Path(__file__).parents[1], Path(inspect.__file__).parent
LIBRARIES = ("concept-erasure", "numpy", "pandas", "scikit-learn", "scipy", "torch")


@cache
def versions() -> dict[str, str]:
    """The libraries that scores depend on."""
    import xgboost  # which is distributed under two names

    return {name: version(name) for name in LIBRARIES} | {"xgboost": xgboost.__version__}


def own_code(thing: Any, ours: bool = True) -> str:
    """A checksum of the code that `thing` can run. `ours=False` leaves out this package's."""
    in_file = "__file__" in vars(sys.modules[thing.__module__])  # and not in a notebook
    paths = sources(thing.__module__ if in_file else "harmonize.mechanisms")
    texts = [path.read_bytes() for path in paths if ours or not path.is_relative_to(PACKAGE)]
    content = b"".join(texts).replace(b"\r\n", b"\n")
    return hashlib.sha256(content if in_file else content + cloudpickle.dumps(thing)).hexdigest()


def sources(module: str) -> list[Path]:
    """A module's file and those that it imports, directly or not. `versions` covers libraries."""
    files, names = {module: Path(inspect.getfile(sys.modules[module]))}, [module]
    own = (module.split(".")[0], "harmonize")
    for name in names:
        package = name if files[name].stem == "__init__" else name.rpartition(".")[0]
        for used in _imports(files[name].read_bytes(), package):
            top, parent = used.split(".")[0], files.get(used.rpartition(".")[0])
            known = used in files or (parent and parent.stem != "__init__")
            if not known and (top in own or _is_users(top)) and (path := _file(used)):
                files[used] = path
                names.append(used)
    return [files[name] for name in sorted(files)]


@cache
def _imports(source: bytes, package: str) -> list[str]:
    """All that some code imports by name, some of which is no module."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            found += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return found


def _file(module: str) -> Path | None:
    with suppress(ImportError, ValueError):
        if (spec := find_spec(module)) and spec.origin and spec.origin.endswith(".py"):
            return Path(spec.origin)
    return None


def _is_users(package: str) -> bool:
    path = _file(package) or Path()  # a folder with no __init__.py has no file of its own
    return "site-packages" not in path.parts and not path.is_relative_to(STANDARD_LIBRARY)


def write(path: Path, content: bytes) -> None:
    """Write a file so that it is never seen in part."""
    with atomic(path) as draft:
        draft.write_bytes(content)


@dataclass(frozen=True)
class Cache:
    """Each entry starts with its own checksum; one that fails it counts as missing."""

    folder: Path

    def load(self, key: str) -> Any:
        """The stored value. Raises KeyError if there is none that is whole."""
        path = self.folder / key
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            raise KeyError(key)
        return pickle.loads(content[32:])

    def store(self, key: str, value: Any) -> None:
        content = cloudpickle.dumps(value)
        write(self.folder / key, hashlib.sha256(content).digest() + content)
