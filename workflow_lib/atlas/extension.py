"""A further cell type in a finished atlas: its columns at the atlas's markers, and rows for markers of its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.atlas.own_markers import DISTINCT_LEVEL
from workflow_lib.atlas.stored import REPLICATE_MARK
from workflow_lib.atlas.uxm_atlas import MARKER_HEADINGS
from workflow_lib.errors import InputError
from workflow_lib.genome.intervals import heading_key, overlapping
from workflow_lib.io.names import is_unknown, name_key
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, Floats, MarkerTable

log = logging.getLogger(__name__)

LEVEL_READS = 10  # fewer give too rough a level to stand among levels that have no depth
MARKERS_TO_CHECK = 20
FURTHER = 1.7  # times its distance from the nearest type, at which a file is not of the type that it is given for


def check_name(name: str, cell_types: Sequence[str]) -> None:
    """The new atlas must be readable with a type of this name."""
    if not name or REPLICATE_MARK in name:
        raise InputError(f"The new cell type is named '{name}'. Give it a name, without a '|'.")
    if is_unknown(name) or heading_key(name) in MARKER_HEADINGS:
        raise InputError(f"'{name}' has a meaning of its own in atlases or results. Give the cell type another name.")
    for other in (other for other in cell_types if name_key(other) == name_key(name)):
        raise InputError(
            f"The atlas has '{other}' already. Choose another name; or, to add replicates of that type, build the "
            "atlas again from all its references."
        )


def side_by_side(tables: Sequence[MarkerTable]) -> MarkerTable:
    """Tables on the same markers, as one."""
    return _joined(tables, tables[0].markers, tuple(name for table in tables for name in table.names), axis=0)


def one_below_another(tables: Sequence[MarkerTable]) -> MarkerTable:
    """Tables of the same names, as one."""
    return _joined(tables, pd.concat([table.markers for table in tables], ignore_index=True), tables[0].names, axis=1)


def _joined(tables: Sequence[MarkerTable], markers: pd.DataFrame, names: tuple[str, ...], axis: int) -> MarkerTable:
    """It has depth, or fragments, only if every part has."""
    depths = [table.depth for table in tables if table.depth is not None]
    cells = [t.fragments for t in tables if t.fragments is not None and None not in t.fragments[:, :1]]
    counted = len(depths) == len(tables)
    levels = [
        t.levels if counted or t.depth is None else np.where(t.depth < LEVEL_READS, np.nan, t.levels) for t in tables
    ]
    return MarkerTable(
        markers,
        names,
        np.concatenate(levels, axis),
        np.concatenate(depths, axis) if counted else None,
        np.concatenate(cells, axis) if len(cells) == len(tables) else None,
    )


def with_type(atlas: Atlas, cell_type: str, replicates: MarkerTable, donors: Sequence[str]) -> Atlas:
    """`replicates` are on the atlas's markers."""
    taken = set(atlas.replicates.names)
    names = tuple(f"{cell_type}|{name}" if name in taken else name for name in replicates.names)
    return replace(
        atlas,
        replicates=side_by_side([atlas.replicates, replace(replicates, names=names)]),
        labels=atlas.labels + (cell_type,) * len(names),
        donors=(*(atlas.donors or [""] * len(atlas.labels)), *donors),
    )


def in_columns(atlas: Atlas, data: Atlas) -> MarkerTable:
    """Data of the atlas's types, under its columns. A name that it lacks is pooled into its type's first column."""
    table, names = data.replicates, atlas.replicates.names
    own = {pair: row for row, pair in enumerate(zip(names, atlas.labels, strict=True))}
    rows = [own.get(pair, atlas.labels.index(pair[1])) for pair in zip(table.names, data.labels, strict=True)]
    pooled = Atlas(table, tuple(map(str, rows))).pooled
    levels, filled = np.full((len(names), len(table.markers)), np.nan), list(map(int, pooled.names))
    levels[filled] = pooled.levels
    depth, cells = np.zeros(levels.shape), np.full(levels.shape, "", object)
    if pooled.depth is not None:
        depth[filled] = pooled.depth
    for row, more in zip(rows, table.fragments, strict=True) if table.fragments is not None else ():
        cells[row] = [f"{one} {other}".strip() for one, other in zip(cells[row], more, strict=True)]
    counts = None if table.depth is None else depth
    return MarkerTable(table.markers, names, levels, counts, None if table.fragments is None else cells)


def already_measured(places: pd.DataFrame, markers: pd.DataFrame) -> NDArray[np.bool_]:
    """The probes that are among the markers, or the regions whose middle lies in one."""
    if "probe" in markers:
        return places["probe"].isin(markers["probe"]).to_numpy()
    middle = (places["start"] + places["end"] - 1) // 2
    return overlapping(places.assign(start=middle, end=middle + 1), markers)


def stands_apart(atlas: Atlas, cell_type: str) -> NDArray[np.bool_]:
    """The markers at which the type is distinctly below, or above, every other."""
    index, levels = atlas.cell_types.index(cell_type), atlas.pooled.levels
    gaps = np.delete(levels, index, axis=0) - levels[index]
    return np.fmax(np.fmin.reduce(gaps), np.fmin.reduce(-gaps)) >= DISTINCT_LEVEL


def refuse_other_types(atlas: Atlas, table: MarkerTable, labels: Sequence[str]) -> None:
    """Data that are given for the atlas's types must look like those types at its markers."""
    for name, levels, label in zip(table.names, table.levels, labels, strict=True):
        distance = _distances(atlas.pooled.levels, levels)
        nearest = int(np.nan_to_num(distance, nan=np.inf).argmin())
        if distance[atlas.cell_types.index(label)] > FURTHER * distance[nearest] + 0.01:
            raise InputError(
                f"'{name}' is given as {label}, but at the atlas's markers it looks like {atlas.cell_types[nearest]}. "
                "Correct its name or its cell type, or leave it out."
            )


def _distances(types: Floats, levels: Floats) -> Floats:
    shared = np.isfinite(types - levels).sum(axis=1)
    return np.sqrt(np.nansum((types - levels) ** 2, axis=1) / np.where(shared >= MARKERS_TO_CHECK, shared, np.nan))


def log_losses(old: Atlas, new: Atlas, cell_type: str) -> None:
    """What the new atlas cannot do that the old one could."""
    before, after = old.replicates, new.replicates
    if before.depth is not None and after.depth is None:
        log.warning("The new atlas holds levels and no read counts, since some of the data given are levels.")
    elif before.fragments is not None and after.fragments is None:
        log.warning("The new atlas counts single CpGs. To keep its fragments, give every file as a .pat file.")
    gaps = np.isnan(new.pooled.levels[new.cell_types.index(cell_type)])
    if gaps.mean() > 0.1:
        log.warning("%s has no data at %d of the %d markers.", listing([cell_type]), gaps.sum(), len(gaps))
