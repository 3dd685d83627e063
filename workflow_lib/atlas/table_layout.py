"""Which columns of a marker table are its keys, its samples and mere annotation."""

import logging
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workflow_lib.atlas.arrays import ArrayColumns, array_columns
from workflow_lib.calls.detect import has_call_headings
from workflow_lib.errors import InputError
from workflow_lib.genome.intervals import HEADINGS, heading_key, is_one_based, region_columns, starts_with_region
from workflow_lib.io.delimited import Table
from workflow_lib.io.numbers import MISSING, NUMBER
from workflow_lib.io.spreadsheet import listing, refuse_repeats
from workflow_lib.tables import REGION

log = logging.getLogger(__name__)

_ARRAY_HEADINGS = ("id_ref", "ilmnid", "targetid")  # these head probes, whatever their ids look like
PROBE_HEADINGS = ("probe", "probe_id", "probeid", *_ARRAY_HEADINGS, "cpg", "cpgs")
PROBE_ID = r"(cg|rs)\d{4,}\w*|ch\.\w+\.\w+"
# Columns that describe the marker, unless they hold levels: a sample too may be called Gene.
ANNOTATION = re.compile(
    r"startcpg|endcpg|strand|name|gene|width|notes?|remarks?|comments?|n_?cpgs?|evidence"
    r"|index|mapinfo|ucsc_\w+|probeid_[ab]|address[ab]_id|infinium_design_type|genome_build|(gene[ _]?)?symbol",
    re.IGNORECASE,
)
COUNT_COLUMN = re.compile(r"(.+)[_ ](meth|depth)", re.IGNORECASE | re.DOTALL)
FRAGMENTS_COLUMN = re.compile(r"(.+)[_ ]fragments", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    """Where one table's columns are. CelFiE's joined layout has two such blocks."""

    keys: tuple[int, ...]  # chrom, start, end; or probe
    names: tuple[str, ...]
    values: list[int]  # levels; or every name's methylated reads, then every name's depth
    fragments: tuple[int | None, ...] = ()  # each name's column of fragments, if any has one
    array: ArrayColumns | None = None  # says what `values` are, if there are signals or detection p-values

    @property
    def has_counts(self) -> bool:
        return self.array is None and len(self.values) > len(self.names)


def find_blocks(table: Table) -> list[Block]:
    header = table.header
    keys = [heading_key(name) for name in header]
    if is_one_based(table) and {"target", "direction"} <= set(keys):
        _refuse_header(table, "this is a UXM atlas, which holds shares of unmethylated fragments, not methylation "
                       "levels. Give it as the atlas, with reads or .pat files as samples.")  # fmt: skip
    if has_call_headings(header):
        _refuse_header(table, "these are one sample's calls. Give it as a sample, or list it in a references sheet.")
    if starts_with_region(table) and table.header[0].lower() not in (*PROBE_HEADINGS, ""):
        return [_unnamed_counts(table)]
    regions = region_columns(table)
    ids = [column for column, key in enumerate(keys) if key in PROBE_HEADINGS and not holds_levels(table, column)]
    probe = [max(ids, key=lambda column: holds_probes(table, column))] if ids else []
    if len(regions) > 1:
        edges = [0, *(min(block) for block in regions[1:]), len(header)]
        return [_block(table, block, range(*edges[n : n + 2]), {*block}) for n, block in enumerate(regions)]
    if regions:
        # Row names from R or pandas stand under an empty heading.
        taken = {*regions[0], *ids, *([] if header[0] else [0])}
        block = _block(table, regions[0], range(len(header)), taken)
        return [replace(block, keys=(*probe,)) if probe and not block.has_counts else block]
    placing = [
        c for c, key in enumerate(keys) if any(key in names for names in HEADINGS) and not holds_levels(table, c)
    ]
    key = probe[0] if probe else 0
    if placing and keys[key] not in _ARRAY_HEADINGS and not holds_probes(table, key):
        _refuse_header(table, f"found {listing(header)}, but regions need the columns chrom, start and end.")
    if re.fullmatch(PROBE_ID, header[0]) or (header[0] and not probe and re.fullmatch(r"0[.,]\d{3,}", header[-1])):
        _refuse_header(table, f"'{header[0]}' stands where the header should. Probes go in rows and samples in "
                       "columns, under a header that names the samples.")  # fmt: skip
    if holds_levels(table, key):
        _refuse_header(table, f"'{header[key]}' holds levels. Put the probe ids, or chrom, start and end, before it.")
    return [_block(table, (key,), range(len(header)), {key, *ids, *placing, *([] if header[0] else [0])})]


def holds_levels(table: Table, column: int) -> bool:
    """Whether the column's first cells are numbers, most of them from 0 to 1, and not merely a flag or a count."""
    cells = table.first_cells(column)
    cells = pc.replace_substring(cells.filter(pc.invert(pc.is_in(cells, pa.array(MISSING)))), ",", ".")
    numbers = np.asarray(cells.filter(pc.match_substring_regex(cells, NUMBER)).cast(pa.float64()))
    # A slip in one cell must not make a sample vanish: reading it will name the cell.
    fractions = numbers[(numbers >= 0) & (numbers <= 1)]
    return len(fractions) > len(cells) / 2 and bool((fractions % 1).any())


def remarks(table: Table) -> list[str]:
    """The headings of the columns that only describe the markers."""
    return [name for at, name in enumerate(table.header) if ANNOTATION.fullmatch(name) and not holds_levels(table, at)]


def holds_probes(table: Table, column: int) -> bool:
    return any(re.fullmatch(PROBE_ID, cell) for cell in table.first_cells(column)[:20].to_pylist())


def _block(table: Table, keys: tuple[int, ...], span: range, taken: set[int]) -> Block:
    header = table.header
    ignored = remarks(table)
    columns = [column for column in span if column not in taken and header[column] not in ignored]
    if not columns:
        _refuse_header(table, f"found {listing(header)} and no samples. Add a column of levels per sample, "
                       "or NAME_meth and NAME_depth.")  # fmt: skip
    if unnamed := [column + 1 for column in columns if not header[column]]:
        _refuse_header(table, f"column {unnamed[0]} has values but no heading. Name the column or remove it.")
    if sum(bool(re.fullmatch(PROBE_ID, header[column])) for column in columns) > len(columns) / 2:
        _refuse_header(table, "the columns are probes. Transpose the table, so that each column is a sample.")
    parts = {column: match for column in columns if (match := COUNT_COLUMN.fullmatch(header[column]))}
    counted = any(match[2].lower() == "depth" for match in parts.values())
    if not counted and (array := array_columns(table, columns, partial(holds_levels, table), by_probe=len(keys) == 1)):
        return Block(keys, tuple(array.samples), array.columns, array=array)
    if not parts:
        refuse_repeats(table, (header[column] for column in columns))
        return Block(keys, tuple(header[column] for column in columns), columns)
    fragments = {match[1]: column for column in columns if (match := FRAGMENTS_COLUMN.fullmatch(header[column]))}
    columns = [column for column in columns if column not in fragments.values()]
    refuse_repeats(table, (f"{match[1]}_{match[2].lower()}" for match in parts.values()))
    meth = {match[1]: column for column, match in parts.items() if match[2].lower() == "meth"}
    depth = {match[1]: column for column, match in parts.items() if match[2].lower() == "depth"}
    paired = meth.keys() & depth.keys()
    if odd := [header[column] for column in columns if column not in parts or parts[column][1] not in paired]:
        _refuse_header(table, f"a count table has NAME_meth and NAME_depth for each name, but {listing(odd)} "
                       "has no partner. Add it, or remove the column.")  # fmt: skip
    own = tuple(map(fragments.get, meth))
    return Block(keys, tuple(meth), [*meth.values(), *(depth[name] for name in meth)], own if any(own) else ())


def _unnamed_counts(table: Table) -> Block:
    """The input of CelFiE's marker selector has no header."""
    width = len(table.header)
    if width < 7 or width % 2 == 0:
        _refuse_header(table, "there is no header. Add one: chrom, start, end, then NAME_meth and NAME_depth "
                       "for each name. A file of methylation calls goes in the workflow's sample sheet.")  # fmt: skip
    log.warning("%s has no header: reading pairs of methylated reads and depth, numbered from 1.", table.path)
    table.header_is_data()
    names = tuple(f"unnamed{number + 1}" for number in range((width - 3) // 2))
    table.header = [*REGION, *(f"{name}_{kind}" for name in names for kind in ("meth", "depth"))]
    return Block((0, 1, 2), names, [*range(3, width, 2), *range(4, width, 2)])


def _refuse_header(table: Table, problem: str) -> NoReturn:
    raise InputError(f"{table.path}, line {table.header_line}: {problem}")
