"""The one error that users are expected to see, and hints for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches

from harmonize.core import InputError

__all__ = ["InputError", "choices", "suggest"]


def choices(known: Iterable[str]) -> str:
    names = list(known)
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the nearest known one, or lists them."""
    by_case = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    return choices(by_case.values())
