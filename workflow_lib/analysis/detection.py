"""Whether a sample, taken alone, shows a cell type."""

import numpy as np
import pandas as pd

DETECTED, UNCERTAIN, NOT_DETECTED, NO_CALL = "detected", "uncertain", "not detected", "no call"


def detection_calls(estimates: pd.DataFrame) -> pd.Series:
    """A word for each row of a table of proportions with intervals.

    A type is detected if its interval excludes zero, which can happen below the detection limit: that is the share
    that would be detected 19 times in 20. It is uncertain if the estimate is at least halfway to being detected.
    """
    share, lower, upper = (estimates[column] for column in ("proportion", "lower", "upper"))
    cases = [(estimates["verdict"] == "fail") | lower.isna(), lower > 0, share > (upper - share) / 2]
    return pd.Series(np.select(cases, [NO_CALL, DETECTED, UNCERTAIN], NOT_DETECTED), estimates.index)
