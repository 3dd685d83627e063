"""Types whose share is within counting noise of zero are set to zero.

Noise cannot make a share negative, so otherwise every absent type would read a little above zero, the more so in a
shallow sample, and many of them would add up. The remedy is one step of a concave penalty (Zou and Li 2008). With q'
the first fit, v its variance and sigma its standard error from counting alone, the objective gains

    2 sum_k q_k (PULL sigma_k / v_k) max(1 - q'_k / (CLEAR sigma_k), 0)
"""

import numpy as np

from workflow_lib.estimators.adaptive_fit import Solution, covariance_of
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Floats

PULL, CLEAR = 1.5, 2.5  # a lone type is zero below 0.94 standard errors, and untouched from 2.5


def without_noise(found: Solution) -> Floats:
    """The amounts q, (n, n_rows)."""
    amounts = found.amounts
    variance, counting = (np.einsum("nii->ni", covariance_of(each)) for each in (found.curvature, found.counting))
    sigma = np.sqrt(np.minimum(counting, variance))
    penalty = PULL * sigma / variance * np.maximum(1 - amounts / (CLEAR * sigma), 0)
    linear = np.vecdot(found.curvature, amounts[:, None]) - found.slope - penalty
    kept = solve_quadratic(found.curvature, linear, total=None, start=amounts)
    # With next to no reads, every type is within noise of zero.
    return np.where(kept.any(axis=1, keepdims=True), kept, amounts)
