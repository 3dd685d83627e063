"""Fragments at markers, from alignments."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from workflow_lib.caller.lane import FragmentCalls, call_lanes
from workflow_lib.caller.usable import Settings
from workflow_lib.calls.fragments import Fragments
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import pairs_inside
from workflow_lib.genome.regions import Regions

if TYPE_CHECKING:
    import pandas as pd

_PARTS = 256  # summed at a time


def alignment_fragments(
    paths: Sequence[StrPath], genome: Genome, kit: Kit, regions: "pd.DataFrame", **options: Any
) -> Fragments:
    """The calls that `call_alignments` would count, grouped by fragment and cut to each row of `regions`."""
    markers = Regions(regions, genome)
    called = call_lanes(paths, Settings(genome, kit, markers, **options), lambda _, stream: _tally(markers, stream))
    return Fragments.pool(called.results)


def _tally(markers: Regions, stream: Iterator[FragmentCalls]) -> Fragments:
    parts = []
    for calls in stream:
        parts.append(_cut(calls, markers))
        if len(parts) == _PARTS:
            parts = [Fragments.pool(parts)]
    return Fragments.pool(parts)


def _cut(calls: FragmentCalls, markers: Regions) -> Fragments:
    rows, starts, ends = markers.intervals[calls.chrom]
    marker, inside = pairs_inside(starts, ends, calls.pos)
    pairs, pair, called = np.unique(
        rows[marker] << 32 | calls.fragment[inside], return_inverse=True, return_counts=True
    )
    return Fragments.tally(pairs >> 32, called, np.bincount(pair, calls.methylated[inside], len(pairs)))
