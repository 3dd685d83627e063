"""The error that users can act on."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message says where, what was found and what to do, and is shown without a traceback."""


def raise_problems(problems: Sequence[str]) -> None:
    """Report all of them at once, so that one round of corrections is enough."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError(f"{len(problems)} problems:\n" + "\n".join(f"- {problem}" for problem in problems))


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    options = list(choices)
    nearest = get_close_matches(word.lower(), options, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(options)}."
