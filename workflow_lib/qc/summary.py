"""What a sample's CpG counts show beyond the markers, gathered while they are read for the sums."""

from collections.abc import Iterable, Iterator
from typing import Any

from workflow_lib.calls.cpgs import CpGCounts, joined, together
from workflow_lib.genome.contigs import contig_key, spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.qc.chromosomes import Chromosomes
from workflow_lib.qc.same_library import Sketch


def summarised(
    blocks: Iterable[CpGCounts], genome: Genome | None, marker_chroms: Iterable[str], notes: dict[str, Any]
) -> Iterator[CpGCounts]:
    """Pass the blocks on. After the last, `notes` has the methylation, the sex, missing chromosomes and a sketch."""
    chromosomes, sketch, methylated, calls = Chromosomes(), Sketch(), 0, 0
    for group in together(blocks):
        if own := [b for b in group if len(b.pos) and contig_key(b.chrom) != "m" and not spike_in(b.chrom)]:
            pos, meth, depth = joined(own)
            methylated, calls = methylated + int(meth.sum()), calls + int(depth.sum())
            sketch.add(own, pos, meth, depth)
            for block in own:
                chromosomes.add(block)
        yield from group
    if calls:
        notes |= {"cpg_methylation": methylated / calls, "sketch": sketch.text}
    if calls and notes.get("scope") != "markers":
        # Call files are often cut to the autosomes on purpose.
        notes |= chromosomes.metrics(genome, marker_chroms, needs_x="reads" in notes)
