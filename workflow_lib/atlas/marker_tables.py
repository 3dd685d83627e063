"""Count tables and level tables, keyed by region or by probe."""

import logging
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from workflow_lib.atlas.evidence import KINDS, evidence_of, join_pairs, spread_pairs, with_evidence
from workflow_lib.atlas.table_layout import (
    COUNT_COLUMN,
    PROBE_HEADINGS,
    Block,
    find_blocks,
    holds_levels,
    holds_probes,
)
from workflow_lib.calls.detect import has_call_headings
from workflow_lib.calls.fragments import CELL
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import contig_key
from workflow_lib.genome.intervals import (
    heading_key,
    parse_regions,
    read_intervals,
    region_columns,
    starts_with_region,
)
from workflow_lib.io.delimited import Batch, Table
from workflow_lib.io.numbers import NumberParser
from workflow_lib.io.spreadsheet import listing, write_table
from workflow_lib.io.summaries import SUMMARY
from workflow_lib.tables import EVIDENCE, REGION, Floats, MarkerTable

log = logging.getLogger(__name__)

MAX_VALUES = 1_000_000_000
# Noise carries levels this far outside 0-1, and one in a thousand twice as far.
NOISE = 0.5
ROUNDING = 0.01  # of fractional read counts


def read_marker_table(path: StrPath) -> MarkerTable:
    """Rows stay as they are in the file, repeated markers included."""
    return parse_marker_table(Table(path))


def parse_marker_table(table: Table) -> MarkerTable:
    blocks = find_blocks(table)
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
    blocks = find_blocks(table)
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
        named = [column for column, name in enumerate(table.header) if heading_key(name) in PROBE_HEADINGS]
        return any(holds_probes(table, column) for column in [0, *named])
    except InputError:
        return False


def has_fragment_columns(path: StrPath) -> bool:
    """Whether every name of a count table has its fragments, by the header alone."""
    fragments = find_blocks(Table(path))[-1].fragments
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


def _read_blocks(table: Table, blocks: list[Block]) -> list[MarkerTable]:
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
    if EVIDENCE not in headings or holds_levels(table, headings.index(EVIDENCE)):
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


def _checked(table: Table, markers: pd.DataFrame, block: Block, values: Floats) -> MarkerTable:
    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            row, name = np.unravel_index(bad.T.argmax(), bad.T.shape)
            found = " of ".join(f"{value:.10g}" for value in values[name :: len(block.names), row])
            raise InputError(f"{table.path}, line {markers.index[row]}: '{block.names[name]}' has {found}{problem}")

    if block.array:
        values = block.array.levels(table, values)
    if not block.has_counts:
        block, values = _without_summaries(table, block, values)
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


def _without_summaries(table: Table, block: Block, levels: Floats) -> tuple[Block, Floats]:
    """A column called Mean is a sample, unless it is the others' mean, or the like. A stored atlas opens whole."""
    named = np.array([bool(SUMMARY.match(name)) for name in block.names])
    if not named.any() or (~named).sum() < 2 or any("cytosift" in line for line in table.preamble):
        return block, levels
    whole = np.flatnonzero(np.isfinite(levels[~named]).all(axis=0))[:1000]
    others = levels[:, whole][~named]
    made = [way(others, axis=0) for way in (np.mean, np.sum, np.median, np.min, np.max)] + [others.std(axis=0, ddof=1)]
    for row in np.flatnonzero(named):
        named[row] = len(whole) > 1 and any(np.allclose(levels[row, whole], own, rtol=0, atol=0.0051) for own in made)
    if named.any():
        log.warning(
            "%s: %s sums up the other columns, and is skipped.", table.path, listing(compress(block.names, named))
        )
    return replace(block, names=tuple(compress(block.names, ~named))), levels[~named]


def _likely_scale(levels: Floats) -> str:
    levels = levels[~np.isnan(levels)]
    if np.mean(np.abs(levels - 0.5) > 0.5 + NOISE) < 0.1:
        return "Correct the value, or leave it empty if it is missing."
    if np.mean(levels < 0) > 0.1 and np.abs(levels).max() < 20:
        return "These look like M-values: convert them with 2^M / (2^M + 1)."
    if levels.max() <= 100 * (1 + NOISE):
        return "These look like percent: divide them by 100. Read counts need the headings NAME_meth and NAME_depth."
    return "Read counts need the headings NAME_meth and NAME_depth; other columns must be removed."
