"""From a config to a project, with every problem of the config and the sheets reported at once."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from workflow_lib.align.index import find_index
from workflow_lib.analysis.emeth_inputs import NAMED_WEIGHTS
from workflow_lib.atlas.marker_tables import has_fragment_columns, is_marker_table, read_marker_table
from workflow_lib.atlas.public import ATLASES, CHAINS, GENOMES, MANIFESTS
from workflow_lib.atlas.uxm_atlas import is_uxm_atlas
from workflow_lib.errors import InputError, raise_problems, suggest
from workflow_lib.fastq.kits import KITS
from workflow_lib.genome.contigs import build_key
from workflow_lib.io.sample_tables import donor_names
from workflow_lib.io.spreadsheet import listing
from workflow_lib.project.config import Config, complete_config, use_cache
from workflow_lib.project.consistency import conflicts
from workflow_lib.project.model import Project
from workflow_lib.project.sheets import Lane, Sample, Sheet, load_sheet
from workflow_lib.project.sources import DEMO_GENOME


def load_project(given: Mapping[str, Any]) -> Project:
    config, problems = complete_config(given)
    use_cache(config)
    if config["kit"].lower() not in KITS:
        problems.append(f"config: 'kit' is '{config['kit']}'. {suggest(config['kit'], KITS)}")
    project = Project(config)
    if config.get("genome") == DEMO_GENOME and not Path(DEMO_GENOME).exists():
        project.sources.simulating = True
    listed = _load_sheets(project, problems)
    if not problems:
        problems += _exclusion_problems(given.get("exclude_samples"), config["exclude_samples"], listed)
    _locate_files(project, problems)
    _locate_spike_ins(project, problems)
    problems += conflicts(project)
    raise_problems(problems)
    return project


@contextmanager
def _noting(problems: list[str], where: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(f"{where}{error}")


def _exclusion_problems(given: Any, excluded: list[str], listed: list[str]) -> Iterator[str]:
    for name in sorted(set(excluded).difference(listed)):
        yield f"config: 'exclude_samples' has '{name}', but no sample has that name. {suggest(name, listed[:1000])}"
    # The command line's --config, and an importing workflow, turn names into numbers before cytosift sees them.
    for number in (item for item in (given if isinstance(given, list) else [given]) if type(item) in (int, float)):
        if alike := [name for name in listed if name != str(number) and number in _readings(name)]:
            yield f"config: 'exclude_samples' has the number {number}, which may be {listing(alike)}. Write ['NAME']."


def _readings(name: str) -> set[float]:
    if not re.fullmatch(r"\d+(\.\d*)?", name := name.replace("_", "")):
        return set()
    return {float(name), int(name, 8)} if re.fullmatch("0[0-7]+", name) else {float(name)}


def _load_sheets(project: Project, problems: list[str]) -> list[str]:
    """Return the names in both sheets, the excluded ones too."""
    config, sheets = project.config, {}
    for setting, required in (("samples", ("sample",)), ("references", ("sample", "cell_type"))):
        if setting in config:
            with _noting(problems, f"config: '{setting}': "):
                path = project.sources.local(config[setting])
                if path in project.sources.downloads:
                    raise InputError("a sheet must be a local file. Download it, and give its path.")
                if setting == "samples" and is_marker_table(path):
                    sheets[setting] = _whole_table(path, config)
                else:
                    sheets[setting] = load_sheet(path, required, config, project.sources, problems)
    if "references" in sheets:
        labels = dict(sheets["references"].table[["sample", "cell_type"]].to_numpy())
        with _noting(problems, "config: "):
            project.left_out_types = project.type_choice.left_out(list(dict.fromkeys(labels.values())))
        project.cell_types = {name: label for name, label in labels.items() if label not in project.left_out_types}
        project.references = [sample for sample in sheets["references"].samples if sample.name in project.cell_types]
        project.donors = donor_names(sheets["references"].table.set_index("sample").get("donor", {}))
    project.samples = {sample.id: sample for sample in project.references}
    if "samples" in sheets:
        project.sheet = sheets["samples"].table
        for sample in sheets["samples"].samples:
            if sample.id not in project.samples:
                # References stay whole-genome, since the markers are chosen from them.
                partial = sample.kind in ("fastq", "alignment")
                project.samples[sample.id] = replace(sample, scope=config["scope"]) if partial else sample
            elif project.samples[sample.id] != sample:
                problems.append(f"'{sample.name}' names both a sample and a different reference. Rename one.")
            project.cohort.append(project.samples[sample.id])
    elif "samples" not in config:
        project.sheet = pd.DataFrame({"sample": []}, dtype=str)
    return [name for sheet in sheets.values() for name in sheet.listed]


def _whole_table(path: str, config: Config) -> Sheet:
    """A marker table in place of a sheet: each of its columns is a sample."""
    listed = read_marker_table(path).names
    if not (names := [name for name in listed if name not in config["exclude_samples"]]):
        raise InputError(f"every sample of {path} is under 'exclude_samples'. Keep at least one.")
    samples = [Sample(name, "table", (Lane(path),), None, config["build"], KITS["standard"]) for name in names]
    return Sheet(samples, pd.DataFrame({"sample": names}), listed)


def _locate_spike_ins(project: Project, problems: list[str]) -> None:
    config, sources = project.config, project.sources
    for text in config.get("spike_ins", []):
        with _noting(problems, "config: 'spike_ins': "):
            if "genome" not in config:
                raise InputError(f"{text} can only be added to a genome. Set `genome`, or remove it.")
            project.spike_ins.append(sources.local(text))
    named = sources.downloads.get(project.files.get("genome", ""), ("",))[0] == "genome"
    has_reads = any(sample.kind in ("fastq", "alignment") for sample in project.samples.values())
    # A prebuilt index must have exactly the genome's contigs.
    if named and has_reads and "index" not in config and config.get("spike_ins") != []:
        project.spike_ins.append(sources.download("lambda-and-pUC19.fa", "control_dnas"))


def _locate_files(project: Project, problems: list[str]) -> None:
    config, sources, files = project.config, project.sources, project.files
    build = config["build"]
    named = {
        **{setting: config.get(setting) for setting in ("genome", "atlas", "controls", "manifest")},
        **{setting: config["markers"].get(setting) for setting in ("bed", "exclude")},
        **{setting: config["emeth"].get(setting) for setting in ("weights", "tumour_levels")},
    }
    for setting, text in named.items():
        if text is None or (setting == "weights" and text in NAMED_WEIGHTS):
            continue
        if setting == "genome" and build_key(text) in GENOMES and not Path(text).is_file():
            if build_key(text) != build_key(build):
                problems.append(f"config: 'genome' is {text} but 'build' is {build}. Make them agree.")
            files[setting] = sources.download(f"{text}.fa.gz", "genome", text)
        elif setting == "atlas" and text in ATLASES and not Path(text).is_file():
            atlas = ATLASES[text]
            if atlas.builds and build_key(build) not in atlas.builds:
                problems.append(f"config: the atlas '{text}' is on {' or '.join(atlas.builds)}. Use that build.")
            name = atlas.files.get(build_key(build), next(iter(atlas.files.values()))).url
            files[setting] = sources.download(name, "atlas", text, build)
            project.uxm_atlas = atlas.kind == "uxm"
            if (text, build_key(build)) in MANIFESTS and project.sums_cohort:
                files["manifest"] = sources.download("manifest.tsv.gz", "manifest", text, build)
        else:
            with _noting(problems, f"config: '{setting}': "):
                path = files[setting] = sources.local(text)
                if setting == "atlas":
                    project.uxm_atlas = "Atlas.U" in path if path in sources.downloads else is_uxm_atlas(path)
                    if not project.uxm_atlas:
                        project.atlas_fragments = path in sources.downloads or has_fragment_columns(path)

    if "index" in config and any(sample.kind == "fastq" for sample in project.samples.values()):
        with _noting(problems, "config: 'index': "):
            files["index"] = str(find_index(config["index"], config["protocol"]))

    for source in sorted({sample.build for sample in project.samples.values()} - {build}):
        if chain := next((path for key, path in config["chains"].items() if build_key(key) == build_key(source)), None):
            with _noting(problems, f"config: 'chains.{source}': "):
                project.chains[source] = sources.local(chain)
        elif (build_key(source), build_key(build)) in CHAINS:
            project.chains[source] = sources.download(f"{source}-to-{build}.chain.gz", "chain", source, build)
        else:
            problems.append(
                f"config: some samples are on build '{source}', not '{build}'. Add `chains: {{{source}: FILE}}`."
            )
