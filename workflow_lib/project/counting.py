"""Samples and controls for the command and the API, as tables or as call files, brought to the same evidence."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from workflow_lib.analysis.fragment_methods import Counted
from workflow_lib.analysis.methods import FRAGMENT_METHODS
from workflow_lib.atlas.evidence import CPGS, MEASURED_ALIKE, keeps_fragments
from workflow_lib.atlas.marker_tables import is_marker_table
from workflow_lib.atlas.matching import drop_repeats, evidence_for, marker_regions
from workflow_lib.atlas.public import GENOMES, fetch_genome
from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.named_columns import names_columns
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.contigs import build_key
from workflow_lib.genome.fasta import Genome, open_genome
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import EVIDENCE, Atlas, MarkerTable

log = logging.getLogger(__name__)

Given = MarkerTable | Sequence[StrPath]


def are_paths(given: Any) -> TypeGuard[Sequence[StrPath]]:
    return isinstance(given, list | tuple) and all(isinstance(path, str | os.PathLike) for path in given)


def named_build(genome: StrPath | None) -> str | None:
    """The build, if `genome` is the name of a public one and no file."""
    return genome if isinstance(genome, str) and build_key(genome) in GENOMES and not Path(genome).is_file() else None


@dataclass(eq=False)
class SampleCounter:
    atlas: Atlas
    uxm_atlas: UxmAtlas | None
    manifest: pd.DataFrame | None
    fasta: StrPath | None
    format: str | None
    evidence: str

    def __post_init__(self) -> None:
        if self.evidence not in ("auto", "cpgs"):
            raise InputError(f"evidence is {self.evidence!r}. Choose 'auto' or 'cpgs'.")
        if self.uxm_atlas and self.evidence == "cpgs":
            raise InputError("A UXM atlas has no counts of single CpGs. Leave the evidence out, or use another atlas.")

    @cached_property
    def genome(self) -> Genome | None:
        build = named_build(self.fasta)
        if self.fasta is None or (build and self.uxm_atlas):  # whose own CpG numbers spare the download
            return None
        return open_genome(fetch_genome(build) if build else self.fasta)

    def call_files(self, given: Any) -> Sequence[StrPath]:
        """The files, or none if `given` is a table."""
        if are_paths(given):
            if not given:
                raise InputError("The list of call files is empty. Give at least one.")
            return given
        # A pipe can be read only once, so it is taken for a table.
        if not isinstance(given, str | os.PathLike) or not Path(given).is_file():
            return ()
        if is_marker_table(given) and not names_columns(self.format):
            return ()
        from workflow_lib.project.sample_files import holds_calls  # the readers take longer to import than a small run

        return [given] if self.format or holds_calls(given, self.genome) else ()

    def count(
        self, samples: Given, controls: Given | None, methods: Sequence[str]
    ) -> tuple[Counted, MarkerTable | None]:
        """The samples, and the controls' table to compare them with."""
        if isinstance(samples, MarkerTable) and self.evidence == "cpgs" and EVIDENCE in samples.markers:
            raise InputError("The samples' table counts fragments, not CpGs. Leave the evidence out, or give counts.")
        if isinstance(samples, MarkerTable) and (controls is None or isinstance(controls, MarkerTable)):
            return Counted(samples), controls
        from workflow_lib.project.sample_files import sum_files, without_fragments

        atlas = replace(self.atlas, replicates=drop_repeats(self.atlas.replicates, "atlas"))
        regions = marker_regions(atlas, self.manifest)
        sides = [side for side in (samples, controls) if side is not None]
        files = [path for side in sides if not isinstance(side, MarkerTable) for path in side]
        kinds = np.full(len(regions), CPGS, object)
        lacking = without_fragments(files)
        if 0 < len(lacking) < len(files) and keeps_fragments(atlas):
            log.warning(MEASURED_ALIKE, listing(lacking))
        if self.evidence == "auto" and not lacking:
            table = next((side for side in sides if isinstance(side, MarkerTable)), None)
            kinds = evidence_for(atlas, table)[regions.index]

        def counted(side: Given, keep_fragments: bool) -> Counted:
            if isinstance(side, MarkerTable):
                return Counted(side)
            return sum_files(
                side,
                regions,
                kinds,
                self.genome,
                format=self.format,
                build=atlas.build,
                uxm_atlas=self.uxm_atlas,
                keep_fragments=keep_fragments,
                cut_from=atlas.cut_from,
            )

        cohort = counted(samples, not set(methods).isdisjoint(FRAGMENT_METHODS))
        healthy = None if controls is None else counted(controls, False)
        return cohort, None if healthy is None else healthy.evidence or healthy.counts
