"""The sieve's kernels: look up a read's three-letter seeds, then compare the sequence around each that is found."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.fastq.bitplanes import (
    Planes,
    bases_at,
    count_ones,
    empty_planes,
    mismatches,
    pack,
    reverse_bits,
    trailing_zeros,
)
from workflow_lib.fastq.blocks import BASES, PLUS, QUALITIES

SEED = 24
BIN = 64  # bases of the markers that are judged together
# A read passes if it matches for about this many bases; in a repeat, for twice as many with up to EDITS differences.
MATCH, EDITS = 64, 4
_SHORTEST, _LONGEST_GAP, _DENSER, _BATCH = 28, 8, 48, 128
UNIQUE, RELATED, REPEAT = range(3)  # a bin has no relative in the genome, a few, or too many to be all decoys
_UNIQUE_MATCH = 38  # enough where there is no relative
_SLACK = 36  # bases of a short read that need not match, outside repeats
_AHEAD = np.uint64(2**12 - 1)  # this many bases match beyond a gap, or nearly all of a seed
_GOOD_QUALITY = 33 + 20
_SEED_MASK = np.uint64(2**SEED - 1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so different seeds have different hashes
_A, _C, _G, _T = b"ACGT"
_UPPER = 0xDF  # masks a letter's case
Rows = NDArray[np.int32]


class SeedTable(NamedTuple):
    """Distinct seeds in order of their hash, whose top bits pick a bucket."""

    text: Planes  # both converted strands of the padded markers
    bits: NDArray[np.uint64]  # a Bloom filter, one word for each bucket
    starts: Rows  # each bucket's first seed
    hashes: NDArray[np.uint64]
    rows: Rows  # each seed's first place in `positions`
    positions: Rows  # in `text`
    kinds: NDArray[np.uint8]  # UNIQUE, RELATED or REPEAT, for each BIN of `text`


def make_table(text: Planes, positions: Rows, kinds: NDArray[np.uint8]) -> SeedTable:
    hashes = _hashes(text, positions)
    order = np.argsort(hashes)
    hashes = hashes[order]
    rows = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])[: len(hashes)]).astype(np.int32)
    bits, starts = _fill_buckets(hashes[rows], max(len(rows) // 4, 1 << 14))
    return SeedTable(text, bits, starts, hashes[rows], np.append(rows, np.int32(len(order))), positions[order], kinds)


@njit(cache=True, nogil=True, forceinline=True)
def hash_at(planes: Planes, position: int) -> np.uint64:
    a, g = bases_at(planes, position)
    return ((a & _SEED_MASK) << np.uint64(SEED) | g & _SEED_MASK) * _MIXER


@njit(cache=True, nogil=True, forceinline=True)
def _bucket(hashed: np.uint64, buckets: int) -> np.uint64:
    return (hashed >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)


@njit(cache=True, nogil=True, forceinline=True)
def _pattern(hashed: np.uint64) -> np.uint64:
    one, low = np.uint64(1), np.uint64(63)
    first, second, third = hashed >> np.uint64(24), hashed >> np.uint64(30), hashed >> np.uint64(36)
    return one << (first & low) | one << (second & low) | one << (third & low)


@njit(cache=True, nogil=True)
def likely_seeds(bits: Planes, hashes: NDArray[np.uint64], count: int) -> NDArray[np.intp]:
    """Which of the first hashes pass the Bloom filter. With no branch, the look-ups wait for memory together."""
    likely = np.empty(count, np.bool_)
    for number in range(count):
        pattern = _pattern(hashes[number])
        likely[number] = bits[_bucket(hashes[number], len(bits))] & pattern == pattern
    return np.flatnonzero(likely)


@njit(cache=True, nogil=True, forceinline=True)
def find_seed(starts: Rows, hashes: NDArray[np.uint64], hashed: np.uint64) -> int:
    """Its number in the table, or -1."""
    bucket = np.intp(_bucket(hashed, len(starts) - 1))
    seed, end = np.intp(starts[bucket]), starts[bucket + 1]
    while seed < end and hashes[seed] != hashed:
        seed += 1
    return int(seed) if seed < end else -1


@njit(cache=True)
def _hashes(text: Planes, positions: Rows) -> NDArray[np.uint64]:
    hashes = np.empty(len(positions), np.uint64)
    for row, position in enumerate(positions):
        hashes[row] = hash_at(text, position)
    return hashes


@njit(cache=True)
def _fill_buckets(hashes: NDArray[np.uint64], buckets: int) -> tuple[NDArray[np.uint64], Rows]:
    bits, starts = np.zeros(buckets, np.uint64), np.zeros(buckets + 1, np.int32)
    for hashed in hashes:
        bits[_bucket(hashed, buckets)] |= _pattern(hashed)
        starts[np.intp(_bucket(hashed, buckets)) + 1] += 1
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    return bits, starts


@njit(cache=True, nogil=True, forceinline=True)
def _outwards(read: Planes, at: int, text: Planes, position: int, step: int) -> np.uint64:
    """Mismatches from these two places on, to the right or to the left, the nearest in the lowest bit."""
    back = 64 if step < 0 else 0
    wrong = mismatches(bases_at(read, at - back), text, position - back)
    return reverse_bits(wrong) if step < 0 else wrong


@njit(cache=True, nogil=True)
def _extend(read: Planes, at: int, text: Planes, position: int, step: int, room: int, reach: NDArray[np.intp]) -> None:
    """`reach[n]` becomes how many bases of the read match, going outwards, with n mismatches or short gaps."""
    done = edits = 0
    while edits <= EDITS and done < room:
        wrong = _outwards(read, at + step * done, text, position + step * done, step)
        if not wrong & np.uint64(1):
            done += trailing_zeros(wrong)
            continue
        reach[edits], edits, skip = done, edits + 1, 1
        # After a gap most bases differ.
        if count_ones(wrong & _SEED_MASK) >= SEED // 3:
            skip = -1 if wrong & np.uint64(0b1110) else 1  # it may be a variant just before the gap
            for trial in range(2 * _LONGEST_GAP):
                inserted, deleted = (trial // 2 + 1, 0) if trial % 2 else (0, trial // 2 + 1)
                beyond = _outwards(read, at + step * (done + inserted), text, position + step * (done + deleted), step)
                if not beyond & _AHEAD or count_ones(beyond & _SEED_MASK) <= 3:
                    position, skip = position + step * (deleted - inserted), inserted
                    break
            if skip < 0:
                break
        done += skip
    reach[edits:] = min(done, room)


@njit(cache=True, nogil=True)
def _insert_length(fastq: NDArray[np.uint8], line: NDArray, complement: bool, adapter: NDArray[np.uint8]) -> int:
    """About how much of a read trimming will leave."""
    length = line[PLUS] - line[BASES] - 1
    shortfall = worst = 0
    for at in range(length - 1, -1, -1):
        shortfall += _GOOD_QUALITY - fastq[line[QUALITIES] + at]
        if shortfall < 0:
            break
        if shortfall > worst:
            worst, length = shortfall, at
    methylated, converted = (_G, _A) if complement else (_C, _T)
    for at in range(length - 2):
        overlap, wrong, offset = min(len(adapter), length - at), 0, 0
        while offset < overlap and wrong <= overlap // 10:
            here = line[BASES] + at + offset
            base, wanted = fastq[here] & _UPPER, adapter[offset]
            # Blind to conversion at CpGs alone: elsewhere too, read 2's adapter would be found in every run of A.
            at_cpg = fastq[here - 1] & _UPPER == _C if complement else fastq[here + 1] & _UPPER == _G
            alike = at_cpg and base in (methylated, converted) and wanted in (methylated, converted)
            wrong += base != wanted and not alike
            offset += 1
        if wrong <= overlap // 10:
            return at
    return length


@njit(cache=True, nogil=True)
def _requirement(usable: int, kind: int) -> tuple[int, int]:
    """How long a read's match must be, and how many mismatches or gaps it may have."""
    if kind == REPEAT:
        needed = max(min(2 * MATCH, usable - 2), _SHORTEST)
        return needed, (EDITS * needed + MATCH) // (2 * MATCH)
    if kind == RELATED and usable - _SLACK >= MATCH:
        return MATCH + 1, 3
    return max(min(usable - _SLACK, _UNIQUE_MATCH if kind == UNIQUE else MATCH), _SHORTEST), 2


@njit(cache=True, nogil=True)
def mark_reads(
    table: SeedTable,
    fastq: NDArray[np.uint8],
    lines: NDArray,
    passed: NDArray,
    complement: bool,
    stride: int,
    adapter: NDArray[np.uint8],
    clip: int,
) -> None:
    """Set `passed` for the reads, or else their reverse complements, that resemble a marker.

    `adapter` is ASCII, and `clip` is how many of a read's bases the kit may have added.
    """
    text, bits, starts, hashes, rows, positions, kinds = table
    slot = (lines[:, PLUS] - lines[:, BASES]).max() // 64 * 64 + 64
    # Reads are looked up a batch at a time, each in a slot of `reads`.
    reads, left, right = empty_planes(_BATCH * slot), np.empty(EDITS + 1, np.intp), np.empty(EDITS + 1, np.intp)
    seeds, places = np.empty(_BATCH * slot, np.uint64), np.empty(_BATCH * slot, np.intp)
    for first in range(0, len(lines), _BATCH):
        count = 0
        for number in range(first, min(first + _BATCH, len(lines))):
            origin, length = (number - first) * slot, int(lines[number, PLUS] - lines[number, BASES] - 1)
            pack(fastq, int(lines[number, BASES]), length, complement, reads, origin)
            # From the 5' end, which even the shortest fragment fills. That has few seeds, so they lie closer there.
            offset, last = 0, -1 if passed[number] else length - SEED
            while offset <= last:
                places[np.uintp(count)] = origin + (last - offset if complement else offset)
                count, offset = count + 1, offset + (stride // 2 if offset < _DENSER else stride)
        for index in range(count):
            seeds[index] = hash_at(reads, places[index])
        measured = insert = -1
        for index in likely_seeds(bits, seeds, count):
            number, at = first + places[index] // slot, places[index] % slot
            seed = -1 if passed[number] else find_seed(starts, hashes, seeds[index])
            if seed < 0:
                continue
            length = int(lines[number, PLUS] - lines[number, BASES] - 1)
            for row in range(rows[seed], rows[seed + 1]):
                position = int(positions[row])
                # A run of T or N matches the blank beyond the text's ends, so a match must stop there.
                ahead = min(length - at, len(kinds) * BIN - position) - SEED
                _extend(reads, places[index], text, position, -1, min(at, position), left)
                _extend(reads, places[index] + SEED, text, position + SEED, 1, ahead, right)
                strict, matched = kinds[position // BIN] == REPEAT, left[EDITS] + SEED + right[EDITS]
                # A short match may be all that trimming leaves. In a repeat, it must then start at the 5' end.
                unmatched = length - at - SEED - right[EDITS] if complement else at - left[EDITS]
                if measured != number and (unmatched <= clip + 2 or (not strict and matched >= _SHORTEST + EDITS)):
                    measured, insert = number, _insert_length(fastq, lines[number], complement, adapter)
                usable = (insert if measured == number else length) - clip
                needed, allowed = _requirement(usable, kinds[position // BIN])
                for edits in range(allowed + 1):
                    passed[number] |= left[edits] + SEED + right[allowed - edits] >= needed
