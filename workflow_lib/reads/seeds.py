"""The sieve's kernels: look up three-letter seeds, then compare the sequence around each that is found.

C and T have one code throughout, so nothing here can see methylation.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.reads.fastq_blocks import BASES, MAX_READ_LENGTH, PLUS

SEED = 20
REACH = 100  # bases compared on each side of a seed
UNKNOWN = 3
CHANCE, RELATED, NEAR_IDENTICAL = range(3)
_MIN_SCORE, _MISMATCH, _DROP = 30, 2, 12
_BASES_PER_MISMATCH = 33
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
    needs: NDArray[np.uint8]  # the likeness at which a read passes


def make_table(text: Codes, positions: NDArray[np.int32], needs: NDArray[np.uint8]) -> SeedTable:
    hashes = _hash_at(text, positions)
    order = np.argsort(hashes)
    bits, starts = _fill_buckets(hashes[order], max(len(hashes) // 3, 1 << 14))
    return SeedTable(text, bits, starts, hashes[order], positions[order], needs[order])


@njit(inline="always")
def _bucket(hashed: np.uint64, buckets: int) -> np.uint64:
    return (hashed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@njit(inline="always")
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
def _extend(query: Codes, at: int, text: Codes, position: int, step: int, room: int) -> tuple[int, int]:
    """The best score of an ungapped extension, and its mismatches."""
    score = best = mismatches = best_mismatches = 0
    for offset in range(min(room, REACH)):
        wrong = query[np.uintp(at + step * offset)] != text[np.uintp(position + step * offset)]
        mismatches += wrong
        score += 1 - (1 + _MISMATCH) * wrong
        if score > best:
            best, best_mismatches = score, mismatches
        elif score <= best - _DROP:
            break
    return best, best_mismatches


@njit(cache=True, nogil=True)
def _likeness(query: Codes, length: int, at: int, text: Codes, position: int) -> int:
    """An adapter or an indel ends the comparison, and counts for nothing against the read."""
    left, wrong_left = _extend(query, at - 1, text, position - 1, -1, at)
    right, wrong_right = _extend(query, at + SEED, text, position + SEED, 1, length - at - SEED)
    score, wrong = SEED + left + right, wrong_left + wrong_right
    if score < _MIN_SCORE:
        return CHANCE
    return NEAR_IDENTICAL if wrong <= 1 + (score + (1 + _MISMATCH) * wrong) // _BASES_PER_MISMATCH else RELATED


@njit(cache=True, nogil=True)
def count_copies(table: SeedTable, query: Codes, first: int, last: int, copies: NDArray, enough: int) -> None:
    """Add to `copies[seed, likeness]` each seed that starts in `query[first:last]`, until it has `enough`."""
    text, bits, starts, hashes, positions, _ = table
    seed = np.uint64(0)
    for end in range(first, min(last + SEED - 1, len(query))):
        seed = seed << np.uint64(2) | query[np.uintp(end)]
        hashed = (seed & _SEED_MASK) * _MIXER
        bucket, pattern = _bucket(hashed, len(bits)), _pattern(hashed)
        if bits[bucket] & pattern == pattern and end - SEED + 1 >= first:
            for row in range(starts[bucket], starts[np.intp(bucket) + 1]):
                if hashes[row] == hashed and copies[row, 0] + copies[row, 1] + copies[row, 2] < enough:
                    copies[row, _likeness(query, len(query), end - SEED + 1, text, positions[row])] += 1


@njit(cache=True, nogil=True)
def mark_reads(table: SeedTable, fastq: Codes, lines: NDArray, complement: bool, stride: int, passed: NDArray) -> None:
    """Set `passed` for the reads, or else their reverse complements, that resemble a marker."""
    text, bits, starts, hashes, positions, needs = table
    query, seeds = np.empty(MAX_READ_LENGTH, np.uint8), np.empty(MAX_READ_LENGTH, np.uint64)
    codes, step = CODES[int(complement)], -1 if complement else 1
    for read in range(len(lines)):
        length = lines[read, PLUS] - lines[read, BASES] - 1
        origin = lines[read, PLUS] - 2 if complement else lines[read, BASES]
        seed = np.uint64(0)
        for offset in range(length):
            code = codes[fastq[np.uintp(origin + step * offset)]]
            seed = seed * np.uint64(4) + code
            query[np.uintp(offset)], seeds[np.uintp(offset)] = code, seed
        # The first seed lies at the read's 5' end, which even the shortest fragment fills.
        for at in range((length - SEED) % stride if complement else 0, length - SEED + 1, stride):
            hashed = (seeds[np.uintp(at + SEED - 1)] & _SEED_MASK) * _MIXER
            bucket, pattern = _bucket(hashed, len(bits)), _pattern(hashed)
            if bits[bucket] & pattern == pattern and not passed[read]:
                for row in range(starts[bucket], starts[np.intp(bucket) + 1]):
                    if hashes[row] == hashed and _likeness(query, length, at, text, positions[row]) >= needs[row]:
                        passed[read] = True
