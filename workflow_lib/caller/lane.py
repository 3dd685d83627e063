"""One alignment file, from records to the CpG calls of each fragment."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller import inspection, records, strands
from workflow_lib.caller.cytosines import (
    CALL,
    CONVERTED,
    KEPT,
    Ints,
    Window,
    compare,
    gathered,
    join_mates,
    read_calls,
    windows,
)
from workflow_lib.caller.records import AMBIGUOUS, BOTTOM, PAIRED, READ2, REVERSE, Bytes, Reads
from workflow_lib.caller.source import record_bytes
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import on_line, runs
from workflow_lib.genome.regions import Regions

MAX_MATE_DISTANCE = 10_000  # mates that start further apart are two fragments, so that nothing waits for long
MAX_WAITING_CALLS = 30_000_000  # of fragments that span one position; about 2 GB
MBIAS_CYCLES = 300
RRBS_FILL_IN = 2
PROGRESS_SECONDS = 30

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Settings:
    genome: Genome
    kit: Kit
    min_mapq: int
    min_base_quality: int
    clipped: bool  # the kit's clipping was done before alignment
    regions: Regions | None
    threads: int


@dataclass(frozen=True, eq=False)
class FragmentCalls:
    """The calls of whole fragments, fragment by fragment and by position within each."""

    chrom: str
    fragment: NDArray[np.int32]
    pos: NDArray[np.int32]
    methylated: NDArray[np.bool_]
    settled: int  # no later call on this chromosome lies before it


@dataclass(eq=False)
class Tally:
    """A file's metrics. States are methylated, then unmethylated."""

    seen: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)
    mbias: Ints = field(default_factory=lambda: np.zeros((2, MBIAS_CYCLES, 2), np.int64))
    non_cpg: Ints = field(default_factory=lambda: np.zeros(2, np.int64))


class _Unsorted(Exception):
    pass


def call_lane(
    path: StrPath, settings: Settings, consume: Callable[[Iterator[FragmentCalls]], Result]
) -> tuple[Result, Tally]:
    """Headers misstate the order, so `consume` is called again, on sorted records, if they prove unsorted."""
    alignments, _ = inspection.survey(path, settings.genome, settings.kit, settings.min_mapq)
    for warning in alignments.warnings:
        logger.warning(warning)
    if settings.regions is not None and alignments.source.index is None:
        logger.info("%s has no index as new as itself, so all of it is read", path)

    def attempt(sort: bool) -> tuple[Result, Tally]:
        tally = Tally()
        return consume(_fragments(alignments, settings, tally, sort)), tally

    try:
        result, tally = attempt(sort=False)
    except _Unsorted:
        logger.info("Sorting %s", path)
        result, tally = attempt(sort=True)
    if alignments.chemistry == "modification tags":
        tally.non_cpg[:] = 0
    else:
        # The first reads need not speak for the rest.
        inspection.check_chemistry(path, settings.kit, [tally.non_cpg.tolist(), tally.mbias.sum((0, 1)).tolist()])
    if alignments.chemistry == "inverted":
        tally.mbias, tally.non_cpg = tally.mbias[..., ::-1], tally.non_cpg[::-1]
    return result, tally


def _masks(kit: Kit, clipped: bool) -> Ints:
    """Bases left uncalled, by [mate, 5' or 3']. What trimming would have cut from reads is masked in alignments."""
    masks = np.array([[kit.mask_r1, 0], [kit.mask_r2, 0]])
    if not clipped:
        clips = np.array([[kit.clip_5p_r1, kit.clip_3p_r1], [kit.clip_5p_r2, kit.clip_3p_r2]])
        masks += np.maximum(clips, RRBS_FILL_IN * kit.rrbs * np.array([[0, 1], [1, 0]]))
    return masks


def _fragments(
    alignments: inspection.Alignments, settings: Settings, tally: Tally, sort: bool
) -> Iterator[FragmentCalls]:
    masks, quality = _masks(settings.kit, settings.clipped), settings.min_base_quality
    methylated = CONVERTED if alignments.chemistry == "inverted" else KEPT
    chroms, lengths = [str(chrom) for chrom in alignments.chroms], settings.genome.lengths

    def release(calls: NDArray[np.void], current: int = -1, settled: int = 0) -> Iterator[FragmentCalls]:
        contig, fragment, pos, state = join_mates(calls, quality)
        levels = state == methylated
        for part in runs(contig):
            chrom = chroms[number := int(contig[part.start])]
            done = settled if number == current else lengths[chrom]
            yield FragmentCalls(chrom, fragment[part], pos[part], levels[part], done)

    waiting = [np.zeros(0, CALL)]
    held = fresh = 0
    for data, window, own in _windows(alignments, settings, tally, sort):
        keys, due = _pair(window.reads, tally.seen["called"])
        tally.seen["called"] += len(keys)
        waiting.append(read_calls(data, window, keys, due, masks, quality, own.mbias, own.non_cpg))
        fresh += len(waiting[-1])
        # In a deep pile most calls wait for a mate; looking at them each time would take quadratic time.
        if fresh >= min(held, MAX_WAITING_CALLS // 4):
            contig, frontier = int(window.reads["contig"][-1]), int(window.reads["pos"][-1])
            calls = gathered(waiting)
            whole = (calls["due"] < frontier) | (calls["contig"] < contig)
            waiting = [calls.compress(~whole)]
            held, fresh = len(waiting[0]), 0
            if held > MAX_WAITING_CALLS:
                raise InputError(
                    f"{alignments.source.path}: the pairs that span {chroms[contig]}:{frontier + 1} hold over "
                    f"{MAX_WAITING_CALLS:,} CpG calls, the limit. Subsample it with `samtools view --subsample`."
                )
            yield from release(calls.compress(whole), contig, frontier - MAX_MATE_DISTANCE - 1)
    yield from release(gathered(waiting))


def _pair(reads: Reads, serial: int) -> tuple[Ints, Ints]:
    """Each read's key and the position by which its fragment is whole."""
    pos, mate_pos = reads["pos"].astype(np.int64), reads["mate_pos"].astype(np.int64)
    paired = (reads["flag"] & PAIRED > 0) & (reads["contig"] == reads["mate_contig"])
    paired &= np.abs(pos - mate_pos) <= MAX_MATE_DISTANCE
    # The position tells apart pairs that share a name, as in merged runs.
    place = on_line(reads["contig"], np.minimum(pos, mate_pos))
    pair = (reads["name"] ^ place * 0x2545F4914F6CDD1D) * 2 + (reads["flag"] & READ2 > 0)
    alone = 2 * np.arange(serial, serial + len(reads))
    return np.where(paired, pair, alone), np.where(paired, np.maximum(pos, mate_pos), -1)


def _windows(
    alignments: inspection.Alignments, settings: Settings, tally: Tally, sort: bool
) -> Iterator[tuple[Bytes, Window, Tally]]:
    """Usable reads in order, each with its strand, and the tally that they count towards."""
    source, chroms, regions = alignments.source, alignments.chroms, settings.regions
    known = np.array([chrom is not None for chrom in chroms])
    spans = None if regions is None else _spans(regions, source.names, chroms)
    numbers = None if regions is None else regions.numbers([*chroms, None])
    # A spike-in can have more reads than all the markers, and the metrics would then describe it.
    apart = np.array([regions is not None and bool(spike_in(chrom or "")) for chrom in [*chroms, None]])
    last, reported = np.zeros(1, np.int64), time.monotonic()
    with record_bytes(source, settings.genome, spans=spans, sort=sort, threads=settings.threads) as pieces:
        for data, reads in records.batches(source.path, pieces):
            tally.seen["records"] += len(reads)
            if regions is not None and numbers is not None:
                own = numbers[reads["contig"].clip(-1, len(chroms))]
                reads = reads.compress(regions.overlap_on(own, reads["pos"] - 1, reads["end"]))
            _count_flags(reads["flag"][~apart[reads["contig"].clip(-1, len(chroms))]], tally.seen)
            keep = records.usable(reads, known, settings.min_mapq, not settings.kit.deduplicate, tally.removed)
            reads = reads.compress(keep)
            order = np.concatenate([last, on_line(reads["contig"], reads["pos"])])
            if (np.diff(order) < 0).any():
                raise _Unsorted
            last = order[-1:]
            for part in runs(apart[reads["contig"]]):
                for window in windows(reads[part], chroms, settings.genome):
                    oriented = _orient(data, window, alignments, settings.kit, tally.removed)
                    if len(oriented.reads):
                        yield data, oriented, Tally() if apart[reads["contig"][part.start]] else tally
            if time.monotonic() - reported > PROGRESS_SECONDS:
                logger.info("%s: %s reads so far", source.path, f"{tally.seen['records']:,}")
                reported = time.monotonic()


def _count_flags(flag: NDArray[np.int32], seen: Counter[str]) -> None:
    flag = flag[flag & (records.SECONDARY | records.SUPPLEMENTARY) == 0]
    seen["reads"] += len(flag)
    seen["fragments"] += int(np.count_nonzero(flag & READ2 == 0))
    seen["mapped"] += int(np.count_nonzero(flag & records.UNMAPPED == 0))
    seen["duplicates"] += int(np.count_nonzero(flag & (records.UNMAPPED | records.DUPLICATE) == records.DUPLICATE))


def _orient(data: Bytes, window: Window, alignments: inspection.Alignments, kit: Kit, removed: Counter[str]) -> Window:
    """The window's reads with their strand, less those that have none."""
    reads, cause = window.reads, "no_strand"
    if alignments.chemistry == "modification tags":
        from workflow_lib.caller.modifications import convert

        strand, cause = np.where(convert(data, reads), reads["flag"] & REVERSE > 0, AMBIGUOUS), "no_modification_tags"
    elif alignments.strand_from_bases:
        strand = strands.by_bases(compare(data, window)[0], strands.by_tags(reads, AMBIGUOUS))
    else:
        flagged = strands.by_flags(reads)
        strand = strands.by_tags(reads, BOTTOM - flagged if kit.inverted and kit.direction == "pbat" else flagged)
    reads["strand"] = strand
    if alignments.turned:
        reads["flag"] ^= np.where(reads["flag"] & PAIRED, READ2, REVERSE)
    lost = strand == AMBIGUOUS
    removed[cause] += int(lost.sum())
    return Window(reads.compress(~lost), window.bases, window.origins[~lost]) if lost.any() else window


def _spans(regions: Regions, names: Sequence[str], chroms: Sequence[str | None]) -> list[tuple[str, int, int]]:
    """What to ask of a file's index, by the file's contig names. The last CpG's G may lie one base beyond."""
    name_of = dict(zip(chroms, names, strict=True))
    return [(name_of[chrom], start, end + 1) for chrom, start, end in regions.merged() if chrom in name_of]
