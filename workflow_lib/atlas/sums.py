"""Read counts summed over regions."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.calls.cpgs import Calls, CpGCounts, joined, together
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.genome.overlap import on_line
from workflow_lib.io.spreadsheet import listing


def sum_calls(path: StrPath, regions: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Methylated reads and depth of the CpGs whose C lies in each region. A CpG may count in several regions."""
    calls = Calls(path)
    rows_on = rows_by_contig(regions)
    if calls.chroms and rows_on and not rows_on.keys() & set(map(contig_key, calls.chroms)):
        raise InputError(
            f"{path} has calls on {listing(calls.chroms)}, but markers are on {listing(regions['chrom'].unique())}. "
            "No contig matches: check that both come from the same genome."
        )
    return sum_over_regions(calls, regions)


def sum_over_regions(calls: Iterable[CpGCounts], regions: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    rows_on = rows_by_contig(regions)
    bounds = regions[["start", "end"]].to_numpy(dtype=np.int64).clip(0, 2**31 - 1).astype(np.int32)
    sums = np.zeros((2, len(regions)), dtype=np.int64)
    for blocks in together(block for block in calls if contig_key(block.chrom) in rows_on):
        numbers, parts = np.arange(len(blocks)), [rows_on[contig_key(block.chrom)] for block in blocks]
        rows, (pos, meth, depth) = np.concatenate(parts), joined(blocks)
        edges = bounds[rows].T
        if len(blocks) > 1:
            pos = on_line(numbers.repeat([len(block.pos) for block in blocks]), pos)
            edges = on_line(numbers.repeat(list(map(len, parts))), edges)
        first, last = np.searchsorted(pos, edges)
        for total, counts in zip(sums, (meth, depth), strict=True):
            running = np.zeros(len(counts) + 1, dtype=np.int64)
            np.cumsum(counts, out=running[1:])
            np.add.at(total, rows, running[last] - running[first])
    return sums[0], sums[1]
