"""Names cut to fit a figure, without ever making two alike."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

NAME_LENGTH = 28  # the whole name shows on hover
_LEAST_END = 5  # letters that are kept at each end
_CONTEXT = 3  # letters on each side of a difference
_MOST_DIFFERENCES = 6


def shortened(names: Iterable[str], length: int = NAME_LENGTH) -> dict[str, str]:
    """Each name's label: its two ends, and whatever else is needed to tell it from the others."""
    return _shortened(frozenset(names), length)


@lru_cache(maxsize=32)
def _shortened(names: frozenset[str], length: int) -> dict[str, str]:
    texts = {name: "".join(letter if letter.isprintable() else " " for letter in name) for name in sorted(names)}
    kept: set[int] = set()
    for _ in range(_MOST_DIFFERENCES):
        labels, alike = {name: _cut(text, length, kept) for name, text in texts.items()}, defaultdict(list)
        for name, label in labels.items():
            alike[label].append(texts[name])
        if (twins := next((group for group in alike.values() if len(group) > 1), None)) is None:
            return labels
        place = next((i for i, own in enumerate(zip(*twins, strict=False)) if len(set(own)) > 1), len(min(twins)))
        kept |= set(range(place - _CONTEXT, place + _CONTEXT + 1))
    return {name: f"{label} #{number}" for number, (name, label) in enumerate(labels.items(), 1)}


def _cut(text: str, length: int, kept: set[int]) -> str:
    if len(text) <= length:
        return text
    room = max(length - 1 - len(kept) - bool(kept), 2 * _LEAST_END)
    shown = kept | {*range(room - room // 2), *range(len(text) - room // 2, len(text))}
    return "".join(letter if i in shown else "…" * (i - 1 in shown) for i, letter in enumerate(text))
