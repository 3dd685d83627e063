"""Sums of CpG counts, as over a sample's lanes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from workflow_lib.calls.cpgs import Calls, CpGCounts, joined

STRETCH = 1 << 25  # bases summed at a time


def sum_blocks(parts: Sequence[CpGCounts]) -> CpGCounts:
    """Blocks of one chromosome, in any order, as one."""
    pos, meth, depth = joined(parts)
    order = np.argsort(pos, kind="stable")
    first = np.flatnonzero(np.diff(pos[order], prepend=-1))
    meth, depth = (np.add.reduceat(column[order], first).astype(np.int32) for column in (meth, depth))
    return CpGCounts(parts[0].chrom, pos[order[first]], meth, depth)


def sum_lanes(lanes: Sequence[Calls], chroms: Iterable[str]) -> Iterator[CpGCounts]:
    """In the order of `chroms`."""
    for chrom in chroms:
        end = max(lane.end(chrom) for lane in lanes)
        for start in range(0, end, STRETCH):
            parts = [part for lane in lanes if len((part := lane.read(chrom, start, min(start + STRETCH, end))).pos)]
            if parts:
                yield sum_blocks(parts) if len(parts) > 1 else parts[0]
