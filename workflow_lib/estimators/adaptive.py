"""Weighted least squares on the simplex, with variation between donors in the weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Floats


@dataclass(frozen=True, eq=False)
class AdaptiveFit:
    """A sample with no usable marker has NaN throughout."""

    proportions: Floats  # (n_samples, n_types [+ 1 unknown]); rows sum to 1
    lower: Floats  # 95% interval, same shape
    upper: Floats
    detection_limits: Floats  # (n_samples, n_types)
    group_proportions: Floats  # (n_samples, n_groups)
    group_lower: Floats
    group_upper: Floats


def fit_adaptive(
    levels: ArrayLike,
    depth: ArrayLike | None,
    ref_levels: ArrayLike,
    ref_depth: ArrayLike | None,
    type_index: ArrayLike,
    *,
    unknown: bool = True,
    groups: ArrayLike | None = None,
) -> AdaptiveFit:
    """Estimate each sample's proportions on its own."""
    observed, reference, index = np.asarray(levels, float), np.asarray(ref_levels, float), np.asarray(type_index)
    reads = np.full(observed.shape, np.inf) if depth is None else np.asarray(depth, float)
    member = (index == np.arange(index.max() + 1)[:, None]).astype(float)
    weight = np.isfinite(reference) * (1.0 if ref_depth is None else np.asarray(ref_depth, float))
    sums, totals = member @ (weight * np.nan_to_num(reference)), member @ weight
    centre = sums.sum(axis=0) / np.maximum(totals.sum(axis=0), 1e-9)
    means = (sums + 1e-6 * centre) / (totals + 1e-6)
    n_types = len(means)
    design = np.vstack([means, np.median(means, axis=0)]) if unknown else means
    sets = np.zeros((0, n_types)) if groups is None else np.asarray(groups, float)
    sets = np.vstack([np.eye(len(design)), np.pad(sets, ((0, 0), (0, int(unknown))))])
    value, error = np.full((2, len(observed), len(sets)), np.nan)
    for row, (y, n) in enumerate(zip(observed, reads, strict=True)):
        seen = np.isfinite(y) & (n > 0) & (totals.sum(axis=0) > 0)
        if not seen.any():
            continue
        x, y, n = design[:, seen], y[seen], n[seen]
        variance = 0.25 / n + 0.01
        for _ in range(3):
            gram = (x / variance) @ x.T
            shares = solve_quadratic(gram, (x @ (y / variance))[None])[0]
            fitted = shares @ x
            sampling = np.clip(fitted * (1 - fitted), 0.01, None) / n
            variance = sampling + max(np.mean((y - fitted) ** 2 - sampling), 1e-6)
        value[row] = sets @ shares
        error[row] = np.sqrt(np.diag(sets @ np.linalg.inv(gram + np.eye(len(x))) @ sets.T))
    lower, upper, split = np.clip(value - 1.96 * error, 0, 1), np.clip(value + 1.96 * error, 0, 1), len(design)
    return AdaptiveFit(
        value[:, :split],
        lower[:, :split],
        upper[:, :split],
        np.minimum(3.29 * error[:, :n_types], 1),
        value[:, split:],
        lower[:, split:],
        upper[:, split:],
    )
