"""What a deconvolution gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from workflow_lib.errors import InputError, suggest
from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import read_written_table, write_table
from workflow_lib.tables import Atlas, MarkerTable, ShownAsTable


@dataclass(frozen=True, eq=False, repr=False)
class Results(ShownAsTable):
    samples: MarkerTable
    atlas: Atlas  # on the same markers as `samples`, in the same order
    proportions: pd.DataFrame  # sample method cell_type proportion lower upper verdict; the headline method first
    qc: pd.DataFrame  # sample verdict reasons, then whichever metrics were measured
    grouped: pd.DataFrame | None = None  # as `proportions`, for the user's named sums of cell types
    detection_limits: pd.DataFrame | None = None  # sample cell_type detection_limit verdict proportion lower upper call
    # Per method, its own tables. "levels" has the marker columns, then learned levels by cell type, unknowns included.
    details: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
    # With controls, and then with the sheet's `subject` and `day`; docs/controls.md has their columns.
    excess: pd.DataFrame | None = None
    comparison: pd.DataFrame | None = None
    uncertain: pd.DataFrame | None = None
    control_range: pd.DataFrame | None = None
    controls: pd.DataFrame | None = None
    time_course: pd.DataFrame | None = None
    monitoring: pd.DataFrame | None = None
    evidence: pd.DataFrame | None = None  # from .pat files: `samples` as a count table
    # In the workflow, for the samples that have them; docs/libraries.md has their columns.
    mbias: pd.DataFrame | None = None
    fragment_sizes: pd.DataFrame | None = None
    read_quality: pd.DataFrame | None = None

    def to_frame(self, method: str | None = None) -> pd.DataFrame:
        """A row per sample: its verdict, any types raised against controls, and the first method's proportions."""
        rows = self.of_method(method).proportions
        shares = rows.pivot(index="sample", columns="cell_type", values="proportion")[rows["cell_type"].unique()]
        table = self.qc.set_index("sample")[["verdict"]]
        if self.excess is not None:
            raised = self.excess[self.excess["call"] == "raised"].groupby("sample")["cell_type"].agg(", ".join)
            table["raised"] = raised.reindex(table.index, fill_value="")
        return pd.concat([table, shares], axis=1)

    def of_method(self, method: str | None) -> Self:
        """With the proportions of one method alone, by default the first."""
        methods = list(self.proportions["method"].unique())
        if (method := method or methods[0]) not in methods:
            raise InputError(f"The method '{method}' was not run. {suggest(method, methods)}")
        grouped = None if self.grouped is None else self.grouped[self.grouped["method"] == method]
        return replace(self, proportions=self.proportions[self.proportions["method"] == method], grouped=grouped)

    def write_tables(self, folder: StrPath) -> None:
        details = {f"{method}/{name}": table for method, own in self.details.items() for name, table in own.items()}
        for name, table in (vars(self) | details).items():
            if isinstance(table, pd.DataFrame):
                write_table(Path(folder, f"{name}.tsv"), table)


def read_results(folder: StrPath, files: Iterable[StrPath], samples: MarkerTable, atlas: Atlas) -> Results:
    """From these files of a folder that `write_tables` filled."""
    tables: dict[str, Any] = {"details": {}}
    for file in map(Path, files):
        own = tables if file.parent == Path(folder) else tables["details"].setdefault(file.parent.name, {})
        own[file.stem] = read_written_table(file)
    return Results(samples, atlas, **tables)
