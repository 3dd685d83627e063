"""A sample's alignment files, from records to the CpG calls of each fragment that counts."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from workflow_lib.caller import inspection, molecules
from workflow_lib.caller.corrections import UNSHARED, Corrections, choose_corrections
from workflow_lib.caller.cytosines import CALL, CONVERTED, END, KEPT, Ints, Rows, gathered, join_mates, read_calls
from workflow_lib.caller.duplicates import Copies, Duplicates, Lane
from workflow_lib.caller.inspection import Alignments
from workflow_lib.caller.molecules import HASH_BITS, contig_edges, join_reads, pair_keys
from workflow_lib.caller.records import Bytes, Reads
from workflow_lib.caller.usable import LONGEST_FRAGMENT, Settings, Tally, Unsorted, usable_reads
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.overlap import runs

MAX_WAITING_CALLS = 30_000_000  # of fragments that span one position; about 2 GB

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class FragmentCalls:
    """The calls of whole fragments, fragment by fragment and by position within each."""

    chrom: str
    fragment: NDArray[np.int32]
    pos: NDArray[np.int32]
    methylated: NDArray[np.bool_]
    settled: int  # no later call on this chromosome lies before it


@dataclass(eq=False)
class Called(Generic[Result]):
    paths: list[StrPath]  # in the order in which they were read
    corrections: Corrections
    copies: Copies = field(default_factory=Copies)
    results: list[Result] = field(default_factory=list)  # by lane
    tallies: list[Tally] = field(default_factory=list)


def call_lanes(
    paths: Sequence[StrPath],
    settings: Settings,
    consume: Callable[[int, Iterator[FragmentCalls]], Result],
    on_unconverted: Callable[[Bytes, Reads], object] | None = None,
) -> Called[Result]:
    """`consume` gets each lane's number and calls. Headers misstate the order, so it gets a lane again, sorted, if
    that proves unsorted."""
    # The first copy of a molecule is the one kept, so the sheet's order must not decide which that is. With the largest
    # lane last, the least is stored.
    paths = sorted(paths, key=lambda path: (Path(path).is_file() and Path(path).stat().st_size, str(path)))
    lanes = [inspection.survey(path, settings.genome, settings.kit, settings.min_mapq)[0] for path in paths]
    called: Called[Result] = Called(paths, choose_corrections(lanes, settings))
    earlier: list[Lane] = []
    with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
        for number, (path, lane) in enumerate(zip(paths, lanes, strict=True)):
            for warning in lane.warnings:
                logger.warning(warning)
            if settings.regions is not None and lane.source.index is None:
                logger.info("%s has no index as new as itself, so all of it is read", path)
            store = Path(folder, str(number)) if lane is not lanes[-1] else None
            for order in ("sorted", "sort"):
                reader = _LaneReader(lane, settings, called.corrections, earlier, store, on_unconverted)
                try:
                    called.results.append(consume(number, reader.fragments(order)))
                    break
                except Unsorted:
                    logger.info("Sorting %s", path)
            earlier += reader.duplicates.finish() if reader.duplicates else []
            called.copies.extend(reader.copies)
            called.tallies.append(tally := reader.tally)
            if lane.native:
                tally.non_cpg[:] = 0
            else:
                # The first reads need not speak for the rest.
                cytosines = [tally.non_cpg.tolist(), tally.mbias.sum((0, 1)).tolist()]
                inspection.check_chemistry(path, settings.kit, cytosines)
            if lane.chemistry == "inverted":
                tally.mbias, tally.non_cpg = tally.mbias[..., ::-1], tally.non_cpg[::-1]
    return called


class _LaneReader:
    def __init__(
        self,
        lane: Alignments,
        settings: Settings,
        corrections: Corrections,
        earlier: Sequence[Lane],
        store: Path | None,
        on_unconverted: Callable[[Bytes, Reads], object] | None,
    ) -> None:
        self.lane, self.settings, self.on_unconverted = lane, settings, on_unconverted
        self.tally, self.copies = Tally(), Copies()
        self.masks = np.c_[corrections.given, UNSHARED] if lane.native else np.c_[corrections.masks, corrections.shared]
        self.chroms, self.edges = [str(chrom) for chrom in lane.chroms], contig_edges(lane.source.lengths)
        # From this file's signatures to those of a file that has the genome's own contigs.
        lengths = settings.genome.lengths
        starts = dict(zip(lengths, contig_edges(tuple(lengths.values())).tolist(), strict=False))
        self.shifts = np.array([starts.get(chrom, 0) for chrom in self.chroms]) - self.edges[:-1] << HASH_BITS
        searches = corrections.finds_duplicates and not lane.native
        self.duplicates = Duplicates(lane.chroms, self.edges, earlier, store) if searches else None
        # A spike-in is there to show how conversion went, so it keeps all its molecules.
        drops = settings.drop_unconverted and lane.chemistry == "bisulfite"
        self.drops_unconverted = np.array([drops and not spike_in(chrom) for chrom in self.chroms])

    def fragments(self, order: str) -> Iterator[FragmentCalls]:
        tally, quality = self.tally, self.settings.min_base_quality
        waiting_calls, waiting_ends = [np.zeros(0, CALL)], [np.zeros(0, END)]
        held = fresh = 0
        for data, window, own in usable_reads(self.lane, self.settings, tally, order):
            keys, due = pair_keys(window.reads, tally.seen["called"])
            tally.seen["called"] += len(keys)
            calls, ends = read_calls(data, window, keys, due, self.masks, quality, own.mbias, own.non_cpg)
            ends["unconverted"] &= self.drops_unconverted[ends["contig"]]
            if self.on_unconverted:
                self.on_unconverted(data, window.reads.compress(ends["unconverted"]))
            waiting_calls.append(calls)
            waiting_ends.append(ends)
            fresh += len(calls) + len(ends)
            # In a deep pile most calls wait for a mate; looking at them each time would take quadratic time.
            if fresh < min(held, MAX_WAITING_CALLS // 4):
                continue
            contig, frontier = int(window.reads["contig"][-1]), int(window.reads["pos"][-1])
            calls, ends = (_take_whole(waiting, contig, frontier) for waiting in (waiting_calls, waiting_ends))
            held, fresh = len(waiting_calls[0]) + len(waiting_ends[0]), 0
            if held > MAX_WAITING_CALLS:
                raise InputError(
                    f"{self.lane.source.path}: the pairs that span {self.chroms[contig]}:{frontier + 1} hold over "
                    f"{MAX_WAITING_CALLS:,} reads and CpG calls, the limit. Subsample it with "
                    "`samtools view --subsample`."
                )
            yield from self._release(calls, ends, contig, frontier - molecules.MAX_MATE_DISTANCE - 1)
            if self.duplicates:
                self.duplicates.passed(contig, frontier)
        yield from self._release(gathered(waiting_calls), gathered(waiting_ends))

    def _release(self, calls: Rows, ends: Rows, current: int = -1, settled: int = 0) -> Iterator[FragmentCalls]:
        contig, fragment, pos, state = join_mates(calls, self.settings.min_base_quality, self._judge(ends))
        levels = state == (CONVERTED if self.lane.chemistry == "inverted" else KEPT)
        for part in runs(contig):
            chrom = self.chroms[number := int(contig[part.start])]
            done = settled if number == current else self.settings.genome.lengths[chrom]
            yield FragmentCalls(chrom, fragment[part], pos[part], levels[part], done)

    def _judge(self, ends: Rows) -> Ints:
        """Measure these whole fragments, and return the keys of those to drop."""
        fragments, tally, kit = join_reads(ends, self.edges), self.tally, self.settings.kit
        contig = fragments["contig"].astype(np.intp)
        found = self.duplicates.find(fragments) if self.duplicates else np.zeros(len(fragments), bool)
        distinct, nuclear = ~(found | fragments["flagged"]), self.lane.nuclear[contig]
        unconverted = distinct & fragments["unconverted"]
        for name, dropped in (("duplicate", found), ("unconverted", unconverted)):
            tally.removed[name] += int(fragments["reads"][dropped].sum())
            tally.seen[f"{name} fragments"] += int(np.count_nonzero(dropped & nuclear))
        tally.seen["distinct fragments"] += int(np.count_nonzero(distinct & nuclear))
        tally.seen["judged for conversion"] += int(
            np.count_nonzero(distinct & nuclear & self.drops_unconverted[contig])
        )
        self.copies.add((fragments["signature"] + self.shifts[contig])[nuclear])
        counted = distinct & ~unconverted
        tally.seen["counted fragments"] += int(np.count_nonzero(counted))
        sizes = fragments["size"][counted & nuclear]
        sizes = sizes[sizes > 0] + self.settings.clipped * (kit.clip_5p_r1 + kit.clip_5p_r2)
        tally.sizes += np.bincount(sizes.clip(max=LONGEST_FRAGMENT), minlength=len(tally.sizes))
        return fragments["key"][found | unconverted]


def _take_whole(waiting: list[Rows], contig: int, frontier: int) -> Rows:
    """Remove and return the rows of fragments that no further read can join."""
    rows = gathered(waiting)
    whole = (rows["due"] < frontier) | (rows["contig"] < contig)
    waiting[:] = [rows.compress(~whole)]
    return rows.compress(whole)
