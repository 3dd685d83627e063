"""A project as the rules see it: its settings, samples and files, all checked before any job starts."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from workflow_lib.errors import InputError, raise_problems, suggest
from workflow_lib.formats.marker_tables import is_marker_table, read_marker_table
from workflow_lib.formats.public import ATLASES
from workflow_lib.project.config import Config, complete_config
from workflow_lib.project.consistency import conflicts
from workflow_lib.project.sheets import Lane, Sample, Sheet, load_sheet
from workflow_lib.project.sources import Sources
from workflow_lib.reads.kits import KITS

PUBLIC_BUILDS = ("hg19", "hg38")
EMETH_WEIGHTS = ("constant", "binomial")


@dataclass(eq=False)
class Project:
    config: Config
    sources: Sources = field(default_factory=Sources)
    cohort: list[Sample] = field(default_factory=list)
    references: list[Sample] = field(default_factory=list)
    sheet: pd.DataFrame | None = None  # a row per cohort sample: its group, purity and covariates
    cell_types: dict[str, str] = field(default_factory=dict)  # by reference's name
    samples: dict[str, Sample] = field(default_factory=dict)  # cohort and references, by id
    files: dict[str, str] = field(default_factory=dict)  # local path by setting, for the files that are in use
    chains: dict[str, str] = field(default_factory=dict)  # local path by the build that it lifts from

    def named(self, *settings: str) -> dict[str, str]:
        """Those of these files that the project has."""
        return {setting: self.files[setting] for setting in settings if setting in self.files}


def load_project(given: Mapping[str, Any]) -> Project:
    """Raise InputError with every problem of the config and the sheets at once."""
    config, problems = complete_config(given)
    if "cache" in config:
        # Jobs, and the library's cache, learn of it through the environment.
        os.environ["CYTOSIFT_CACHE"] = str(Path(config["cache"]).expanduser().absolute())
    if config["kit"].lower() not in KITS:
        problems.append(f"config: 'kit' is '{config['kit']}'. {suggest(config['kit'], KITS)}")
    project = Project(config)
    _load_sheets(project, problems)
    _locate_files(project, problems)
    problems += conflicts(project.config, project.cohort, project.references, project.sheet, project.cell_types)
    raise_problems(problems)
    return project


@contextmanager
def _noting(problems: list[str], where: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems.append(f"{where}{error}")


def _load_sheets(project: Project, problems: list[str]) -> None:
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
        project.references = sheets["references"].samples
        project.cell_types = dict(sheets["references"].table[["sample", "cell_type"]].to_numpy())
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


def _whole_table(path: str, config: Config) -> Sheet:
    """A marker table in place of a sheet: each of its columns is a sample."""
    names = [name for name in read_marker_table(path).names if name not in config["exclude_samples"]]
    samples = [Sample(name, "table", (Lane(path),), None, config["build"], KITS["standard"]) for name in names]
    return Sheet(samples, pd.DataFrame({"sample": names}))


def _locate_files(project: Project, problems: list[str]) -> None:
    config, sources, files = project.config, project.sources, project.files
    build = config["build"]
    named = {
        **{setting: config.get(setting) for setting in ("genome", "atlas", "manifest")},
        **{setting: config["markers"].get(setting) for setting in ("bed", "exclude")},
        **{setting: config["emeth"].get(setting) for setting in ("weights", "tumour_levels")},
    }
    for setting, text in named.items():
        if text is None or (setting == "weights" and text in EMETH_WEIGHTS):
            continue
        if setting == "genome" and text in PUBLIC_BUILDS:
            if text != build:
                problems.append(f"config: 'genome' is {text} but 'build' is {build}. Make them agree.")
            files[setting] = sources.download(f"{text}.fa.gz", "genome", text)
        elif setting == "atlas" and text in ATLASES and not Path(text).is_file():
            files[setting] = sources.download(text, "atlas", text, build)
        else:
            with _noting(problems, f"config: '{setting}': "):
                files[setting] = sources.local(text)

    for source in sorted({sample.build for sample in project.samples.values()} - {build}):
        if source in config["chains"]:
            with _noting(problems, f"config: 'chains.{source}': "):
                project.chains[source] = sources.local(config["chains"][source])
        elif {source, build} <= set(PUBLIC_BUILDS):
            project.chains[source] = sources.download(f"{source}-to-{build}.chain.gz", "chain", source, build)
        else:
            problems.append(
                f"config: some samples are on build '{source}', not '{build}'. Add `chains: {{{source}: FILE}}`."
            )
