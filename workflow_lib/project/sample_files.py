"""Call files as samples, outside the workflow: one sample each, summed over an atlas's markers."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.fragment_methods import Counted, classes_as_counts
from workflow_lib.analysis.verdict import check_libraries
from workflow_lib.atlas.evidence import CPGS, Kinds, count_evidence, with_evidence, with_pairs
from workflow_lib.atlas.partial import refuse_other_regions
from workflow_lib.atlas.sums import sum_over_regions
from workflow_lib.atlas.uxm_atlas import CPG_NUMBERS, UxmAtlas
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.calls.detect import has_call_headings
from workflow_lib.calls.pat import is_pat, read_pat
from workflow_lib.calls.reader import inspect_call_file, read_call_file
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.intervals import starts_with_region
from workflow_lib.io.columns import read_head
from workflow_lib.io.delimited import Table
from workflow_lib.io.spreadsheet import listing
from workflow_lib.io.streams import require_file
from workflow_lib.logs import Progress
from workflow_lib.project.kinds import file_kind
from workflow_lib.qc.review import review_libraries
from workflow_lib.qc.summary import summarised
from workflow_lib.tables import MarkerTable

COMPRESSED = (".gz", ".bgz", ".bz2", ".xz", ".zst", ".zip")
CALL_ENDINGS = (".bedgraph", ".cov", ".bedmethyl", ".cgmap", ".beta", ".lbeta", ".bw", ".bigwig", ".parquet", ".pat")


def holds_calls(path: StrPath, genome: Genome | None) -> bool:
    """Of a file that is not plainly a table. If it is neither, this picks the reader whose complaint will help."""
    if file_kind(os.fspath(path)) != "calls" or _uncompressed(path).suffix.lower() in CALL_ENDINGS or _is_pat(path):
        return True
    try:
        return bool(inspect_call_file(path, genome=genome))
    except InputError:
        table = Table(path)
        # The table reader takes headerless counts too: coordinates, then two or more pairs of numbers.
        pairs = len(cells := table.header[3:]) >= 4 and len(cells) % 2 == 0 and all(c[:1].isdigit() for c in cells)
        per_site = has_call_headings(table.header) or {"pos", "position"} & {name.lower() for name in table.header}
        return bool(per_site) or (starts_with_region(table) and not pairs)


def without_fragments(paths: Sequence[StrPath]) -> list[StrPath]:
    return [path for path in paths if not _is_pat(path)]


def sum_files(
    files: Mapping[str, StrPath],
    regions: pd.DataFrame,
    kinds: Kinds,
    genome: Genome | None,
    *,
    format: str | None = None,
    build: str | None = None,
    uxm_atlas: UxmAtlas | None = None,
    keep_fragments: bool = False,
    cut_from: Sequence[str] = (),
) -> Counted:
    """`kinds` says what to count at each of `regions`, beside its CpGs."""
    names, paths = list(files), list(files.values())
    for path in paths:
        check_call_file(path, genome, format, uxm_atlas, keep_fragments)
    paired = uxm_atlas is None and bool((kinds != CPGS).any())
    counts, pairs = np.zeros((2, 2, len(paths), len(regions)))
    notes: dict[str, dict[str, Any]] = {name: {} for name in names}
    kept, progress = [], Progress("Reading the call files", len(paths))
    for row, (path, name) in enumerate(zip(paths, names, strict=True)):
        if uxm_atlas is not None or paired or keep_fragments:
            fragments = read_pat(path, genome, regions if uxm_atlas is None else uxm_atlas.markers)
            counts[:, row] = fragments.sums(len(regions))
            kept += [fragments] * keep_fragments
        else:
            blocks = read_call_file(path, genome=genome, format=format, build=build, notes=notes[name])
            blocks = summarised(blocks, genome, regions["chrom"].unique(), notes[name])
            counts[:, row] = sum_over_regions(blocks, regions)
        try:
            refuse_other_regions(notes[name], regions, cut_from)
            if not counts[1, row].any():
                raise InputError("None of the markers is covered. Check that the file is on the atlas's build.")
            if uxm_atlas is not None:
                counts[:, row] = classes_as_counts(fragments, uxm_atlas)
            elif paired:
                pairs[:, row] = count_evidence(fragments, kinds)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        progress.update(row + 1)
    plain = regions.reset_index(drop=True)
    table = MarkerTable.from_counts(plain if paired else with_evidence(plain, kinds), names, *counts)
    notes = review_libraries(notes)
    return Counted(with_pairs(table, kinds, *pairs) if paired else table, kept if keep_fragments else None, notes)


def store_calls(
    files: Mapping[str, StrPath], stored: Sequence[Path], genome: Genome | None, format: str | None, build: str | None
) -> dict[str, dict[str, Any]]:
    """Write references' call files to `stored`, as a project keeps them, and return each one's notes."""
    for path in files.values():
        check_call_file(path, genome, format)
    notes: dict[str, dict[str, Any]] = {name: {} for name in files}
    for path, target, own in zip(files.values(), stored, notes.values(), strict=True):
        write_calls(target, read_call_file(path, genome=genome, format=format, build=build, notes=own), own)
    check_libraries(notes)
    return notes


def check_call_file(
    path: StrPath,
    genome: Genome | None,
    format: str | None,
    uxm_atlas: UxmAtlas | None = None,
    needs_fragments: bool = False,
) -> None:
    require_file(path)
    kind = file_kind(os.fspath(path), format)
    if kind == "table":
        raise InputError(f"{path} is a table of samples. Give one table alone, or only call files.")
    if kind != "calls":
        raise InputError(f"{path} holds reads or alignments. List it in a project's sheet, and use `cytosift run`.")
    if not _is_pat(path):
        if uxm_atlas is not None or needs_fragments:
            what = "A UXM atlas needs" if uxm_atlas else "The methods uxm and fragment need"
            raise InputError(f"{path} has no fragments. {what} .pat files: give those, or choose another.")
    elif genome is None and (uxm_atlas is None or uxm_atlas.markers[CPG_NUMBERS].isna().any(axis=None)):
        raise InputError(f"{path} numbers CpGs and has no coordinates. Give the --genome of its build.")


def _is_pat(path: StrPath) -> bool:
    try:
        return is_pat(read_head(path))
    except InputError:  # as of a binary file; its reader will say if it is damaged
        return False


def _uncompressed(path: StrPath) -> Path:
    return Path(path).with_suffix("") if Path(path).suffix.lower() in COMPRESSED else Path(path)


def sample_name(path: StrPath) -> str:
    return _uncompressed(path).stem


def named_files(paths: Sequence[StrPath]) -> dict[str, StrPath]:
    names = [sample_name(path) for path in paths]
    for name in [name for name, count in Counter(names).items() if count > 1][:1]:
        same = (path for path, own in zip(paths, names, strict=True) if own == name)
        raise InputError(f"{listing(same)} would each be the sample '{name}'. Give each file once, with its own name.")
    return dict(zip(names, paths, strict=True))
