"""Coverage by chromosome: the sex that it shows, and chromosomes that have no reads."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.genome.contigs import chromosome_kind, contig_key, natural_order
from workflow_lib.genome.fasta import Genome
from workflow_lib.qc.sex import sex_metrics

TILE = 256  # bases; the CpGs of one tile share reads, so tiles count as the independent observations
MAX_DEPTH = 1 << 16
EVEN = 0.3  # of the coverage that reads at random places would give; RRBS and capture stay far below
MIN_DEPTH = 5  # for the depth at covered CpGs to tell one copy from two
MIN_TILES, MIN_TARGETED_TILES, MIN_Y_TILES = 50, 200, 20
Y_CPGS = 0.05  # for each covered CpG on X; a man has about 0.1, and a woman's stray reads give 0.01
MISSING = 0.01  # of a chromosome's expected coverage, which misplaced reads can give
MOST_MARKERS, CHANCE = 0.8, 1e-5


@dataclass(eq=False)
class _Coverage:
    by_depth: NDArray[np.int64] = field(default_factory=lambda: np.zeros(MAX_DEPTH + 1, np.int64))  # CpGs
    tiles: int = 0
    end: int = 1

    def cpgs(self, least_depth: float = 1) -> int:
        return int(self.by_depth[int(np.ceil(least_depth)) :].sum())

    def calls(self, most_depth: int) -> int:
        return int(self.by_depth[:most_depth] @ np.arange(most_depth)) + most_depth * self.cpgs(most_depth)


class Chromosomes:
    """The numbered chromosomes, X and Y."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Coverage] = defaultdict(_Coverage)

    def add(self, block: CpGCounts) -> None:
        if chromosome_kind(block.chrom):
            own, counts = self._by_key[contig_key(block.chrom)], np.bincount(np.minimum(block.depth, MAX_DEPTH))
            own.by_depth[: len(counts)] += counts
            own.tiles += 1 + int(np.count_nonzero(np.diff(block.pos // TILE)))
            own.end = int(block.pos[-1]) + 1

    def metrics(self, genome: Genome | None, marker_chroms: Iterable[str], needs_x: bool) -> dict[str, Any]:
        seen = self._by_key
        if not (autosomes := [key for key in seen if key.isdecimal()]):
            return {}
        marked = {contig_key(chrom): chrom for chrom in marker_chroms}
        names = {contig_key(chrom): chrom for chrom in genome.lengths} if genome else marked
        names = {key: name for key, name in names.items() if chromosome_kind(key)}
        sizes = {key: genome.cpg_count(name) for key, name in names.items()} if genome else {}
        by_depth = np.cumsum(sum(seen[key].by_depth for key in autosomes))
        # A file may have been cut at a least depth, and satellites pile up reads in both sexes.
        least, most = (int(depth) for depth in np.searchsorted(by_depth, [1, 0.99 * by_depth[-1]]))
        depth = float(np.median([seen[key].calls(most) / seen[key].cpgs() for key in autosomes]))
        if sized := [key for key in autosomes if sizes.get(key)]:
            share = float(np.median([seen[key].cpgs() / sizes[key] for key in sized]))
            whole = share >= EVEN * _share_covered(depth)
        else:
            whole = bool(np.median([seen[key].tiles * TILE / seen[key].end for key in autosomes]) >= EVEN)

        metrics: dict[str, Any] = {}
        if whole:
            wanted = [key for key in names if key.isdecimal() or (key == "x" and (needs_x or key in marked))]
            if missing := [names[key] for key in wanted if self._is_missing(key, autosomes, sizes)]:
                metrics["missing_chromosomes"] = ", ".join(sorted(missing, key=natural_order))
        if seen["x"].tiles < MIN_TILES:
            return metrics
        if whole and sized and sizes.get("x"):
            typical = np.median([seen[key].calls(most) / sizes[key] for key in sized])
            x, y = (seen[key].calls(most) / max(sizes.get(key, 0), 1) / typical for key in "xy")
            doubtful = False
        elif depth >= max(MIN_DEPTH, least + 1):
            x, y = (max(seen[k].calls(most) / max(seen[k].cpgs(), 1) - least, 0) / (depth - least) for k in "xy")
            y *= min(seen["y"].cpgs(depth / 4) / max(Y_CPGS * seen["x"].cpgs(depth / 4), 1), 1)
            # A few good probes make one X look like two. Off the targets, a man's Y is thinly but widely covered.
            stray_y = seen["y"].cpgs() > Y_CPGS / 2 * seen["x"].cpgs()
            doubtful = not whole and (stray_y or seen["x"].tiles < MIN_TARGETED_TILES)
        else:
            return metrics
        least_y = y * (1 - 2 / tiles**0.5) if (tiles := seen["y"].tiles) >= MIN_Y_TILES else 0
        return metrics | sex_metrics(x, y, least_y, not doubtful)

    def _is_missing(self, key: str, autosomes: list[str], sizes: dict[str, int]) -> bool:
        tiles = {other: self._by_key[other].tiles for other in autosomes}
        expected = np.median([n * sizes.get(key, 1) / max(sizes.get(other, 1), 1) for other, n in tiles.items()])
        return bool(expected >= MIN_TILES and self._by_key[key].tiles <= MISSING * expected)


def _share_covered(depth: float) -> float:
    """Of the CpGs, if reads fall at random and the covered ones have this mean depth."""
    rate = np.geomspace(1e-3, 20, 200)
    share = -np.expm1(-rate)
    return float(np.interp(depth, rate / share, share))


def missing_at_markers(chroms: ArrayLike, depth: NDArray) -> dict[str, str]:
    """For calls that hold only the markers. A panel that misses many of them may well miss a whole chromosome."""
    names, number, markers = np.unique(np.asarray(chroms, str), return_inverse=True, return_counts=True)
    covered = np.bincount(number, depth > 0, len(names))
    share = covered.sum() / max(markers[covered > 0].sum(), 1)
    # One marker more is taken to be uncovered, or a single gap in otherwise full coverage would do.
    unlikely = (1 - share + 1 / len(depth)) ** markers < CHANCE
    uncovered = names[(covered == 0) & unlikely & (markers >= 5)].tolist()
    missing = [name for name in uncovered if chromosome_kind(name) in ("autosome", "x")]
    if not missing or share < MOST_MARKERS or not (covered > 0).any():
        return {}
    return {"missing_chromosomes": ", ".join(sorted(missing, key=natural_order))}
