"""wgbstools' .pat: chromosome, 1-based number of a fragment's first CpG, its pattern, and how often it was seen."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.fragments import Fragments
from workflow_lib.calls.numbering import Numbering, numberings
from workflow_lib.calls.numbering_check import RowsSeen
from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import pairs_inside, ranges
from workflow_lib.io.columns import Head, read_chunks, read_head
from workflow_lib.io.signatures import refuse_other_kind

if TYPE_CHECKING:
    import pandas as pd

MAX_COPIES = 10_000_000
MAX_CPGS = 2**31
_UNCALLED, _UNMETHYLATED, _METHYLATED, _INVALID = range(4)
_CALL = np.full(256, _INVALID, np.uint8)
_CALL[list(b".TCH")] = _UNCALLED, _UNMETHYLATED, _METHYLATED, _METHYLATED  # H is 5hmC, which bisulfite reads as C
_SAME_FASTA = "Give the FASTA that wgbstools was set up with."
_Markers = Mapping[str, tuple[NDArray, ...]]  # by chromosome: their rows among the regions, their starts and their ends

log = logging.getLogger(__name__)


class Misnumbered(InputError):
    """The rows do not bear out the numbering that was tried."""


@dataclass(frozen=True, eq=False)
class _Patterns:
    """Fragments on one chromosome."""

    chrom: str
    first: NDArray[np.int64]  # among the chromosome's CpGs, from 0; without a genome, as in the file
    length: NDArray[np.int64]
    copies: NDArray[np.int64]
    calls: NDArray[np.uint8]  # the patterns, end to end


def is_pat(head: Head) -> bool:
    fields = head.fields
    return len(fields) >= 4 and bool(re.fullmatch(r"\d+ [CTH.]+ \d+", " ".join(fields[1:4])))


def pat_rows(head: Head, numbering: Numbering) -> Iterator[Rows]:
    """Counts per CpG; a CpG can come more than once. They hold only if the last is reached without Misnumbered."""
    positions = lru_cache(1)(numbering.positions)
    for part in _verified(head, numbering):
        lowest = part.first.min()
        site, copies = ranges(part.first - lowest, part.length), np.repeat(part.copies, part.length)
        meth, depth = (np.bincount(site, copies * (part.calls >= call)) for call in (_METHYLATED, _UNMETHYLATED))
        covered = np.flatnonzero(depth)
        yield Rows.of(part.chrom, positions(part.chrom)[covered + lowest], BOTH, meth[covered], depth[covered])


def read_pat(path: StrPath, genome: Genome | None, regions: "pd.DataFrame") -> Fragments:
    """Cut fragments to the CpGs whose C lies in each region.

    Without a genome, the regions need wgbstools' numbers themselves, as `startCpG` and `endCpG`.
    """
    refuse_other_kind(path, "a .pat file", "pat")
    head = read_head(path)
    if not is_pat(head):
        raise InputError(f"{path} starts with {' '.join(head.fields)[:80]!r}, so it is no .pat file. Check the path.")
    if genome is None:
        markers = _markers(regions, ["startCpG", "endCpG"], contig_key)
        return _cut_all(_patterns(head, _by_markers(markers)), markers)
    markers = _markers(regions, ["start", "end"], genome.resolve)

    def cut(numbering: Numbering) -> Fragments:
        numbered = {
            chrom: (rows, *np.searchsorted(np.maximum.accumulate(numbering.positions(chrom)), bounds))
            for chrom, (rows, *bounds) in markers.items()
            if chrom in numbering.chroms
        }
        return _cut_all(_verified(head, numbering), numbered)

    *others, last = numberings(genome)
    for numbering in others:
        with suppress(Misnumbered):
            return cut(numbering)
    return cut(last)


def _markers(regions: "pd.DataFrame", columns: list[str], resolve: Callable[[str], str | None]) -> _Markers:
    chroms = np.array([resolve(str(name)) or "" for name in regions["chrom"]])
    bounds = regions[columns].to_numpy(np.int64).T
    return {chrom: (np.flatnonzero(chroms == chrom), *bounds[:, chroms == chrom]) for chrom in set(chroms) - {""}}


def _cut_all(patterns: Iterator[_Patterns], markers: _Markers) -> Fragments:
    parts: list[Fragments] = []
    for part in patterns:
        if part.chrom in markers:
            parts.append(_cut(part, *markers[part.chrom]))
        if len(parts) > 100:
            parts = [Fragments.pool(parts)]
    return Fragments.pool(parts)


def _cut(part: _Patterns, rows: NDArray, start: NDArray, end: NDArray) -> Fragments:
    marker, fragment = pairs_inside(start - part.length.max() + 1, end, part.first)
    offset, first, length = (
        (np.cumsum(part.length) - part.length)[fragment],
        part.first[fragment],
        part.length[fragment],
    )
    left, right = (offset + np.clip(edge[marker] - first, 0, length) for edge in (start, end))
    called, meth = (np.append(0, np.cumsum(part.calls >= call)) for call in (_UNMETHYLATED, _METHYLATED))
    return Fragments.tally(rows[marker], called[right] - called[left], meth[right] - meth[left], part.copies[fragment])


def _verified(head: Head, numbering: Numbering) -> Iterator[_Patterns]:
    """The rows, without calls at CpGs of unknown place. Raises Misnumbered, at the latest after the last.

    Genomes of one build differ most on chrY and chrM, which may also have few rows, so those
    wait for a verdict of their own.
    """
    genome, known = numbering.genome, lru_cache(1)(lambda chrom: numbering.positions(chrom) >= 0)
    main, late = RowsSeen(numbering), RowsSeen(numbering)
    waiting: list[_Patterns] = []
    late_fits = True

    def span(name: str) -> _Span:
        numbers = numbering.chroms.get(chrom := genome.resolve(name) or "", range(0))
        if genome.build and contig_key(name) in ("y", "m"):
            return _Span(chrom, range(MAX_CPGS), numbers.start + 1, "has no CpG number in column 2. Correct the row.")
        problem = (
            f"lies outside the CpGs that the genome has on {name} ({numbers.start + 1} to {numbers.stop}), so the "
            f"file is on another build, or was numbered with other masking. {_SAME_FASTA}"
        )
        return _Span(chrom, numbers, numbers.start + 1, problem)

    for part in _patterns(head, span):
        is_late = contig_key(part.chrom) in ("y", "m", "")
        low, high = part.first.min(), (part.first + part.length).max()
        if is_late and (low < 0 or high > len(numbering.chroms.get(part.chrom, ()))):
            late_fits = False
            continue
        (late if is_late else main).add(part.chrom, part.first, part.length, part.copies, known(part.chrom))
        if not known(part.chrom)[low:high].all():
            part.calls[~known(part.chrom)[ranges(part.first, part.length)]] = _UNCALLED
        if is_late:
            waiting.append(part)
        else:
            yield part
    late_fits = late_fits and late.bear_out(near_ends=False)
    # With the genome's own numbering as the only one, chrY and chrM also vouch for all that comes before them.
    vouched = late and late_fits and not (main and genome.build)
    if not (vouched or (main and main.bear_out(near_ends=True))):
        raise Misnumbered(
            f"{head.path}: its CpG numbers cannot be verified on this genome. Its rows neither reach the chromosomes' "
            "ends nor fit the distances between the genome's CpGs, so it is on another build, was numbered with other "
            f"masking, or has too few rows. {_SAME_FASTA} If this is it, give the whole .pat file, or its .beta file."
        )
    numbering.announce(head.path)
    if late_fits:
        yield from waiting
    else:
        log.warning("%s: chrY and chrM are left out, since their CpG numbers cannot be verified.", head.path)


@dataclass(frozen=True)
class _Span:
    """What is known of the numbers of one chromosome's CpGs."""

    chrom: str
    numbers: range  # those that it may have, from 0
    origin: int  # the number that `_Patterns.first` calls 0
    problem: str  # of a row outside them


def _by_markers(markers: _Markers) -> Callable[[str], _Span]:
    """A chromosome's numbers end before the next one's markers begin, which tells builds apart."""
    spans = {chrom: (int(start.min()), int(end.max())) for chrom, (_, start, end) in markers.items()}

    def numbering(name: str) -> _Span:
        first, stop = spans.get(chrom := contig_key(name), (0, MAX_CPGS))
        before = max((end for _, end in spans.values() if end <= first), default=1)
        after = min((start for start, _ in spans.values() if start >= stop), default=MAX_CPGS)
        problem = (
            f"is on {name}, but has a CpG number that the atlas gives to another chromosome. The file and the atlas "
            "are on different builds, or the file was numbered on a masked genome. Use the atlas for the file's build, "
            "or give the genome that wgbstools was set up with."
        )
        return _Span(chrom, range(before - 1, after - 1), 0, problem)

    return numbering


def _patterns(head: Head, numbering: Callable[[str], _Span]) -> Iterator[_Patterns]:
    for chunk in read_chunks(head, contig=0, numbers=[1, 3], words=[2], ragged=True):
        number, copies, patterns = chunk.numbers[1], chunk.numbers[3], chunk.words[2]
        all_calls = _CALL[np.frombuffer(b"".join(patterns.distinct), np.uint8)]
        lengths = np.fromiter(map(len, patterns.distinct), np.int64)
        offset, length = (np.cumsum(lengths) - lengths)[patterns.codes], lengths[patterns.codes]
        bad = (number != np.rint(number)) | (copies != np.rint(copies)) | (copies > MAX_COPIES)
        chunk.refuse(bad, "has no CpG number in column 2 or no count in column 4. Correct the row.")
        for name, rows in chunk.contigs:
            own = numbering(name)
            bad[rows] = (number[rows] <= own.numbers.start) | (number[rows] > own.numbers.stop - length[rows] + 1)
            try:
                chunk.refuse(bad, own.problem)
            except InputError as error:
                raise Misnumbered(str(error)) from None
            calls = all_calls[ranges(offset[rows], length[rows])]
            if calls.max() == _INVALID:
                bad[rows] = np.maximum.reduceat(calls, np.cumsum(length[rows]) - length[rows]) == _INVALID
                chunk.refuse(bad, "has a pattern with letters other than C, T, H and '.'. Correct the row.")
            first = number[rows].astype(np.int64) - own.origin
            yield _Patterns(own.chrom, first, length[rows], copies[rows].astype(np.int64), calls)
