"""Marker regions, placed on a genome's contigs."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import Coverage, Positions

if TYPE_CHECKING:
    import pandas as pd


class Regions:
    """BED intervals by the genome's contig names. A CpG is inside if its plus-strand C is."""

    def __init__(self, frame: "pd.DataFrame", genome: Genome) -> None:
        names = {name: genome.resolve(str(name)) for name in frame["chrom"].unique()}
        if not any(names.values()):
            raise InputError(
                f"No marker lies on a contig of the genome (the markers have {', '.join(map(str, list(names)[:3]))}; "
                f"the genome has {', '.join(list(genome.lengths)[:3])}). Use markers that were made for this genome."
            )
        starts, ends = frame["start"].to_numpy(np.int64), frame["end"].to_numpy(np.int64)
        self.intervals: dict[str, tuple[Positions, Positions, Positions]] = {}  # rows of the frame, starts, ends
        self.coverage: dict[str, Coverage] = {}
        for chrom, rows in frame.groupby(frame["chrom"].map(names).to_numpy(object)).indices.items():
            self.intervals[str(chrom)] = rows, starts[rows], ends[rows]
            self.coverage[str(chrom)] = Coverage(starts[rows], ends[rows])

    def overlap(self, chrom: str | None, start: Positions, end: Positions) -> NDArray[np.bool_]:
        return self.coverage[chrom].count(start, end) > 0 if chrom in self.coverage else np.zeros(len(start), bool)
