"""EMeth's optional tables, put in the order of the samples and their markers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.atlas.table_layout import PROBE_HEADINGS, remarks
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.intervals import heading_key, region_columns
from workflow_lib.io.delimited import Table
from workflow_lib.io.spreadsheet import as_numbers, listing, read_table
from workflow_lib.tables import EVIDENCE, Floats, MarkerTable

NAMED_WEIGHTS = ("constant", "binomial")


def with_tables(options: Mapping[str, Any], samples: MarkerTable) -> dict[str, Any]:
    """`options`, with arrays in place of the paths that `weights` and `tumour_levels` may be."""
    loaded = dict(options)
    if isinstance(path := options.get("tumour_levels"), str):
        names, values = _at_markers(path, samples)
        if len(names) != 1:
            raise InputError(f"{path} has the columns {listing(names)}. Give one column of tumour levels.")
        loaded["tumour_levels"] = values[0]
    if isinstance(path := options.get("weights"), str) and path not in NAMED_WEIGHTS:
        names, values = _at_markers(path, samples)
        if len(names) > 1 and (absent := [name for name in samples.names if name not in names]):
            raise InputError(f"{path} has no column for {listing(absent)}. Give one per sample, or one for all.")
        loaded["weights"] = values[0] if len(names) == 1 else values[pd.Index(names).get_indexer(samples.names)]
    return loaded


def _at_markers(path: StrPath, samples: MarkerTable) -> tuple[list[str], Floats]:
    """A marker that the table lacks gets NaN, and so is left out of the fit."""
    markers = samples.markers.drop(columns=EVIDENCE, errors="ignore")
    table, head = read_table(path), Table(path)
    probe = [column for column, name in enumerate(head.header) if heading_key(name) in PROBE_HEADINGS][:1]
    named = probe if "probe" in markers else next(iter(region_columns(head)), ())
    keys = table.columns[list(named)] if named else table.columns[: markers.shape[1]]
    own, wanted = (_keys(frame.astype(str)) for frame in (table[keys], markers))
    table = table.drop(columns=[*keys, *remarks(head)])
    table, own = table[~own.duplicated()], own.unique()
    rows = own.get_indexer(wanted)
    if np.mean(rows >= 0) < 0.5:
        raise InputError(
            f"{path} has {np.sum(rows >= 0):,} of the {len(rows):,} markers in use. "
            f"Its first column(s) must be {', '.join(markers.columns)}, as in the atlas."
        )
    values = as_numbers(path, table)
    return list(table.columns), np.where(rows >= 0, values[rows].T, np.nan)


def _keys(markers: pd.DataFrame) -> pd.Index:
    rows = ((contig_key(first), *(cell.removesuffix(".0") for cell in rest)) for first, *rest in markers.to_numpy())
    return pd.Index(list(map(" ".join, rows)))
