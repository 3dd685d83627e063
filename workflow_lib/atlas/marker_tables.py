"""Count tables and level tables, keyed by region or by probe."""

import logging
import re
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from workflow_lib.atlas.evidence import KINDS, evidence_of, join_pairs, spread_pairs, with_evidence
from workflow_lib.calls.detect import has_call_headings
from workflow_lib.calls.fragments import CELL
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.intervals import (
    HEADINGS,
    heading_key,
    is_one_based,
    parse_regions,
    read_intervals,
    region_columns,
    starts_with_region,
)
from workflow_lib.io.delimited import Batch, Table
from workflow_lib.io.numbers import NumberParser
from workflow_lib.io.spreadsheet import listing, refuse_repeats, write_table
from workflow_lib.tables import EVIDENCE, REGION, Floats, MarkerTable

log = logging.getLogger(__name__)

MAX_VALUES = 1_000_000_000
PROBE_HEADINGS = ("probe", "probe_id", "probeid", "id_ref", "ilmnid", "targetid", "cpg", "cpgs")
PROBE_ID = r"(cg|rs)\d{4,}\w*|ch\.\w+\.\w+"
# Columns that describe the marker or the assay, and are no sample.
ANNOTATION = re.compile(
    r"startcpg|endcpg|strand|name|gene|width|notes?|remarks?|comments?|n_?cpgs?|.*detection.?p.?val.*|evidence",
    re.IGNORECASE,
)
COUNT_COLUMN = re.compile(r"(.+)[_ ](meth|depth)", re.IGNORECASE | re.DOTALL)
FRAGMENTS_COLUMN = re.compile(r"(.+)[_ ]fragments", re.IGNORECASE | re.DOTALL)
# Noise carries levels this far outside 0-1, and one in a thousand twice as far.
NOISE = 0.5
ROUNDING = 0.01  # of fractional read counts


@dataclass(frozen=True)
class _Block:
    """Where one table's columns are. CelFiE's joined layout has two such blocks."""

    keys: tuple[int, ...]  # chrom, start, end; or probe
    names: tuple[str, ...]
    values: list[int]  # levels; or every name's methylated reads, then every name's depth
    fragments: tuple[int | None, ...] = ()  # each name's column of fragments, if any has one

    @property
    def has_counts(self) -> bool:
        return len(self.values) > len(self.names)


def read_marker_table(path: StrPath) -> MarkerTable:
    """Rows stay as they are in the file, repeated markers included."""
    return parse_marker_table(Table(path))


def parse_marker_table(table: Table) -> MarkerTable:
    blocks = _layout(table)
    if len(blocks) > 1:
        raise InputError(
            f"{table.path} has two sets of coordinates, as in CelFiE's joined layout of samples and reference. "
            "Only `cytosift deconvolve --samples` with no reference reads that. For other uses, split it before "
            f"column {min(blocks[1].keys) + 1}; or, if it is one table, remove the repeated coordinates."
        )
    return join_pairs(_read_blocks(table, blocks)[0], table.path)


def read_joined(path: StrPath) -> tuple[MarkerTable, MarkerTable]:
    """CelFiE's input: coordinates and samples, then the coordinates again and the reference."""
    table = Table(path)
    blocks = _layout(table)
    if len(blocks) != 2:
        raise InputError(
            f"{path} is not CelFiE's joined layout, in which a second chrom, start and end begin the reference. "
            "Give a reference as well."
        )
    samples, reference = _read_blocks(table, blocks)
    return samples, reference


def is_marker_table(path: StrPath) -> bool:
    """Whether the header names samples at markers. Call files, reads and alignments do not."""
    try:
        table = Table(path)
    except InputError:
        return False
    if has_call_headings(table.header):
        return False
    if len({match[2].lower() for name in table.header if (match := COUNT_COLUMN.fullmatch(name))}) == 2:
        return True
    # Call files that have a header name their measures, where a level table names samples.
    measures = {"meth", "depth", "coverage", "cov", "freqc", "score", "level", "beta", "percent", "methylated"}
    if starts_with_region(table) or (region_columns(table) and measures & {name.lower() for name in table.header}):
        return False
    if region_columns(table) or heading_key(table.header[0]) in PROBE_HEADINGS:
        return True
    try:
        return any(re.fullmatch(PROBE_ID, batch.cells[0].as_py()) for batch in [next(table.batches())])
    except (InputError, StopIteration):
        return False


def has_fragment_columns(path: StrPath) -> bool:
    """Whether every name of a count table has its fragments, by the header alone."""
    fragments = _layout(Table(path))[-1].fragments
    return bool(fragments) and None not in fragments


def read_regions(path: StrPath) -> pd.DataFrame:
    """The chrom, start and end of each row of a BED file or a table."""
    return read_intervals(path)[REGION]


def write_marker_table(path: StrPath, table: MarkerTable, *, comments: tuple[str, ...] = ()) -> None:
    write_table(path, marker_frame(table), comments=comments)


def marker_frame(table: MarkerTable) -> pd.DataFrame:
    """With the columns of its file."""
    table = spread_pairs(table)
    if table.depth is None:
        values = pd.DataFrame(table.levels.T, columns=table.names, copy=False)
    else:
        pairs = np.empty((2 * len(table.names), len(table.markers)))
        pairs[0::2], pairs[1::2] = table.meth.round(8), table.depth  # whole counts come back whole
        columns = [f"{name}_{kind}" for name in table.names for kind in ("meth", "depth")]
        values = pd.DataFrame(pairs.T, columns=columns, copy=False)
    cells = zip(table.names, table.fragments, strict=True) if table.fragments is not None else ()
    fragments = pd.DataFrame({f"{name}_fragments": own for name, own in cells if own[0] is not None})
    return pd.concat([table.markers.reset_index(drop=True), values, fragments], axis=1)


def _layout(table: Table) -> list[_Block]:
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
    probe = [column for column, key in enumerate(keys) if key in PROBE_HEADINGS][:1]
    if len(regions) > 1:
        edges = [0, *(min(block) for block in regions[1:]), len(header)]
        return [_block(table, block, range(*edges[n : n + 2]), {*block}) for n, block in enumerate(regions)]
    if regions:
        # Row names from R or pandas stand under an empty heading.
        taken = {*regions[0], *probe, *([] if header[0] else [0])}
        block = _block(table, regions[0], range(len(header)), taken)
        return [_Block((*probe,), block.names, block.values) if probe and not block.has_counts else block]
    if set(keys) & {*HEADINGS[0], *HEADINGS[1], *HEADINGS[2]}:
        _refuse_header(table, f"found {listing(header)}, but regions need the columns chrom, start and end.")
    if re.fullmatch(PROBE_ID, header[0]) or (header[0] and not probe and re.fullmatch(r"0[.,]\d{3,}", header[-1])):
        _refuse_header(table, f"'{header[0]}' stands where the header should. Probes go in rows and samples in "
                       "columns, under a header that names the samples.")  # fmt: skip
    key = probe[0] if probe else 0
    return [_block(table, (key,), range(len(header)), {key, *([] if header[0] else [0])})]


def _block(table: Table, keys: tuple[int, ...], span: range, taken: set[int]) -> _Block:
    header = table.header
    columns = [column for column in span if column not in taken and not ANNOTATION.fullmatch(header[column])]
    if not columns:
        _refuse_header(table, f"found {listing(header)} and no samples. Add a column of levels per sample, "
                       "or NAME_meth and NAME_depth.")  # fmt: skip
    if unnamed := [column + 1 for column in columns if not header[column]]:
        _refuse_header(table, f"column {unnamed[0]} has values but no heading. Name the column or remove it.")
    if sum(bool(re.fullmatch(PROBE_ID, header[column])) for column in columns) > len(columns) / 2:
        _refuse_header(table, "the columns are probes. Transpose the table, so that each column is a sample.")
    parts = {column: match for column in columns if (match := COUNT_COLUMN.fullmatch(header[column]))}
    if not parts:
        refuse_repeats(table, (header[column] for column in columns))
        return _Block(keys, tuple(header[column] for column in columns), columns)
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
    return _Block(keys, tuple(meth), [*meth.values(), *(depth[name] for name in meth)], own if any(own) else ())


def _unnamed_counts(table: Table) -> _Block:
    """The input of CelFiE's marker selector has no header."""
    width = len(table.header)
    if width < 7 or width % 2 == 0:
        _refuse_header(table, "there is no header. Add one: chrom, start, end, then NAME_meth and NAME_depth "
                       "for each name. A file of methylation calls goes in the workflow's sample sheet.")  # fmt: skip
    log.warning("%s has no header: reading pairs of methylated reads and depth, numbered from 1.", table.path)
    table.header_is_data()
    names = tuple(f"unnamed{number + 1}" for number in range((width - 3) // 2))
    table.header = [*REGION, *(f"{name}_{kind}" for name in names for kind in ("meth", "depth"))]
    return _Block((0, 1, 2), names, [*range(3, width, 2), *range(4, width, 2)])


def _refuse_header(table: Table, problem: str) -> NoReturn:
    raise InputError(f"{table.path}, line {table.header_line}: {problem}")


def _read_blocks(table: Table, blocks: list[_Block]) -> list[MarkerTable]:
    columns = [column for block in blocks for column in block.values]
    parser = NumberParser(table.path, [table.header[column] for column in columns])
    marker_parts, value_parts, fragment_parts, rows = [], [], [], 0
    for batch in table.batches():
        rows += len(batch.lines)
        if rows * len(columns) > MAX_VALUES:
            raise InputError(f"{table.path} has over {MAX_VALUES:,} values, the limit. Split it by sample.")
        markers, *again = (_parse_markers(table, batch, block.keys) for block in blocks)
        for other in again:
            _check_same_markers(table, markers, other)
        marker_parts.append(_with_stated_evidence(table, batch, markers))
        fragment_parts.append(_fragment_cells(table, batch, blocks[-1].fragments))
        value_parts.append(parser.parse(batch.take(columns), batch.lines))
    if not rows:
        raise InputError(f"{table.path} has a header but no markers. Check that it was saved whole.")
    markers = pd.concat(marker_parts)
    markers = with_evidence(markers, evidence_of(markers))
    values = np.empty((len(columns), rows))
    while value_parts:  # each batch is freed as it is copied
        part = value_parts.pop()
        values[:, rows - len(part) : rows] = part.T
        rows -= len(part)
    edges = np.cumsum([len(block.values) for block in blocks])[:-1]
    *others, last = (_checked(table, markers, *own) for own in zip(blocks, np.split(values, edges), strict=True))
    return [*others, replace(last, fragments=np.hstack(fragment_parts) if blocks[-1].fragments else None)]


def _with_stated_evidence(table: Table, batch: Batch, markers: pd.DataFrame) -> pd.DataFrame:
    headings = [name.lower() for name in table.header]
    if EVIDENCE not in headings:
        return markers
    typed = batch.text(headings.index(EVIDENCE)).to_pandas()
    kinds = typed.str.lower().map({kind.lower(): kind for kind in KINDS})
    for row in np.flatnonzero(kinds.isna())[:1]:
        raise InputError(
            f"{table.path}, line {batch.lines[row]}: the evidence is '{typed.iloc[row]}', but cytosift writes "
            f"{listing(KINDS[:3])}, or a class such as 'U4'. Restore the value; or, if the column is your own, rename "
            "it to 'notes'."
        )
    return markers.assign(**{EVIDENCE: kinds.to_numpy(object)})


def _fragment_cells(table: Table, batch: Batch, columns: tuple[int | None, ...]) -> NDArray[np.object_]:
    cells = np.full((len(columns), len(batch.lines)), None, object)
    for own, column in zip(cells, columns, strict=True):
        if column is not None:
            own[:] = (text := batch.take([column])).to_pylist()
            if (row := pc.index(pc.match_substring_regex(text, CELL), False).as_py()) >= 0:
                raise InputError(
                    f"{table.path}, line {batch.lines[row]}: '{table.header[column]}' has '{own[row][:40]}', which is "
                    "no list of fragments such as '12x3C1T 2x0C4T'. Use the atlas as it was written, or remove the "
                    "columns of fragments."
                )
    return cells


def _parse_markers(table: Table, batch: Batch, keys: tuple[int, ...]) -> pd.DataFrame:
    if len(keys) == len(REGION):
        return parse_regions(table, batch, keys)
    probes = pd.DataFrame({"probe": batch.text(keys[0]).to_pandas()}).set_axis(batch.lines)
    for line in probes.index[probes["probe"] == ""][:1]:
        raise InputError(f"{table.path}, line {line}: the probe id is empty. Fill it in or remove the row.")
    return probes


def _check_same_markers(table: Table, first: pd.DataFrame, second: pd.DataFrame) -> None:
    differ = (first["start"] != second["start"]) | (first["end"] != second["end"])
    for line in first.index[differ | (first["chrom"].map(contig_key) != second["chrom"].map(contig_key))][:1]:
        one, other = ("{}:{}-{}".format(*markers.loc[line]) for markers in (first, second))
        raise InputError(
            f"{table.path}, line {line}: the samples' coordinates are {one} but the reference's are {other}. "
            "The two halves must list the same regions in the same order; or give them as separate files."
        )


def _checked(table: Table, markers: pd.DataFrame, block: _Block, values: Floats) -> MarkerTable:
    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            row, name = np.unravel_index(bad.T.argmax(), bad.T.shape)
            found = " of ".join(f"{value:.10g}" for value in values[name :: len(block.names), row])
            raise InputError(f"{table.path}, line {markers.index[row]}: '{block.names[name]}' has {found}{problem}")

    if not block.has_counts:
        far = (values < -NOISE) | (values > 1 + NOISE)
        if far.any() and (far.mean() > 0.001 or np.abs(values[far] - 0.5).max() > 0.5 + 2 * NOISE):
            refuse(far, f", but levels are fractions from 0 to 1. {_likely_scale(values[far.sum(axis=1).argmax()])}")
        return MarkerTable(markers.reset_index(drop=True), block.names, values)
    meth, depth = np.split(values, 2)
    refuse((meth < 0) | (depth < 0), " reads methylated, but counts cannot be negative. Leave a missing value empty.")
    refuse(
        meth > depth + ROUNDING,
        " reads methylated, which is more than its depth. NAME_meth counts methylated reads and NAME_depth all reads.",
    )
    depth[np.isnan(meth) | np.isnan(depth)] = 0
    return MarkerTable.from_counts(markers.reset_index(drop=True), block.names, np.minimum(meth, depth), depth.copy())


def _likely_scale(levels: Floats) -> str:
    levels = levels[~np.isnan(levels)]
    if np.mean(np.abs(levels - 0.5) > 0.5 + NOISE) < 0.1:
        return "Correct the value, or leave it empty if it is missing."
    if np.mean(levels < 0) > 0.1 and np.abs(levels).max() < 20:
        return "These look like M-values: convert them with 2^M / (2^M + 1)."
    if levels.max() <= 100 * (1 + NOISE):
        return "These look like percent: divide them by 100. Read counts need the headings NAME_meth and NAME_depth."
    return "Read counts need the headings NAME_meth and NAME_depth; other columns must be removed."
