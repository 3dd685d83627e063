"""Reading genomic intervals from tables and BED files."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.overlap import Coverage
from workflow_lib.io.delimited import Batch, Table
from workflow_lib.io.numbers import NumberParser
from workflow_lib.io.spreadsheet import listing

MAX_POSITION = 2**31 - 2
HEADINGS = (
    ("chrom", "chr", "chromosome", "contig", "seqnames", "seqname", "cpg_chrm"),
    ("start", "chromstart", "begin", "cpg_beg"),
    ("end", "chromend", "stop", "cpg_end"),
)


def rows_by_contig(regions: pd.DataFrame) -> dict[str, NDArray[np.intp]]:
    """The row numbers on each contig, under its `contig_key`."""
    rows: dict[str, NDArray[np.intp]] = {}
    for name, found in regions.groupby("chrom", sort=False, observed=True).indices.items():
        key = contig_key(str(name))
        rows[key] = np.union1d(rows[key], found) if key in rows else found
    return rows


def overlapping(regions: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether each region overlaps any of the others."""
    found, other_rows = np.zeros(len(regions), dtype=bool), rows_by_contig(others)
    bounds, other_bounds = (frame[["start", "end"]].to_numpy(np.int64) for frame in (regions, others))
    for key, rows in rows_by_contig(regions).items():
        found[rows] = Coverage(*other_bounds[other_rows.get(key, [])].T).count(*bounds[rows].T) > 0
    return found


def one_spelling(regions: pd.DataFrame, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """With each contig spelled as it first is in `like`, or else in `regions`."""
    if "chrom" not in regions:
        return regions
    own, first = regions["chrom"].unique(), dict[str, str]()
    for name in [*([] if like is None else like["chrom"].unique()), *own]:
        first.setdefault(contig_key(name), name)
    return regions.assign(chrom=regions["chrom"].map({name: first[contig_key(name)] for name in own}))


def heading_key(name: str) -> str:
    """R and pandas add `.1` to a repeated heading."""
    return re.sub(r"^#\s*|\.1$", "", name.lower())


def region_columns(table: Table) -> list[tuple[int, ...]]:
    """The columns of each chrom, start, end that the header names."""
    keys = [heading_key(name) for name in table.header]
    found = [[column for column, key in enumerate(keys) if key in names] for names in HEADINGS]
    return list(zip(*found, strict=False))


def starts_with_region(table: Table) -> bool:
    """Whether the first row is an interval and so no header, as in BED."""
    cells = table.header
    return len(cells) >= 3 and not region_columns(table) and all(re.fullmatch(r"-?\d[\d.,eE+]*", c) for c in cells[1:3])


def is_one_based(table: Table) -> bool:
    """wgbstools, whose tables number their CpGs, starts a block at its 1-based first C."""
    return {"startcpg", "endcpg"} <= {name.lower() for name in table.header}


def parse_regions(table: Table, batch: Batch, columns: Sequence[int]) -> pd.DataFrame:
    """The batch's intervals in BED coordinates, indexed by line."""
    bounds = NumberParser(table.path, ["start", "end"]).parse(batch.take(columns[1:]), batch.lines)
    chrom = batch.text(columns[0]).to_pandas()
    start, end = bounds[:, 0] - is_one_based(table), bounds[:, 1]
    whole = (bounds == np.rint(bounds)).all(axis=1)
    for row in np.flatnonzero(~(whole & (start >= 0) & (start < end) & (end <= MAX_POSITION) & (chrom != "")))[:1]:
        found = " ".join(batch.take([column])[row].as_py() for column in columns)
        raise InputError(
            f"{table.path}, line {batch.lines[row]}: '{found}' is not a BED interval. It needs a contig and whole "
            f"numbers with 0 <= start < end <= {MAX_POSITION:,}. If the file is 1-based, subtract 1 from every start."
        )
    regions = pd.DataFrame({"chrom": chrom, "start": start.astype(np.int64), "end": end.astype(np.int64)})
    return regions.set_axis(batch.lines)


def interval_batches(table: Table) -> Iterator[pd.DataFrame]:
    """A BED file's or a table's intervals, with their `name` if there is a fourth column or one for cell types."""
    keys = [heading_key(name) for name in table.header]
    names = [keys.index(key) for key in ("cell_type", "target", "name") if key in keys]
    columns: Sequence[int]
    if starts_with_region(table):
        table.header_is_data()
        columns, names = (0, 1, 2), [3] if len(keys) > 3 else []
    elif blocks := region_columns(table):
        columns = blocks[0]
    else:
        raise InputError(
            f"{table.path}, line {table.header_line}: found {listing(table.header)}, "
            "but expected BED rows or the headings chrom, start and end."
        )
    for batch in table.batches():
        regions = parse_regions(table, batch, columns)
        yield regions.assign(name=batch.text(names[0]).to_pylist()) if names else regions


def read_intervals(path: StrPath) -> pd.DataFrame:
    parts = list(interval_batches(Table(path)))
    if not parts:
        raise InputError(f"{path} has a header but no regions. Check that it was saved whole.")
    return one_spelling(pd.concat(parts, ignore_index=True))
