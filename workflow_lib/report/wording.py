"""Numbers and names as people read them."""

import math
import re
from collections.abc import Iterable

import pandas as pd

from workflow_lib.report.labels import NAME_LENGTH, shortened

LONG_NAME = 24  # letters; in a table, a longer one may break across lines
# Halves round away from zero, also in the page's script, whose copy of a number may be a little smaller.
NUDGE = 1 + 2e-7


def number(value: float) -> str:
    if pd.isna(value):
        return ""
    value *= NUDGE
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(fraction: float) -> str:
    value = 100 * fraction * NUDGE
    return "" if math.isnan(value) else f"{value:z.{2 if 0.005 <= abs(value) < 0.995 else 1}f}%"


def points(fraction: float) -> str:
    """Percentage points, rounded as a share is. A slope per unit can be far smaller, and keeps two digits."""
    return f"{100 * fraction:.2g}" if 0 < abs(fraction) < 0.001 else percent(fraction)[:-1]


def p_value(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.1e}" if value < 0.001 else f"{value:#.2g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def sentence(clause: str) -> str:
    return clause and f"{clause[0].upper()}{clause[1:]}."


def series(words: Iterable[str], link: str = "and") -> str:
    *others, last = [*words] or [""]
    return f"{', '.join(others)} {link} {last}" if others else last


def several(words: Iterable[str], link: str = "and", most: int = 5) -> str:
    """A series that counts those beyond `most`."""
    words = list(words)
    return series(words if len(words) <= most else [*words[: most - 1], f"{len(words) - most + 1:,} others"], link)


def when(day: str) -> str:
    """A number of days or a date, as typed."""
    return f"day {day}" if re.fullmatch(r"[-+]?\d{0,5}([.,]\d+)?", day) else day


def short(name: str, length: int = NAME_LENGTH) -> str:
    """For a name that stands alone. `Cohort.label` keeps those of samples, types and groups distinct."""
    return shortened([name], length)[name]
