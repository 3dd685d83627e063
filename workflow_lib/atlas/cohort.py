"""A cohort's, or a reference panel's, table at the markers: from each sample's sums, or from users' own tables."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.atlas.evidence import has_pairs
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import drop_repeats, match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic
from workflow_lib.genome.intervals import one_spelling
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas, MarkerTable

Notes = dict[str, dict[str, Any]]  # by sample


def write_sums(path: StrPath, meth: np.ndarray, depth: np.ndarray, notes: Mapping[str, Any]) -> None:
    if not depth.any():
        raise InputError(
            f"None of the {len(depth):,} markers is covered. Check that the sample and the atlas are on the same "
            "build; if it simply has too few reads, list it under `exclude_samples`."
        )
    with atomic(path) as partial:
        partial.write_text(json.dumps({"meth": meth.tolist(), "depth": depth.tolist(), "notes": notes}))


def gather_sums(paths: Sequence[StrPath], names: Sequence[str], regions: pd.DataFrame) -> tuple[MarkerTable, Notes]:
    meth, depth = np.empty((2, len(paths), len(regions)))
    notes = {}
    for row, (path, name) in enumerate(zip(paths, names, strict=True)):
        sums = json.loads(Path(path).read_bytes())
        meth[row], depth[row], notes[name] = sums["meth"], sums["depth"], sums["notes"]
    return MarkerTable.from_counts(regions, names, meth, depth), notes


def metrics_table(notes: Notes) -> pd.DataFrame:
    """A row per sample, with each single value of its notes."""
    rows = ({"sample": name} | {k: v for k, v in own.items() if np.isscalar(v)} for name, own in notes.items())
    return pd.DataFrame(rows)


def read_matched(counts: StrPath, atlas: StrPath, manifest: StrPath | None) -> tuple[MarkerTable, Atlas]:
    return match_markers(read_marker_table(counts), read_atlas(atlas), read_manifest(manifest) if manifest else None)


def gather_columns(paths: Sequence[str], names: Sequence[str]) -> MarkerTable:
    """Each name's column of the table at its path, on the markers that any of the tables has."""
    wanted: dict[str, list[str]] = {}
    for path, name in zip(paths, names, strict=True):
        wanted.setdefault(path, []).append(name)
    tables = [_columns(path, own) for path, own in wanted.items()]
    if not all(has_pairs(table.markers) for table in tables):
        tables = [table.on_cpgs for table in tables]
    if len({(table.depth is None, *table.markers) for table in tables}) > 1:
        raise InputError(
            f"{listing(wanted)} mix counts with levels, probes with regions, or fragments with single CpGs. "
            "Make a project for each."
        )
    spellings = pd.concat(table.markers.iloc[:, :1].drop_duplicates() for table in tables)
    tables = [replace(table, markers=one_spelling(table.markers, spellings)) for table in tables]
    markers = reduce(lambda union, other: pd.concat([union, other]).drop_duplicates(), (t.markers for t in tables))
    keys = pd.MultiIndex.from_frame(markers)
    empty = {"levels": np.nan, "depth": 0.0, "cpg_levels": np.nan, "cpg_depth": 0.0}
    shape = len(names), len(keys)
    parts = {part: np.full(shape, value) for part, value in empty.items() if getattr(tables[0], part) is not None}
    row_of = {name: row for row, name in enumerate(names)}
    for table in tables:
        cells = np.ix_(
            [row_of[name] for name in table.names], keys.get_indexer(pd.MultiIndex.from_frame(table.markers))
        )
        for part, values in parts.items():
            values[cells] = getattr(table, part)
    return MarkerTable(markers.reset_index(drop=True), tuple(names), **parts)


def _columns(path: str, names: Sequence[str]) -> MarkerTable:
    table = drop_repeats(read_marker_table(path), f"table {path}")
    if len(table.names) == len(names) == 1:
        return replace(table, names=tuple(names), fragments=None)
    if absent := sorted(set(names).difference(table.names)):
        raise InputError(
            f"{path} has no column for {listing(absent)}, only {listing(table.names)}. Use its names in the sheet."
        )
    return table.take_names(names)
