"""Alignments from a reduced genome's stretches to the coordinates of the whole genome."""

from bisect import bisect_left
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pysam

from workflow_lib.fastq.parts import Metrics
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.regions import Regions

if TYPE_CHECKING:
    import pandas as pd

CALLED_MAPQ = 10


def restore_coordinates(
    reduced: StrPath, bam: StrPath, genome: Genome, markers: "pd.DataFrame", unsafe: "pd.DataFrame"
) -> Metrics:
    """The records keep their order. Those on an unsafe marker are flagged as failing QC, which no caller counts.

    Return how many fragments start in a safe marker, and the share of a whole-genome library that should.
    """
    kept = _merged(markers, genome)
    left_out = _merged(unsafe, genome) if len(unsafe) else {}
    expected = (_bases(kept) - _bases(left_out)) / sum(genome.lengths.values())
    metrics = {"at_markers": 0, "markers_share": expected}
    if not Path(reduced).stat().st_size:  # a part without reads
        Path(bam).touch()
        return metrics
    names = list(genome.lengths)
    with pysam.AlignmentFile(str(reduced)) as source, atomic(bam) as partial:
        # The last entry serves the contig -1 of a read that has none.
        places = [
            *((names[int(n)], int(at)) for n, at in (name[1:].split("_") for name in source.references)),
            ("*", 0),
        ]
        others = [line for line in str(source.header).splitlines() if not line.startswith("@SQ")]
        lines = [*others, *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in genome.lengths.items())]
        header = pysam.AlignmentHeader.from_text("\n".join(filter(None, lines)) + "\n")
        with pysam.AlignmentFile(str(partial), "wb0", header=header) as target:
            for read in source:
                (chrom, offset), (mates, mates_offset) = places[read.reference_id], places[read.next_reference_id]
                start, fields = offset + read.reference_start, read.to_string().split("\t", 8)
                failed = _overlaps(left_out, chrom, start, start + (read.reference_length or 0))
                fields[1:4] = str(read.flag | pysam.FQCFAIL * failed), chrom, str(start + 1)
                fields[6:8] = mates, str(mates_offset + read.next_reference_start + 1)
                target.write(pysam.AlignedSegment.fromstring("\t".join(fields), header))
                if read.mapping_quality >= CALLED_MAPQ and not read.is_read2 and not failed:
                    metrics["at_markers"] += _overlaps(kept, chrom, start, start + 1)
    return metrics


Merged = dict[str, list[list[int]]]  # each contig's starts and ends


def _merged(markers: "pd.DataFrame", genome: Genome) -> Merged:
    return {chrom: np.transpose(own.merged(0)).tolist() for chrom, own in Regions(markers, genome).coverage.items()}


def _bases(intervals: Merged) -> int:
    return sum(sum(ends) - sum(starts) for starts, ends in intervals.values())


def _overlaps(intervals: Merged, chrom: str, start: int, end: int) -> bool:
    """For one read at a time, NumPy would cost ten times as much."""
    starts, ends = intervals.get(chrom, ([], []))
    before = bisect_left(starts, end)
    return before > 0 and ends[before - 1] > start
