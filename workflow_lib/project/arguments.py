"""Tables as Python's users give them: a path, a data frame, a Series, a dict or an array.

What is not plain numbers goes through the files' readers, so that it meets the same checks.
"""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workflow_lib.analysis.emeth_inputs import with_tables
from workflow_lib.analysis.fragment_methods import distinct_markers, save_atlas, shares_as_levels
from workflow_lib.atlas.filters import MarkerSettings
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import COUNT_COLUMN, read_marker_table
from workflow_lib.atlas.public import ATLASES, GENOMES, fetch_atlas
from workflow_lib.atlas.stored import donors_of, read_atlas
from workflow_lib.atlas.type_choice import ALL_TYPES, TypeChoice
from workflow_lib.atlas.uxm_atlas import UxmAtlas, is_uxm_atlas, read_uxm_atlas
from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import open_genome
from workflow_lib.genome.intervals import HEADINGS, heading_key
from workflow_lib.io.delimited import plain_name
from workflow_lib.io.downloads import fetch, is_remote
from workflow_lib.io.sample_tables import column_key, donor_names, purities, read_cell_types, read_per_sample
from workflow_lib.io.spreadsheet import as_numbers, listing, read_table, write_table
from workflow_lib.project.keywords import TABLES, checked
from workflow_lib.tables import Atlas, MarkerTable

Named: TypeAlias = StrPath | pd.DataFrame | pd.Series | Mapping[Any, Any]
Table: TypeAlias = Named | np.ndarray
Samples: TypeAlias = Table | Iterable[StrPath]
Reference: TypeAlias = Table | Atlas
PATH = str | os.PathLike
IN_MEMORY = pd.DataFrame | pd.Series | Mapping


def named_build(genome: StrPath | None) -> str | None:
    """The build, if `genome` is the name of a public one and no file."""
    return genome if isinstance(genome, str) and build_key(genome) in GENOMES and not Path(genome).is_file() else None


def build_of(genome: StrPath | None) -> str | None:
    return (named_build(genome) or open_genome(genome).build) if genome else None


def as_name(heading: Any) -> str:
    """As it would be read from a file, so that it matches the same name in a sheet."""
    return plain_name(str(heading)).strip()


def as_frame(given: Any, noun: str, column: str) -> pd.DataFrame:
    """A Series, or a dict of single values, becomes one column, which is headed `column` if it has no name."""
    if not isinstance(given, IN_MEMORY | np.ndarray):
        raise InputError(f"The {noun} is a {type(given).__name__}. Give a path, a data frame, a Series or a dict.")
    if isinstance(given, Mapping) and any(isinstance(part, pd.DataFrame) for part in given.values()):
        raise InputError(f"The {noun} is a dict of data frames. Merge them into one, or give the call files' paths.")
    try:
        if isinstance(given, Mapping):
            given = pd.Series(dict(given)) if all(map(pd.api.types.is_scalar, given.values())) else dict(given)
        if isinstance(given, pd.Series):
            given = given.to_frame(column if given.name is None else given.name)
        frame = pd.DataFrame(given)
    except ValueError as error:
        raise InputError(f"The {noun} is no table: {error}. Give columns of one length.") from None
    if frame.empty:
        raise InputError(f"The {noun} is empty. Give it at least one row and one column.")
    if frame.columns.nlevels > 1:
        raise InputError(f"The {noun} has several levels of column names. Give each column one name.")
    return frame


@contextmanager
def as_file(given: Any, noun: str, column: str = "value") -> Iterator[StrPath]:
    """A path as it is, or else a file that holds the table. A reader's complaint then names the table, not the file."""
    if isinstance(given, PATH):
        yield os.path.expanduser(given)  # noqa: PTH111, since Path would respell the name in messages
        return
    frame = as_frame(given, noun, column)
    with tempfile.TemporaryDirectory() as folder:
        write_table(path := Path(folder, "table"), frame.reset_index(allow_duplicates=True) if _keyed(frame) else frame)
        with _called(path, noun):
            yield path


@contextmanager
def _called(path: Path, noun: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), f"The {noun}")) from None


def _keyed(frame: pd.DataFrame) -> bool:
    """Whether the index names the rows. Row numbers do not, nor does an index beside columns of coordinates."""
    if _placed(frame.columns) or set(frame.index.names) & set(frame):
        return False
    return any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)


def _placed(headings: Iterable[Any]) -> bool:
    return any(heading_key(str(name)) in HEADINGS[0] for name in headings)


def _is_levels(given: Any, noun: str) -> bool:
    """Whether it is a table in memory whose every column holds one name's levels."""
    if isinstance(given, PATH):
        return False
    frame = as_frame(given, f"{noun} table", noun)
    counts = any(COUNT_COLUMN.fullmatch(str(name)) for name in frame)
    placed = _placed([*frame, *frame.index.names])
    return not (counts or placed) and frame.dtypes.map(pd.api.types.is_numeric_dtype).all()


def as_table(given: Table, depth: Table | None, noun: str) -> MarkerTable:
    """`noun` is what a column is: a sample, a control or a type."""
    if not _is_levels(given, noun):
        with as_file(given, f"{noun} table", f"{noun}1") as path:
            table = read_marker_table(path)
        return table if depth is None else _with_depth(table, depth, noun)
    frame = as_frame(given, f"{noun} table", f"{noun}1")
    names = [f"{noun}{n + 1}" for n in frame] if isinstance(given, np.ndarray) else list(map(as_name, frame))
    if len(set(names)) < len(names):
        raise InputError(f"The {noun} table has several columns of one name. Rename them.")
    levels = inputs.as_levels(frame.to_numpy(float, na_value=np.nan).T, f"The {noun} table")
    table = MarkerTable(pd.DataFrame({"probe": [str(key) for key in frame.index]}), tuple(names), levels)
    return table if depth is None else _with_depth(table, depth, noun)


def _with_depth(table: MarkerTable, depth: Table, noun: str) -> MarkerTable:
    if table.depth is not None or "probe" not in table.markers:
        raise InputError(f"The {noun} table must hold its depth itself, as NAME_meth and NAME_depth columns.")
    if isinstance(depth, PATH):
        cells = read_table(Path(depth).expanduser())
        depth = pd.DataFrame(as_numbers(depth, cells.iloc[:, 1:]), cells.iloc[:, 0], cells.columns[1:])
    if isinstance(depth, np.ndarray | list):
        reads = np.asarray(depth).T
    else:
        frame = as_frame(depth, f"{noun} depth", table.names[0]).rename(index=str, columns=as_name)
        rows, names = pd.Index(table.markers["probe"]), list(table.names)
        same_rows = frame.index.equals(rows) or (frame.index.is_unique and rows.isin(frame.index).all())
        if not same_rows or not (sorted(frame) == sorted(names) or len(names) == frame.shape[1] == 1):
            raise InputError(f"The {noun} table and its depth differ in their rows or columns. Give them the same.")
        frame = frame if frame.index.equals(rows) else frame.loc[rows]
        reads = (frame[names] if len(names) > 1 else frame).to_numpy().T
    reads = inputs.as_depth(np.atleast_2d(reads), f"The {noun} depth", table.levels)
    return MarkerTable(table.markers, table.names, np.where(reads > 0, table.levels, np.nan), reads)


def by_position(table: MarkerTable, markers: pd.DataFrame, owner: str) -> MarkerTable:
    if len(table.markers) != len(markers):
        raise InputError(
            f"The {owner} have {len(table.markers)} rows and the reference {len(markers)}. "
            "Arrays need a row per marker, the same in both, and a column per sample or cell type."
        )
    return MarkerTable(markers, table.names, table.levels, table.depth)


@dataclass(frozen=True, eq=False)
class LoadedAtlas:
    atlas: Atlas  # of the chosen types; a UXM atlas as levels
    uxm_atlas: UxmAtlas | None  # as it came
    markers: pd.DataFrame  # row for row with the reference as it was given
    is_array: bool = False


def as_atlas(
    reference: Reference,
    depth: Table | None = None,
    cell_types: Named | None = None,
    donors: Named | None = None,
    genome: StrPath | None = None,
    types: TypeChoice = ALL_TYPES,
) -> LoadedAtlas:
    def chosen(atlas: Atlas) -> LoadedAtlas:
        return LoadedAtlas(types.apply(atlas), None, atlas.replicates.markers, isinstance(reference, np.ndarray))

    labels, persons = as_labels(cell_types, donors)
    if isinstance(reference, Atlas):
        if labels or persons or depth is not None:
            raise InputError("An Atlas holds its own cell types, donors and depth. Leave those arguments out.")
        if reference.uxm_markers is None:
            return chosen(reference)
        # By way of its file, so that it meets the same checks and loses the same markers with a type.
        with tempfile.TemporaryDirectory() as folder:
            save_atlas(path := Path(folder, "atlas"), reference)
            with _called(path, "reference"):
                loaded = as_atlas(path, genome=genome, types=types)
        lost = {name: count for name, count in reference.lost.items() if name in loaded.atlas.cell_types}
        return replace(loaded, atlas=replace(loaded.atlas, lost=lost))
    if depth is not None or _is_levels(reference, "type"):
        return chosen(labelled(as_table(reference, depth, "type"), labels, persons))
    if isinstance(reference, str) and not Path(reference).is_file():
        if reference in ATLASES:
            reference = fetch_atlas(reference, named_build(genome))
        elif is_remote(reference):
            reference = fetch(reference)
    with as_file(reference, "reference", "type1") as file:
        if labels or not Path(file).is_file() or not is_uxm_atlas(file):
            return chosen(read_atlas(file, labels, persons, build=build_of(genome)))
        fasta = open_genome(genome) if genome and not named_build(genome) else None
        shares = distinct_markers(read_uxm_atlas(file, fasta, types))
    atlas = shares_as_levels(shares)
    return LoadedAtlas(atlas, shares, atlas.replicates.markers)


def labelled(replicates: MarkerTable, cell_types: Mapping[str, str] | None, donors: Mapping[str, str]) -> Atlas:
    names = replicates.names
    return Atlas(replicates, labels_of(names, cell_types), donors=donors_of(donors, names, names))


def labels_of(names: Sequence[str], cell_types: Mapping[str, str] | None) -> tuple[str, ...]:
    if cell_types is None:
        return tuple(names)
    if absent := [name for name in names if not cell_types.get(name)]:
        raise InputError(
            f"No cell type is given for {listing(absent)}; the table of cell types has {listing(cell_types)}. "
            "Give each reference one."
        )
    return tuple(cell_types[name] for name in names)


def as_labels(cell_types: Named | None, donors: Named | None) -> tuple[dict[str, str] | None, dict[str, str]]:
    """Each replicate's cell type, and its donor, which the table of cell types may hold too."""
    labels: dict[str, str] | None = None
    persons: dict[str, str] = {}
    if cell_types is not None:
        with _per_sample(cell_types, "table of cell types", "cell_type") as path:
            labels, persons = read_cell_types(path)
    if donors is not None and not (isinstance(donors, Mapping) and not donors):
        with _per_sample(donors, "table of donors", "donor") as path:
            persons |= donor_names(read_per_sample(path, "donor").set_index("sample")["donor"])
    return labels, persons


def as_sheet(sheet: Named, samples: Collection[str] = ()) -> pd.DataFrame:
    """A Series or a dict of single values is each sample's group. `samples` tell a dict of rows from one of columns."""
    with _per_sample(sheet, "sheet", "group", samples) as path:
        return read_per_sample(path)


def as_purity(purity: Named | ArrayLike, names: Sequence[str]) -> ArrayLike:
    if not isinstance(purity, PATH | IN_MEMORY):
        try:
            return np.asarray(purity, float)
        except (TypeError, ValueError):
            raise InputError("The purities are not all numbers. Give each sample one, from 0 to below 1.") from None
    with _per_sample(purity, "table of purities", "purity", names) as path:
        return purities(path, read_per_sample(path, "purity"), names)


@contextmanager
def _per_sample(given: Any, noun: str, column: str, samples: Collection[str] = ()) -> Iterator[StrPath]:
    if isinstance(given, Mapping) and given and not _has_samples(given):
        if all(isinstance(names, list | tuple | set | pd.Index | np.ndarray) for names in given.values()):
            rows = [(name, value) for value, names in given.items() for name in names]
            given = pd.DataFrame(rows, columns=["sample", column])
        elif all(isinstance(row, Mapping) for row in given.values()):
            by_row = any(str(key) in samples for key in given) or all(column in row for row in given.values())
            given = pd.DataFrame.from_dict(dict(given), "index" if by_row else "columns")
    if not isinstance(given, PATH):
        given = as_frame(given, noun, column)
        numbered = _names_any(given.index, samples) and not _names_any(given.iloc[:, 0], samples)
        if not _has_samples(given) and (_keyed(given) or given.shape[1] == 1 or numbered):
            given = given.reset_index(names="sample" if given.index.nlevels == 1 else None)
        given = given.reset_index(drop=True)
    with as_file(given, noun) as path:
        yield path


def _has_samples(headings: Any) -> bool:
    return any(column_key(str(heading)) == "sample" for heading in headings)


def _names_any(names: pd.Index | pd.Series, samples: Collection[str]) -> bool:
    return bool(names.astype(str).isin(list(samples)).any())


def as_manifest(manifest: Named | None) -> pd.DataFrame | None:
    if manifest is None:
        return None
    if isinstance(manifest, pd.DataFrame) and not pd.api.types.is_integer_dtype(manifest.index):
        manifest = manifest if "probe" in manifest else manifest.reset_index(names="probe")
    with as_file(manifest, "manifest") as path:
        return read_manifest(path)


@contextmanager
def _with_files(options: Mapping[str, Any], *keys: str) -> Iterator[dict[str, Any]]:
    """The options, with a path for each of `keys` that is a table."""
    with ExitStack() as files:
        tables = {key: value for key in keys if isinstance(value := options.get(key), PATH | IN_MEMORY)}
        paths = {key: files.enter_context(as_file(table, f"table '{key}'")) for key, table in tables.items()}
        yield {**options, **{key: os.fspath(path) for key, path in paths.items()}}


def emeth_options(options: Mapping[str, Any], samples: MarkerTable) -> dict[str, Any]:
    with _with_files(options, *TABLES["emeth"]) as named:
        return with_tables(named, samples)


@contextmanager
def marker_settings(options: Mapping[str, Any]) -> Iterator[MarkerSettings]:
    with _with_files(checked(markers=options)["markers"], *TABLES["markers"]) as named:
        yield MarkerSettings(**{"method": "bed"} | named if "bed" in named else named)


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """For the report's list of settings."""
    return {key: "a table" if isinstance(value, IN_MEMORY | np.ndarray) else value for key, value in options.items()}
