"""What reads show at the genome's cytosines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.caller.records import DUPLICATE, READ2, REVERSE, TOP, A, Bytes, C, G, N, Reads, T, base_at, unsigned
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import off_line, on_line, runs

Ints = NDArray[np.int64]
Rows = NDArray[np.void]

WINDOW = 1 << 23  # bases of the genome held at a time, plus those under one run of reads
MAX_GAP = 2000  # between reads whose bases are fetched together
KEPT, CONVERTED = 0, 1  # any other base is 2 + its code
NON_CPG, CPG = 0, 1
MIN_UNCONVERTED = 3  # cytosines outside CpGs; fewer could be variants or errors
# Mates' keys differ in the last bit only. `due` is where the later mate starts.
_PLACE = [("key", "i8"), ("contig", "i4"), ("due", "i4")]
# `cycle` counts from the read's 5' end and `tail` from its 3' end, up to LAST_CYCLE.
CALL = np.dtype([*_PLACE, ("pos", "i4"), ("state", "u1"), ("quality", "u1"), ("cycle", "u1"), ("tail", "u1")])
LAST_CYCLE = 255
# What a read says about its molecule. `five` is where its 5' end would lie without clipping.
END = np.dtype(
    [
        *_PLACE,
        *((name, "i4") for name in ("five", "mate_pos", "barcode")),
        ("flag", "u2"),
        ("strand", "u1"),
        ("unconverted", "?"),
    ]
)
_CODES = bytes({65: A, 67: C, 71: G, 84: T}.get(letter, N) for letter in range(256))
# By strand and base. Code 0 is "=", the genome's own base.
_STATE = np.tile(np.arange(2, 18, dtype=np.uint8), (2, 1))
_STATE[0, [0, C, T]] = _STATE[1, [0, G, A]] = [KEPT, KEPT, CONVERTED]


@dataclass(frozen=True, eq=False)
class Window:
    """Consecutive reads, on any number of contigs, with the genome under them and one base beyond."""

    reads: Reads
    bases: Bytes  # in BAM's codes
    origins: Ints  # for each read: position p of its contig is bases[p - origin]


def windows(reads: Reads, chroms: Sequence[str | None], genome: Genome) -> Iterator[Window]:
    """Split sorted reads. `chroms` gives the genome's name for each of the file's contigs."""
    if not len(reads):
        return
    starts = on_line(reads["contig"], reads["pos"]) - 1
    reach = np.maximum.accumulate(on_line(reads["contig"], reads["end"])) + 1
    first = np.flatnonzero(np.append(True, starts[1:] > reach[:-1] + MAX_GAP))
    bounds = np.append(first, len(reads))
    (contig, start), size = off_line(starts[first]), reach[bounds[1:] - 1] - starts[first]
    offset = np.cumsum(size) - size
    for part in runs(offset // WINDOW):
        names = (str(chroms[number]) for number in contig[part].tolist())
        text = genome.stretches(zip(names, start[part].tolist(), (start + size)[part].tolist(), strict=True))
        origins = np.repeat(start[part] - offset[part] + offset[part.start], np.diff(bounds)[part])
        bases = np.frombuffer(text.translate(_CODES), np.uint8)
        yield Window(reads[bounds[part.start] : bounds[part.stop]], bases, origins)


@njit(cache=True)
def _matches(data: Bytes, read: np.void, blocks: Ints) -> tuple[int, int, int]:
    """Fill rows of (first base, its position, length) for M, = and X; return their number, and the hard clips."""
    count = index = left = right = 0
    pos = int(read["pos"])
    for operation in range(read["operations"]):
        code = unsigned(data, read["cigar"] + 4 * operation, 4)
        kind, length = code & 15, code >> 4
        if kind == 0 or kind == 7 or kind == 8:
            blocks[count, 0], blocks[count, 1], blocks[count, 2] = index, pos, length
            count, index, pos = count + 1, index + length, pos + length
        elif kind == 1 or kind == 4:
            index += length
        elif kind == 2 or kind == 3:
            pos += length
        elif kind == 5 and index == 0:
            left += length
        elif kind == 5:
            right += length
    return count, left, right


def _room_for_matches(reads: Reads) -> Ints:
    return np.empty((reads["operations"].max(), 3), np.int64)


def compare(data: Bytes, window: Window) -> tuple[Ints, Ints]:
    """Count each read's cytosines by [read, strand, context, state], and its A and T bases by [read, differs]."""
    count = len(window.reads)
    cytosines, others = np.zeros((count, 2, 2, 2), np.int64), np.zeros((count, 2), np.int64)
    _compare(data, window.reads, window.bases, window.origins, _room_for_matches(window.reads), cytosines, others)
    return cytosines, others


@njit(cache=True, nogil=True)
def _compare(
    data: Bytes, reads: Reads, bases: Bytes, origins: Ints, blocks: Ints, cytosines: Ints, others: Ints
) -> None:
    for number in range(len(reads)):
        read, origin = reads[number], origins[number]
        for block in range(_matches(data, read, blocks)[0]):
            for step in range(blocks[block, 2]):
                at = blocks[block, 1] - origin + step
                base = base_at(data, read["seq"], blocks[block, 0] + step)
                if bases[at] == C or bases[at] == G:
                    strand = int(bases[at] == G)
                    if _STATE[strand, base] <= CONVERTED:
                        context = int(bases[at + 1 - 2 * strand] == C + G - bases[at])
                        cytosines[number, strand, context, _STATE[strand, base]] += 1
                elif bases[at] != N and base != N:
                    others[number, int(base != 0 and base != bases[at])] += 1


def read_calls(
    data: Bytes, window: Window, keys: Ints, due: Ints, masks: Ints, min_quality: int, mbias: Ints, non_cpg: Ints
) -> tuple[Rows, Rows]:
    """Every unmasked base on a CpG of the read's strand, as CALL rows, and an END row for each read.

    Quality is judged later, with the mate's. Reads that are flagged as duplicates give no calls. A mate's `masks` are
    those at its 5' end, its 3' end and its mate's 5' end. Adds to `mbias` [mate, cycle, state], before masking, and
    to `non_cpg` [state].
    """
    reads = window.reads
    calls, ends = np.empty(reads["length"].sum(), CALL), np.empty(len(reads), END)
    room = _room_for_matches(reads), np.empty(reads["length"].max(), np.int64)
    genome = window.bases, window.origins
    count = _read_calls(data, reads, *genome, keys, due, masks, min_quality, *room, calls, ends, mbias, non_cpg)
    return gathered([calls[:count]]), ends


def gathered(parts: Sequence[Rows]) -> Rows:
    """The rows in one new array. Copied as bytes, since NumPy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


@njit(cache=True)
def _is_unconverted(kept: int, seen: int, kept_cy: int, seen_cy: int) -> bool:
    """From a read's cytosines outside CpGs, and those of them in CC or CT.

    Neurons and stem cells methylate CA, and hardly CC or CT, whereas a failed conversion spares all alike.
    """
    if kept < MIN_UNCONVERTED:
        return False
    return (kept_cy >= 2 and 2 * kept_cy >= seen_cy) or (kept == seen and kept > MIN_UNCONVERTED)


@njit(cache=True, nogil=True)
def _read_calls(
    data: Bytes,
    reads: Reads,
    bases: Bytes,
    origins: Ints,
    keys: Ints,
    due: Ints,
    masks: Ints,
    min_quality: int,
    blocks: Ints,
    steps: Ints,
    calls: Rows,
    ends: Rows,
    mbias: Ints,
    non_cpg: Ints,
) -> int:
    count = 0
    for number in range(len(reads)):
        read, origin = reads[number], origins[number]
        n_blocks, left, right = _matches(data, read, blocks)
        strand, mate, reverse = read["strand"], int(read["flag"] & READ2 > 0), read["flag"] & REVERSE > 0
        end = ends[number]
        end["key"], end["contig"], end["due"], end["five"] = keys[number], read["contig"], due[number], read["pos"]
        end["mate_pos"], end["barcode"], end["flag"] = read["mate_pos"], read["barcode"], read["flag"]
        end["strand"], end["unconverted"] = strand, False
        if n_blocks == 0:
            continue
        target, partner, adenine, beside = (C, G, A, 1) if strand == TOP else (G, C, T, -1)
        seq, length = int(read["seq"]), int(read["length"])
        qualities = seq + (length + 1) // 2
        # The 5' mask counts cycles, clipped or not. The 3' mask counts from the last aligned base, before any adapter.
        head, last = blocks[0, 0], blocks[n_blocks - 1, 0] + blocks[n_blocks - 1, 2]
        if reverse:
            low, high = head + masks[mate, 1], length + right - masks[mate, 0]
            end["five"] = read["end"] + length + right - last - 1
        else:
            low, high = masks[mate, 0] - left, last - masks[mate, 1]
            end["five"] = read["pos"] - head - left
        if masks[mate, 2] and due[number] >= 0:
            if reverse:
                low = max(low, head + read["mate_pos"] + masks[mate, 2] - read["pos"])
            else:
                stop = read["pos"] + read["insert"] if read["insert"] > 0 else read["mate_pos"] + length
                high = min(high, last + stop - masks[mate, 2] - read["end"])
        if read["flag"] & DUPLICATE:
            continue

        kept = seen = kept_cy = seen_cy = 0
        for block in range(n_blocks):
            first, start = blocks[block, 0], blocks[block, 1] - origin
            # Listing the cytosines first avoids a branch that no processor can predict.
            found = 0
            for step in range(blocks[block, 2]):
                steps[np.uint64(found)] = step
                found += bases[np.uint64(start + step)] == target
            for hit in range(found):
                index, at = first + steps[hit], start + steps[hit]
                state, quality = _STATE[strand, base_at(data, seq, index)], data[np.uint64(qualities + index)]
                inside, good = (low <= index) & (index < high), quality >= min_quality
                following = bases[np.uint64(at + beside)]
                if following != partner:
                    counts, stays = inside & good & (state <= CONVERTED), inside & good & (state == KEPT)
                    seen, kept = seen + counts, kept + stays
                    seen_cy += counts & (following != adenine)
                    kept_cy += stays & (following != adenine)
                    continue
                cycle = length + right - 1 - index if reverse else left + index
                if good and state <= CONVERTED and cycle < mbias.shape[1]:
                    mbias[mate, cycle, state] += 1
                if inside:
                    call = calls[count]
                    call["key"], call["due"], call["pos"] = keys[number], due[number], origin + at - strand
                    call["contig"], call["state"], call["quality"] = read["contig"], state, quality
                    call["cycle"] = min(cycle, LAST_CYCLE)
                    call["tail"] = min(index - head if reverse else last - 1 - index, LAST_CYCLE)
                    count += 1
        end["unconverted"] = _is_unconverted(kept, seen, kept_cy, seen_cy)
        non_cpg[KEPT] += kept
        non_cpg[CONVERTED] += seen - kept
    return count


def join_mates(calls: Rows, min_quality: int, dropped: Ints) -> NDArray[np.int32]:
    """One call per fragment and CpG, contig by contig, as the rows contig, fragment, position and state.

    A fragment goes by the row of its first call. `dropped` holds the even keys of fragments to leave out.
    """
    starts = np.flatnonzero(np.r_[True, (np.diff(calls["key"]) != 0) | (np.diff(calls["pos"]) <= 0)][: len(calls)])
    order = np.argsort(keys := calls["key"][starts])
    if len(dropped):
        dropped, keys = np.sort(dropped), keys[order] & ~1
        order = order[dropped.take(np.searchsorted(dropped, keys), mode="clip") != keys]
    order = order[np.argsort(calls["contig"][starts[order]], kind="stable")]
    joined = np.empty((4, len(calls)), np.int32)
    count = _join(calls, starts[order], np.append(starts[1:], len(calls))[order], min_quality, joined)
    return joined[:, :count]


@njit(cache=True, nogil=True)
def _join(calls: Rows, starts: Ints, ends: Ints, min_quality: int, joined: NDArray[np.int32]) -> int:
    count = read = 0
    while read < len(starts):
        a, a_end, b, b_end = starts[read], ends[read], 0, 0
        fragment, read = a, read + 1
        if read < len(starts) and calls[starts[read]]["key"] == calls[a]["key"] ^ 1:
            b, b_end = starts[read], ends[read]
            read += 1
        while a < a_end or b < b_end:
            take_a = b == b_end or (a < a_end and calls[a]["pos"] <= calls[b]["pos"])
            take_b = a == a_end or (b < b_end and calls[b]["pos"] <= calls[a]["pos"])
            best = a if take_a and not (take_b and calls[b]["quality"] > calls[a]["quality"]) else b
            quality, tied = int(calls[best]["quality"]), False
            if take_a and take_b:
                # Agreement earns a fifth more; in a dispute the better base keeps only its lead.
                if calls[a]["state"] == calls[b]["state"]:
                    quality += quality // 5
                else:
                    quality -= calls[a + b - best]["quality"]
                    tied = quality == 0
            if quality >= min_quality and not tied and calls[best]["state"] <= CONVERTED:
                joined[0, count], joined[1, count] = calls[best]["contig"], fragment
                joined[2, count], joined[3, count] = calls[best]["pos"], calls[best]["state"]
                count += 1
            a, b = a + take_a, b + take_b
    return count
