"""What excess over the controls a sample of each depth could show, known before it is sequenced."""

import numpy as np
import pandas as pd

from workflow_lib.analysis.controls import Controls, rounded
from workflow_lib.errors import InputError
from workflow_lib.estimators.controls_baseline import Measured
from workflow_lib.estimators.controls_panel import fit_unchanged

DEPTHS = (3, 10, 30, 100, 300, 1000, 10000)


def plan_depths(controls: Controls) -> pd.DataFrame:
    """cell_type, depth, detection_limit. Depth is the median over the markers, which share it as the controls' do.

    Arrays have one row for each type, with no depth.
    """
    if (panel := controls.panel) is None:
        raise InputError(f"The controls cannot be used: {controls.shortage}.")
    mean, reads = panel.baseline.mean, controls.arrays(controls.table)[1]
    if reads is None:
        depths, planned = np.array([np.nan]), np.full((1, len(mean)), np.inf)
    else:
        usual = reads.mean(axis=0)
        depths = np.union1d(DEPTHS, [max(round(np.median(usual)), 1)])
        planned = depths[:, None] * usual / np.median(usual)
    # A marker that expects less than one read gets one in only some samples.
    planned = np.where(np.random.default_rng(0).random(len(mean)) < planned, np.maximum(planned, 1), 0)
    healthy = Measured(np.broadcast_to(mean, planned.shape), planned)
    fit = fit_unchanged(healthy, panel.baseline, panel.sums, float(np.median(panel.held_out.scatter)))
    limits = panel.calibration.null(fit).detection_limit(panel.levels)[:, : len(controls.columns)]
    keys = pd.MultiIndex.from_product([controls.columns, depths], names=["cell_type", "depth"])
    return pd.DataFrame({"detection_limit": rounded(limits.T).ravel()}, keys).reset_index()
