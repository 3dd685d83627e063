"""From samples to proportions, comparisons and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from workflow_lib.analysis import deconvolution
from workflow_lib.analysis.methods import Settings
from workflow_lib.analysis.reference_checks import check_cohort, check_references
from workflow_lib.atlas.marker_tables import marker_frame, read_joined
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.type_choice import Names, TypeChoice
from workflow_lib.errors import InputError, raise_problems, suggest
from workflow_lib.files import StrPath
from workflow_lib.project import arguments
from workflow_lib.project.arguments import PATH, Named, Reference, Samples, Table
from workflow_lib.project.counting import SampleCounter, call_files, open_fasta
from workflow_lib.project.keywords import checked
from workflow_lib.project.origin import Origin, Results, against_controls, findings_of, with_sheet, write_analysis
from workflow_lib.qc.review import with_sheet_sex
from workflow_lib.tables import EVIDENCE, MarkerTable

if TYPE_CHECKING:
    from workflow_lib.stats.findings import Findings


def read_calls(
    path: StrPath,
    path2: StrPath | None = None,
    *,
    genome: StrPath | None = None,
    format: str | None = None,
    chain: StrPath | None = None,
    kit: str | None = None,
) -> pd.DataFrame:
    """A call file, bigWig pair, BAM or CRAM as a row per covered CpG: chrom, start, end, NAME_meth and NAME_depth.

    Strands are merged, `start` is the 0-based position of the C, and NAME is the file's. The keywords are the options
    of `cytosift convert`.
    """
    from workflow_lib.project.one_file import calls_frame, read_sample
    from workflow_lib.project.sample_files import sample_name

    path, path2, chain = Path(path).expanduser(), path2 and Path(path2).expanduser(), chain and Path(chain).expanduser()
    return calls_frame(read_sample(path, path2, open_fasta(genome), format, chain, kit, notes={}), sample_name(path))


def deconvolve(
    samples: Samples,
    reference: Reference | None = None,
    *,
    depth: Table | None = None,
    reference_depth: Table | None = None,
    cell_types: Named | None = None,
    donors: Named | None = None,
    include_types: Names = None,
    exclude_types: Names = None,
    methods: str | Sequence[str] = "adaptive",
    unknowns: int | Literal["auto"] = "auto",
    purity: Named | ArrayLike | None = None,
    manifest: Named | None = None,
    cell_groups: Mapping[str, Sequence[str]] | None = None,
    celfie: Mapping[str, Any] | None = None,
    emeth: Mapping[str, Any] | None = None,
    seed: int = 0,
    controls: Samples | None = None,
    controls_depth: Table | None = None,
    sheet: Named | None = None,
    statistics: Mapping[str, Any] | None = None,
    genome: StrPath | None = None,
    format: str | None = None,
    evidence: Literal["auto", "cpgs"] = "auto",
) -> Results:
    """Estimate each sample's cell-type proportions, with intervals and a verdict.

    `samples` are a table with a row per marker, or call files: a list, or a dict of names and paths. Some files need
    the `genome` or their `format`. A table of levels may come with a `depth` of the same shape. `reference` is a table,
    an Atlas, a public atlas's name, or None for CelFiE's joined layout. Frames are matched by their index and arrays by
    position. `cell_types` and `donors` describe the reference's columns where they are replicates. `controls` are
    healthy samples, given as `samples` are; by default they are the baseline group of the `sheet`. The other keywords
    mean what they do in the config.
    """
    methods = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    options = checked(unknowns=unknowns, seed=seed, cell_groups=cell_groups, celfie=celfie)
    emeth_options = checked(emeth=emeth)["emeth"]
    types, probes = TypeChoice(include_types, exclude_types), arguments.as_manifest(manifest)
    given, joined = call_files(samples, depth, genome, format), None
    if reference is None:
        if not isinstance(given, PATH | pd.DataFrame):
            raise InputError("Give a reference. Only a table in CelFiE's joined layout holds its own.")
        with arguments.as_file(given, "sample table") as path:
            joined, replicates = read_joined(path)
        loaded = arguments.as_atlas(
            arguments.labelled(replicates, *arguments.as_labels(cell_types, donors)), types=types
        )
    else:
        loaded = arguments.as_atlas(reference, reference_depth, cell_types, donors, genome, types)
    check_references(loaded.atlas)
    counter = SampleCounter(loaded, probes, genome, format, evidence)
    cohort = joined or counter.side(given, depth, "sample")
    healthy = None if controls is None else counter.side(controls, controls_depth, "control")

    listed = {"methods": methods, **options, "emeth": arguments.plain_options(emeth_options), "evidence": evidence}
    listed |= {"include_types": include_types, "exclude_types": exclude_types, "statistics": {}}
    origin = Origin(counter, listed, {}).with_files(given, reference, genome, cell_types, donors, manifest, purity)
    origin = origin.with_files(*emeth_options.values(), controls, healthy)
    origin = origin.with_sheet(sheet, statistics, cohort.names if isinstance(cohort, MarkerTable) else cohort)

    counted, healthy_table = counter.count(cohort, healthy, methods)
    table, atlas = match_markers(counted.table, loaded.atlas, probes)
    check_cohort(table.on_cpgs, atlas.on_cpgs)
    tumour = arguments.emeth_options(emeth_options, table)
    if purity is not None:
        tumour["purity"] = arguments.as_purity(purity, table.names)
    matched = counter.match_controls(healthy_table, table)
    settings = Settings(**options, emeth=tumour, fragments=counted.fragments)
    notes = with_sheet_sex(counted.notes or {}, study.sexes if (study := origin.study) else {})
    results = Results(**vars(deconvolution.deconvolve(table, atlas, methods, settings, notes)), origin=origin)
    if counted.notes and EVIDENCE in table.markers:
        results = replace(results, evidence=marker_frame(table))
    return against_controls(results, matched)


def compare_with_controls(results: Results, controls: Samples, *, depth: Table | None = None) -> Results:
    """The results with each type's `excess` over the controls, which may also be the names of some of the samples."""
    counter, samples = results.origin.counter, results.samples
    names = list(controls) if isinstance(controls, list | tuple | pd.Index | pd.Series) else []
    if all(isinstance(name, str) for name in names) and not set(names).isdisjoint(samples.names):
        absent = [name for name in names if name not in samples.names]
        raise_problems([f"There is no sample '{name}'. {suggest(name, samples.names[:100])}" for name in absent])
        return against_controls(results, (samples.take_names(list(dict.fromkeys(names))), results.atlas))
    healthy = counter.side(controls, depth, "control")
    counted, table = counter.count(samples, healthy, ())
    results = replace(results, origin=results.origin.with_files(controls, healthy))
    if counted.table is not samples:  # since the controls have no fragments
        results = replace(results, samples=counted.table, atlas=results.atlas.on_cpgs)
    return against_controls(results, counter.match_controls(table, results.samples))


def compare_groups(
    results: Results, sheet: Named | None = None, statistics: Mapping[str, Any] | None = None
) -> "Findings":
    """Test each cell type between the sheet's groups, and against survival and the other columns that it names.

    By default the sheet is the one that `deconvolve` was given.
    """
    results = with_sheet(results, sheet, statistics)
    if results.origin.sheet is None:
        raise InputError("There is no sheet to take groups from. Give one, such as a dict of each sample's group.")
    return findings_of(results)


def write_report(
    results: Results, folder: StrPath, sheet: Named | None = None, statistics: Mapping[str, Any] | None = None
) -> Path:
    """Write what `cytosift deconvolve` does: the tables, the figures and report.html, whose path is returned."""
    write_analysis(with_sheet(results, sheet, statistics), folder, report=True)
    return Path(folder, "report.html").expanduser()
