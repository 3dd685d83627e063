"""What a deconvolution gives."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from workflow_lib.files import StrPath
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.tables import Atlas, MarkerTable

# Tables that a results folder has only where they apply.
FINDINGS = (
    "genome_equivalents",
    "genome_equivalent_tests",
    "survival_tests",
    "unknowns",
    "not_tested",
    "left_out",
)
DETAILS = ("celfie/fit", "celfie/levels", "emeth/fit", "emeth/aberrant", "emeth/tumour_levels")


@dataclass(frozen=True, eq=False)
class Results:
    samples: MarkerTable
    atlas: Atlas  # on the same markers as `samples`, in the same order
    proportions: pd.DataFrame  # sample method cell_type proportion lower upper verdict; the headline method first
    qc: pd.DataFrame  # sample verdict reasons, then whichever figures were measured
    grouped: pd.DataFrame | None = None  # as `proportions`, for the user's named sums of cell types
    detection_limits: pd.DataFrame | None = None  # sample cell_type detection_limit verdict
    # Per method, its own tables. "levels" has the marker columns, then learned levels by cell type, unknowns included.
    details: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)

    def write(self, folder: StrPath) -> None:
        """Write each table as TSV. An earlier run's tables that no longer apply are removed."""
        details = {f"{method}/{name}": table for method, own in self.details.items() for name, table in own.items()}
        tables = dict.fromkeys(DETAILS) | details | {"grouped": self.grouped, "detection_limits": self.detection_limits}
        # The proportions go first and come last, so that they never stand beside another run's tables.
        Path(folder, "proportions.tsv").unlink(missing_ok=True)
        for name, table in (tables | {"qc": self.qc, "proportions": self.proportions}).items():
            if table is None:
                Path(folder, f"{name}.tsv").unlink(missing_ok=True)
            else:
                write_table(Path(folder, f"{name}.tsv"), table)
