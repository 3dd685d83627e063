"""Long reads' MM and ML tags, written into their bases as bisulfite would have."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.caller.records import REVERSE, A, Bytes, C, G, N, Reads, T, base_at, unsigned

CONFIDENCE = 2 / 3  # a call needs this probability, one way or the other
_NO_CALL = -1
_ZERO, _NINE = b"09"


def convert(data: Bytes, reads: Reads) -> NDArray[np.bool_]:
    """Change `data` in place. Returns which reads had tags for 5mC that fit their bases."""
    done = np.zeros(len(reads), bool)
    _convert(data, reads, np.empty(reads["length"].max(initial=0), np.int64), done)
    return done


@njit(cache=True, nogil=True)
def _convert(data: Bytes, reads: Reads, room: NDArray[np.int64], done: NDArray[np.bool_]) -> None:
    for number in range(len(reads)):
        read = reads[number]
        seq, length, reverse = read["seq"], read["length"], read["flag"] & REVERSE > 0
        # The tags count along the whole read, so clipping after they were written shifts them all.
        if read["mm"] == 0 or (read["mn"] != length if read["mn"] else read["hard_clipped"] > 0):
            continue
        cytosine, thymine = (G, A) if reverse else (C, T)
        cytosines = 0
        for index in range(length):
            cytosines += base_at(data, seq, index) == cytosine
        chances = room[:cytosines]
        if not _read_chances(data, read["mm"], read["ml"], chances):
            continue
        done[number], seen = True, 0
        for index in range(length):
            base = base_at(data, seq, index)
            if base == cytosine:
                chance = chances[cytosines - 1 - seen if reverse else seen]
                seen += 1
                if chance >= 256 * CONFIDENCE:
                    continue
                base = thymine if 0 <= chance < 256 * (1 - CONFIDENCE) else N
            elif base == thymine:  # a variant or an error, not an unmethylated cytosine
                base = N
            shift = 4 - 4 * (index & 1)
            data[seq + (index >> 1)] = data[seq + (index >> 1)] & (0xF0 >> shift) | base << shift


@njit(cache=True)
def _read_chances(data: Bytes, at: int, ml: int, chances: NDArray[np.int64]) -> bool:
    """Give each cytosine of the read, as sequenced, its chance in 256 of being 5mC or 5hmC."""
    for index in range(len(chances)):
        chances[index] = _NO_CALL
    values, used = unsigned(data, ml, 4) if ml else 0, 0
    found = complete = False
    while data[at] and data[at + 1]:
        on_cytosine = data[at] == ord("C") and data[at + 1] == ord("+")
        at += 2
        codes = at
        while data[at] >= ord("A") or _ZERO <= data[at] <= _NINE:
            at += 1
        # Letters are a modification each; digits are one ChEBI number.
        n_codes = at - codes if data[codes] > _NINE else 1
        for code in range(codes, at):
            if on_cytosine and (data[code] == ord("m") or data[code] == ord("C")):
                # Unless "?" says otherwise, the bases left out are unmodified.
                found, complete = True, data[at] != ord("?")
        if data[at] == ord("?") or data[at] == ord("."):
            at += 1
        index = -1
        while data[at] == ord(","):
            at, skipped = at + 1, 0
            while _ZERO <= data[at] <= _NINE:
                at, skipped = at + 1, min(10 * skipped + int(data[at]) - _ZERO, 1 << 31)
            index += skipped + 1
            if (on_cytosine and index >= len(chances)) or (ml and used + n_codes > values):
                return False
            for code in range(n_codes):
                letter = data[codes + code]
                if on_cytosine and (letter == ord("m") or letter == ord("h") or letter == ord("C")):
                    chances[index] = max(chances[index], 0) + (data[ml + 4 + used + code] if ml else 255)
            used += n_codes
        if data[at] == ord(";"):
            at += 1
        elif data[at]:
            return False
    if complete:
        for index in range(len(chances)):
            chances[index] = max(chances[index], 0)
    return found and (not ml or used == values)
