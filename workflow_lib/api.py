"""cytosift from Python, on data frames, arrays or files."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workflow_lib.analysis import deconvolution
from workflow_lib.analysis.emeth_inputs import with_tables
from workflow_lib.analysis.fragment_methods import distinct_markers, shares_as_levels
from workflow_lib.analysis.methods import Settings
from workflow_lib.analysis.reference_checks import check_cohort, check_references
from workflow_lib.analysis.results import Results
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import marker_frame, read_joined, read_marker_table
from workflow_lib.atlas.matching import match_markers, refuse_other_evidence
from workflow_lib.atlas.public import ATLASES, fetch_atlas
from workflow_lib.atlas.stored import donors_of, read_atlas
from workflow_lib.atlas.type_choice import Names, TypeChoice
from workflow_lib.atlas.uxm_atlas import UxmAtlas, is_uxm_atlas, read_uxm_atlas
from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import open_genome
from workflow_lib.genome.intervals import HEADINGS
from workflow_lib.io.sample_tables import donor_names, purities, read_per_sample
from workflow_lib.io.spreadsheet import listing, write_table
from workflow_lib.project.counting import SampleCounter, are_paths, named_build
from workflow_lib.stats.study import Study, StudySettings, read_study
from workflow_lib.tables import EVIDENCE, Atlas, MarkerTable

__all__ = ["InputError", "Results", "deconvolve"]

Table: TypeAlias = StrPath | pd.DataFrame | np.ndarray


def deconvolve(
    samples: Table | Sequence[StrPath],
    reference: Table | None = None,
    *,
    depth: pd.DataFrame | np.ndarray | None = None,
    reference_depth: pd.DataFrame | np.ndarray | None = None,
    cell_types: Mapping[str, str] | None = None,
    donors: Mapping[str, str] | None = None,
    include_types: Names = None,
    exclude_types: Names = None,
    methods: str | Sequence[str] = "adaptive",
    unknowns: int | Literal["auto"] = "auto",
    purity: StrPath | pd.Series | Mapping[str, float] | ArrayLike | None = None,
    manifest: StrPath | None = None,
    cell_groups: Mapping[str, Sequence[str]] | None = None,
    celfie: Mapping[str, Any] | None = None,
    emeth: Mapping[str, Any] | None = None,
    seed: int = 0,
    controls: Table | Sequence[StrPath] | None = None,
    controls_depth: pd.DataFrame | np.ndarray | None = None,
    sheet: StrPath | pd.DataFrame | None = None,
    statistics: Mapping[str, Any] | None = None,
    genome: StrPath | None = None,
    format: str | None = None,
    evidence: Literal["auto", "cpgs"] = "auto",
) -> Results:
    """Estimate each sample's cell-type proportions, with intervals and a verdict.

    `samples` and `reference` have a row per marker, as in the files. Each is a path, a data frame with a count or level
    table's columns, or a data frame or array of levels with a column per name; the last two may come with a depth of
    the same shape. Frames are matched by their index and arrays by position. `reference` may be a public atlas's name,
    or None for CelFiE's joined layout. `cell_types` maps the reference's columns to types where they are replicates,
    and `donors` to the people they came from. `celfie` and `emeth` take the options that the config does.
    `controls` are healthy samples, given as `samples` are; by default they are the baseline group of the `sheet`, whose
    columns `statistics` names as in the config. `samples` and `controls` may also be call files, one sample each; some
    need the `genome` or their `format`. Fragments are used where all have them, unless `evidence` is "cpgs". Raises
    InputError for bad input. `include_types` or `exclude_types` uses part of the reference, with those types' markers.
    """
    persons = donor_names({} if donors is None else donors)
    methods = [methods] if isinstance(methods, str) else methods
    samples, controls = (given[0] if are_paths(given) and len(given) == 1 else given for given in (samples, controls))
    probes = read_manifest(manifest) if manifest else None
    types = TypeChoice(include_types, exclude_types)
    if reference is None:
        if not isinstance(samples, str | os.PathLike):
            raise InputError("Give a reference. Only a file in CelFiE's joined layout holds its own.")
        table, replicates = read_joined(samples)
        whole_atlas, uxm_atlas = _labelled(replicates, cell_types, persons), None
    else:
        whole_atlas, uxm_atlas = _as_atlas(reference, reference_depth, cell_types, persons, genome, types)
    all_markers = whole_atlas
    whole_atlas = whole_atlas if uxm_atlas else types.apply(whole_atlas)
    check_references(whole_atlas)
    counter = SampleCounter(whole_atlas, uxm_atlas, probes, genome, format, evidence)

    def table_or_files(given: Any, reads: Any, noun: str) -> MarkerTable | Sequence[StrPath]:
        if reads is None and (files := counter.call_files(given)):
            return files
        own = _as_table(given, reads, noun)
        by_position = any(isinstance(t, np.ndarray) for t in (given, reference))
        return _by_position(own, all_markers, f"{noun}s") if by_position else own

    cohort, healthy = counter.count(
        table if reference is None else table_or_files(samples, depth, "sample"),
        None if controls is None else table_or_files(controls, controls_depth, "control"),
        methods,
    )
    table, atlas = match_markers(cohort.counts, whole_atlas, probes)
    check_cohort(table, atlas)
    paired = match_markers(cohort.evidence, whole_atlas) if cohort.evidence else None
    study, matched = None if sheet is None else _study(sheet, statistics or {}), None
    if healthy is not None:
        from workflow_lib.analysis.controls import match_controls

        compared = paired[0] if paired else table
        refuse_other_evidence(compared.markers, healthy.markers)
        matched = match_controls(healthy, compared, whole_atlas, probes)
    options = with_tables(emeth or {}, table)
    if purity is not None:
        options["purity"] = _purity(purity, table.names)
    settings = Settings(unknowns, seed, cell_groups or {}, celfie or {}, options, cohort.fragments)
    results = deconvolution.deconvolve(table, atlas, methods, settings, cohort.notes, paired)
    if cohort.notes and EVIDENCE in results.samples.markers:
        results = replace(results, evidence=marker_frame(results.samples))
    if study is None and matched is None:
        return results
    from workflow_lib.stats.against_controls import with_controls  # SciPy takes longer to import than a small run

    return with_controls(results, settings.cell_groups, study, matched)


def _study(sheet: StrPath | pd.DataFrame, statistics: Mapping[str, Any]) -> Study:
    if unknown := statistics.keys() - vars(StudySettings()).keys():
        raise InputError(f"statistics has no setting {listing(unknown)}, only {', '.join(vars(StudySettings()))}.")
    if not isinstance(sheet, pd.DataFrame):
        return read_study(read_per_sample(sheet), StudySettings(**statistics))
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "sheet"), sheet if "sample" in sheet else sheet.reset_index(names="sample"))
        return _study(Path(folder, "sheet"), statistics)


def _as_table(table: Table, depth: pd.DataFrame | np.ndarray | None, noun: str) -> MarkerTable:
    placed = isinstance(table, pd.DataFrame) and any(str(column).lower() in HEADINGS[0] for column in table)
    if depth is not None and (placed or isinstance(table, str | os.PathLike)):
        raise InputError(f"The {noun} table must hold its depth itself, as NAME_meth and NAME_depth columns.")
    if isinstance(table, str | os.PathLike):
        return read_marker_table(table)
    if placed or (isinstance(table, pd.DataFrame) and not table.dtypes.map(pd.api.types.is_numeric_dtype).all()):
        # Through the files' reader, so that a frame meets the same checks.
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, f"{noun} table"), table)
            return read_marker_table(Path(folder, f"{noun} table"))
    frame = pd.DataFrame(table)
    names = [f"{noun}{n + 1}" for n in frame] if isinstance(table, np.ndarray) else [str(name) for name in frame]
    if len(set(names)) < len(names):
        raise InputError(f"The {noun} table has several columns of one name. Rename them.")
    levels = inputs.as_levels(frame.to_numpy(float, na_value=np.nan).T, f"The {noun} table")
    markers = pd.DataFrame({"probe": [str(key) for key in frame.index]})
    if depth is None:
        return MarkerTable(markers, tuple(names), levels)
    if isinstance(depth, pd.DataFrame) and not (
        depth.index.equals(frame.index) and depth.columns.equals(frame.columns)
    ):
        raise InputError(f"The {noun} table and its depth differ in their rows or columns. Give them the same.")
    reads = inputs.as_depth(np.asarray(depth).T, f"The {noun} depth", levels)
    return MarkerTable(markers, tuple(names), np.where(reads > 0, levels, np.nan), reads)


def _as_atlas(
    reference: Table,
    depth: pd.DataFrame | np.ndarray | None,
    cell_types: Mapping[str, str] | None,
    donors: Mapping[str, str],
    genome: StrPath | None,
    types: TypeChoice,
) -> tuple[Atlas, UxmAtlas | None]:
    if isinstance(reference, str) and reference in ATLASES and not Path(reference).is_file():
        reference = fetch_atlas(reference, named_build(genome))
    if not isinstance(reference, str | os.PathLike) or depth is not None:
        return _labelled(_as_table(reference, depth, "type"), cell_types, donors), None
    fasta = open_genome(genome) if genome and not named_build(genome) else None
    if cell_types or not Path(reference).is_file() or not is_uxm_atlas(reference):
        return read_atlas(reference, cell_types, donors, build=fasta.build if fasta else named_build(genome)), None
    shares = distinct_markers(read_uxm_atlas(reference, fasta, types))
    return shares_as_levels(shares), shares


def _labelled(replicates: MarkerTable, cell_types: Mapping[str, str] | None, donors: Mapping[str, str]) -> Atlas:
    persons = donors_of(donors, replicates.names, replicates.names)
    if cell_types is None:
        return Atlas(replicates, replicates.names, donors=persons)
    if absent := [name for name in replicates.names if name not in cell_types]:
        raise InputError(f"No cell type is given for {listing(absent)}. Give each reference column one.")
    return Atlas(replicates, tuple(cell_types[name] for name in replicates.names), donors=persons)


def _by_position(table: MarkerTable, atlas: Atlas, owner: str = "samples") -> MarkerTable:
    markers = atlas.replicates.markers
    if len(table.markers) != len(markers):
        raise InputError(
            f"The {owner} have {len(table.markers)} rows and the reference {len(markers)}. "
            "Arrays need a row per marker, the same in both, and a column per sample or cell type."
        )
    return MarkerTable(markers, table.names, table.levels, table.depth)


def _purity(purity: Any, names: Sequence[str]) -> ArrayLike:
    if isinstance(purity, str | os.PathLike):
        return purities(purity, read_per_sample(purity, "purity"), names)
    if not isinstance(purity, pd.Series | Mapping):
        return np.asarray(purity, float)
    by_name = {str(name): value for name, value in purity.items()}
    if absent := [name for name in names if name not in by_name]:
        raise InputError(f"No purity is given for {listing(absent)}. Give every sample one; 0 means no tumour.")
    return np.array([by_name[name] for name in names], float)
