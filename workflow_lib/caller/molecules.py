"""Reads, joined into the fragments that they came from."""

import numpy as np
from numba import njit

from workflow_lib.caller.cytosines import Ints, Rows
from workflow_lib.caller.records import DUPLICATE, PAIRED, READ2, REVERSE, Reads
from workflow_lib.genome.overlap import on_line

MAX_MATE_DISTANCE = 10_000  # mates that start further apart are two fragments, so that nothing waits for long
HASH_BITS = 27  # which leaves a signature room for a genome of 68 Gb
FRAGMENT = np.dtype(
    [
        ("key", "i8"),  # the even one of its reads' keys
        # Equal for copies of a molecule: where it starts in the genome, then a hash of its ends, strand and barcode.
        ("signature", "i8"),
        ("contig", "i4"),
        ("due", "i4"),
        ("size", "i4"),  # 0 unless both mates are usable
        ("reads", "u1"),
        ("flagged", "?"),
        ("unconverted", "?"),  # either mate is
    ],
    align=True,
)


def pair_keys(reads: Reads, serial: int) -> tuple[Ints, Ints]:
    """Each read's key and the position by which its fragment is whole."""
    pos, mate_pos = reads["pos"].astype(np.int64), reads["mate_pos"].astype(np.int64)
    paired = (reads["flag"] & PAIRED > 0) & (reads["contig"] == reads["mate_contig"])
    paired &= np.abs(pos - mate_pos) <= MAX_MATE_DISTANCE
    # The position tells apart pairs that share a name, as in merged runs.
    place = on_line(reads["contig"], np.minimum(pos, mate_pos))
    pair = (reads["name"] ^ place * 0x2545F4914F6CDD1D) * 2 + (reads["flag"] & READ2 > 0)
    alone = 2 * np.arange(serial, serial + len(reads)) + (reads["flag"] & READ2 > 0)
    return np.where(paired, pair, alone), np.where(paired, np.maximum(pos, mate_pos), -1)


def contig_edges(lengths: tuple[int, ...]) -> Ints:
    """Where each contig starts if all are laid end to end, and where the last one ends."""
    return np.cumsum([0, *lengths])


def join_reads(ends: Rows, edges: Ints) -> Rows:
    """FRAGMENT rows from END rows, in the order of their keys."""
    fragments = np.empty(len(ends), FRAGMENT)
    return fragments[: _join_reads(ends, np.argsort(ends["key"]), edges, fragments)]


@njit(cache=True, nogil=True)
def _join_reads(ends: Rows, order: Ints, edges: Ints, fragments: Rows) -> int:
    count = at = 0
    while at < len(order):
        one = two = ends[order[at]]
        paired = at + 1 < len(order) and ends[order[at + 1]]["key"] == one["key"] ^ 1
        if paired:
            two = ends[order[at + 1]]
        start, stop = np.int64(min(one["five"], two["five"])), np.int64(max(one["five"], two["five"]))
        fragment, contig = fragments[count], one["contig"]
        fragment["key"], fragment["contig"], fragment["due"] = one["key"] & ~1, contig, one["due"]
        fragment["size"], fragment["reads"] = paired * (stop - start + 1), 1 + paired
        fragment["flagged"] = (one["flag"] | two["flag"]) & DUPLICATE > 0
        fragment["unconverted"] = one["unconverted"] or two["unconverted"]

        # A single read has only its 5' end to go by, since its copies may be trimmed to other lengths.
        far = stop if paired else int(one["mate_pos"]) * (one["flag"] & PAIRED)
        facing = 2 if paired else int(one["flag"] & REVERSE > 0)
        mixed = np.int64(0)
        for value in (start, far, 2 * facing + int(one["strand"]), int(one["barcode"]) + int(two["barcode"])):
            mixed = (mixed ^ mixed >> 29 ^ value) * 0x2545F4914F6CDD1D
        place = min(edges[contig] + max(start, 0), edges[contig + 1] - 1)
        fragment["signature"] = place << HASH_BITS | mixed >> 64 - HASH_BITS & (1 << HASH_BITS) - 1
        count, at = count + 1, at + 1 + paired
    return count
