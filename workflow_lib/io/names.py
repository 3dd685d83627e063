"""Names that people type twice, and not quite alike."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import combinations

log = logging.getLogger(__name__)

MAX_COMPARED = 500  # names that are compared pair by pair for typing errors
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
# Cyrillic letters that look Latin, and the minus sign and dashes.
_LOOKALIKES = str.maketrans(
    "\u0430\u0441\u0435\u0456\u043e\u0440\u0445\u0443\u2212\u2010\u2011\u2013\u2014", "aceiopxy-----"
)
# Marks that count are written as symbols, which outlast the removal of punctuation.
_MINUS, _POINT = "\u2212", "\u22c5"
_BEFORE_NUMBER = re.compile(rf"(?<=[a-z])_?[.{_MINUS}](?=\d)")
_TIME_BEFORE = re.compile(r"((?<![a-z])(?:[dthwm]|day|wk|week|month|hour|time))-(?=[1-9])")


def plain_name(name: str) -> str:
    """Names that look alike are alike, whichever way their accents and spaces were encoded."""
    if name.isascii():
        return name
    return _SPACE.sub(" ", _INVISIBLE.sub("", unicodedata.normalize("NFC", name))).strip(" ")


def name_key(name: str, *, identifier: bool = False) -> str:
    """What spellings of one name share, whatever their case, width, accents, punctuation, leading zeros and plural.

    Signs, decimal marks and the breaks between numbers count, so CD4+ and CD4-, D-7 and D7, T.1 and T1, or P1_1 and
    P11 stay apart. An `identifier`, of a person or a sample, has no plural, and its D-7 is no time before day 0.
    """
    text = unicodedata.normalize("NFKD", plain_name(name)).casefold().translate(_LOOKALIKES)
    text = re.sub("[\u0300-\u036f]|</?[a-z]+ ?/?>|&nbsp;", "", text)  # accents, and what is left of a web page
    text = re.sub(r"-(?![^\W_])(?! [^\W_])|(?<=\S)-(?= )|(?<![^\s(=_])-(?=\d)|(?<=/)-", _MINUS, text)
    text = _BEFORE_NUMBER.sub("", text) if identifier else _TIME_BEFORE.sub(rf"\1{_MINUS}", text)
    text = re.sub(r"\.(?=\d)|(?<=\d),(?=\d)", _POINT, text)
    text = re.sub(rf"(?<![\d{_POINT}])0+(?=\d)", "", text)
    text = "".join(" " if unicodedata.category(c)[0] in "PZ" and c != "%" else c for c in text)
    text = re.sub(r"(?<=\d) +(?=\d)", ".", text).replace(" ", "")
    return (text if identifier else re.sub(r"(?<=[a-z]{3}[a-rt-z])s$", "", text)) or name


def is_unknown(cell_type: str) -> bool:
    """Results give such names to what the atlas lacks."""
    return re.fullmatch(r"unknown\d+", cell_type) is not None


def clashes(names: Iterable[str], *, identifiers: bool = False) -> Iterator[tuple[str, str]]:
    """Each name that is another spelling of an earlier one, after that one."""
    first: dict[str, str] = {}
    for name in dict.fromkeys(map(str, names)):
        other = first.setdefault(name_key(name, identifier=identifiers), name)
        # Genotypes such as AA and Aa do differ by case alone.
        if other != name and not re.fullmatch(r"([a-z])\1\1\1", name + other, re.IGNORECASE):
            yield other, name


def spelling_problems(names: Iterable[str], noun: str) -> list[str]:
    """A name that is spelled in two ways would become two types, groups or people."""
    found = clashes(names, identifiers=noun == "donor")
    return [f"The {noun} '{one}' is also spelled '{other}'. {advice(one, other)}" for one, other in found]


def advice(one: str, other: str) -> str:
    odd = next((c for c in other + one if not c.isascii() and (c in one) != (c in other)), None)
    hint = f" (one has a {unicodedata.name(odd, 'special character').lower()})" if odd else ""
    return f"Spell them alike{hint}, or give them clearly different names."


def warn_of_typing_errors(names: Iterable[str], noun: str) -> None:
    """Only a warning, since microglia and macroglia are as near as tumor and tumour."""
    _warn_once(tuple(dict.fromkeys(map(str, names))), noun)


@cache
def _warn_once(names: tuple[str, ...], noun: str) -> None:
    words = {name: re.findall(r"[^\W\d_]+|\d+", name.casefold()) for name in names[:MAX_COMPARED]}
    undotted = {name: re.sub(f"(?<=[a-z]){_POINT}", "", name_key(name)) for name in words}
    for one, other in combinations(words, 2):
        if len(words[one]) == len(words[other]):
            differing = [pair for pair in zip(words[one], words[other], strict=True) if pair[0] != pair[1]]
            by_a_dot = undotted[one] == undotted[other] and ("." in one) != ("." in other)
            if by_a_dot or (len(differing) == 1 and _one_slip_apart(*sorted(differing[0], key=len))):
                log.warning("'%s' and '%s' count as two %ss. If one is a typing error, correct it.", one, other, noun)


def _one_slip_apart(short: str, long: str) -> bool:
    """A letter left out, changed or swapped with the next. Words often differ on purpose in their first or last."""
    if len(long) < 5 or not long.isalpha():
        return False
    at = next((at for at, pair in enumerate(zip(short, long, strict=False)) if pair[0] != pair[1]), len(short))
    mended = (long[at + 1 :], short[at : at + 1] + long[at + 1 :], long[at : at + 2][::-1] + long[at + 2 :])
    return 0 < at < len(long) - 1 and short[at:] in mended
