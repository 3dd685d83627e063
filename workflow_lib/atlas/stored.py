"""Atlases: marker tables whose columns are cell types or their replicates."""

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

import numpy as np

from workflow_lib.atlas.marker_tables import parse_marker_table, write_marker_table
from workflow_lib.errors import InputError, raise_problems
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import build_key
from workflow_lib.io.delimited import Table
from workflow_lib.io.names import spelling_problems, warn_of_typing_errors
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # adds the columns of fragments; an atlas without them is still written as 1
VERSION_KEY = "cytosift atlas format"
REPLICATE_MARK = "|"
DONOR_KEY, LOST_KEY, CUT_KEY = "donor of", "markers lost by", "cut from"


def read_atlas(
    path: StrPath,
    cell_types: Mapping[str, str] | None = None,
    donors: Mapping[str, str] | None = None,
    *,
    build: str | None = None,
) -> Atlas:
    """`cell_types` and `donors` go by the name of a replicate's column. An atlas not on `build` is refused."""
    table = Table(path)
    comments = _comments(table)
    version = comments.get(VERSION_KEY)
    if version is not None and not (version.isdecimal() and int(version) <= FORMAT_VERSION):
        raise InputError(
            f"{path} has atlas format {version}, but this cytosift reads up to format {FORMAT_VERSION}. "
            "Upgrade cytosift to read it."
        )
    replicates = parse_marker_table(table)
    columns = replicates.names
    labels = [column.partition(REPLICATE_MARK)[0].strip() for column in columns]
    names = _names(columns)
    if cell_types is not None:
        labels = _relabel(path, columns, names, labels, cell_types, stored=version is not None)
    if unlabelled := [column for column, label in zip(columns, labels, strict=True) if not label]:
        raise InputError(f"{path}: {listing(unlabelled)} has an empty cell type. Give it one.")
    misspelt = [f"{path}: {problem}" for problem in spelling_problems(labels, "cell type")]
    if version is None or cell_types is not None:
        raise_problems(misspelt)
        warn_of_typing_errors(labels, "cell type")
    for problem in misspelt:  # an atlas that was stored must always open
        log.warning(problem)
    atlas = Atlas(
        replace(replicates, names=tuple(names)), tuple(labels), comments.get("build"), cut_from=_cut_from(comments)
    )
    lost = {name: int(count) for name, count in _by_name(comments, LOST_KEY).items() if count.isdecimal()}
    atlas = replace(atlas, donors=donors_of(donors or {}, columns, names, _by_name(comments, DONOR_KEY)), lost=lost)
    if build and atlas.build and build_key(atlas.build) != build_key(build) and "probe" not in replicates.markers:
        raise InputError(f"{path} is on {atlas.build}, but `build` is {build}. Use the atlas's build and its genome.")
    measured = set(atlas.type_index[~np.isnan(replicates.levels).all(axis=1)])
    if empty := [name for index, name in enumerate(atlas.cell_types) if index not in measured]:
        raise InputError(f"{path}: cell type {listing(empty)} has no data at any marker. Fill it in or remove it.")
    return atlas


def write_atlas(path: StrPath, atlas: Atlas) -> None:
    if marked := [label for label in atlas.cell_types if REPLICATE_MARK in label]:
        raise InputError(f"Cell type {listing(marked)} holds '{REPLICATE_MARK}', which marks replicates. Rename it.")
    replicates = Counter(atlas.labels)
    columns = tuple(
        f"{label}{REPLICATE_MARK}{name.removeprefix(label + REPLICATE_MARK)}" if replicates[label] > 1 else label
        for name, label in zip(atlas.replicates.names, atlas.labels, strict=True)
    )
    build = [f"build: {' '.join(atlas.build.split())}"] if atlas.build else []
    # Escaped, so that a spreadsheet finds no delimiter or quote in these lines.
    pairs = zip(_names(columns), atlas.donors, strict=True) if atlas.donors else ()
    donors = [f"{DONOR_KEY} {quote(name, '|')}: {quote(donor, '|')}" for name, donor in pairs]
    lost = [f"{LOST_KEY} {quote(name)}: {count}" for name, count in atlas.lost.items()]
    version = 1 if atlas.replicates.fragments is None else FORMAT_VERSION
    cut = [f"{CUT_KEY}: {' '.join(atlas.cut_from)}"] if atlas.cut_from else []
    comments = (f"{VERSION_KEY}: {version}", *build, *donors, *lost, *cut)
    write_marker_table(path, replace(atlas.replicates, names=columns), comments=comments)


def read_cut_from(path: StrPath) -> tuple[str, ...]:
    """`Atlas.cut_from`, without reading the table."""
    return _cut_from(_comments(Table(path)))


def _cut_from(comments: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(comments.get(CUT_KEY, "").split())


def donors_of(
    given: Mapping[str, str], columns: Sequence[str], names: Sequence[str], stored: Mapping[str, str] | None = None
) -> tuple[str, ...]:
    """Each column's donor, or an empty name. What the user gives now comes before what the atlas stored."""
    if given and not given.keys() & {*columns, *names}:
        raise InputError(f"Donors are given for {listing(given)}, but the reference has {listing(names)}. Use those.")
    raise_problems(spelling_problems(filter(None, given.values()), "donor"))
    known = {**(stored or {}), **given}
    return tuple(given.get(column, known.get(name, "")) for column, name in zip(columns, names, strict=True))


def _names(columns: Sequence[str]) -> list[str]:
    """The replicates' names without their types, if those tell them apart."""
    names = [column.split(REPLICATE_MARK, 1)[-1].strip() for column in columns]
    return names if len(set(names)) == len(names) else list(columns)


def _comments(table: Table) -> dict[str, str]:
    # A spreadsheet may have quoted the line and padded it with empty cells.
    pattern = rf'[\s"]*#\s*({VERSION_KEY}|build|{DONOR_KEY}|{LOST_KEY}|{CUT_KEY})( [^:]+)?:\s*(.+?)[\s",;]*'
    lines = (re.fullmatch(pattern, line, re.IGNORECASE) for line in reversed(table.preamble))
    return {found[1].lower() + (found[2] or ""): found[3] for found in lines if found}


def _by_name(comments: Mapping[str, str], key: str) -> dict[str, str]:
    own = {name.removeprefix(key).strip(): value for name, value in comments.items() if name.startswith(key)}
    return {unquote(name): unquote(value) for name, value in own.items()}


def _relabel(
    path: StrPath,
    columns: tuple[str, ...],
    names: list[str],
    labels: list[str],
    cell_types: Mapping[str, str],
    *,
    stored: bool,
) -> list[str]:
    # A plain table's column that was left out by mistake would become a cell type and take its own type's share.
    unnamed = [
        column
        for column, name in zip(columns, names, strict=True)
        if column not in cell_types and name not in cell_types and not stored and REPLICATE_MARK not in column
    ]
    unused = sorted(cell_types.keys() - {*columns, *names})
    hint = f" It names {listing(unused)}, which the reference lacks." if unused else ""
    if unnamed or (unused and len(unused) == len(cell_types)):
        raise InputError(
            f"{path}: the table of cell types has no row for {listing(unnamed or names)}.{hint} "
            "Give each reference column a cell type, or remove the column."
        )
    if unused:
        log.warning("%s has no column for %s, from the table of cell types.", path, listing(unused))
    return [
        cell_types.get(column, cell_types.get(name, label))
        for column, name, label in zip(columns, names, labels, strict=True)
    ]
