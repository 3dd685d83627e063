"""Sums of CpG counts, as over a sample's lanes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from workflow_lib.calls.cpgs import Calls, CpGCounts

STRETCH = 1 << 25  # bases summed at a time


def sum_blocks(parts: Sequence[CpGCounts]) -> CpGCounts:
    """Blocks of one chromosome, in any order, as one."""
    pos, meth, depth = (np.concatenate([getattr(part, name) for part in parts]) for name in ("pos", "meth", "depth"))
    order = np.argsort(pos, kind="stable")
    first = np.flatnonzero(np.diff(pos[order], prepend=-1))
    meth, depth = (np.add.reduceat(column[order], first).astype(np.int32) for column in (meth, depth))
    return CpGCounts(parts[0].chrom, pos[order[first]], meth, depth)


def sum_lanes(lanes: Sequence[Calls], chroms: Iterable[str]) -> Iterator[CpGCounts]:
    """In the order of `chroms`."""
    for chrom in chroms:
        end = max(lane.end(chrom) for lane in lanes)
        for start in range(0, end, STRETCH):
            block = sum_blocks([lane.read(chrom, start, min(start + STRETCH, end)) for lane in lanes])
            if len(block.pos):
                yield block
