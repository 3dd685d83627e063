"""Whether a sample shows a cell type."""

import numpy as np
import pandas as pd

DETECTED, UNCERTAIN, NOT_DETECTED, NO_CALL = "detected", "uncertain", "not detected", "no call"
BY_CONTROLS = "detected against the controls"


def detection_calls(estimates: pd.DataFrame, excess: pd.DataFrame | None = None) -> pd.Series:
    """A word for each row of a table of proportions with intervals. `excess` is the comparison with controls.

    A type is detected if its interval excludes zero, which can happen below the detection limit: that is the share
    that would be detected 19 times in 20. It is uncertain if the estimate is at least halfway to being detected.
    """
    share, lower, upper = (estimates[column] for column in ("proportion", "lower", "upper"))
    raised = np.zeros(len(estimates), bool)
    if excess is not None:
        # Controls take out the error that all samples share, so they reveal what a sample alone cannot.
        keys = ["sample", "cell_type"]
        rises = pd.MultiIndex.from_frame(excess.loc[excess["call"] == "raised", keys])
        raised = pd.MultiIndex.from_frame(estimates[keys]).isin(rises)
    cases = [(estimates["verdict"] == "fail") | lower.isna(), lower > 0, raised, share > (upper - share) / 2]
    return pd.Series(np.select(cases, [NO_CALL, DETECTED, BY_CONTROLS, UNCERTAIN], NOT_DETECTED), estimates.index)
