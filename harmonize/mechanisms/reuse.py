"""Work that several fits have in common, done once: posteriors and synthetic tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import joblib

Answer = TypeVar("Answer")
_answers: ContextVar[dict[object, Any]] = ContextVar("answers")


@contextmanager
def reusing() -> Iterator[None]:
    """Let the fits in this block share work, as several settings on one split can.

    It changes no result. Nothing is kept once the outermost block ends.
    """
    token = _answers.set(_answers.get({}))
    try:
        yield
    finally:
        _answers.reset(token)


def once(function: Callable[..., Answer], *arguments: Any) -> Answer:
    """Call a function whose answer depends on its arguments alone. Do not alter the answer."""
    if (answers := _answers.get(None)) is None:
        return function(*arguments)
    if (key := (function, joblib.hash(arguments))) not in answers:
        answers[key] = function(*arguments)
    return answers[key]
