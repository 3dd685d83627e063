"""Evidence from a file's first usable reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller import strands
from workflow_lib.caller.cytosines import Ints, Window, compare, windows
from workflow_lib.caller.records import AMBIGUOUS, BOTTOM, PAIRED, UNTAGGED, Bytes, Reads, batches, usable
from workflow_lib.caller.source import Source, record_bytes
from workflow_lib.genome.fasta import Genome

EVIDENCE_BASES = 500_000
MAX_BATCHES = 64  # so that a file which starts with unusable reads is not read to its end


@dataclass
class Evidence:
    nuclear: bool  # from neither mitochondria nor spike-ins
    reads: int = 0
    bases: int = 0
    paired: bool = False
    strand_tags: bool = False
    modification_tags: bool = False
    compared: int = 0  # bases that no chemistry changes
    mismatches: int = 0
    # [context, state], on each read's own strand and on the other.
    cytosines: Ints = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    opposite_cytosines: Ints = field(default_factory=lambda: np.zeros((2, 2), np.int64))
    oriented: int = 0  # reads whose bases show their strand
    directional: int = 0  # of those, as a directional library would have it
    wrong_strand: int = 0  # of those, against their tag, or their flags if they have none
    removed: Counter[str] | None = None  # set if the whole file has no usable read


def gather_evidence(
    source: Source,
    genome: Genome,
    chroms: Sequence[str | None],
    nuclear: NDArray[np.bool_],
    min_mapq: int,
    keep_duplicates: bool,
) -> Evidence:
    known = np.array([chrom is not None for chrom in chroms])
    preferred, other = Evidence(nuclear=True), Evidence(nuclear=False)
    removed: Counter[str] = Counter()
    with record_bytes(source, genome) as pieces:
        for number, (data, reads) in enumerate(batches(source.path, pieces)):
            reads = reads[usable(reads, known, min_mapq, keep_duplicates, removed)]
            for evidence in (preferred, other):
                part = reads[nuclear.take(reads["contig"], mode="clip") == evidence.nuclear]
                part = part[evidence.bases + np.cumsum(part["length"]) - part["length"] < EVIDENCE_BASES]
                for window in windows(part[np.lexsort((part["pos"], part["contig"]))], chroms, genome):
                    _add(evidence, data, window)
            if preferred.bases >= EVIDENCE_BASES or number == MAX_BATCHES:
                break
        else:
            other.removed = None if other.reads else removed
    return preferred if preferred.reads else other


def _add(evidence: Evidence, data: Bytes, window: Window) -> None:
    reads = window.reads
    cytosines, others = compare(data, window)
    evidence.reads += len(reads)
    evidence.bases += int(reads["length"].sum())
    evidence.paired |= bool((reads["flag"] & PAIRED).any())
    evidence.strand_tags |= bool((reads["strand"] != UNTAGGED).any())
    evidence.modification_tags = evidence.modification_tags or _lists_methylation(data, reads)
    evidence.compared += int(others.sum())
    evidence.mismatches += int(others[:, 1].sum())

    flagged, shown = strands.by_flags(reads), strands.by_bases(cytosines)
    stated = strands.by_tags(reads, flagged)
    oriented = shown != AMBIGUOUS
    evidence.oriented += int(oriented.sum())
    evidence.directional += int((shown == flagged).sum())
    evidence.wrong_strand += int((oriented & (stated != AMBIGUOUS) & (shown != stated)).sum())
    rows, strand = np.arange(len(reads)), np.select([oriented, stated != AMBIGUOUS], [shown, stated], flagged)
    evidence.cytosines += cytosines[rows, strand].sum(axis=0)
    evidence.opposite_cytosines += cytosines[rows, BOTTOM - strand].sum(axis=0)


def _lists_methylation(data: Bytes, reads: Reads) -> bool:
    tagged = reads[reads["mm"] > 0]
    if not len(tagged):
        return False
    from workflow_lib.caller.modifications import convert

    return bool(convert(data.copy(), tagged).any())
