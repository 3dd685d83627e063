"""Whether a .pat file's rows bear out a numbering. They carry no position, so under a wrong one they look just as well.

Masking shifts every later number, so the file's last rows vouch for all that come before them.
"""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.calls.numbering import Numbering, cpg_index
from workflow_lib.genome.fasta import Genome

MAX_SLACK = 20_000  # CpGs; the numberings of the human builds and their analysis sets differ by more
SHIFTS = 1000  # to either side, so a wrong numbering comes first among them once in 2,001 times
LAST_ROWS = 1000
_SPREAD, _STRAY = 0.15, 1e-3  # the lengths' logistic scale, as a share of their median; the chance of any odd row
_LONGEST = 1 << 12  # CpGs of one row that are looked at
_MASK, _WINDOW = b"N" * 10, 1 << 22


class RowsSeen:
    """How far the rows reach on each chromosome, and the last distinct ones with their copies."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self._reach: dict[str, tuple[int, int]] = {}
        self._last: dict[str, tuple[NDArray, NDArray]] = {}

    def add(self, chrom: str, first: NDArray, length: NDArray, copies: NDArray, known: NDArray[np.bool_]) -> None:
        """`first` counts from the start of the chromosome's numbers; `known` says which of those have a position."""
        low, high = self._reach.get(chrom, (2**31, 0))
        self._reach[chrom] = min(low, int(first.min())), max(high, int((first + length).max()))
        more = np.minimum(length, _LONGEST) - 1
        rows = np.flatnonzero(known[first] & known[first + more])[-10 * LAST_ROWS :]
        keys, counts = self._last.get(chrom, (first[:0], copies[:0]))
        keys, same = np.unique(np.append(keys, first[rows] * _LONGEST + more[rows]), return_inverse=True)
        self._last[chrom] = keys[-LAST_ROWS:], np.bincount(same, np.append(counts, copies[rows]))[-LAST_ROWS:]

    def __bool__(self) -> bool:
        return bool(self._reach)

    def bear_out(self, *, near_ends: bool) -> bool:
        """With `near_ends`, on a human build, it is enough that rows come near chromosomes' starts and ends."""
        if not self:
            return True
        chroms = self._numbering.chroms
        final = max(self._reach, key=lambda chrom: chroms[chrom].start + self._reach[chrom][1])
        stop = self._reach[final][1]
        if self._numbering.genome.build:
            cut = max((doubt for doubt in self._numbering.doubts if doubt < chroms[final].start + stop), default=0)
        elif (masked := _after_last_mask(self._numbering.genome, final, stop)) is None:
            return True  # a sequence that is not masked has no other numbering
        else:
            cut = masked
        if near_ends and self._numbering.genome.build:
            before = [low for chrom, (low, _) in self._reach.items() if chroms[chrom].start > cut]
            after = [len(chroms[chrom]) - high for chrom, (_, high) in self._reach.items() if chroms[chrom].stop > cut]
            if before and max(min(before), min(after)) <= MAX_SLACK:
                return True
        return stop == len(chroms[final]) or self._are_fragments(cut)

    def _are_fragments(self, cut: int) -> bool:
        """Whether the rows from number `cut` on fit one fragment length better than under any shift of the numbers."""
        misfit, left = np.zeros(2 * SHIFTS + 1), LAST_ROWS
        for chrom in sorted(self._last, key=lambda chrom: -self._numbering.chroms[chrom].start):
            keys, copies = self._last[chrom]
            first, more = np.divmod(keys, _LONGEST)
            rows = np.flatnonzero(first + self._numbering.chroms[chrom].start >= cut)[-left:]
            if left and len(rows):
                known = (positions := self._numbering.positions(chrom)) >= 0
                misfit += _surprise(positions[known], np.cumsum(known)[first[rows]] - 1, more[rows]) @ copies[rows]
                left -= len(rows)
        return bool((misfit <= misfit[SHIFTS]).sum() == 1)


def _surprise(cpgs: NDArray[np.int32], first: NDArray[np.int64], more: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each shift and row, minus the log chance that a fragment with its first CpG has its last.

    A fragment starts anywhere after the CpG that it just misses, and its length is logistic about the rows' median.
    Shifts wrap around the chromosome's ends.
    """
    gaps = np.diff(cpgs, prepend=-2)
    if len(gaps) <= 2 * SHIFTS:  # on chrM, say, a shift would come full circle and fit as well as none
        gaps = np.append(gaps, np.random.default_rng(0).choice(gaps, 2 * SHIFTS))
    lowest = first.min() - SHIFTS - 1
    line = np.cumsum(gaps.take(np.arange(lowest, (first + more).max() + SHIFTS + 2), mode="wrap"), dtype=np.int64)
    misfit = []
    for shifts in np.array_split(np.arange(-SHIFTS, SHIFTS + 1), 8):
        start = first - lowest + shifts[:, None]
        before, left, right, after = (line[at] for at in (start - 1, start, start + more, start + more + 1))
        length = np.median(np.sqrt((right - left + 2.0) * (after - before + 2.0)), axis=1, keepdims=True)
        to_first, to_last, to_next = (_reaching(end - left, end - before, length) for end in (left, right, after))
        misfit.append(-np.log((to_last - to_next) / to_first + _STRAY))
    return np.concatenate(misfit)


def _reaching(near: NDArray, far: NDArray, length: NDArray) -> NDArray[np.float64]:
    """In proportion to the fragments that start between `near` and `far` bases before a place, and reach it."""
    most, least = (np.log1p(np.exp((1 - distance / length) / _SPREAD)) for distance in (near, far))
    return most - least


def _after_last_mask(genome: Genome, chrom: str, stop: int) -> int | None:
    """The number of the CpG that follows the last run of N before a chromosome's `stop`th CpG."""
    index = cpg_index(genome)
    for name in list(index)[list(index).index(chrom) :: -1]:
        end = int(genome.cpgs(name)[stop - 1]) if name == chrom else genome.lengths[name]
        for start in range(end - _WINDOW, -_WINDOW, -_WINDOW):
            window = genome.sequence(name, start, min(start + _WINDOW + len(_MASK), end)).tobytes()
            if (at := window.rfind(_MASK)) >= 0:
                return index[name].start + int(np.searchsorted(genome.cpgs(name), max(start, 0) + at))
    return None
