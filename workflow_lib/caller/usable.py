"""One alignment file's usable reads, each with its strand and the genome under it."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller import records, strands
from workflow_lib.caller.cytosines import Ints, Window, compare, windows
from workflow_lib.caller.inspection import Alignments
from workflow_lib.caller.molecules import contig_edges
from workflow_lib.caller.records import AMBIGUOUS, DUPLICATE, PAIRED, READ2, REVERSE, Bytes
from workflow_lib.caller.source import record_bytes
from workflow_lib.fastq.kits import Kit
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import on_line, runs
from workflow_lib.genome.regions import Regions
from workflow_lib.logs import Progress

MBIAS_CYCLES = 300
LONGEST_FRAGMENT = 1000  # in the histogram
CORRECTIONS = ("mask_biased_ends", "find_duplicates", "drop_unconverted")


@dataclass(frozen=True, eq=False)
class Settings:
    """The keys of the config's `calling`, and what the workflow knows about the sample."""

    genome: Genome
    kit: Kit
    regions: Regions | None = None
    min_mapq: int = 10
    min_base_quality: int = 5
    mask_biased_ends: bool = True
    find_duplicates: bool = True
    drop_unconverted: bool = True
    set_masks: Sequence[bool] = (False, False)  # by mate: the user chose its mask, so none is looked for
    by_read_ends: bool = False  # choose masks that MethylDackel can apply
    clipped: bool = False  # the kit's clipping was done before alignment
    threads: int = 1


@dataclass(eq=False)
class Tally:
    """A file's metrics. States are methylated, then unmethylated."""

    seen: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    mbias: Ints = field(default_factory=lambda: np.zeros((2, MBIAS_CYCLES, 2), np.int64))
    non_cpg: Ints = field(default_factory=lambda: np.zeros(2, np.int64))
    sizes: Ints = field(default_factory=lambda: np.zeros(LONGEST_FRAGMENT + 1, np.int64))


class Unsorted(Exception):
    pass


def usable_reads(
    alignments: Alignments, settings: Settings, tally: Tally, order: str, limit: float = np.inf
) -> Generator[tuple[Bytes, Window, Tally], None, None]:
    """Yields windows, with the tally that they count towards, until `limit` records are read.

    `order` is "sorted" to raise Unsorted if the file is not, "sort" to sort it first, or "any". Flagged duplicates
    stay, to be counted as copies, and lose their flag if the kit keeps them.
    """
    source, chroms, regions = alignments.source, alignments.chroms, settings.regions
    known = np.array([chrom is not None for chrom in chroms])
    # A read's mate and its copies decide whether it counts, so they are read even if they miss the regions.
    margin = settings.kit.max_insert
    spans = None if regions is None else _spans(regions, margin, source.names, chroms)
    numbers = None if regions is None else regions.numbers([*chroms, None])
    # A spike-in can have more reads than all the markers, and the metrics would then describe it.
    apart = np.array([regions is not None and bool(spike_in(chrom or "")) for chrom in [*chroms, None]])
    last, edges = np.zeros(1, np.int64), contig_edges(source.lengths)
    progress = Progress(f"Reading {source.path}", edges[-1])
    threads = max(settings.threads, 1)
    with record_bytes(source, settings.genome, spans=spans, sort=order == "sort", threads=threads) as pieces:
        for data, reads in records.batches(source.path, pieces):
            tally.seen["records"] += len(reads)
            if regions is not None and numbers is not None:
                own = numbers[reads["contig"].clip(-1, len(chroms))]
                reads = reads.compress(regions.overlap_on(own, reads["pos"] - 1 - margin, reads["end"] + margin))
            _count_flags(reads["flag"][~apart[reads["contig"].clip(-1, len(chroms))]], tally.seen)
            if not settings.kit.deduplicate:
                reads["flag"] &= ~DUPLICATE
            keep = records.usable(reads, known, settings.min_mapq, False, tally.removed)
            if (flagged := np.flatnonzero(reads["flag"] & DUPLICATE)).size:
                keep[flagged] = records.usable(reads.take(flagged), known, settings.min_mapq, True, Counter())
            reads = reads if keep.all() else reads.compress(keep)
            places = np.concatenate([last, on_line(reads["contig"], reads["pos"])])
            if (np.diff(places) < 0).any():
                if order != "any":
                    raise Unsorted
                reads = reads.take(np.argsort(places[1:], kind="stable"))
            last = places[-1:]
            for part in runs(apart[reads["contig"]]):
                for window in windows(reads[part], chroms, settings.genome):
                    oriented = _orient(data, window, alignments, settings.kit, tally.removed)
                    if len(oriented.reads):
                        yield data, oriented, Tally() if apart[reads["contig"][part.start]] else tally
            if tally.seen["records"] >= limit:
                return
            if len(reads) and order != "any":
                progress.update(edges[reads["contig"][-1]] + reads["pos"][-1])


def _count_flags(flag: NDArray[np.int32], seen: Counter[str]) -> None:
    flag = flag[flag & (records.SECONDARY | records.SUPPLEMENTARY) == 0]
    seen["reads"] += len(flag)
    seen["fragments"] += int(np.count_nonzero(flag & READ2 == 0))
    seen["mapped"] += int(np.count_nonzero(flag & records.UNMAPPED == 0))
    seen["duplicates"] += int(np.count_nonzero(flag & (records.UNMAPPED | records.DUPLICATE) == records.DUPLICATE))


def _orient(data: Bytes, window: Window, alignments: Alignments, kit: Kit, removed: Counter[str]) -> Window:
    """The window's reads with their strand, less those that have none."""
    reads, cause = window.reads, "no_strand"
    if alignments.native:
        from workflow_lib.caller.modifications import convert

        strand, cause = np.where(convert(data, reads), reads["flag"] & REVERSE > 0, AMBIGUOUS), "no_modification_tags"
    elif alignments.strand_from_bases:
        strand = strands.by_bases(compare(data, window)[0], strands.by_tags(reads, AMBIGUOUS))
    elif kit.inverted:
        strand = strands.of_inverted(reads, kit.direction == "pbat")
    else:
        strand = strands.by_tags(reads, strands.by_flags(reads))
    reads["strand"] = strand
    if alignments.turned:
        reads["flag"] ^= np.where(reads["flag"] & PAIRED, READ2, REVERSE)
    lost = strand == AMBIGUOUS
    removed[cause] += int(np.count_nonzero(lost & (reads["flag"] & DUPLICATE == 0))) if lost.any() else 0
    return Window(reads.compress(~lost), window.bases, window.origins[~lost]) if lost.any() else window


def _spans(
    regions: Regions, margin: int, names: Sequence[str], chroms: Sequence[str | None]
) -> list[tuple[str, int, int]]:
    """What to ask of a file's index, by the file's contig names. The last CpG's G may lie one base beyond."""
    name_of = dict(zip(chroms, names, strict=True))
    spans = ((chrom, max(start - margin, 0), end + margin + 1) for chrom, start, end in regions.merged())
    return [(name_of[chrom], start, end) for chrom, start, end in spans if chrom in name_of]
