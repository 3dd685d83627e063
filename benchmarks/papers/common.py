"""What the experiments share. Each takes a generator and a number of replicates, and yields rows."""

from collections.abc import Iterator

import numpy as np

from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.estimators.emeth import fit_emeth
from workflow_lib.estimators.regression import fit_regression
from workflow_lib.tables import Floats

Rows = Iterator[tuple[str, str, str, float]]  # measure, setting, series, value
Reads = tuple[Floats, Floats]  # methylated, depth


def sequence(rng: np.random.Generator, levels: Floats, depth: float) -> Reads:
    reads = rng.poisson(depth, levels.shape)
    return rng.binomial(reads, np.clip(levels, 0, 1)), reads


def as_levels(reads: Reads) -> Floats:
    return reads[0] / np.where(reads[1] > 0, reads[1], np.nan)


def fit(method: str, samples: Reads, ref_levels: Floats, ref_depth: Floats | None = None, unknowns: int = 0):
    """Any method on read counts. Simulations have one optimum, so CelFiE starts once."""
    if method == "celfie":
        return fit_celfie(*samples, ref_levels, ref_depth, unknowns=unknowns, restarts=1)
    if method == "emeth":
        return fit_emeth(as_levels(samples), ref_levels, depth=samples[1])
    return fit_regression(method, as_levels(samples), samples[1], ref_levels)


def correlation(first: Floats, second: Floats) -> float:
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def rmse(first: Floats, second: Floats) -> float:
    return np.sqrt(np.mean((first - second) ** 2))
