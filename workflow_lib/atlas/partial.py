"""Calls that hold only the marker regions, and so serve those markers alone."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.errors import InputError
from workflow_lib.genome.contigs import contig_key, spike_in
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.genome.overlap import Coverage
from workflow_lib.tables import REGION, Atlas


def regions_key(regions: pd.DataFrame) -> str:
    rows = zip(map(contig_key, regions["chrom"]), regions["start"].tolist(), regions["end"].tolist(), strict=True)
    return hashlib.sha256(repr(sorted(set(rows))).encode()).hexdigest()[:16]


def cut_atlas(atlas: Atlas, rows: ArrayLike) -> Atlas:
    """The atlas at some of its markers. Calls that were made for all of them serve it too."""
    markers = atlas.replicates.markers
    whole = () if "probe" in markers else (regions_key(markers),)
    return replace(atlas.take_markers(rows), cut_from=tuple(dict.fromkeys((*atlas.cut_from, *whole))))


def with_spike_ins(regions: pd.DataFrame, genome: Genome) -> pd.DataFrame:
    """The control DNAs are called too, for the conversion rate."""
    controls = [(chrom, 0, length) for chrom, length in genome.lengths.items() if spike_in(chrom)]
    return pd.DataFrame([*regions[REGION].itertuples(index=False), *controls], columns=REGION)


def keep_inside(blocks: Iterable[CpGCounts], regions: pd.DataFrame) -> Iterator[CpGCounts]:
    """Outside the regions only some of the reads were aligned, so counts there would mislead."""
    bounds, rows_on = regions[["start", "end"]].to_numpy(), rows_by_contig(regions)
    for block in blocks:
        coverage = Coverage(*bounds[rows_on.get(contig_key(block.chrom), [])].T)
        inside = coverage.count(block.pos, block.pos + 1) > 0
        yield CpGCounts(block.chrom, block.pos[inside], block.meth[inside], block.depth[inside])


def refuse_other_regions(notes: Mapping[str, Any], regions: pd.DataFrame, cut_from: Sequence[str] = ()) -> None:
    if notes.get("scope") == "markers" and notes.get("regions_key") not in (regions_key(regions), *cut_from):
        raise InputError(
            "Its calls were made under `scope: markers` for other markers, and hold no others. "
            "Give its reads or alignments instead, or use the atlas that the calls were made for."
        )
