"""A project as the rules see it: its settings, samples and files."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from workflow_lib.atlas.type_choice import TypeChoice
from workflow_lib.io.sample_tables import purities
from workflow_lib.project.config import Config
from workflow_lib.project.provenance import VERSIONS, code_digest, digest, fingerprints
from workflow_lib.project.sheets import Sample
from workflow_lib.project.sources import Sources
from workflow_lib.stats.study import Study, StudySettings, read_study, settle_columns


@dataclass(eq=False)
class Project:
    config: Config
    sources: Sources = field(default_factory=Sources)
    cohort: list[Sample] = field(default_factory=list)
    references: list[Sample] = field(default_factory=list)
    sheet: pd.DataFrame | None = None  # a row per cohort sample: its group, purity and covariates
    cell_types: dict[str, str] = field(default_factory=dict)  # by reference's name
    donors: dict[str, str] = field(default_factory=dict)  # likewise, if the sheet has that column
    samples: dict[str, Sample] = field(default_factory=dict)  # cohort and references, by id
    files: dict[str, str] = field(default_factory=dict)  # local path by setting, for the files that are in use
    spike_ins: list[str] = field(default_factory=list)  # local paths of FASTA files that are added to the genome
    chains: dict[str, str] = field(default_factory=dict)  # local path by the build that it lifts from
    left_out_types: list[str] = field(default_factory=list)  # of the references sheet, by the config's choice
    uxm_atlas: bool = False  # the atlas holds shares of fragments rather than levels
    atlas_fragments: bool = False  # a finished atlas keeps its references' fragments, or is not here yet and may

    @property
    def genome_files(self) -> list[str]:
        return [self.files["genome"], *self.spike_ins] if "genome" in self.files else []

    @property
    def type_choice(self) -> TypeChoice:
        return TypeChoice(self.config["include_types"], self.config["exclude_types"])

    @property
    def sums_cohort(self) -> bool:
        """Whether there is a cohort of reads or calls, which is summed over regions."""
        return any(sample.kind != "table" for sample in self.cohort)

    def without_fragments(self, samples: Iterable[Sample]) -> list[str]:
        return [s.name for s in samples if not s.has_fragments or s.build != self.config["build"]]

    @property
    def reference_has_fragments(self) -> bool:
        built = bool(self.references) and not self.without_fragments(self.references)
        return built or self.uxm_atlas or self.atlas_fragments

    @property
    def uses_fragments(self) -> bool:
        """Whether the cohort is counted by fragments, at the markers where the atlas can use them."""
        wanted = self.config["evidence"] == "auto"
        return wanted and bool(self.cohort) and self.reference_has_fragments and not self.without_fragments(self.cohort)

    @property
    def has_purity(self) -> bool:
        """Whether EMeth runs, and the sheet gives it purities."""
        given = self.sheet is not None and "purity" in self.sheet and (self.sheet["purity"] != "").any()
        return bool(given) and "emeth" in self.config["methods"]

    @property
    def has_tumour(self) -> bool:
        """Whether EMeth learns a tumour's levels, or is given them."""
        assert self.sheet is not None
        return self.has_purity and bool(
            "tumour_levels" in self.files or purities(self.config["samples"], self.sheet, self.sheet["sample"]).any()
        )

    @property
    def study_columns(self) -> StudySettings:
        return settle_columns(self.sheet, StudySettings(**self.config["statistics"]))

    @property
    def study(self) -> Study:
        return read_study(self.sheet, StudySettings(**self.config["statistics"]))

    @property
    def reduces_genome(self) -> bool:
        """Whether the cohort's reads are aligned to a reduced genome."""
        sieved = any(sample.kind == "fastq" and sample.scope == "markers" for sample in self.samples.values())
        return sieved and "index" not in self.config

    def extra(self, tool: str) -> list[str]:
        """The user's further options for a tool. As a list, each stays one word in the shell."""
        return shlex.split(self.config["extra"].get(tool, ""))

    def set_masks(self, sample: Sample) -> list[bool]:
        """For each mate, whether the user chose its mask."""
        to_methyldackel = sample.kind == "fastq" and self.config["protocol"] == "bismark"
        own = to_methyldackel and any(re.match("--n?(CT)?O[TB]", word) for word in self.extra("methyldackel"))
        return [own or key in self.config["kit_overrides"] for key in ("mask_r1", "mask_r2")]

    def extra_contents(self, tool: str) -> list[str]:
        """Of the files that those options name, also as --option=FILE or file:FILE."""
        return fingerprints(part for word in self.extra(tool) for part in (word, re.split("[=:]", word)[-1]))

    def contents(self, paths: Iterable[str]) -> list[str]:
        """Changes when a file does, even if it is swapped or put back, and so is no newer than the results."""
        return [path if path in self.sources.downloads else "".join(fingerprints([path])) for path in paths]

    def contents_of(self, *settings: str) -> list[str]:
        return self.contents(self.named(*settings).values())

    @property
    def key(self) -> str:
        """Changes with anything that the results are made from."""
        extra = [self.extra_contents(tool) for tool in self.config["extra"]]
        return digest(self.config, self.contents([*self.sources.typed, *self.files.values()]), extra, code_digest())

    @property
    def calls_keys(self) -> dict[str, str]:
        return {sample.file_stem: self.calls_key(sample) for sample in self.samples.values() if sample.kind != "table"}

    def calls_key(self, sample: Sample) -> str:
        """Changes with anything that the sample's calls are made from."""
        config, files = self.config, [*sample.files, *filter(None, [self.chains.get(sample.build)])]
        made_from = [sample, self.contents([*files, *self.genome_files]), config["build"], VERSIONS["calls"]]
        if sample.kind != "calls":
            made_from += [config["calling"], self.set_masks(sample)]
        if sample.kind == "fastq":
            made_from += [config["protocol"], self.contents_of("index"), VERSIONS["alignment"]]
            made_from += [self.extra(tool) for tool in ("trim_galore", "bismark", "methyldackel")]
        if sample.scope == "markers":
            made_from += [self._markers_key(), VERSIONS["sieve"]]
        return digest(*made_from)

    def _markers_key(self) -> str:
        references = [(self.cell_types[sample.name], self.calls_key(sample)) for sample in self.references]
        types = [item for item in vars(self.type_choice).items() if item[1]]
        files = self.contents_of("atlas", "manifest", "bed", "exclude")
        return digest(self.config["markers"], files, references, *types)

    def named(self, *settings: str) -> dict[str, str]:
        """Those of these files that the project has."""
        return {setting: self.files[setting] for setting in settings if setting in self.files}
