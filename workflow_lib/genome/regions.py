"""Marker regions, placed on a genome's contigs."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import Coverage, Positions, off_line, on_line

if TYPE_CHECKING:
    import pandas as pd


class Regions:
    """BED intervals by the genome's contig names. A CpG is inside if its plus-strand C is."""

    def __init__(self, frame: "pd.DataFrame", genome: Genome) -> None:
        names = {name: genome.resolve(str(name)) for name in frame["chrom"].unique().tolist()}
        if not any(names.values()):
            raise InputError(
                f"No marker lies on a contig of the genome (the markers have {', '.join(map(str, list(names)[:3]))}; "
                f"the genome has {', '.join(list(genome.lengths)[:3])}). Use markers that were made for this genome."
            )
        starts, ends = frame["start"].to_numpy(np.int64), frame["end"].to_numpy(np.int64)
        self.intervals: dict[str, tuple[Positions, Positions, Positions]] = {}  # rows of the frame, starts, ends
        contig = np.full(len(frame), -1)
        for chrom, rows in frame.groupby(frame["chrom"].map(names).to_numpy(object)).indices.items():
            self.intervals[str(chrom)] = rows, starts[rows], ends[rows]
            contig[rows] = len(self.intervals) - 1
        self._numbers = {chrom: number for number, chrom in enumerate(self.intervals)}
        self._line = Coverage(*(on_line(contig, edge.clip(0, 2**31 - 1))[contig >= 0] for edge in (starts, ends)))

    @cached_property
    def coverage(self) -> dict[str, Coverage]:
        return {chrom: Coverage(starts, ends) for chrom, (_, starts, ends) in self.intervals.items()}

    def numbers(self, chroms: Iterable[str | None]) -> NDArray[np.int64]:
        """The contigs as `overlap_on` takes them."""
        return np.array([self._numbers.get(chrom or "", -1) for chrom in chroms], np.int64)

    def overlap_on(self, numbers: Positions, start: Positions, end: Positions) -> NDArray[np.bool_]:
        """Whether each query, on its own contig, overlaps an interval."""
        return self._line.count(on_line(numbers, start), on_line(numbers, end)) > 0

    def merged(self) -> list[tuple[str, int, int]]:
        """Contig, start and end of the stretches that the intervals cover."""
        chroms, (contig, edges) = list(self.intervals), off_line(np.array(self._line.merged(0)))
        return [
            (chroms[at], start, end) for at, (start, end) in zip(contig[:, 0].tolist(), edges.tolist(), strict=True)
        ]
