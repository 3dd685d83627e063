"""Samples and controls for the command and the API, as tables or as call files, brought to the same evidence."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.fragment_methods import Counted, levels_as_shares
from workflow_lib.analysis.methods import FRAGMENT_METHODS
from workflow_lib.atlas.evidence import CPGS, MEASURED_ALIKE, as_compared, has_classes, keeps_fragments
from workflow_lib.atlas.marker_tables import is_marker_table
from workflow_lib.atlas.matching import drop_repeats, evidence_for, marker_regions
from workflow_lib.atlas.public import fetch_genome
from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.named_columns import names_columns
from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome, open_genome
from workflow_lib.io.spreadsheet import listing
from workflow_lib.project.arguments import PATH, LoadedAtlas, as_name, as_table, by_position, named_build
from workflow_lib.tables import Atlas, MarkerTable

log = logging.getLogger(__name__)


class CallFiles(dict[str, StrPath]):
    """Paths by sample."""


Side = MarkerTable | CallFiles


def open_fasta(genome: StrPath | None) -> Genome | None:
    if genome is None:
        return None
    return open_genome(fetch_genome(build) if (build := named_build(genome)) else genome)


def call_files(given: Any, depth: Any, genome: StrPath | None, format: str | None) -> Any:
    """CallFiles, or else the table that `given` is."""
    if isinstance(given, pd.DataFrame | np.ndarray | CallFiles) or not isinstance(given, PATH | Iterable):
        return given
    if isinstance(given, Mapping | pd.Series):
        if not (len(given) and all(isinstance(path, PATH) for _, path in given.items())):
            return given
        if isinstance(given, Mapping) or not pd.api.types.is_integer_dtype(given.index):
            if len(named := {as_name(name): Path(path).expanduser() for name, path in given.items()}) < len(given):
                raise InputError("Two call files have one name. Give each sample one file, and a name of its own.")
            return CallFiles(named)
    paths = [given] if isinstance(given, PATH) else list(given)
    if not all(isinstance(path, PATH) for path in paths):
        raise InputError("A list must hold the paths of call files. Give numbers as a data frame, Series or array.")
    if not paths:
        raise InputError("The list of call files is empty. Give at least one.")
    if not isinstance(given, PATH | Sequence | pd.Series | pd.Index):
        paths.sort(key=str)  # a glob or a set has no order of its own
    paths = [Path(path).expanduser() if str(path).startswith("~") else path for path in paths]
    if len(paths) == 1:
        # A pipe can be read only once, so it is taken for a table.
        is_table = not Path(paths[0]).is_file() or (is_marker_table(paths[0]) and not names_columns(format))
        if is_table or depth is not None:
            return paths[0]
    if depth is not None:
        raise InputError("Call files hold their depth themselves. Leave that argument out.")
    from workflow_lib.project.sample_files import holds_calls, named_files  # which take longer than a small run

    if (
        len(paths) == 1
        and not format
        and not holds_calls(paths[0], None if named_build(genome) else open_fasta(genome))
    ):
        return paths[0]
    return CallFiles(named_files(paths))


@dataclass(eq=False)
class SampleCounter:
    reference: LoadedAtlas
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
    def uxm_atlas(self) -> UxmAtlas | None:
        atlas = self.reference.atlas
        return self.reference.uxm_atlas or (levels_as_shares(atlas) if has_classes(atlas.replicates.markers) else None)

    @cached_property
    def genome(self) -> Genome | None:
        # A UXM atlas's own CpG numbers spare the download.
        return None if named_build(self.fasta) and self.reference.uxm_atlas else open_fasta(self.fasta)

    def side(self, given: Any, depth: Any, noun: str) -> Side:
        """The samples or the controls, however they were given."""
        if isinstance(given := call_files(given, depth, self.fasta, self.format), CallFiles):
            return given
        table = as_table(given, depth, noun)
        positional = isinstance(given, np.ndarray) or self.reference.is_array
        return by_position(table, self.reference.markers, f"{noun}s") if positional else table

    def count(self, samples: Side, controls: Side | None, methods: Sequence[str]) -> tuple[Counted, MarkerTable | None]:
        """The samples, and the controls' table to compare them with."""
        sides = [side for side in (samples, controls) if side is not None]
        cohort, *healthy = self._sum(sides, methods)
        table = healthy[0].table if healthy else None
        return replace(cohort, table=as_compared(cohort.table, table, self.evidence)), table

    def match_controls(
        self, controls: MarkerTable | None, samples: MarkerTable | None
    ) -> tuple[MarkerTable, Atlas] | None:
        if controls is None:
            return None
        from workflow_lib.analysis.controls import match_controls  # SciPy takes longer to import than a small run

        return match_controls(controls, samples, self.reference.atlas, self.manifest)

    def _sum(self, sides: list[Side], methods: Sequence[str]) -> list[Counted]:
        tables = [side for side in sides if isinstance(side, MarkerTable)]
        if len(tables) == len(sides):
            return [Counted(table) for table in tables]
        from workflow_lib.project.sample_files import sum_files, without_fragments

        atlas = replace(self.reference.atlas, replicates=drop_repeats(self.reference.atlas.replicates, "atlas"))
        regions = marker_regions(atlas, self.manifest)
        files = [path for side in sides if isinstance(side, CallFiles) for path in side.values()]
        kinds = np.full(len(regions), CPGS, object)
        lacking = without_fragments(files)
        if 0 < len(lacking) < len(files) and keeps_fragments(atlas):
            log.warning(MEASURED_ALIKE, listing(lacking))
        if self.evidence == "auto" and not lacking:
            kinds = evidence_for(atlas, tables[0] if tables else None)[regions.index]
        # With a UXM atlas, the counts of its classes are all that those methods use.
        keep = not self.uxm_atlas and not set(methods).isdisjoint(FRAGMENT_METHODS)
        return [
            Counted(side)
            if isinstance(side, MarkerTable)
            else sum_files(
                side,
                regions,
                kinds,
                self.genome,
                format=self.format,
                build=atlas.build,
                uxm_atlas=self.uxm_atlas,
                keep_fragments=keep and side is sides[0],
                cut_from=atlas.cut_from,
            )
            for side in sides
        ]
