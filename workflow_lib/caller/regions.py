"""The regions to which calling is confined."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller.cytosines import Ints
from workflow_lib.caller.records import Reads
from workflow_lib.errors import InputError
from workflow_lib.genome.fasta import Genome

if TYPE_CHECKING:
    import pandas as pd


class Regions:
    """BED intervals by the genome's contig names, sorted by start. A CpG is inside if its plus-strand C is."""

    def __init__(self, frame: "pd.DataFrame", genome: Genome) -> None:
        names = {name: genome.resolve(str(name)) for name in frame["chrom"].unique()}
        if not any(names.values()):
            raise InputError(
                f"No marker lies on a contig of the genome (the markers have {', '.join(map(str, list(names)[:3]))}; "
                f"the genome has {', '.join(list(genome.lengths)[:3])}). Use markers that were made for this genome."
            )
        starts, ends = frame["start"].to_numpy(np.int64), frame["end"].to_numpy(np.int64)
        self.intervals: dict[str, tuple[Ints, Ints, Ints]] = {}  # rows of the frame, starts, ends
        self.reach: dict[str, Ints] = {}  # the furthest end so far, which unlike the ends is sorted
        for chrom, found in frame.groupby(frame["chrom"].map(names).to_numpy(object)).indices.items():
            rows = found[np.argsort(starts[found], kind="stable")]
            self.intervals[str(chrom)] = rows, starts[rows], ends[rows]
            self.reach[str(chrom)] = np.maximum.accumulate(ends[rows])

    def overlap(self, chrom: str | None, start: NDArray[np.integer], end: NDArray[np.integer]) -> NDArray[np.bool_]:
        if chrom not in self.intervals:
            return np.zeros(len(start), bool)
        before = np.searchsorted(self.intervals[chrom][1], end)
        return (before > 0) & (self.reach[chrom][before - 1] > start)

    def touched(self, reads: Reads, chroms: Sequence[str | None]) -> NDArray[np.bool_]:
        """Which reads can have a call inside. The last CpG's G may lie one base beyond."""
        touched = np.zeros(len(reads), bool)
        for contig in np.unique(reads["contig"]):
            if 0 <= contig < len(chroms):
                here = reads["contig"] == contig
                touched[here] = self.overlap(chroms[contig], reads["pos"][here] - 1, reads["end"][here])
        return touched

    def spans(self, names: Sequence[str], chroms: Sequence[str | None]) -> dict[str, Ints]:
        """What to ask of a file's index, by the file's contig names."""
        return {
            name: np.column_stack([np.maximum(self.intervals[chrom][1], 0), self.intervals[chrom][2] + 1])
            for name, chrom in zip(names, chroms, strict=True)
            if chrom in self.intervals
        }
