"""wgbstools' .pat: chromosome, 1-based number of a fragment's first CpG, its pattern, and how often it was seen."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.beta import cpg_index
from workflow_lib.calls.fragments import Fragments
from workflow_lib.calls.rows import BOTH, Rows
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import pairs_inside, ranges
from workflow_lib.io.columns import Head, read_chunks, read_head

if TYPE_CHECKING:
    import pandas as pd

MAX_COPIES = 10_000_000
MAX_CPGS = 2**31
_UNCALLED, _UNMETHYLATED, _METHYLATED, _INVALID = range(4)
_CALL = np.full(256, _INVALID, np.uint8)
_CALL[list(b".TCH")] = _UNCALLED, _UNMETHYLATED, _METHYLATED, _METHYLATED  # H is 5hmC, which bisulfite reads as C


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


def pat_rows(head: Head, genome: Genome) -> Iterator[Rows]:
    """Counts per CpG; a CpG can come more than once."""
    cpgs = lru_cache(1)(genome.cpgs)
    for part in _patterns(head, _by_genome(genome)):
        lowest = part.first.min()
        site, copies = ranges(part.first - lowest, part.length), np.repeat(part.copies, part.length)
        meth, depth = (np.bincount(site, copies * (part.calls >= call)) for call in (_METHYLATED, _UNMETHYLATED))
        covered = np.flatnonzero(depth)
        yield Rows.of(part.chrom, cpgs(part.chrom)[covered + lowest], BOTH, meth[covered], depth[covered])


def read_pat(path: StrPath, genome: Genome | None, regions: "pd.DataFrame") -> Fragments:
    """Cut fragments to the CpGs whose C lies in each region. `genome` must be the one that wgbstools numbered.

    Without it, the regions need wgbstools' numbers themselves, as `startCpG` and `endCpG`.
    """
    head = read_head(path)
    if not is_pat(head):
        raise InputError(f"{path} starts with {' '.join(head.fields)[:80]!r}, so it is no .pat file. Check the path.")
    resolve = genome.resolve if genome else contig_key
    chroms = np.array([resolve(str(name)) or "" for name in regions["chrom"]])
    bounds = regions[["start", "end"] if genome else ["startCpG", "endCpG"]].to_numpy(np.int64).T
    markers = {}
    for chrom in set(chroms) - {""}:
        rows = np.flatnonzero(chroms == chrom)
        markers[chrom] = rows, *(np.searchsorted(genome.cpgs(chrom), bounds[:, rows]) if genome else bounds[:, rows])
    parts: list[Fragments] = []
    for part in _patterns(head, _by_genome(genome) if genome else _by_markers(markers)):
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


@dataclass(frozen=True)
class _Numbering:
    """What is known of the numbers of one chromosome's CpGs."""

    chrom: str
    numbers: range  # those that it may have, from 0
    origin: int  # the number that `_Patterns.first` calls 0
    problem: str  # of a row outside them


def _by_genome(genome: Genome) -> Callable[[str], _Numbering]:
    index = cpg_index(genome)

    def numbering(name: str) -> _Numbering:
        numbers = index.get(chrom := genome.resolve(name) or "", range(0))
        problem = (
            f"lies outside the CpGs that the genome has on {name} ({numbers.start + 1} to {numbers.stop}), so the "
            "file is on another build. Give the FASTA that wgbstools used: masking changes the numbers too."
        )
        return _Numbering(chrom, numbers, numbers.start + 1, problem)

    return numbering


def _by_markers(markers: Mapping[str, tuple[NDArray, ...]]) -> Callable[[str], _Numbering]:
    """A chromosome's numbers end before the next one's markers begin, which tells builds apart."""
    spans = {chrom: (int(start.min()), int(end.max())) for chrom, (_, start, end) in markers.items()}

    def numbering(name: str) -> _Numbering:
        first, stop = spans.get(chrom := contig_key(name), (0, MAX_CPGS))
        before = max((end for _, end in spans.values() if end <= first), default=1)
        after = min((start for start, _ in spans.values() if start >= stop), default=MAX_CPGS)
        problem = (
            f"is on {name}, but has a CpG number that the atlas gives to another chromosome. The file and the atlas "
            "are on different builds. Use the atlas for the file's build."
        )
        return _Numbering(chrom, range(before - 1, after - 1), 0, problem)

    return numbering


def _patterns(head: Head, numbering: Callable[[str], _Numbering]) -> Iterator[_Patterns]:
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
            chunk.refuse(bad, own.problem)
            calls = all_calls[ranges(offset[rows], length[rows])]
            if calls.max() == _INVALID:
                bad[rows] = np.maximum.reduceat(calls, np.cumsum(length[rows]) - length[rows]) == _INVALID
                chunk.refuse(bad, "has a pattern with letters other than C, T, H and '.'. Correct the row.")
            first = number[rows].astype(np.int64) - own.origin
            yield _Patterns(own.chrom, first, length[rows], copies[rows].astype(np.int64), calls)
