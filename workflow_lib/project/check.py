"""What a look at the start of each file can find, before hours are spent on it."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from workflow_lib.analysis.groups import group_members
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.cohort import gather_columns
from workflow_lib.atlas.evidence import MEASURED_ALIKE, has_classes
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import refuse_other_evidence
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.uxm_atlas import read_uxm_atlas
from workflow_lib.caller.inspection import inspect_alignments
from workflow_lib.calls.reader import inspect_call_file
from workflow_lib.errors import InputError
from workflow_lib.fastq.inspection import inspect_fastq
from workflow_lib.files import atomic
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import CHR1_LENGTHS, Genome, open_genome
from workflow_lib.io.spreadsheet import listing
from workflow_lib.project.arguments import as_atlas, as_manifest
from workflow_lib.project.model import Project
from workflow_lib.project.provenance import digest, fingerprints
from workflow_lib.project.sheets import Lane, Sample
from workflow_lib.tables import EVIDENCE, Atlas, MarkerTable

log = logging.getLogger(__name__)

# By the rule that runs them.
PROGRAMS = {
    "fastqc": ("fastqc",),
    "trim_galore": ("trim_galore",),
    "bismark_index": ("bismark_genome_preparation", "bowtie2"),
    "bismark_align": ("bismark", "bowtie2", "samtools"),
    "deduplicate_bismark": ("deduplicate_bismark",),
    "drop_unconverted": ("samtools",),
    "methyldackel_extract": ("MethylDackel",),
    "methyldackel_mbias": ("MethylDackel",),
    "multiqc": ("multiqc",),
}
PASSED = Path("work/checked.json")
GO_ON = "To go on without a sample, list it under `exclude_samples` in the config; the others' finished work is kept."


def check_project(project: Project, say: Callable[[str], None] | None = None) -> list[str]:
    """Return every problem. With `say`, each file is described; without, files that passed before are skipped."""
    problems: list[str] = []
    if project.config["protocol"] == "fast" and any(project.config["extra"].values()):
        log.warning("The config's `extra` options are for the tools of `protocol: bismark`, and have no effect here.")
    fastas = project.genome_files
    if any(path.exists() and not path.stat().st_size for path in map(Path, project.spike_ins)):
        log.warning(
            "This project's genome lacks lambda and pUC19, which could not be downloaded, so they check no conversion. "
            "To try again, add `--forcerun download`, which also aligns the reads again."
        )
    if not all(map(os.path.exists, fastas)):
        genome = None  # not downloaded yet
    else:
        try:
            genome = open_genome(*fastas) if fastas else None
        except InputError as error:
            return [*problems, str(error)]
    problems += _build_problems(project, genome)
    for check in (_check_atlas, _check_controls, _check_tables, _check_evidence):
        try:
            check(project, genome)
        except InputError as error:
            problems.append(str(error))
    return problems + _sample_problems(project, genome, say)


def missing_programs(rules: Collection[str]) -> list[str]:
    """A problem if these rules need programs that PATH lacks."""
    needed = (program for rule, programs in PROGRAMS.items() if rule in rules for program in programs)
    if absent := [program for program in dict.fromkeys(needed) if not shutil.which(program)]:
        advice = "Run with --use-conda, install them, or set `protocol: fast`."
        return [f"`protocol: bismark` needs {', '.join(absent)}, which PATH lacks. {advice}"]
    return []


def _build_problems(project: Project, genome: Genome | None) -> Iterator[str]:
    build = project.config["build"]
    actual = genome and genome.build
    if actual and build_key(build) in CHR1_LENGTHS.values() and actual != build_key(build):
        yield f"config: the genome is {actual}, by the length of chr1, but 'build' is {build}. Set `build: {actual}`."


def _check_atlas(project: Project, genome: Genome | None) -> None:
    path, build = project.files.get("atlas"), project.config["build"]
    if path is None or not Path(path).exists():
        return
    if project.uxm_atlas:
        read_uxm_atlas(path, genome, project.type_choice)
        return
    atlas = project.type_choice.apply(read_atlas(path, build=build))
    check_references(atlas)
    group_members(atlas, project.config["cell_groups"])
    markers = atlas.replicates.markers
    if "probe" in markers:
        if "manifest" not in project.files and project.sums_cohort:
            raise InputError(f"{path} is keyed by array probes. Give their positions on {build} as `manifest`.")
    elif genome:
        lengths = markers["chrom"].map(
            {c: genome.lengths.get(genome.resolve(c) or "", 0) for c in set(markers["chrom"])}
        )
        if not (markers["start"] < lengths).any():
            raise InputError(
                f"No marker of {path} lies on the genome: it has {listing(markers['chrom'].unique())}, and the genome "
                f"{listing(genome.lengths)}. Give the genome that the atlas was made on."
            )


def _check_controls(project: Project, genome: Genome | None) -> None:
    files = {setting: path for setting, path in project.files.items() if Path(path).exists()}
    if "controls" not in files:
        return
    from workflow_lib.analysis.controls import match_controls  # with SciPy, which few runs need this early

    controls = read_marker_table(files["controls"])
    _check_classes(project, controls, files["controls"])
    if "atlas" in files and ("manifest" in files) == ("manifest" in project.files):
        atlas = as_atlas(files["atlas"], types=project.type_choice).atlas
        match_controls(controls, None, atlas, as_manifest(files.get("manifest")))


def _check_classes(project: Project, table: MarkerTable, path: str) -> None:
    """This needs no atlas, which may be still to download or to build."""
    if project.uxm_atlas and not has_classes(table.markers):
        raise InputError(
            f"{path} was not counted for a UXM atlas, which needs its own classes of fragments. Give a table that a "
            f"run with this atlas wrote, with its '{EVIDENCE}' column."
        )
    if has_classes(table.markers) and not project.uxm_atlas:
        raise InputError(f"{path} was counted for a UXM atlas. Use that atlas, or count again for this project's.")


def _check_evidence(project: Project, genome: Genome | None) -> None:
    if not project.cohort:
        return
    lacking, tables = project.without_fragments(project.cohort), not project.sums_cohort
    if project.reference_has_fragments and 0 < len(lacking) < len(project.cohort):
        log.warning(MEASURED_ALIKE, listing(lacking))
    if not lacking and 0 < len(bare := project.without_fragments(project.references)) < len(project.references):
        log.warning("Single CpGs are counted instead of fragments, since the reference %s has none.", listing(bare))
    paths = [sample.files[0] for sample in project.cohort] if tables else []
    if paths and all(map(os.path.exists, paths)):
        _check_classes(project, cohort := gather_columns(paths, [sample.name for sample in project.cohort]), paths[0])
        if Path(project.files.get("controls", "")).is_file() and project.config["evidence"] == "auto":
            refuse_other_evidence(cohort.markers, read_marker_table(project.files["controls"]).markers)


def _check_tables(project: Project, genome: Genome | None) -> None:
    """Each table's header alone would do, but a table is quick to read whole."""
    for samples in (project.cohort, project.references):
        paths = [sample.files[0] for sample in samples if sample.kind == "table"]
        if paths and all(map(os.path.exists, paths)):
            table = gather_columns(paths, [sample.name for sample in samples])
            if samples is project.references:
                labels, donors = (
                    tuple(own.get(n, "") for n in table.names) for own in (project.cell_types, project.donors)
                )
                check_references(Atlas(table, labels, donors=donors), at_markers=False)


def _sample_problems(project: Project, genome: Genome | None, say: Callable[[str], None] | None) -> list[str]:
    before = set(json.loads(PASSED.read_bytes())) if PASSED.exists() and not say else set()
    passed, problems = [], []
    for sample in project.samples.values():
        shared = [*project.genome_files, *filter(None, [project.chains.get(sample.build)])]
        for lane in sample.lanes if sample.kind != "table" else ():
            if not all(map(os.path.exists, [*lane.files, *(shared if sample.kind != "fastq" else [])])):
                found = "will be checked once all that it needs is there"
            elif (identity := digest(sample, fingerprints([*lane.files, *shared]))) in before:
                passed.append(identity)
                continue
            else:
                try:
                    found = _describe(sample, lane, genome, project)
                    passed.append(identity)
                except InputError as error:
                    problems.append(f"sample '{sample.name}': {error}")
                    continue
            if say:
                say(f"{sample.name}: {project.sources.typed[lane.file]}: {found}")
    if not say:
        with atomic(PASSED) as partial:
            partial.write_text(json.dumps(passed))
    if problems:
        problems[-1] += f"\n{GO_ON}"
    return problems


def _describe(sample: Sample, lane: Lane, genome: Genome | None, project: Project) -> str:
    if sample.kind == "fastq":
        reads = inspect_fastq(lane.file, lane.file2, sample.kit)
        layout = "paired" if reads.paired else "single-end"
        return f"FASTQ, {layout}, {reads.read_length} bases, {reads.direction or 'direction not evident'}"
    if sample.kind == "alignment":
        assert genome
        found = inspect_alignments(lane.file, genome, sample.kit, project.config["calling"]["min_mapq"])
        return ", ".join(filter(None, (found.format, found.chemistry, found.direction, *found.warnings)))
    chain = project.chains.get(sample.build)
    calls = inspect_call_file(
        lane.file, lane.file2, genome=genome, format=sample.format, chain=chain, build=sample.build
    )
    return f"{calls.format}, {calls.base}-based, contigs {listing(calls.contigs, 3)}"
