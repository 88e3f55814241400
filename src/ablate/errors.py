"""Errors that are shown to the user as a short message, without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can put right. The message says how."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice closest to `word`, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[close[0]]}'?"
    return f"Choose from: {', '.join(by_lower_case.values())}."
