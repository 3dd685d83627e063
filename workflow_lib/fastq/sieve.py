"""The sieve: which reads may come from a marker. It only chooses what to align, and never places a read."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.fastq import seeds
from workflow_lib.fastq.blocks import Block
from workflow_lib.fastq.kits import ADAPTERS, Kit
from workflow_lib.fastq.seeds import CODES, NEAR_IDENTICAL, REACH, RELATED, SEED, UNKNOWN, SeedTable
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.regions import Regions

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

MAX_PADDED_BASES = 50_000_000
NEAR = 80  # padding for a read that only just touches a marker
FAR = 400  # padding for a mate, which has to vouch for a read inside a repeat
LEAK = 0.002  # the share of the trial reads that the seeds of repeats may let through
_COSTS = (1.5, 3, 6, 12, 25, 50, 100, 200, 500, 2000)  # the steps in which seeds are admitted
_AFFORDABLE = 12  # whatever it lets through
_MANY_COPIES, _MANY_IN_MARKERS = 2000, 64  # never affordable, so not counted further
_WINDOW, _ENOUGH_SEEDS = 50, 35  # on each side of a base, and in both together
_TRIAL_READS, _TRIAL_LENGTH = 200_000, 150
_COMPARISONS_PER_ALIGNMENT = 30
_GAP = np.zeros(SEED, np.uint8)
_BLOCK_BASES = 1 << 22
# For reads 1 and 2: whether the read itself is the converted strand, or its reverse complement, or either.
_COMPLEMENTS = {
    "directional": ([False], [True]),
    "pbat": ([True], [False]),
    "non_directional": ([False, True], [False, True]),
}


def build_sieve(genome: Genome, regions: "pd.DataFrame") -> SeedTable:
    """Weigh each seed of the markers by its copies in the whole genome.

    A seed with no related copy passes any related read. One with copies passes only reads that match from end to end,
    and the aligner sorts those out. Seeds with more copies are admitted only where rarer ones are scarce, and only
    while a trial on the genome shows that little gets through. Where that leaves too few, the flanks stand in.
    """
    bases, inside = _padded_markers(genome, regions)
    text = np.concatenate([CODES[0][bases], CODES[1][bases[::-1]]])
    inside = np.concatenate([inside, inside[::-1]])
    positions = np.flatnonzero(_window_sums(text == UNKNOWN, 0, SEED) == 0).astype(np.int32)
    text[text == UNKNOWN] += 1
    cost, shared = _weigh_seeds(genome, text, positions)

    near = _window_sums(inside, NEAR, NEAR) > 0

    def table_of(usable: NDArray[np.bool_]) -> SeedTable:
        blind = inside & _scarce(usable)
        chosen = np.flatnonzero(usable & (near | (_window_sums(blind, FAR, FAR) > 0))).astype(np.int32)
        return seeds.make_table(text, chosen, shared[chosen])

    usable, trial = cost <= _COSTS[0], _trial_reads(genome)
    passing = least = _pass_rate(table := table_of(usable), trial)
    for most in _COSTS[1:]:
        wider = usable | ((cost <= most) & _scarce(usable))
        if (wider != usable).any():
            rate = _pass_rate(candidate := table_of(wider), trial)
            if most > _AFFORDABLE and rate > least + LEAK:
                break
            usable, table, passing = wider, candidate, rate
    log.info(
        f"About {passing:.2%} of the genome passes. {np.mean(_scarce(usable)[inside]):.2%} of the markers' "
        "bases lie in repeats with so many copies that a read may pass only with its mate."
    )
    return table


def sieve_reads(sieve: SeedTable, blocks: Sequence[Block], kit: Kit, adapter: str, mate: int) -> NDArray[np.bool_]:
    """Which reads of `blocks[mate]` pass."""
    block = blocks[mate]
    passed = np.zeros(len(block), bool)
    # A read without a mate has no second chance, so it gets twice the seeds.
    stride = 2 * len(blocks)
    sequence = np.frombuffer(ADAPTERS[adapter][mate].encode(), np.uint8)
    clip = kit.clip_5p_r2 + kit.clip_3p_r2 if mate else kit.clip_5p_r1 + kit.clip_3p_r1
    for complement in _COMPLEMENTS[kit.direction][mate]:
        seeds.mark_reads(sieve, block.text, block.lines, passed, complement, stride, sequence, clip)
    return passed


def write_sieve(path: StrPath, sieve: SeedTable) -> None:
    with atomic(path) as partial, partial.open("wb") as handle:
        np.savez(handle, **sieve._asdict())


def read_sieve(path: StrPath) -> SeedTable:
    with np.load(path) as arrays:
        return SeedTable(**arrays)


def _padded_markers(genome: Genome, regions: "pd.DataFrame") -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The merged regions' bases, with gaps between them, and which are inside a marker."""
    located = Regions(regions, genome)
    bases, inside, total = [_GAP], [_GAP.astype(bool)], 0
    for chrom, coverage in located.coverage.items():
        for start, end in coverage.merged(2 * FAR):
            first = max(start - FAR, 0)
            span = genome.sequence(chrom, first, end + FAR)
            if (total := total + len(span)) > MAX_PADDED_BASES:
                raise InputError(
                    f"the padded markers cover over {MAX_PADDED_BASES / 1e6:.0f} Mb, so a sieve would save little. "
                    "Set `scope: genome`, or use fewer markers."
                )
            at = first + np.arange(len(span))
            bases += [span, _GAP]
            inside += [located.overlap(chrom, at, at + 1), inside[0]]
    if not any(map(np.any, inside)):
        raise InputError("every marker lies beyond the end of its contig. Use markers that were made for this genome.")
    return np.concatenate(bases), np.concatenate(inside)


def _weigh_seeds(genome: Genome, text: NDArray[np.uint8], positions: NDArray[np.int32]) -> tuple[NDArray, NDArray]:
    """By position in `text`: the needless work that its seed causes, in aligned bases, and whether it is shared."""
    table = seeds.make_table(text, positions, np.zeros(len(positions), bool))
    _, repeats = np.unique(table.hashes, return_counts=True)
    positions = table.positions[np.repeat(repeats <= _MANY_IN_MARKERS, repeats)]
    table = seeds.make_table(text, positions, np.zeros(len(positions), bool))
    copies = np.zeros((len(positions), 3), np.int16)
    margin = REACH + SEED
    for chrom, length in genome.lengths.items():
        for start in range(0, length, _BLOCK_BASES):
            bases = genome.sequence(chrom, start - margin, start + _BLOCK_BASES + margin).tobytes()
            first = min(start, margin)
            last = min(first + _BLOCK_BASES, len(bases))
            forward, reverse = (np.frombuffer(bytearray(bases).translate(bytes(codes)), np.uint8) for codes in CODES)
            seeds.count_copies(table, forward, first, last, copies, _MANY_COPIES)
            seeds.count_copies(table, reverse[::-1].copy(), len(bases) - last, len(bases) - first, copies, _MANY_COPIES)

    # One copy of each seed is the marker itself.
    found = copies.sum(axis=1, dtype=np.int16)
    cost, shared = np.full(len(text), np.inf, np.float32), np.zeros(len(text), bool)
    work = copies[:, NEAR_IDENTICAL] - 1 + (found - 1) / np.float32(_COMPARISONS_PER_ALIGNMENT)
    cost[table.positions] = np.where(found < _MANY_COPIES, work.clip(0), np.inf)
    shared[table.positions] = copies[:, RELATED] + copies[:, NEAR_IDENTICAL] > 1
    return cost, shared


def _scarce(usable: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return _window_sums(usable, _WINDOW, _WINDOW) < _ENOUGH_SEEDS


def _trial_reads(genome: Genome) -> Block:
    """Stretches spaced evenly over the genome. Read as qualities, their bases are all good ones."""
    step = max(sum(genome.lengths.values()) // _TRIAL_READS, _TRIAL_LENGTH)
    stretches = []
    for chrom, length in genome.lengths.items():
        for start in range(0, length - _TRIAL_LENGTH, 1000 * step):
            bases = genome.sequence(chrom, start, start + 1000 * step)
            stretches.append(sliding_window_view(bases, _TRIAL_LENGTH)[::step].copy())
    blank = np.zeros((1, _TRIAL_LENGTH), np.uint8)  # a read's neighbouring bytes are looked at
    text = np.concatenate([blank, *stretches, blank, blank]).ravel()
    starts = _TRIAL_LENGTH * np.arange(1, len(text) // _TRIAL_LENGTH - 1, dtype=np.int32)
    return Block(text, starts[:, None] + np.array([0, 0, _TRIAL_LENGTH + 1, 0, 0], np.int32))


def _pass_rate(table: SeedTable, trial: Block) -> float:
    """Either strand may pass, much as either mate may."""
    return float(sieve_reads(table, [trial], Kit(direction="non_directional"), "illumina", 0).mean())


def _window_sums(flags: NDArray[np.bool_], before: int, after: int) -> NDArray[np.int32]:
    """For each position, how many flags are set from `before` it up to but excluding `after` it."""
    sums = np.cumsum(np.pad(flags, (before + 1, after - 1)), dtype=np.int32)
    return sums[before + after :] - sums[: len(flags)]
