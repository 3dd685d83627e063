"""Results that remember what they were made from, so that controls, tests and a report can follow later."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from workflow_lib.analysis import results
from workflow_lib.errors import InputError, raise_problems
from workflow_lib.files import StrPath, sha256
from workflow_lib.outputs import own_files, replacing_analysis
from workflow_lib.project.arguments import PATH, Named, as_sheet
from workflow_lib.project.counting import CallFiles, SampleCounter
from workflow_lib.project.keywords import checked
from workflow_lib.stats.study import Study, StudySettings, check_study, read_study
from workflow_lib.tables import Atlas, MarkerTable

if TYPE_CHECKING:
    from workflow_lib.stats.findings import Findings


@dataclass(frozen=True, eq=False)
class Origin:
    counter: SampleCounter
    settings: Mapping[str, Any]  # as the report lists them
    files: Mapping[str, Path]  # the inputs, by the names that the user gave
    sheet: pd.DataFrame | None = None

    @property
    def statistics(self) -> StudySettings:
        return StudySettings(**self.settings["statistics"])

    @property
    def study(self) -> Study | None:
        return None if self.sheet is None else read_study(self.sheet, self.statistics)

    def with_files(self, *given: Any) -> "Origin":
        paths = [path for own in given for path in (own.values() if isinstance(own, CallFiles) else [own])]
        found = {str(path): Path(path).expanduser().absolute() for path in paths if isinstance(path, PATH)}
        return replace(self, files={**self.files, **{name: path for name, path in found.items() if path.is_file()}})

    def with_sheet(self, sheet: Named | None, statistics: Mapping[str, Any] | None, samples: Any) -> "Origin":
        """A sheet that replaces another comes with its own statistics."""
        if sheet is None and statistics is None:
            return self
        if statistics is None and self.sheet is None:
            statistics = self.settings["statistics"]
        chosen = checked(statistics=statistics)["statistics"]
        table = self.sheet if sheet is None else as_sheet(sheet, samples)
        if table is not None:
            where = sheet if isinstance(sheet, PATH) else "The sheet"
            raise_problems([f"{where}: {text}" for text in check_study(table, StudySettings(**chosen))])
        return replace(self.with_files(sheet), sheet=table, settings={**self.settings, "statistics": chosen})


@dataclass(frozen=True, eq=False, repr=False)
class Results(results.Results):
    """What `deconvolve` found. Each table is a data frame with the columns of the file of its name."""

    origin: Origin = field(kw_only=True)

    def write(self, folder: StrPath) -> None:
        """Write each table as TSV, in place of any earlier analysis in the folder."""
        write_analysis(self, folder, report=False)


def with_sheet(found: Results, sheet: Named | None, statistics: Mapping[str, Any] | None) -> Results:
    return replace(found, origin=found.origin.with_sheet(sheet, statistics, found.samples.names))


def against_controls(found: Results, controls: tuple[MarkerTable, Atlas] | None) -> Results:
    """With these controls, or else with the sheet's baseline group, if there is one."""
    if found.origin.sheet is None and controls is None:
        return found
    from workflow_lib.stats.against_controls import with_controls  # SciPy takes longer to import than a small run

    return cast(Results, with_controls(found, found.origin.settings["cell_groups"], found.origin.study, controls))


def findings_of(found: Results) -> "Findings":
    from workflow_lib.stats.findings import analyse

    return analyse(found, found.origin.sheet, found.origin.statistics)


def write_analysis(found: Results, folder: StrPath, *, report: bool, own_process: bool = False) -> None:
    folder = Path(folder).expanduser()
    for path in {path.resolve() for path in own_files(folder)} & set(map(Path.resolve, found.origin.files.values())):
        raise InputError(f"{path} is an input of these results, and would be replaced. Choose another folder.")
    with replacing_analysis(folder) as draft:
        found.write_tables(draft)
        if report or found.origin.sheet is not None:
            from workflow_lib.stats.findings import write_findings

            write_findings(draft, findings := findings_of(found))
        if report:
            from workflow_lib.report.page import write_report
            from workflow_lib.report.provenance import library_versions

            checksums = {name: sha256(path) for name, path in found.origin.files.items() if path.is_file()}
            provenance = {"settings": found.origin.settings, "inputs": checksums, "multiqc": None}
            write_report(draft, found, findings, provenance | {"versions": library_versions()}, own_process=own_process)
