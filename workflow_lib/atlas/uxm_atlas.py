"""Atlases of the share of unmethylated fragments, in the layout of Loyfer et al. 2023."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.atlas.table_layout import remarks
from workflow_lib.atlas.type_choice import ALL_TYPES, TypeChoice, log_choice
from workflow_lib.errors import InputError, raise_problems
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.intervals import HEADINGS, heading_key, read_intervals
from workflow_lib.io.delimited import Table
from workflow_lib.io.names import name_key, spelling_problems
from workflow_lib.io.spreadsheet import as_numbers, listing, read_table, write_table
from workflow_lib.tables import REGION, Floats

DESCRIPTIVE = ("startcpg", "endcpg", "target", "name", "direction")
CPG_NUMBERS = ["startCpG", "endCpG"]
MIN_CPGS = "min_cpgs"
MARKER_HEADINGS = {*DESCRIPTIVE, heading_key(MIN_CPGS), *chain(*HEADINGS)}  # as keys; they name no cell type
MIN_PLACED = 0.9  # of markers; on another build about 1 in 100 fits by chance


@dataclass(frozen=True, eq=False)
class UxmAtlas:
    markers: pd.DataFrame  # chrom, start, end in BED coordinates, and `direction`: "U" or "M"
    cell_types: tuple[str, ...]
    shares: Floats  # (n_types, n_markers), of fragments in the marker's direction; a marker with a NaN is not used
    min_cpgs: int  # a fragment counts if this many of its CpGs in the marker have a call
    lost: Mapping[str, int] = field(default_factory=dict)  # by target, the markers dropped for a missing share

    @property
    def complete(self) -> NDArray[np.bool_]:
        return np.isfinite(self.shares.sum(axis=0))


def is_uxm_atlas(path: StrPath) -> bool:
    keys = [heading_key(name) for name in Table(path).header]
    return set(DESCRIPTIVE) <= set(keys) and len(keys) > len(REGION) + len(DESCRIPTIVE)


def read_uxm_atlas(path: StrPath, genome: Genome | None = None, types: TypeChoice = ALL_TYPES) -> UxmAtlas:
    """Repeated markers and those with a missing share are dropped. With `genome`, another build is refused.

    The markers also have their target as `cell_type`, and wgbstools' numbers as `startCpG` and `endCpG`.
    """
    if not is_uxm_atlas(path):
        raise InputError(
            f"{path} is not a UXM atlas: it needs the columns chr, start, end, startCpG, endCpG, target, name and "
            "direction, then one for each cell type."
        )
    table = read_table(path)
    column = {heading_key(name): table[name] for name in table.columns}
    taken = {*MARKER_HEADINGS, *map(heading_key, remarks(Table(path)))}
    cell_types = tuple(name for name in table.columns if heading_key(name) not in taken)
    if len(cell_types) < 2:
        raise InputError(f"{path} needs two or more cell types, a column each.")
    raise_problems([f"{path}: {problem}" for problem in spelling_problems(cell_types, "cell type")])
    shares = as_numbers(path, table[list(cell_types)])
    direction = column["direction"].str.upper()
    for row in np.flatnonzero(~direction.isin(["U", "M"]))[:1]:
        raise InputError(f"{path}, line {table.index[row]}: direction is '{direction.iloc[row]}'. Write U or M.")
    for row, at in np.argwhere((shares < 0) | (shares > 1))[:1]:
        raise InputError(
            f"{path}, line {table.index[row]}: {cell_types[at]} has {shares[row, at]:g}. Give shares from 0 to 1."
        )

    spelling = {name_key(name): name for name in cell_types}
    targets = column["target"].map(lambda name: spelling.get(name_key(name), name))
    markers = read_intervals(path)[REGION].assign(cell_type=targets.to_numpy(), direction=direction.to_numpy())
    markers = markers.assign(**{name: as_numbers(path, column[name.lower()]) for name in CPG_NUMBERS})
    if genome is not None:
        _check_build(path, markers, (markers["endCpG"] - markers["startCpG"]).to_numpy(), genome)
    if left_out := types.left_out(cell_types):
        # Before markers with a missing share are dropped, since the share may be that of a type that is left out.
        used = ~np.isin(cell_types, left_out)
        cell_types, targets = tuple(compress(cell_types, used)), markers["cell_type"]
        log_choice(
            left_out, rows := (targets.isin(cell_types) if types.include else ~targets.isin(left_out)).to_numpy()
        )
        markers, shares = markers[rows], shares[rows][:, used]
    distinct = ~markers.duplicated([*REGION, "direction"]).to_numpy()
    keep = distinct & np.isfinite(shares).all(axis=1)
    if not keep.any():
        emptiest = [cell_types[at] for at in np.argsort(np.isfinite(shares).sum(axis=0), kind="stable")[:2]]
        raise InputError(f"{path}: every marker lacks a share. Remove the emptiest cell types ({listing(emptiest)}).")
    lost = Counter(markers["cell_type"][distinct & ~keep])
    return UxmAtlas(markers[keep].reset_index(drop=True), cell_types, shares[keep].T.copy(), _min_cpgs(path), lost)


def copy_uxm_atlas(source: StrPath, path: StrPath) -> None:
    write_table(path, read_table(source), comments=_comments(path, _min_cpgs(source)))


def write_uxm_atlas(path: StrPath, atlas: UxmAtlas) -> None:
    """As UXM itself reads it, if the name has its `l`."""
    markers = atlas.markers
    table = pd.DataFrame({"chr": markers["chrom"], "start": markers["start"] + 1, "end": markers["end"]})
    name = table["chr"] + ":" + table["start"].astype(str) + "-" + table["end"].astype(str)
    table = table.join(markers[CPG_NUMBERS]).assign(
        target=markers["cell_type"], name=name, direction=markers["direction"]
    )
    shares = pd.DataFrame(atlas.shares.T, columns=list(atlas.cell_types))
    write_table(path, table.join(shares), comments=_comments(path, atlas.min_cpgs))


def _comments(path: StrPath, min_cpgs: int) -> list[str]:
    """UXM reads no comments, so there is one only where the name does not do."""
    return [] if _named_lengths(path) == {str(min_cpgs)} else [f"{MIN_CPGS}: {min_cpgs}"]


def _named_lengths(path: StrPath) -> set[str]:
    return set(re.findall(r"(?<![a-z])l([3-9])(?!\d)", Path(path).name.lower()))


def _min_cpgs(path: StrPath) -> int:
    """From a comment or a column, or else from the file's name."""
    table = Table(path)
    stated = set(re.findall(rf"{MIN_CPGS}:\s*(\d+)", " ".join(table.preamble)))
    if MIN_CPGS in table.header:
        stated |= set(read_table(path)[MIN_CPGS])
    stated = stated or _named_lengths(path)
    if len(stated) != 1 or not re.fullmatch("[3-9]", number := stated.pop()):
        raise InputError(
            f"{path}: a UXM atlas must say how many CpGs its fragments needed, from 3 to 9, as the l4 in the file name "
            f"Atlas.U25.l4.hg38.tsv does. Rename the file, or add a column '{MIN_CPGS}'; the published atlases have 4."
        )
    return int(number)


def _check_build(path: StrPath, markers: pd.DataFrame, n_cpgs: Floats, genome: Genome) -> None:
    """On its own build, a marker starts at a CpG and holds as many as its CpG numbers say."""
    fits = within = 0
    for name, rows in markers.groupby("chrom").indices.items():
        if (chrom := genome.resolve(str(name))) is None:
            continue
        start, end = (markers[bound].to_numpy()[rows] for bound in ("start", "end"))
        cpgs = genome.cpgs(chrom)
        first, at_start, stop = (np.searchsorted(cpgs, bound) for bound in (start, start + 1, end))
        fits += int(((at_start > first) & (stop - first == n_cpgs[rows])).sum())
        within += int((end <= genome.lengths[chrom]).sum())
    if fits < max(MIN_PLACED * within, 1):
        raise InputError(
            f"{path}: only {fits:,} of its {len(markers):,} markers match the genome's CpGs, so it was made for "
            "another build. Use the atlas for this genome's build."
        )
