"""Scans of the whole genome for the markers' seeds: how common each is, and which places resemble each bin of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from threading import Lock
from typing import TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.fastq.bitplanes import Planes, bases_at, count_ones, mismatches, strand_planes
from workflow_lib.fastq.seeds import BIN, EDITS, MATCH, SEED, SeedTable, find_seed, hash_at, likely_seeds
from workflow_lib.genome.fasta import Genome
from workflow_lib.logs import Progress

NEAREST = 8  # relatives that are noted for each bin, besides the near-identical ones
MOST_NEAR_IDENTICAL = 2000  # that are noted for each bin
# The scan tries fewer windows than a read can, and a read may be shorter, so places a little further off can pass too.
CLOSE, _MOST_CLOSE = EDITS + 4, 400
COMMON = 64  # copies, beyond which a seed is looked for less often
FARTHEST = 31  # distances are capped at this
_STRIDE, _COMMON_STRIDE = 4, 16
_SIDE = (2 * MATCH - SEED) // 2  # a window is a seed and two stretches of this length
_SIDE_MASK, _INNER_MASK = np.uint64(2**_SIDE - 1), np.uint64(2 ** (_SIDE // 2) - 1)
_RELATED = 18  # mismatches in _SIDE bases; unrelated converted DNA has 32, give or take 3.5
_BLOCK_BASES, _BATCH = 1 << 22, 1 << 14
_SHARES = 8  # of the genome, scanned apart; fixed, so that the threads do not change the result
_OVERLAP = 2 * MATCH + 16
Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Strand:
    """One converted strand of a stretch of the genome. Seeds that start from `first` to `last` are its to scan."""

    planes: Planes
    first: int
    last: int
    origin: int  # the place of its base 0, counting through all the contigs
    step: int  # -1 for the minus strand


@dataclass(frozen=True, eq=False)
class Relatives:
    """The places that resemble each bin, its own included; by bin, and then the nearest first."""

    bins: NDArray[np.int64]
    places: NDArray[np.int64]  # counting through all the contigs
    distances: NDArray[np.int64]  # the fewest mismatches in 2 * MATCH bases
    related: NDArray[np.int64]  # by bin: how many places there are, noted or not
    near_identical: NDArray[np.int64]  # by bin: how many have a distance of EDITS at most


def count_copies(genome: Genome, table: SeedTable, threads: int) -> NDArray[np.int64]:
    """About how often the genome has each of the table's seeds."""

    def tally(strands: Iterator[Strand]) -> NDArray[np.uint16]:
        counts = np.zeros(len(table.hashes), np.uint16)
        for strand in strands:
            _count(table, strand.planes, strand.first, strand.last, counts)
        return counts

    return _STRIDE * np.array(_scan(genome, tally, threads, "Counting repeats")).sum(0, np.int64)


def find_relatives(genome: Genome, table: SeedTable, common: NDArray[np.bool_], threads: int) -> Relatives:
    """`common` says which of the table's seeds have over COMMON copies."""
    total, lock = np.zeros((len(table.kinds), 2), np.int64), Lock()

    def find(strands: Iterator[Strand]) -> NDArray[np.int64]:
        tally = np.zeros((len(total), FARTHEST + 1), np.int32)
        cutoffs = np.full(len(total), FARTHEST + 1, np.uint8)
        noted = [np.zeros((0, 3), np.int64)]
        for strand in strands:
            noted.append(_find(table, common, strand.planes, strand.first, strand.last, tally, cutoffs))
            noted[-1][:, 1] = strand.origin + strand.step * (noted[-1][:, 1] + SEED // 2)
        with lock:
            total[:] += np.column_stack([tally.sum(axis=1), tally[:, : EDITS + 1].sum(axis=1)])
        found = np.concatenate(noted)
        found = found[found[:, 2] <= np.maximum(cutoffs[found[:, 0]], CLOSE)]
        # A place is noted again when a later seed shows it to be nearer.
        found = found[np.lexsort(found.T[::-1])]
        return found[(np.diff(found[:, :2], axis=0, prepend=-1) != 0).any(axis=1)]

    found = np.concatenate(_scan(genome, find, threads, "Finding the markers' relatives"))
    return Relatives(*found[np.lexsort(found.T[[1, 2, 0]])].T, *total.T)


def _scan(genome: Genome, job: Callable[[Iterator[Strand]], Found], threads: int, task: str) -> list[Found]:
    """Run `job` on each share of the genome."""
    blocks = [(chrom, start) for chrom, length in genome.lengths.items() for start in range(0, length, _BLOCK_BASES)]
    progress, done = Progress(task, len(blocks)), count(1)

    def strands(share: int) -> Iterator[Strand]:
        for chrom, start in blocks[share::_SHARES]:
            bases = genome.sequence(chrom, start - _OVERLAP, start + _BLOCK_BASES + _OVERLAP)
            before = min(start, _OVERLAP)
            after = max(len(bases) - before - _BLOCK_BASES, 0)
            origin, end = genome.offsets[chrom] + start - before, len(bases) - SEED + 1
            yield Strand(strand_planes(bases, False), before, min(len(bases) - after, end), origin, 1)
            yield Strand(strand_planes(bases, True), after, min(len(bases) - before, end), origin + len(bases) - 1, -1)
            progress.update(next(done))

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(job, map(strands, range(min(_SHARES, len(blocks))))))


@njit(cache=True, nogil=True)
def _likely_places(bits: Planes, planes: Planes, first: int, last: int) -> NDArray[np.intp]:
    seeds = np.empty((last - first + _STRIDE - 1) // _STRIDE, np.uint64)
    for number in range(len(seeds)):
        seeds[number] = hash_at(planes, first + number * _STRIDE)
    return first + likely_seeds(bits, seeds, len(seeds)) * _STRIDE


@njit(cache=True, nogil=True)
def _count(table: SeedTable, planes: Planes, first: int, last: int, counts: NDArray[np.uint16]) -> None:
    _, bits, starts, hashes, _, _, _ = table
    for start in range(first, last, _BATCH):
        for at in _likely_places(bits, planes, start, min(start + _BATCH, last)):
            seed = find_seed(starts, hashes, hash_at(planes, at))
            if seed >= 0:
                counts[seed] += counts[seed] < 60_000


@njit(cache=True, nogil=True)
def _find(
    table: SeedTable, common: NDArray, planes: Planes, first: int, last: int, tally: NDArray, cutoffs: NDArray
) -> NDArray[np.int64]:
    """Rows of bin, position and distance. `tally` counts each bin's places by distance; those past `cutoffs` are too
    far to be among its NEAREST."""
    text, bits, starts, hashes, rows, positions, _ = table
    noted = [(0, 0, 0)]
    latest = np.full((len(tally), 2), -2 * _OVERLAP, np.int64)  # each bin's last place, and its distance
    for start in range(first, last, _BATCH):
        for at in _likely_places(bits, planes, start, min(start + _BATCH, last)):
            seed = find_seed(starts, hashes, hash_at(planes, at))
            if seed < 0 or (common[seed] and (at - first) % _COMMON_STRIDE):
                continue
            far_left, left = bases_at(planes, at - 2 * _SIDE), bases_at(planes, at - _SIDE)
            right, far_right = bases_at(planes, at + SEED), bases_at(planes, at + SEED + _SIDE)
            for row in range(rows[seed], rows[seed + 1]):
                position = int(positions[row])
                before = mismatches(left, text, position - _SIDE) & _SIDE_MASK
                after = mismatches(right, text, position + SEED) & _SIDE_MASK
                b, c, own = count_ones(before), count_ones(after), position // BIN
                # A bin with a common seed is known to be a repeat, so its far relatives need not be counted.
                if common[seed] and min(b, c) >= cutoffs[own]:
                    continue
                a = count_ones(mismatches(far_left, text, position - 2 * _SIDE) & _SIDE_MASK)
                d = count_ones(mismatches(far_right, text, position + SEED + _SIDE) & _SIDE_MASK)
                distance = min(a + b, b + c, c + d, FARTHEST)
                inner = count_ones(before >> np.uint64(_SIDE // 2)) + count_ones(after & _INNER_MASK)
                if min(b, c, inner) > _RELATED or (common[seed] and distance >= cutoffs[own]):
                    continue
                if at - latest[own, 0] >= _OVERLAP:
                    latest[own, 0] = at
                elif distance < latest[own, 1]:
                    tally[own, latest[own, 1]] -= 1
                else:
                    continue
                latest[own, 1] = distance
                tally[own, distance] += 1
                if distance < cutoffs[own]:
                    cutoffs[own] = _cutoff(tally[own])
                    noted.append((own, latest[own, 0], distance))
    return np.array(noted)[1:]


@njit(cache=True, nogil=True)
def _cutoff(tally: NDArray[np.int32]) -> int:
    """The least distance that is no longer worth noting."""
    distance, total = 0, tally[0]
    while total < NEAREST and distance < FARTHEST:
        distance += 1
        total += tally[distance]
    if tally[: CLOSE + 1].sum() <= _MOST_CLOSE:
        return max(distance + (total < NEAREST), CLOSE + 1)
    return max(distance, (EDITS + 1) * (tally[: EDITS + 1].sum() <= MOST_NEAR_IDENTICAL))
