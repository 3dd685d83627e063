"""Check references on a sample of the genome, before markers are chosen: a bad one would make markers of its faults."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.likeness import compare, most_variable
from workflow_lib.analysis.reference_checks import Fault, describe, mislabelled, repeated, report_faults
from workflow_lib.atlas.own_markers import median_levels
from workflow_lib.calls.cpgs import Calls, CpGCounts
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, MarkerTable

CONTIGS, CPGS_PER_CONTIG, TILE = 8, 20_000, 500
SHIFTS = np.arange(1009, 1029)  # bases; moved so far, CpGs meet only by chance
OVER_CHANCE, MIN_BY_CHANCE = 3, 5
MIN_TILES = 1000  # fewer may be a panel of markers, at which types need not agree
AGREEING, UNRELATED, INVERTED = 0.6, 0.1, -0.25  # correlations over tiles


def check_reference_calls(paths: Sequence[StrPath], names: Sequence[str], labels: Sequence[str]) -> None:
    """Raise InputError for a reference that is on another build, repeated, inverted, garbled or mislabelled."""
    references = [Calls(path) for path in paths]
    fullest = int(np.argmax([calls.notes["cpgs"] for calls in references]))
    stretches = _stretches(references[fullest])
    tiles = [np.unique(stretch.pos // TILE) for stretch in stretches]
    sums, elsewhere = [], []
    for name, calls in zip(names, references, strict=True):
        chroms = {contig_key(chrom): chrom for chrom in calls.chroms}
        own = [calls.read(chroms.get(contig_key(s.chrom), ""), s.pos[0], s.pos[-1] + 1) for s in stretches]
        sums.append(np.hstack([np.empty((2, 0)), *map(_tile_sums, own, tiles)]))
        if _meet_by_chance(own, stretches):
            elsewhere.append(name)
    if elsewhere:
        fewer, more = sorted([elsewhere, [name for name in names if name not in elsewhere]], key=len)
        raise InputError(
            f"The CpGs of reference {listing(fewer)} are not where those of {listing(more, 3)} are, so they are on "
            "different genome builds. Give each one's `build` in the references sheet, and a `genome` in the config."
        )
    meth, depth = np.swapaxes(sums, 0, 1)
    table = MarkerTable.from_counts(pd.DataFrame(index=range(depth.shape[1])), names, meth, depth)
    atlas = Atlas(table, tuple(labels))
    panel = most_variable(atlas)
    likeness = compare(panel)
    report_faults(
        atlas, [*repeated(panel, likeness), *_unrelated(atlas), *mislabelled(panel, likeness, at_markers=False)]
    )


def _stretches(calls: Calls) -> list[CpGCounts]:
    """The middles of the longest contigs. Builds often agree at a contig's start, and the sexes differ on X and Y."""
    chroms = [chrom for chrom in calls.chroms if contig_key(chrom) not in map(contig_key, ("chrX", "chrY"))]
    stretches = []
    for chrom in sorted(chroms, key=calls.end, reverse=True)[:CONTIGS]:
        whole = calls.read(chrom)
        first = max(len(whole.pos) - CPGS_PER_CONTIG, 0) // 2
        columns = (column[first : first + CPGS_PER_CONTIG].copy() for column in (whole.pos, whole.meth, whole.depth))
        stretches.append(CpGCounts(chrom, *columns))
    return stretches


def _tile_sums(counts: CpGCounts, tiles: NDArray[np.integer]) -> NDArray[np.integer]:
    first, last = (np.searchsorted(counts.pos // TILE, tiles, side) for side in ("left", "right"))
    running = np.pad(np.cumsum([counts.meth, counts.depth], axis=1), ((0, 0), (1, 0)))
    return running[:, last] - running[:, first]


def _meet_by_chance(one: Sequence[CpGCounts], other: Sequence[CpGCounts]) -> bool:
    """On one build, CpGs coincide about a hundred times more often than by chance, at any depth."""
    pairs = list(zip(one, other, strict=True))
    shared, *shifted = (sum(int(np.isin(a.pos + shift, b.pos).sum()) for a, b in pairs) for shift in (0, *SHIFTS))
    chance, fewer = np.mean(shifted), sum(min(len(a.pos), len(b.pos)) for a, b in pairs)
    return bool(chance >= MIN_BY_CHANCE and shared < min(OVER_CHANCE * chance, fewer / 2))


def _unrelated(atlas: Atlas) -> Iterator[Fault]:
    """Over the genome, all of a species' cell types are alike."""
    if len(atlas.replicates.markers) < MIN_TILES:
        return
    correlation = np.where(np.eye(len(atlas.labels), dtype=bool), np.nan, compare(atlas).correlation)
    usual = median_levels(correlation)
    for row in np.flatnonzero(usual < UNRELATED).tolist():
        rest = np.delete(np.delete(correlation, row, axis=0), row, axis=1)
        if median_levels(rest.reshape(-1, 1)) > AGREEING:
            cause = (
                "Its methylated and unmethylated calls are probably inverted: check its kit and its columns"
                if usual[row] < INVERTED
                else "Check that it is on their genome build, and that its counts still belong to its positions"
            )
            found = (
                f"Reference {describe(atlas, row)} is unlike all the others across the genome (r = {usual[row]:.2f})"
            )
            yield Fault((row,), f"{found}. {cause}.")
