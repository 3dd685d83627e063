"""Bring samples and an atlas onto the same markers."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.atlas.evidence import (
    CPGS,
    MEASURED_ALIKE,
    UXM_KINDS,
    Kinds,
    can_count_pairs,
    choose_evidence,
    counted_as,
    evidence_of,
    has_classes,
    has_pairs,
    mismatch,
)
from workflow_lib.atlas.own_markers import count_own, with_losses
from workflow_lib.errors import InputError
from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.genome.overlap import pairs_inside
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import EVIDENCE, REGION, Atlas, MarkerTable

log = logging.getLogger(__name__)

MIN_SHARED = 0.05  # of the smaller table's markers; two builds have a few positions in common
Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class _Links:
    """Which rows of the samples and of the atlas make up each shared marker."""

    markers: pd.DataFrame
    sample_rows: Rows
    sample_markers: Rows  # sorted: the shared marker that each of `sample_rows` goes to
    atlas_rows: Rows
    atlas_markers: Rows


def match_markers(
    samples: MarkerTable, atlas: Atlas, manifest: pd.DataFrame | None = None
) -> tuple[MarkerTable, Atlas]:
    """Keep the markers that both have, each once, in the atlas's order and under its names.

    Regions match if their coordinates are equal. Single CpGs, and probes placed by `manifest`, are pooled over
    the other table's regions. The atlas is counted as the samples were, by CpGs or by fragments.
    """
    if has_pairs(samples.markers) and not can_count_pairs(atlas) and not has_classes(atlas.replicates.markers):
        log.warning(MEASURED_ALIKE, "the atlas")
        samples = samples.on_cpgs
    samples = drop_repeats(samples, "samples")
    reference = drop_repeats(atlas.replicates, "atlas")
    links = _link(samples.markers, reference.markers, manifest)
    shared = len(links.markers)
    if shared < max(1, MIN_SHARED * min(len(samples.markers), len(reference.markers))):
        raise InputError(
            f"The samples ({len(samples.markers):,} markers) and the atlas ({len(reference.markers):,}) have "
            f"{f'only {shared:,}' if shared else 'no'} markers in common. "
            + _diagnose(samples.markers, reference.markers, manifest, atlas.build)
        )
    level = logging.WARNING if shared < len(reference.markers) / 2 else logging.INFO
    log.log(level, "The samples have %d of the atlas's %d markers.", shared, len(reference.markers))
    if len(absent := np.setdiff1d(np.arange(len(reference.markers)), links.atlas_rows)):
        whole = replace(atlas, replicates=reference)
        kept = count_own(whole, np.unique(links.atlas_rows))
        atlas = with_losses(atlas, count_own(whole, absent), kept, "the samples lack them")
    reference = _pool(reference, links.markers, links.atlas_rows, links.atlas_markers)
    kinds = evidence_of(samples.markers)[links.sample_rows[np.searchsorted(links.sample_markers, np.arange(shared))]]
    atlas = counted_as(replace(atlas, replicates=reference, unmatched=len(absent)), kinds)
    return _pool(samples, atlas.replicates.markers, links.sample_rows, links.sample_markers), atlas


def at_markers(table: MarkerTable, markers: pd.DataFrame, manifest: pd.DataFrame | None = None) -> MarkerTable:
    """The table row for row with `markers`, matched as for an atlas, and with gaps where it lacks one."""
    table = drop_repeats(table, "table")
    links = _link(table.markers, markers, manifest)
    levels, depth = np.full((len(table.names), len(markers)), np.nan), np.zeros((len(table.names), len(markers)))
    if len(links.markers):
        shared = _pool(table, links.markers, links.sample_rows, links.sample_markers)
        levels[:, links.atlas_rows] = shared.levels[:, links.atlas_markers]
        depth[:, links.atlas_rows] = 0 if shared.depth is None else shared.depth[:, links.atlas_markers]
    return MarkerTable(markers, table.names, levels, None if table.depth is None else depth)


def evidence_for(atlas: Atlas, given: MarkerTable | None = None) -> Kinds:
    """What to count at each of the atlas's markers. A table that will be compared with the counts has the last word."""
    kinds = choose_evidence(atlas)
    if given is None or (kinds == evidence_of(atlas.replicates.markers)).all():
        return kinds
    if EVIDENCE not in given.markers:
        log.warning("Fragments are not used, since the samples and the controls do not both have them.")
        return np.full(len(kinds), CPGS, object)
    rows, stated = _equal(_keys(atlas.replicates.markers), _keys(given.markers))
    own = evidence_of(given.markers)[stated]
    kinds[rows] = np.where(np.isin(own, UXM_KINDS), kinds[rows], own)
    return kinds


def refuse_other_evidence(samples: pd.DataFrame, controls: pd.DataFrame) -> None:
    """Given both tables' markers. Where only one has pairs, its single CpGs serve."""
    stated = (has_pairs(samples) and has_pairs(controls)) or has_classes(samples) or has_classes(controls)
    if stated and ("probe" in samples) == ("probe" in controls):
        rows, others = _equal(_keys(samples), _keys(controls))
        kinds = evidence_of(samples)[rows], evidence_of(controls)[others]
        if (kinds[0] != kinds[1]).any():
            raise InputError(mismatch(*kinds, "controls"))


def marker_regions(atlas: Atlas, manifest: pd.DataFrame | None = None) -> pd.DataFrame:
    """The regions to sum calls over, row for row with the atlas.

    Probes that `manifest` does not place are left out; the index is each region's row in the atlas.
    """
    return place_markers(atlas.replicates.markers, manifest, "atlas")


def place_markers(markers: pd.DataFrame, manifest: pd.DataFrame | None, owner: str) -> pd.DataFrame:
    if "probe" not in markers:
        return markers[REGION].reset_index(drop=True)
    if manifest is None:
        raise InputError(
            f"The markers of the {owner} are array probes ({listing(markers['probe'][:2])}), which cannot be compared "
            "with genome coordinates without a manifest. Give the array's manifest for the same build."
        )
    ids = _cpg_ids(manifest)
    distinct = ~ids.duplicated()
    found = ids[distinct].get_indexer(_cpg_ids(markers))
    rows = np.flatnonzero(found >= 0)
    if len(rows) < max(1, MIN_SHARED * min(len(markers), len(manifest))):
        raise InputError(
            f"The manifest places {len(rows):,} of the {len(markers):,} probes of the {owner} "
            f"({listing(markers['probe'][:2])}). Give the manifest of the array that they come from."
        )
    return manifest[distinct].iloc[found[rows]][REGION].set_axis(rows)


def drop_repeats(table: MarkerTable, owner: str) -> MarkerTable:
    """A marker that is listed twice, say for two cell types, is still one measurement."""
    codes, distinct = _keys(table.markers).factorize()
    if len(distinct) == len(codes):
        return table
    first = np.unique(codes, return_index=True)[1]
    repeats = np.flatnonzero(first[codes] != np.arange(len(codes)))
    for values in (table.levels, table.depth):
        if values is not None:
            same = np.isclose(values[:, repeats], values[:, first[codes[repeats]]], equal_nan=True).all(axis=0)
            for row in repeats[~same][:1]:
                raise InputError(
                    f"Marker {_name(table.markers, row)} is listed more than once in the {owner}, with different "
                    "values. Keep one row for it."
                )
    return table.take_markers(first)


def _keys(markers: pd.DataFrame) -> pd.Index:
    if "probe" in markers:
        return pd.Index(markers["probe"])
    contig = np.empty(len(markers), dtype=object)
    for key, rows in rows_by_contig(markers).items():
        contig[rows] = key
    return pd.MultiIndex.from_arrays([contig, markers["start"], markers["end"]])


def _cpg_ids(markers: pd.DataFrame) -> pd.Index:
    """EPIC v2 adds the probe's design to the CpG's id, as in cg00000029_TC21."""
    return pd.Index(markers["probe"].str.replace(r"_[TB][CO][12]\d+$", "", regex=True))


def _name(markers: pd.DataFrame, row: int) -> str:
    return markers["probe"].iloc[row] if "probe" in markers else "{}:{}-{}".format(*markers[REGION].iloc[row])


def _link(samples: pd.DataFrame, atlas: pd.DataFrame, manifest: pd.DataFrame | None) -> _Links:
    if "probe" in samples and "probe" in atlas:
        return _onto_atlas(atlas, *_equal(_cpg_ids(atlas), _cpg_ids(samples)))
    measured, wanted = place_markers(samples, manifest, "samples"), place_markers(atlas, manifest, "atlas")
    targets, members = _equal(_keys(wanted), _keys(measured))
    if _are_sites(measured) and len(np.unique(targets)) < len(wanted):
        targets, members = _inside(wanted, measured)
    elif "probe" in atlas and not _are_sites(measured):
        log.warning("The samples are summed over regions, so the atlas's probes are averaged over each region.")
        regions, probes = _inside(measured, wanted)
        kept, group = np.unique(regions, return_inverse=True)
        markers = samples.iloc[kept].reset_index(drop=True)
        return _Links(markers, kept, np.arange(len(kept)), wanted.index.to_numpy()[probes], group)
    return _onto_atlas(atlas, wanted.index.to_numpy()[targets], measured.index.to_numpy()[members])


def _onto_atlas(atlas: pd.DataFrame, atlas_rows: Rows, sample_rows: Rows) -> _Links:
    order = np.lexsort((sample_rows, atlas_rows))
    kept, group = np.unique(atlas_rows[order], return_inverse=True)
    return _Links(atlas.iloc[kept].reset_index(drop=True), sample_rows[order], group, kept, np.arange(len(kept)))


def _are_sites(regions: pd.DataFrame) -> bool:
    return bool((regions["end"] - regions["start"] <= 2).all())


def _equal(left: pd.Index, right: pd.Index) -> tuple[Rows, Rows]:
    """Every pair of rows with the same key."""
    sides = [keys.to_frame(index=False).set_axis(range(keys.nlevels), axis=1).reset_index() for keys in (left, right)]
    pairs = sides[0].merge(sides[1], on=list(range(left.nlevels)))
    return pairs["index_x"].to_numpy(), pairs["index_y"].to_numpy()


def _inside(regions: pd.DataFrame, sites: pd.DataFrame) -> tuple[Rows, Rows]:
    """Every pair of a region and a site that starts in it, sorted by region."""
    bounds, position, sites_on = regions[["start", "end"]].to_numpy(), sites["start"].to_numpy(), rows_by_contig(sites)
    pairs = [np.empty((2, 0), dtype=np.intp)]
    for contig, rows in rows_by_contig(regions).items():
        if contig in sites_on:
            region, site = pairs_inside(bounds[rows, 0], bounds[rows, 1], position[sites_on[contig]])
            pairs.append(np.stack([rows[region], sites_on[contig][site]]))
    region_rows, site_rows = np.hstack(pairs)
    order = np.argsort(region_rows, kind="stable")
    return region_rows[order], site_rows[order]


def _pool(table: MarkerTable, markers: pd.DataFrame, rows: Rows, groups: Rows) -> MarkerTable:
    """Sum the counts, or average the levels, of the rows that go to each marker."""
    if not np.array_equal(rows, np.arange(len(table.markers))):
        table = table.take_markers(rows)
    if len(rows) == len(markers):
        return replace(table, markers=markers)
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    weight = np.isfinite(table.levels).astype(float) if table.depth is None else table.depth
    meth, depth = (np.add.reduceat(part, starts, axis=1) for part in (np.nan_to_num(table.levels) * weight, weight))
    sums = MarkerTable.from_counts(markers, table.names, meth, depth)
    return replace(sums, depth=None) if table.depth is None else sums


def _diagnose(samples: pd.DataFrame, atlas: pd.DataFrame, manifest: pd.DataFrame | None, build: str | None) -> str:
    examples = f"The samples begin with {_name(samples, 0)} and the atlas with {_name(atlas, 0)}."
    if "probe" in samples and "probe" in atlas:
        return f"{examples} Check that the first column holds probe ids, and that the samples have the whole array."
    measured, wanted = place_markers(samples, manifest, "samples"), place_markers(atlas, manifest, "atlas")
    if not rows_by_contig(measured).keys() & rows_by_contig(wanted).keys():
        return (
            f"No contig matches: the samples have {listing(measured['chrom'].unique())} and the atlas "
            f"{listing(wanted['chrom'].unique())}. Check that both come from the same genome."
        )
    enough = min(len(measured), len(wanted)) / 4
    for start, end in ((1, 0), (-1, 0), (1, 1), (-1, -1), (0, 1), (0, -1), (1, -1), (-1, 1)):
        moved = measured.assign(start=measured["start"] + start, end=measured["end"] + end)
        if len(_equal(_keys(wanted), _keys(moved))[0]) > enough:
            return (
                f"Their coordinates are off by one: they match if the samples' starts move by {start:+} and their ends "
                f"by {end:+}. One table is probably 1-based; give both in BED coordinates."
            )
    middles = measured.assign(start=(measured["start"] + measured["end"]) // 2)
    if len(np.unique(_inside(wanted, middles)[0])) > enough:
        return f"Their regions overlap but have other bounds. {examples} Sum the samples over the atlas's own regions."
    tables = "both tables and the manifest" if manifest is not None else "both"
    return (
        f"{examples} Check that {tables} are on the same genome build{f' (the atlas is on {build})' if build else ''}, "
        "and that the samples were summed over this atlas's regions."
    )
