"""wgbstools' CpG numbers, and the positions that they stand for.

It counts through the CpGs of chromosomes 1, 2, ..., X, Y and M, so masking any stretch shifts all later numbers.
Public files are numbered on UCSC's unmasked genomes, while reads are aligned to analysis sets, which are masked.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import natural_order
from workflow_lib.genome.fasta import Genome

log = logging.getLogger(__name__)


class Landmark(NamedTuple):
    chrom: str
    pos: int  # of the C, from 1
    number: int  # from 1


class Published(NamedTuple):
    total: int
    stretches: list[tuple[Landmark, Landmark]]  # the first and last CpG of each; analysis sets mask only between them


# A genome that has as many CpGs between two landmarks as their numbers say has the published numbering there.
PUBLISHED = {
    "hg38": Published(
        29_401_795,
        [
            (Landmark("chr1", 10_469, 1), Landmark("chr5", 47_185_436, 8_160_405)),
            (Landmark("chr5", 52_120_528, 8_225_227), Landmark("chr13", 114_287_097, 19_918_420)),
            (Landmark("chr14", 20_318_801, 19_970_776), Landmark("chr19", 20_706_347, 25_360_975)),
            (Landmark("chr19", 29_021_728, 25_460_208), Landmark("chr21", 5_140_944, 26_759_695)),
            (Landmark("chr21", 15_351_701, 26_869_634), Landmark("chr21", 46_659_279, 27_217_297)),
            (Landmark("chr22", 17_033_241, 27_287_472), Landmark("chrX", 154_668_148, 29_163_564)),
            (Landmark("chrY", 2_783_885, 29_229_155), Landmark("chrY", 26_588_973, 29_394_119)),
        ],
    ),
    "hg19": Published(
        28_217_448,
        [
            (Landmark("chr1", 10_469, 1), Landmark("chrX", 154_139_025, 27_989_846)),
            (Landmark("chrY", 2_651_926, 28_050_816), Landmark("chrY", 58_915_660, 28_213_548)),
        ],
    ),
}


@dataclass(frozen=True, eq=False)
class Numbering:
    """All numbers count from 0."""

    genome: Genome
    name: str
    total: int
    chroms: dict[str, range]  # the numbers that each may have; neighbours share those whose place is not known
    stretches: list[tuple[range, int]]  # the genome's own numbers, and what this numbering adds to them
    doubts: tuple[int, ...] = ()  # where the first stretch that analysis sets mask may begin and end

    def positions(self, chrom: str) -> NDArray[np.int32]:
        """The 0-based C of each of a chromosome's numbers, or -1 where that is not known."""
        numbers, own, cpgs = self.chroms[chrom], cpg_index(self.genome)[chrom], self.genome.cpgs(chrom)
        positions = np.full(len(numbers), -1, np.int32)
        for stretch, shift in self.stretches:
            if (first := max(stretch.start, own.start)) < (stop := min(stretch.stop, own.stop)):
                at = first + shift - numbers.start
                positions[at : at + stop - first] = cpgs[first - own.start : stop - own.start]
        return positions

    def announce(self, path: StrPath) -> None:
        if unplaced := self.total - sum(len(stretch) for stretch, _ in self.stretches):
            text = "%s: numbered as %s. The %s CpGs in and beside the genome's masked stretches are left out."
            log.info(text, path, self.name, f"{unplaced:,}")


def cpg_index(genome: Genome) -> dict[str, range]:
    """The numbers that wgbstools gives each chromosome's CpGs when it is set up with this genome."""
    index, first = {}, 0
    for chrom in sorted((name for name in genome.lengths if natural_order(name)[0] < 2), key=natural_order):
        index[chrom] = range(first, first := first + genome.cpg_count(chrom))
    return index


def numberings(genome: Genome) -> list[Numbering]:
    """Those that a file on this genome's build may have: the published one, if it differs, then the genome's own."""
    index = cpg_index(genome)
    total = sum(map(len, index.values()))
    published = PUBLISHED.get(genome.build or "", Published(0, []))
    found = [[_own_number(genome, index, landmark) for landmark in ends] for ends in published.stretches]
    # chrY is judged by itself, so a mask that touches nothing else raises no doubt.
    masked = sum(first.chrom != "chrY" for first, _ in published.stretches) > 1
    doubts = tuple(number for number in (found[0][1], found[1][0]) if number is not None) if masked else ()
    own = Numbering(genome, "the genome's own", total, index, [(range(total), 0)], doubts)
    stretches = []
    for (first, last), (start, end) in zip(published.stretches, found, strict=True):
        if start is not None and end is not None and end - start == last.number - first.number:
            stretches.append((range(start, end + 1), first.number - 1 - start))
        elif first.chrom != "chrY":  # which a genome for female samples masks whole
            return [own]
    if not stretches or (total == published.total and not any(shift for _, shift in stretches)):
        return [own]
    chroms = {chrom: _published_range(numbers, stretches, published.total) for chrom, numbers in index.items()}
    doubts = tuple(doubt + shift for doubt, (_, shift) in zip(doubts, stretches, strict=False))
    return [Numbering(genome, f"UCSC's {genome.build}", published.total, chroms, stretches, doubts), own]


def _own_number(genome: Genome, index: dict[str, range], landmark: Landmark) -> int | None:
    if (chrom := genome.resolve(landmark.chrom)) is None:
        return None
    before, after = np.searchsorted(genome.cpgs(chrom), [landmark.pos - 1, landmark.pos]).tolist()
    return index[chrom].start + before if after > before else None


def _published_range(own: range, stretches: list[tuple[range, int]], total: int) -> range:
    """An end of a chromosome that lies outside the stretches may be anywhere up to the nearest."""
    starts = (min(own.start, stretch.stop) + shift for stretch, shift in stretches if stretch.start <= own.start)
    stops = (max(own.stop, stretch.start) + shift for stretch, shift in stretches if stretch.stop >= own.stop)
    return range(max(starts, default=0), min(stops, default=total))
