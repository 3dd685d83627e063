"""What a deconvolution gives."""

from dataclasses import dataclass, field

import pandas as pd

from workflow_lib.tables import Atlas, MarkerTable


@dataclass(frozen=True, eq=False)
class Results:
    samples: MarkerTable
    atlas: Atlas  # on the same markers as `samples`, in the same order
    proportions: pd.DataFrame  # sample method cell_type proportion lower upper verdict; the headline method first
    qc: pd.DataFrame  # sample verdict reasons, then whichever figures were measured
    grouped: pd.DataFrame | None = None  # as `proportions`, for the user's named sums of cell types
    detection_limits: pd.DataFrame | None = None  # sample cell_type detection_limit
    # Per method, its own tables. "levels" has the marker columns, then learned levels by cell type, unknowns included.
    details: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
