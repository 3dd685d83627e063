"""Choose markers from reference methylomes, or from a table of labelled samples."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from workflow_lib.atlas import blocks
from workflow_lib.atlas.filters import Filters, MarkerSettings, Mask
from workflow_lib.atlas.matching import drop_repeats, marker_regions
from workflow_lib.atlas.pooling import Stretch, pooled_contigs
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.atlas.tims import BestTims
from workflow_lib.calls.cpgs import Calls
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.bed import write_bed
from workflow_lib.genome.intervals import overlapping, read_intervals
from workflow_lib.io.names import name_key
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import REGION, Atlas, Floats

__all__ = ["MarkerSettings", "select_from_table", "select_markers", "write_markers"]

log = logging.getLogger(__name__)

DESCRIPTION = ["cell_type", "direction", "score", "rank"]
CANDIDATES = 10  # blocks that are checked replicate by replicate, for each one wanted
CRITERIA = {
    "tim": "the test for a level away from the median of the cell types",
    "blocks": "the test for a difference from every other cell type in every replicate",
}


def select_markers(calls: Sequence[StrPath], labels: Sequence[str], settings: MarkerSettings) -> pd.DataFrame:
    """Return chrom, start, end, cell_type, direction, score and rank, from stored calls and each one's cell type.

    A TIM that two cell types choose has a row for each.
    """
    cell_types = _cell_types(labels)
    type_index = [cell_types.index(label) for _, label in zip(calls, labels, strict=True)]
    if settings.bed is not None:
        return _describe(_own_markers(calls, type_index, cell_types, settings), cell_types)
    for path in calls:
        if Calls(path).notes.get("scope") == "markers":
            raise InputError(
                f"{path} was called with scope: markers, so it covers only the markers of its day and no new ones can "
                "be chosen from it. Process the references with scope: genome."
            )
    filters = Filters(settings, cell_types, padding=settings.window if settings.method == "tim" else 0)
    choose = _tims if settings.method == "tim" else _blocks
    chosen = _of_wanted_types(choose(calls, type_index, settings, filters), cell_types, settings)
    return _checked(_describe(chosen, cell_types), filters, settings)


def select_from_table(
    atlas: Atlas, settings: MarkerSettings, manifest: pd.DataFrame | None = None
) -> tuple[Atlas, pd.DataFrame]:
    """Choose among the table's own rows, which stay as they are: `window` and runs of CpGs do not apply.

    Probes are described by `probe`, and by their coordinates too if there is a manifest.
    """
    cell_types = _cell_types(atlas.labels)
    atlas = replace(atlas, replicates=drop_repeats(atlas.replicates, "references"))
    table, filters = atlas.replicates, Filters(settings, cell_types)
    places, passes = _place_rows(atlas, settings, filters, manifest)
    pooled = atlas.pooled
    if settings.bed is not None:
        usable = np.logical_and.reduce([*passes.values()])
        if not usable.any():
            raise InputError(f"None of the references' markers lies in {settings.bed} and passes the filters.")
    else:
        usable = filters.usable(passes, ~np.isnan(pooled.levels), pooled.depth)
    if settings.method == "tim" and settings.bed is None:
        best = BestTims(len(cell_types), settings.per_type)
        depth = np.broadcast_to(0.0, pooled.levels.shape) if pooled.depth is None else pooled.depth
        best.add(np.arange(len(usable)), pooled.levels, depth, usable)
        chosen = _tim_frame(best)
    else:
        depths = [None] * len(table.names) if table.depth is None else table.depth
        replicates = zip(atlas.type_index, table.levels, depths, strict=True)
        contrast = blocks.contrasts(replicates, len(cell_types), len(usable))
        chosen = _best_sides(contrast).assign(site=np.arange(len(usable)))[usable]
        if settings.bed is None:
            # One row can be the lowest in one cell type and the highest in another.
            hyper, row, site = np.nonzero((contrast > 0) & usable)
            sides = {"site": site, "type": row, "hyper": hyper == 1, "score": contrast[hyper, row, site]}
            chosen = _top(pd.DataFrame(sides), settings.per_type)
    chosen = _of_wanted_types(chosen, cell_types, settings)
    markers = _describe(chosen.join(places, on="site"), cell_types)
    if settings.bed is None:
        _checked(markers, filters, settings)
    return atlas.take_markers(np.unique(chosen["site"])), markers


def write_markers(path: StrPath, frame: pd.DataFrame) -> None:
    write_bed(path, frame.round({"score": 6}))


def _cell_types(labels: Sequence[str]) -> tuple[str, ...]:
    cell_types = tuple(dict.fromkeys(labels))
    if len(cell_types) < 2:
        raise InputError(
            f"Markers tell cell types apart, but the references have only {listing(cell_types) or 'none'}."
        )
    return cell_types


def _screen(chrom: str, stretch: Stretch, filters: Filters) -> tuple[Floats, Mask, Mask]:
    """Each type's levels, the usable CpGs, and those that the filters on position allow."""
    passes = filters.by_place(chrom, stretch.pos, stretch.pos + 2)
    with np.errstate(invalid="ignore"):
        levels = stretch.meth / stretch.depth
    return levels, filters.usable(passes, stretch.depth > 0, stretch.depth), np.logical_and.reduce([*passes.values()])


def _tims(calls: Sequence[StrPath], type_index: list[int], settings: MarkerSettings, filters: Filters) -> pd.DataFrame:
    best = BestTims(max(type_index) + 1, settings.per_type)
    chroms: list[str] = []
    for chrom, stretches in pooled_contigs(calls, type_index):
        for stretch in stretches:
            levels, usable, _ = _screen(chrom, stretch, filters)
            best.add(stretch.pos + (len(chroms) << 32), levels, stretch.depth, usable)
        chroms.append(chrom)
    tims = _tim_frame(best)
    contig, pos = np.divmod(tims["site"].to_numpy(), 1 << 32)
    start, end = np.maximum(pos - settings.window, 0), pos + settings.window + 1
    return tims.assign(chrom=[chroms[number] for number in contig], start=start, end=end)


def _tim_frame(best: BestTims) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(tims).assign(type=row) for row, tims in enumerate(best.tims)], ignore_index=True)


def _blocks(
    calls: Sequence[StrPath], type_index: list[int], settings: MarkerSettings, filters: Filters
) -> pd.DataFrame:
    runs = blocks.find_runs(np.empty(0, blocks.SUPPORT)).assign(chrom="")
    for chrom, stretches in pooled_contigs(calls, type_index):
        support, steps = [], 0
        for stretch in stretches:
            levels, usable, allowed = _screen(chrom, stretch, filters)
            # An excluded CpG is too long a step to skip, so that no block holds one.
            step = steps + np.cumsum(usable + ~allowed * (blocks.MAX_SKIPPED + 1))
            support.append(blocks.supporting_cpgs(stretch.pos[usable], step[usable], levels[:, usable]))
            steps = step[-1]
        found = blocks.find_runs(np.concatenate(support)).assign(chrom=chrom)
        runs = _top(pd.concat([runs, found], ignore_index=True), CANDIDATES * settings.per_type)
    contrast = _contrasts(calls, type_index, runs)
    runs = runs.assign(score=contrast[runs["hyper"].to_numpy(int), runs["type"], np.arange(len(runs))])
    return _top(runs[runs["score"] > 0], settings.per_type)


def _own_regions(settings: MarkerSettings) -> pd.DataFrame:
    assert settings.bed is not None
    regions = read_intervals(settings.bed)
    if "name" in regions and (regions := regions[~regions["name"].isin(settings.left_out_types)]).empty:
        raise InputError(f"Every region of {settings.bed} is named for a cell type that is left out. Keep more types.")
    return regions.drop_duplicates(REGION)


def _own_markers(
    calls: Sequence[StrPath], type_index: list[int], cell_types: tuple[str, ...], settings: MarkerSettings
) -> pd.DataFrame:
    regions = _own_regions(settings)
    filters = Filters(settings, cell_types)
    keep = np.ones(len(regions), dtype=bool)
    for name, passes in filters.by_regions(regions).items():
        if removed := np.count_nonzero(keep & ~passes):
            log.warning("%s removes %d of the regions in %s.", name, removed, settings.bed)
        keep &= passes
        if not keep.any():
            raise InputError(f"No region of {settings.bed} is left after {name}. Relax that filter.")
    filters.check_contigs()
    regions = regions[keep].reset_index(drop=True)
    contrast = _contrasts(calls, type_index, regions)
    for name, scores in zip(cell_types, contrast[0], strict=True):
        if np.isnan(scores).all():
            raise InputError(
                f"Cell type '{name}' shares no covered region of {settings.bed} with another type. "
                "Check that the BED file and the references are on the same genome build."
            )
    if "name" in regions:
        number = {name_key(name): at for at, name in enumerate(cell_types)}
        named = np.array([number.get(name_key(name), -1) for name in regions["name"]])
        contrast[:, (named >= 0) & (named != np.arange(len(cell_types))[:, None])] = np.nan
    return regions.join(_best_sides(contrast))


def _contrasts(calls: Sequence[StrPath], type_index: list[int], regions: pd.DataFrame) -> Floats:
    def replicates() -> Iterator[tuple[int, Floats, Floats]]:
        for number, (path, row) in enumerate(zip(calls, type_index, strict=True), 1):
            log.info("Scoring %d regions in reference %d of %d", len(regions), number, len(calls))
            meth, depth = sum_calls(path, regions)
            yield row, np.where(depth > 0, meth, np.nan) / np.maximum(depth, 1), depth.astype(float)

    return blocks.contrasts(replicates(), max(type_index) + 1, len(regions))


def _best_sides(contrast: Floats) -> pd.DataFrame:
    """For each marker, the cell type and direction with the most contrast."""
    scores = contrast.reshape(-1, contrast.shape[2])
    side = np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)
    hyper, row = np.divmod(side, contrast.shape[1])
    return pd.DataFrame({"type": row, "hyper": hyper == 1, "score": scores[side, np.arange(len(side))]})


def _place_rows(
    atlas: Atlas, settings: MarkerSettings, filters: Filters, manifest: pd.DataFrame | None
) -> tuple[pd.DataFrame, dict[str, Mask]]:
    """What describes each row of a table, and which rows pass each filter on position."""
    markers = atlas.replicates.markers.reset_index(drop=True)
    if "probe" in markers and manifest is None and not (settings.bed or settings.exclude):
        if not settings.sex_chromosomes:
            log.warning("Without a manifest, probes on the sex chromosomes cannot be left out of the markers.")
        return markers, {}
    regions = marker_regions(atlas, manifest)
    placed = markers.index.isin(regions.index)
    found = filters.by_regions(regions)
    filters.check_contigs()
    if settings.bed is not None:
        found["bed"] = overlapping(regions, _own_regions(settings))
    passes = {"the manifest": placed} if "probe" in markers else {}
    for name, mask in found.items():
        passes[name] = placed.copy()
        passes[name][placed] = mask
    return (regions.join(markers) if "probe" in markers else regions), passes


def _of_wanted_types(chosen: pd.DataFrame, cell_types: tuple[str, ...], settings: MarkerSettings) -> pd.DataFrame:
    return chosen if settings.only_type is None else chosen[chosen["type"] == cell_types.index(settings.only_type)]


def _top(candidates: pd.DataFrame, per_type: int) -> pd.DataFrame:
    return candidates.sort_values("score", ascending=False, kind="stable").groupby("type").head(per_type)


def _describe(chosen: pd.DataFrame, cell_types: tuple[str, ...]) -> pd.DataFrame:
    """Name each marker's type and direction, rank it within its type, and sort by position."""
    scored = chosen["score"].notna()  # a region of the user's own may have no data
    markers = chosen.assign(
        cell_type=np.where(scored, np.array(cell_types, dtype=object)[chosen["type"]], "."),
        direction=np.where(scored, np.where(chosen["hyper"], "hyper", "hypo"), "."),
    )
    ranks = markers.groupby("cell_type")["score"].rank(method="first", ascending=False, na_option="bottom")
    markers["rank"] = ranks.astype(np.int64)
    if "chrom" not in markers:
        return markers.sort_values(["type", "rank"], ignore_index=True)[["probe", *DESCRIPTION]]
    columns = [*REGION, *DESCRIPTION, *(["probe"] if "probe" in markers else [])]
    markers = markers.astype({"chrom": str, "start": np.int64, "end": np.int64})
    return markers.sort_values([*REGION, "type"], ignore_index=True)[columns]


def _checked(markers: pd.DataFrame, filters: Filters, settings: MarkerSettings) -> pd.DataFrame:
    if settings.only_type is not None:
        filters.check_contigs()
        return markers
    filters.require_markers(markers, CRITERIA[settings.method])
    for name, count in markers["cell_type"].value_counts().items():
        if count < settings.per_type:
            log.warning("Cell type '%s' has %d markers, of %d wanted.", name, count, settings.per_type)
    return markers
