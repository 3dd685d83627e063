"""The libraries' curves as tables, for the samples that have them."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from workflow_lib.fastq.cycles import COLUMNS
from workflow_lib.qc.review import Notes


def library_tables(notes: Notes) -> dict[str, pd.DataFrame]:
    """By the name of their file."""
    return {"mbias": _mbias(notes), "fragment_sizes": _sizes(notes), "read_quality": _read_quality(notes)}


def _by_position(note: Mapping[str, Any], key: str) -> Iterator[tuple[int, int, int, list[int]]]:
    """The mate and the position, both from 1; the mate's number of positions; and what was counted there."""
    for mate, positions in enumerate(note.get(key, []), 1):
        yield from ((mate, position, len(positions), counts) for position, counts in enumerate(positions, 1))


def _mbias(notes: Notes) -> pd.DataFrame:
    rows = []
    for name, own in notes.items():
        for mate, position, length, counts in _by_position(own, "mbias"):
            start, end = (own.get(f"masked_{side}_r{mate}", 0) for side in ("5p", "3p"))
            rows.append((name, mate, position, *counts, int(not start < position <= length - end)))
    return pd.DataFrame(rows, columns=["sample", "read", "position", "meth", "depth", "masked"])


def _sizes(notes: Notes) -> pd.DataFrame:
    rows = ((name, *row) for name, own in notes.items() for row in enumerate(own.get("fragment_sizes", [])) if row[1])
    return pd.DataFrame(rows, columns=["sample", "size", "fragments"])


def _read_quality(notes: Notes) -> pd.DataFrame:
    rows = (
        (name, mate, position, reads, *(round(count / reads, 5) for count in counts))
        for name, own in notes.items()
        for mate, position, _, (reads, *counts) in _by_position(own, "cycles")
    )
    return pd.DataFrame(rows, columns=["sample", "read", "position", *COLUMNS])
