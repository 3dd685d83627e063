"""Whether a file's positions are CpGs of the genome, directly or through a chain, and what it means if they are not."""

import logging
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.genome.chain import MANY_BLOCKS, Chain, Mapped
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.overlap import off_line

# A position's fate; all but the first are reasons for losing it.
FATES = ("cpg", "not_cpg", "unknown_contig", "outside_genome", "unmapped", "ambiguous", "collision")
CPG, NOT_CPG, UNKNOWN_CONTIG, OUTSIDE_GENOME, UNMAPPED, AMBIGUOUS, COLLISION = range(len(FATES))
# Variants and indels put about 1% of a right file off the CpGs, a shift by one base about half, another build over 90%.
MAX_STRAY = 0.2
FEW = 5  # so few losses prove no fault, whatever their share of a tiny file

_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)

log = logging.getLogger(__name__)


class Sites:
    """The genome as seen from a file's coordinates. With no genome, every position that exists passes for a CpG."""

    def __init__(self, genome: Genome | None, chain: Chain | None = None, *, lone_is_c: bool = False) -> None:
        """`lone_is_c`: with no genome, a cytosine without a strand or a neighbour is taken for its CpG's C."""
        self.genome, self.chain, self.lone_is_c = genome, chain, lone_is_c
        self.lengths = chain.source_lengths if chain else genome.lengths if genome else {}
        if (
            genome
            and chain
            and _same_lengths(genome, chain.source_lengths) > _same_lengths(genome, chain.target_lengths)
        ):
            raise InputError(
                f"{chain.path} lifts from the genome's build, not to it: its source contigs have the genome's lengths. "
                "Give the chain for the opposite direction."
            )

    def resolve(self, name: str) -> str | None:
        return self.chain.resolve(name) if self.chain else self.genome.resolve(name) if self.genome else name

    def fates(self, chrom: str, pos: NDArray[np.integer]) -> NDArray[np.uint8]:
        """The fate of a plus-strand C at each position of a resolved contig."""
        if self.chain:
            return self.mapped_fates(self.chain.map(chrom, pos))
        return self._target_fates(chrom, pos)

    def fates_on_line(self, chroms: Sequence[str], places: NDArray[np.integer]) -> NDArray[np.uint8]:
        """`fates`, for positions on one contig, or on several that `on_line` has placed. Several take no chain."""
        if len(chroms) == 1:
            return self.fates(chroms[0], places)
        contig, pos = off_line(places)
        if not self.genome:
            return (pos < 0).astype(np.uint8)
        inside = pos < np.array([self.lengths[chrom] for chrom in chroms])[contig]
        return _fates(places, inside, self.genome.cpgs_on_line(chroms))

    def mapped_fates(self, mapped: Mapped) -> NDArray[np.uint8]:
        fates = np.where(mapped.block == MANY_BLOCKS, np.uint8(AMBIGUOUS), np.uint8(UNMAPPED))
        for chrom, members in self.by_target(mapped, mapped.block >= 0):
            fates[members] = self._target_fates(chrom, mapped.pos[members]) if chrom else OUTSIDE_GENOME
        return fates

    def by_target(self, mapped: Mapped, wanted: NDArray[np.bool_]) -> Iterator[tuple[str | None, NDArray[np.bool_]]]:
        """The wanted positions by the genome's name for the contig on which they land."""
        assert self.chain
        targets = mapped.target[wanted]
        for target in np.unique(targets[np.diff(targets, prepend=np.int32(-1)) != 0]):
            name = self.chain.targets[target]
            yield self.genome.resolve(name) if self.genome else name, wanted & (mapped.target == target)

    def bases(self, chrom: str, pos: NDArray[np.integer]) -> NDArray[np.uint8]:
        """The bases at a few positions; 0 where the genome has none."""
        if not self.chain:
            return self._target_bases(chrom, pos)
        bases, mapped = np.zeros(len(pos), np.uint8), self.chain.map(chrom, pos, width=1)
        for target, members in self.by_target(mapped, mapped.block >= 0):
            bases[members] = self._target_bases(target, mapped.pos[members]) if target else 0
        return np.where(mapped.flipped, _COMPLEMENT[bases], bases)

    def check_reach(self, source: str, tally: NDArray[np.int64], contigs: Collection[str]) -> None:
        """Refuse calls that mostly miss the genome, unless it is a part of theirs. `tally` counts each fate."""
        against = f"the chain {self.chain.path}" if self.chain else "the genome"
        unknown = [name for name in contigs if not self.resolve(name)]
        shared = sum(self.lengths.get(name or "", 0) for name in set(map(self.resolve, contigs)))
        if tally[UNKNOWN_CONTIG] > tally.sum() / 2 and shared < sum(self.lengths.values()) / 2:
            raise InputError(
                f"{source}: its contig names ({', '.join(unknown[:3])}) do not match those of {against} "
                f"({', '.join(list(self.lengths)[:3])}). Give the genome that the calls were made on, or rename them."
            )
        judged = tally[CPG] + tally[NOT_CPG] + tally[COLLISION]
        mapped = judged + tally[OUTSIDE_GENOME]
        if tally[UNMAPPED] + tally[AMBIGUOUS] > (mapped + FEW if mapped else 0):
            raise InputError(f"{source}: {against} maps under half of its sites. Give a chain from the calls' build.")
        if tally.any() and not judged:
            remedy = "Give a chain to the genome's build." if self.chain else "Check its `build`."
            raise InputError(f"{source}: all of its sites lie outside the genome's contigs. {remedy}")

    def wrong_build(self, source: str, share: float) -> InputError:
        if self.chain:
            return InputError(
                f"{source}: only {share:.0%} of its sites land on a CpG of the genome through {self.chain.path}. "
                "The chain must lead from the calls' build to the genome's build: check `build` and the chain."
            )
        return InputError(
            f"{source}: only {share:.0%} of its sites are CpGs of the genome, so it is probably on another build. "
            "Give a chain (with its `build`, in a sheet), or the genome that the calls were made on."
        )

    def _target_fates(self, chrom: str, pos: NDArray[np.integer]) -> NDArray[np.uint8]:
        if not self.genome:
            return (pos < 0).astype(np.uint8)
        return _fates(pos.astype(np.int32, copy=False), pos < self.genome.lengths[chrom], self.genome.cpgs(chrom))

    def _target_bases(self, chrom: str, pos: NDArray[np.integer]) -> NDArray[np.uint8]:
        assert self.genome
        inside = np.clip(pos, 0, self.genome.lengths[chrom] - 1)
        return self.genome.bases(chrom, inside) * (inside == pos)


def _fates(pos: NDArray[np.integer], inside: NDArray[np.bool_], cpgs: NDArray[np.integer]) -> NDArray[np.uint8]:
    fates = np.where(inside, np.uint8(NOT_CPG), np.uint8(OUTSIDE_GENOME))
    if len(pos) and len(cpgs := cpgs[slice(*np.searchsorted(cpgs, np.array([pos.min(), pos.max() + 1])))]):
        fates *= cpgs.take(np.searchsorted(cpgs, pos), mode="clip") != pos
    return fates


def note_losses(source: str, tally: NDArray[np.int64], notes: dict[str, Any]) -> None:
    lost = {reason: int(count) for reason, count in zip(FATES[1:], tally[1:], strict=True) if count}
    for reason, count in lost.items():
        notes[f"lost_{reason}"] = notes.get(f"lost_{reason}", 0) + count
    if lost:
        reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in lost.items())
        level = logging.WARNING if sum(lost.values()) > MAX_STRAY * tally.sum() else logging.INFO
        log.log(
            level, "%s: left out %s of %s sites (%s)", source, f"{sum(lost.values()):,}", f"{tally.sum():,}", reasons
        )


def count_fates(fates: NDArray[np.uint8]) -> NDArray[np.int64]:
    tally = np.bincount(fates[fates != CPG], minlength=len(FATES))
    tally[CPG] = len(fates) - tally.sum()
    return tally


def _same_lengths(genome: Genome, lengths: dict[str, int]) -> int:
    """How many bases lie in contigs that the genome has at just that length."""
    return sum(length for name, length in lengths.items() if genome.lengths.get(genome.resolve(name) or "") == length)
