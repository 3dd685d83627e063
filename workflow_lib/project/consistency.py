"""Settings and samples that are each valid, but cannot go together."""

from collections.abc import Iterator

from workflow_lib.analysis.methods import FRAGMENT_METHODS
from workflow_lib.errors import InputError, suggest
from workflow_lib.fastq.kits import check_kit
from workflow_lib.io.names import spelling_problems, warn_of_typing_errors
from workflow_lib.io.sample_tables import purities
from workflow_lib.io.spreadsheet import listing
from workflow_lib.project.model import Project
from workflow_lib.stats.study import StudySettings, check_study


def conflicts(project: Project) -> Iterator[str]:
    for find in (_reference_conflicts, _sample_conflicts, _method_conflicts, _sheet_conflicts):
        yield from find(project)


def _reference_conflicts(project: Project) -> Iterator[str]:
    config, cell_types = project.config, set(project.cell_types.values())
    if ("references" in config) == ("atlas" in config):
        yield "config: give either 'references', a sheet to build an atlas from, or 'atlas', a finished one."
    if len(cell_types) == 1:
        yield f"{config['references']} has only one cell type. Add references of at least one more."
    for noun, names in (("cell type", project.cell_types), ("donor", project.donors)):
        yield from (f"{config['references']}: {text}" for text in spelling_problems(filter(None, names.values()), noun))
    warn_of_typing_errors(project.cell_types.values(), "cell type")
    if (config["markers"]["method"] == "bed") != ("bed" in config["markers"]):
        yield "config: your own markers need both `method: bed` and `bed: FILE` under 'markers'; others take neither."
    if "atlas" in config and (idle := {"bed", "exclude", "sex_chromosomes"} & config["markers"].keys()):
        yield f"config: a finished atlas's markers are used as given. Remove {listing(sorted(idle))} from 'markers'."
    for group, members in config["cell_groups"].items() if cell_types else ():
        for member in sorted(set(members) - cell_types):
            found = f"config: the group '{group}' holds '{member}', which"
            if member in project.left_out_types:
                yield f"{found} the choice of cell types leaves out. Remove it from the group."
            else:
                yield f"{found} no reference is. {suggest(member, cell_types)}"


def _sample_conflicts(project: Project) -> Iterator[str]:
    config = project.config
    for setting, samples in (("samples", project.cohort), ("references", project.references)):
        if len({sample.kind == "table" for sample in samples}) > 1:
            yield f"{config[setting]} mixes marker tables with reads or calls. Make a project for each."
    needy = [s for s in project.samples.values() if s.has_fragments or s.build != config["build"]]
    if needy and "genome" not in config:
        yield f"config: sample '{needy[0].name}' needs a 'genome': a FASTA file, or hg38 or hg19 to download."
    for sample in project.samples.values():
        if sample.build != config["build"] and sample.kind != "calls":
            yield (
                f"sample '{sample.name}' is on build {sample.build}, but only call files can be lifted over. "
                "Empty its `build` if it is FASTQ; otherwise make calls with `cytosift convert` on its own genome."
            )
    for kit, name in {s.kit: s.name for s in reversed(project.samples.values()) if s.kind == "fastq"}.items():
        try:
            check_kit(kit, config["protocol"])
        except InputError as error:
            yield f"sample '{name}': {error}"


def _method_conflicts(project: Project) -> Iterator[str]:
    methods, unknowns = project.config["methods"], project.config["unknowns"]
    if "celfie" in methods and unknowns != "auto" and 0 < len(project.cohort) <= unknowns:
        yield f"config: 'unknowns' is {unknowns}, too many for celfie on {len(project.cohort)} sample(s). Lower it."
    advice = "Give reads, alignments or .pat files on this build, or choose another"
    if project.uxm_atlas and project.config["evidence"] == "cpgs":
        yield "config: a UXM atlas has no counts of single CpGs. Remove 'evidence', or choose another atlas."
    # `check` sees whether a table was counted for the UXM atlas.
    if (lacking := project.without_fragments(project.cohort)) and (project.sums_cohort or not project.uxm_atlas):
        if project.uxm_atlas:
            yield f"config: a UXM atlas needs fragments, which {listing(lacking)} lack. {advice} atlas."
        for method in sorted(set(methods) & set(FRAGMENT_METHODS)):
            yield f"config: the method {method} needs fragments, which {listing(lacking)} lack. {advice} method."
    if "uxm" in methods and not project.reference_has_fragments:
        yield f"config: uxm needs a UXM atlas, such as uxm-u25, or references with fragments. {advice} method."


def _sheet_conflicts(project: Project) -> Iterator[str]:
    config, sheet = project.config, project.sheet
    if sheet is None or sheet.empty:
        return
    if project.has_purity:
        try:
            purities(config["samples"], sheet, sheet["sample"])
        except InputError as error:
            yield str(error)
    for problem in check_study(sheet, StudySettings(**config["statistics"])):
        yield f"{config['samples']}: {problem}"
