"""From markers and a genome to the sieve, and to the places whose reads it cannot tell from the markers'."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.fastq.bitplanes import strand_planes
from workflow_lib.fastq.relatives import (
    CLOSE,
    COMMON,
    MOST_NEAR_IDENTICAL,
    NEAREST,
    Relatives,
    count_copies,
    find_relatives,
)
from workflow_lib.fastq.seeds import BIN, EDITS, RELATED, REPEAT, SEED, UNIQUE, SeedTable, make_table
from workflow_lib.genome.contigs import spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import Coverage
from workflow_lib.genome.regions import Regions

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)
Flags = NDArray[np.bool_]
Places = NDArray[np.int64]  # counting through all the contigs

MAX_PADDED_BASES = 50_000_000
NEAR = 80  # padding for a read that only just touches a marker
FAR = 400  # padding for a mate, which has to vouch for a read inside a repeat
DECOY_PADDING = 250
DECOY_BASES = 110_000_000  # with the markers, an index of this many can be built in 4 GB
SPIKE_IN_BASES = 3000  # of each control DNA are sieved like a marker, for the conversion rate
LEAK = 0.002  # the share of the genome whose reads may pass for being near-identical to a marker
# How many of a bin's nearest relatives, and of its near-identical copies, are decoys: the first within both limits.
_ALLOWANCES = (
    *((NEAREST, most) for most in (MOST_NEAR_IDENTICAL, 1000, 500, 250)),
    *((4, 250), (4, 120), (3, 120), (3, 60), (3, 30)),
)
_ALWAYS_AFFORDABLE = 250  # near-identical copies, whatever they leak
_COPIES = (32, 256, 2048)  # seeds with up to this many are admitted in turn, where rarer ones are scarce
_MOST_IN_MARKERS = 64
_WINDOW, _ENOUGH_SEEDS = 50, 45  # on each side of a base, and in both together
_LONGEST_TANDEM_UNIT = 6
_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)


@dataclass(frozen=True, eq=False)
class Design:
    sieve: SeedTable
    decoys: Places  # each is DECOY_PADDING from its ends
    unsafe: Flags  # by marker: over a third of it has too many near-identical copies for decoys, or no seed in reach


def design_sieve(genome: Genome, markers: "pd.DataFrame", threads: int = 1) -> Design:
    """A read passes if it matches a marker for MATCH bases, or twice as many in a repeat.

    So it comes from the marker, from one of a few relatives, or from a near-identical copy; all are decoys, as are the
    nearest other relatives, which set a read's mapping quality. Where there are too many such copies, no seed is used,
    and a read passes only with a mate outside.
    """
    bases, places, inside = _padded_markers(genome, markers)
    bases = np.append(bases, _COMPLEMENT[bases[::-1]])
    known, tandem = _plain_seeds(bases)
    places, inside = np.append(places, places[::-1]), np.append(inside, inside[::-1])
    # An N gets the bits of both A and G, and so matches no read.
    as_a, as_g = (np.where(bases == ord("N"), np.uint8(letter), bases) for letter in b"AG")
    text = strand_planes(as_a, False) | strand_planes(as_g, False)
    near, no_kinds = _window_sums(inside, NEAR, NEAR) > 0, np.zeros(len(inside) // BIN, np.uint8)

    table = make_table(text, _positions(known & ~tandem), no_kinds)
    repeats = np.diff(table.rows)
    copies, in_markers = np.full(len(inside), np.iinfo(np.int32).max, np.int32), np.zeros(len(inside), bool)
    copies[table.positions] = np.repeat(count_copies(genome, table, threads), repeats)
    in_markers[table.positions] = np.repeat(repeats > _MOST_IN_MARKERS, repeats)
    common = known & (copies > COMMON)
    # The flanks' repeats are never seeds, so their many copies need no search.
    table = make_table(text, _positions(known & ~tandem & (near | ~common)), no_kinds)
    relatives = find_relatives(genome, table, common[table.positions[table.rows[:-1]]], threads)

    near_bins = near.reshape(-1, BIN).max(axis=1)
    decoys, nearest, most = _choose_decoys(relatives, near_bins, sum(genome.lengths.values()))
    in_repeat = _window_sums((relatives.related > nearest) | common.reshape(-1, BIN).any(axis=1), 1, 2) > 0
    crowded = (relatives.near_identical > most).repeat(BIN)
    allowed = ~crowded & ~in_markers & (near | ~in_repeat.repeat(BIN))
    usable = allowed & (copies <= _COPIES[0])
    for limit in _COPIES[1:]:
        usable |= allowed & (copies <= limit) & _scarce(usable)
    blind = inside & _scarce(usable)
    usable &= near | (_window_sums(blind, FAR, FAR) > 0)
    log.info(f"In {blind[inside].mean():.2%} of the markers' bases, repeats let a read pass only with its mate.")
    unreached = known & (_window_sums(usable, FAR, FAR) == 0)
    unsafe = _share_inside(genome, markers, np.sort(places[(crowded | unreached) & inside])) > 2 / 3  # of two strands
    kinds = np.select([in_repeat, relatives.related > 1], [REPEAT, RELATED], UNIQUE).astype(np.uint8)
    return Design(make_table(text, _positions(usable), kinds), decoys, unsafe)


def marker_places(genome: Genome, markers: "pd.DataFrame") -> tuple[Places, Places]:
    """Each marker's start and end, cut to its contig. Both are 0 if it is not on the genome."""
    starts, ends = np.zeros((2, len(markers)), np.int64)
    for chrom, (rows, first, last) in Regions(markers, genome).intervals.items():
        starts[rows], ends[rows] = genome.offsets[chrom] + np.minimum([first, last], genome.lengths[chrom])
    return starts, ends


def sieved_places(genome: Genome, markers: "pd.DataFrame") -> tuple[Places, Places]:
    """The markers that lie on the genome, and the start of each control DNA."""
    starts, ends = marker_places(genome, markers)
    if not (ends > starts).any():
        raise InputError("every marker lies beyond the end of its contig. Use markers that were made for this genome.")
    controls = [(genome.offsets[c], min(n, SPIKE_IN_BASES)) for c, n in genome.lengths.items() if spike_in(c)]
    first, size = np.array(controls, np.int64).reshape(-1, 2).T
    return np.append(starts[ends > starts], first), np.append(ends[ends > starts], first + size)


def _padded_markers(genome: Genome, markers: "pd.DataFrame") -> tuple[NDArray[np.uint8], Places, Flags]:
    """The merged stretches end to end, with Ns between them, in whole bins; their places; which are inside a marker."""
    starts, ends = sieved_places(genome, markers)
    stretches = genome.merged(starts, ends, FAR)
    if sum(end - start for _, start, end in stretches) > MAX_PADDED_BASES:
        raise InputError(
            f"the padded markers cover over {MAX_PADDED_BASES / 1e6:.0f} Mb, so a sieve would save little. "
            "Set `scope: genome`, or use fewer markers."
        )
    bases, places = [], []
    for chrom, start, end in stretches:
        gaps = (BIN // 2, BIN // 2 + (start - end) % BIN)
        bases.append(np.pad(genome.sequence(chrom, start, end), gaps, constant_values=ord("N")))
        places.append(np.pad(genome.offsets[chrom] + np.arange(start, end), gaps, constant_values=-1))
    at = np.concatenate(places)
    return np.concatenate(bases), at, Coverage(starts, ends).count(at, at + 1) > 0


def _plain_seeds(bases: NDArray[np.uint8]) -> tuple[Flags, Flags]:
    """Which seeds have no N, and which are one short unit over and over."""
    text = np.where(bases == ord("C"), np.uint8(ord("T")), bases)
    tandem = np.zeros(len(text), bool)
    for unit in range(1, _LONGEST_TANDEM_UNIT + 1):
        tandem |= _window_sums(text != np.roll(text, -unit), 0, SEED - unit) == 0
    return _window_sums(~np.isin(text, list(b"AGT")), 0, SEED) == 0, tandem


def _choose_decoys(relatives: Relatives, near_bins: Flags, genome_bases: int) -> tuple[Places, int, int]:
    """The decoys, and how many nearest relatives and near-identical copies a bin may have among them."""
    bins, marker_bases = relatives.bins, BIN * near_bins.sum() // 2
    rank = np.arange(len(bins)) - np.searchsorted(bins, bins)

    def covered(wanted: Flags, width: int) -> int:
        return np.diff(np.unique(relatives.places[wanted])).clip(max=width).sum()

    for nearest, most in _ALLOWANCES:
        copies = (relatives.distances <= EDITS) & (near_bins & (relatives.near_identical <= most))[bins]
        # The more near-identical copies a bin has, the more lie just beyond them. It is one of its own.
        beyond = nearest * (relatives.near_identical - 1) * near_bins * (relatives.near_identical <= most)
        close = (relatives.distances <= CLOSE) & (rank < beyond[bins])
        # A flank needs decoys only where it may hold seeds.
        wanted = copies | close | ((rank < nearest) & (near_bins | (relatives.related <= nearest))[bins])
        leaks = most > _ALWAYS_AFFORDABLE and covered(copies, BIN) > marker_bases + LEAK * genome_bases
        if not leaks and covered(wanted, 2 * DECOY_PADDING) <= DECOY_BASES:
            break
    log.info(f"Decoys for each stretch of a marker: its {nearest} nearest relatives, and up to {most} near-identical.")
    return np.unique(relatives.places[wanted]), nearest, most


def _share_inside(genome: Genome, markers: "pd.DataFrame", places: Places) -> NDArray[np.float64]:
    starts, ends = marker_places(genome, markers)
    return (np.searchsorted(places, ends) - np.searchsorted(places, starts)) / np.maximum(ends - starts, 1)


def _positions(flags: Flags) -> NDArray[np.int32]:
    return np.flatnonzero(flags).astype(np.int32)


def _scarce(usable: Flags) -> Flags:
    return _window_sums(usable, _WINDOW, _WINDOW) < _ENOUGH_SEEDS


def _window_sums(flags: Flags, before: int, after: int) -> NDArray[np.int32]:
    """For each position, how many flags are set from `before` it up to but excluding `after` it."""
    sums = np.cumsum(np.pad(flags, (before + 1, after - 1)), dtype=np.int32)
    return sums[before + after :] - sums[: len(flags)]
