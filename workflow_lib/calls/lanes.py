"""A sample whose calls are in several files."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from workflow_lib.calls.cpgs import Calls, CpGCounts, write_calls
from workflow_lib.calls.reader import read_call_file
from workflow_lib.calls.summing import sum_lanes
from workflow_lib.errors import InputError
from workflow_lib.genome.contigs import contig_key, natural_order


def read_call_lanes(lanes: Sequence[Sequence[str]], *, notes: dict[str, Any], **options: Any) -> Iterator[CpGCounts]:
    """The sum over lanes, each a call file or a bigWig pair. `options` are those of `read_call_file`."""
    if len(lanes) == 1:
        yield from read_call_file(*lanes[0], notes=notes, **options)
        return
    with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
        stored = []
        for number, files in enumerate(lanes):
            own: dict[str, Any] = {}
            write_calls(Path(folder, str(number)), read_call_file(*files, notes=own, **options), own)
            stored.append(Calls(Path(folder, str(number))))
        names = {chrom for lane in stored for chrom in lane.chroms}
        if len(set(map(contig_key, names))) < len(names):
            raise InputError(f"{lanes[0][0]} and its other lanes spell their contigs differently. Set `genome`.")
        if len({lane.notes.get("regions_key") for lane in stored}) > 1:
            raise InputError(f"{lanes[0][0]} and its other lanes were called over different regions. Call them alike.")
        notes.update(_pooled_notes(stored))
        yield from sum_lanes(stored, sorted(names, key=natural_order))


def _pooled_notes(lanes: Sequence[Calls]) -> dict[str, Any]:
    """Counts add up, rates are averaged by the lanes' sizes, and anything else stays only if all agree."""
    sizes = [lane.notes["cpgs"] * lane.notes["cpg_depth"] for lane in lanes]
    pooled: dict[str, Any] = {}
    for key, first in lanes[0].notes.items():
        values = [lane.notes.get(key) for lane in lanes]
        if all(type(value) is int for value in values):
            pooled[key] = sum(values)
        elif all(type(value) is float for value in values):
            pooled[key] = float(np.average(np.array(values), weights=sizes))
        elif all(value == first for value in values):
            pooled[key] = first
    return pooled
