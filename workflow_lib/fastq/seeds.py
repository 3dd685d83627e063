"""The sieve's kernels: look up three-letter seeds, then compare the sequence around each that is found.

C and T have one code wherever they could differ by methylation, so nothing here can see it.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.fastq.blocks import BASES, MAX_READ_LENGTH, PLUS, QUALITIES

SEED = 20
REACH = 70  # bases of the genome compared on each side of a seed
UNKNOWN = 3
CHANCE, RELATED, NEAR_IDENTICAL = range(3)
_MIN_SCORE, _MISMATCH, _DROP = 30, 2, 12
_WHOLE = 0.91  # the score per base of a near-identical read
_GOOD_QUALITY = 33 + 20
_C, _G = b"CG"
_SEED_MASK = np.uint64(4**SEED - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so different seeds have different hashes

# A strand's codes, and those of the strand that is complementary to it.
CODES = np.full((2, 256), UNKNOWN, np.uint8)
CODES[:, list(b"ACGTacgt")] = [[0, 2, 1, 2] * 2, [2, 1, 2, 0] * 2]

Codes = NDArray[np.uint8]


class SeedTable(NamedTuple):
    """Seeds in order of their hash, whose top bits pick a bucket."""

    text: Codes  # both strands of the padded markers, between runs of a code that matches nothing
    bits: NDArray[np.uint64]  # a Bloom filter, one word for each bucket
    starts: NDArray[np.int32]  # each bucket's first seed
    hashes: NDArray[np.uint64]
    positions: NDArray[np.int32]  # in `text`
    shared: NDArray[np.bool_]  # whether related sequence elsewhere has the seed too


def make_table(text: Codes, positions: NDArray[np.int32], shared: NDArray[np.bool_]) -> SeedTable:
    hashes = _hash_at(text, positions)
    order = np.argsort(hashes)
    bits, starts = _fill_buckets(hashes[order], max(len(hashes) // 3, 1 << 14))
    return SeedTable(text, bits, starts, hashes[order], positions[order], shared[order])


@njit(cache=True, inline="always")
def _bucket(hashed: np.uint64, buckets: int) -> np.uint64:
    return (hashed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@njit(cache=True, inline="always")
def _pattern(hashed: np.uint64) -> np.uint64:
    one, low = np.uint64(1), np.uint64(63)
    return one << (hashed >> np.uint64(28) & low) | one << (hashed >> np.uint64(34) & low)


@njit(cache=True)
def _hash_at(text: Codes, positions: NDArray[np.int32]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(positions), np.uint64)
    for row, position in enumerate(positions):
        for at in range(position, position + SEED):
            hashes[row] = hashes[row] << np.uint64(2) | text[at]
        hashes[row] *= _MIXER
    return hashes


@njit(cache=True)
def _fill_buckets(hashes: NDArray[np.uint64], buckets: int) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
    bits, starts = np.zeros(buckets, np.uint64), np.zeros(buckets + 1, np.int32)
    for hashed in hashes:
        bits[_bucket(hashed, buckets)] |= _pattern(hashed)
        starts[np.intp(_bucket(hashed, buckets)) + 1] += 1
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    return bits, starts


@njit(cache=True, nogil=True)
def _score(query: Codes, first: int, last: int, at: int, text: Codes, position: int) -> int:
    """The best ungapped alignment within `query[first:last]` around a seed."""
    total = SEED
    for step, start, room in ((-1, -1, at - first), (1, SEED, last - at - SEED)):
        score = best = 0
        for offset in range(start, start + step * room, step):
            score += 1 if query[np.uintp(at + offset)] == text[np.uintp(position + offset)] else -_MISMATCH
            best = max(best, score)
            if score <= best - _DROP:
                break
        total += best
    return total


@njit(cache=True, nogil=True)
def _insert_length(fastq: Codes, line: NDArray, complement: bool, adapter: Codes) -> int:
    """About how much of a read trimming will leave."""
    length = line[PLUS] - line[BASES] - 1
    shortfall = worst = 0
    for at in range(length - 1, -1, -1):
        shortfall += _GOOD_QUALITY - fastq[line[QUALITIES] + at]
        if shortfall < 0:
            break
        if shortfall > worst:
            worst, length = shortfall, at
    for at in range(length - 2):
        overlap, wrong, offset = min(len(adapter), length - at), 0, 0
        while offset < overlap and wrong <= overlap // 10:
            here = line[BASES] + at + offset
            # In three letters throughout, read 2's adapter would be found in every run of A.
            if fastq[here - 1] == _C if complement else fastq[here + 1] == _G:
                wrong += CODES[int(complement), fastq[here]] != CODES[int(complement), adapter[offset]]
            else:
                wrong += fastq[here] != adapter[offset]
            offset += 1
        if wrong <= overlap // 10:
            return at
    return length


@njit(cache=True, nogil=True)
def count_copies(table: SeedTable, query: Codes, first: int, last: int, copies: NDArray, enough: int) -> None:
    """Add to `copies[seed, likeness]` each seed that starts in `query[first:last]`, until it has `enough`."""
    text, bits, starts, hashes, positions, _ = table
    seed = np.uint64(0)
    for end in range(first, min(last + SEED - 1, len(query))):
        seed = seed * np.uint64(4) + query[np.uintp(end)]
        hashed, at = (seed & _SEED_MASK) * _MIXER, end - SEED + 1
        bucket, pattern = _bucket(hashed, len(bits)), _pattern(hashed)
        if bits[bucket] & pattern == pattern and at >= first:
            left, right = max(at - REACH, 0), min(at + SEED + REACH, len(query))
            for row in range(starts[bucket], starts[np.intp(bucket) + 1]):
                if hashes[row] == hashed and copies[row, 0] + copies[row, 1] + copies[row, 2] < enough:
                    before = _score(query, left, at + SEED, at, text, positions[row])
                    after = _score(query, at, right, at, text, positions[row])
                    # One side is enough: a read may end at the seed, as at the edge of a repeat.
                    whole = max(before, after) >= _WHOLE * (SEED + REACH)
                    copies[row, (before + after - SEED >= _MIN_SCORE) + whole] += 1


@njit(cache=True, nogil=True)
def mark_reads(
    table: SeedTable,
    fastq: Codes,
    lines: NDArray,
    passed: NDArray,
    complement: bool,
    stride: int,
    adapter: Codes,
    clip: int,
) -> None:
    """Set `passed` for the reads, or else their reverse complements, that resemble a marker.

    `adapter` is ASCII, and `clip` is how many of a read's bases the kit may have added.
    """
    text, bits, starts, hashes, positions, shared = table
    query, seeds = np.empty(MAX_READ_LENGTH, np.uint8), np.empty(MAX_READ_LENGTH, np.uint64)
    candidates = np.empty(MAX_READ_LENGTH, np.intp)
    codes, step = CODES[int(complement)], -1 if complement else 1
    for read in range(len(lines)):
        length = lines[read, PLUS] - lines[read, BASES] - 1
        origin = lines[read, PLUS] - 2 if complement else lines[read, BASES]
        seed, found, insert = np.uint64(0), 0, -1
        for offset in range(length):
            code = codes[fastq[np.uintp(origin + step * offset)]]
            seed = seed * np.uint64(4) + code
            query[np.uintp(offset)], seeds[np.uintp(offset)] = code, seed
        # One seed lies at the read's 5' end, which even the shortest fragment fills.
        at = (length - SEED) % stride if complement else 0
        while at <= length - SEED:
            hashed = (seeds[np.uintp(at + SEED - 1)] & _SEED_MASK) * _MIXER
            pattern = _pattern(hashed)
            # No branch here, so that the look-ups wait for memory side by side.
            candidates[np.uintp(found)] = at
            found += bits[_bucket(hashed, len(bits))] & pattern == pattern
            at += stride
        diagonal, score = -len(text), 0
        while found and not passed[read]:
            found -= 1
            at = candidates[found]
            hashed = (seeds[at + SEED - 1] & _SEED_MASK) * _MIXER
            bucket = np.intp(_bucket(hashed, len(bits)))
            for row in range(starts[bucket], starts[bucket + 1]):
                if hashes[row] != hashed:
                    continue
                if positions[row] - at != diagonal or score < _MIN_SCORE:
                    diagonal, score = positions[row] - at, _score(query, 0, length, at, text, positions[row])
                if score >= _MIN_SCORE and shared[row] and insert < 0:
                    insert = _insert_length(fastq, lines[read], complement, adapter)
                if score >= _MIN_SCORE and (
                    not shared[row] or score >= min(_WHOLE * (insert - clip), insert - clip - _DROP)
                ):
                    passed[read] = True
