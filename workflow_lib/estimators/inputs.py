"""Checks, and the rule for gaps in a reference, that the published methods share."""

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.errors import InputError
from workflow_lib.estimators.simplex import Floats

NOISE_MARGIN = 0.5  # how far noise may carry a level outside 0-1
MAX_STRAY_SHARE = 0.01  # of the values, beyond that margin


def as_matrix(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    """Rows by markers; a vector is one row."""
    matrix = np.atleast_2d(np.ascontiguousarray(values, dtype=float))
    if matrix.ndim != 2 or not matrix.size or (shape and matrix.shape != shape):
        raise InputError(f"{name} has shape {np.shape(values)}; expected {shape or '(rows, markers), not empty'}.")
    if np.isinf(matrix).any():
        raise InputError(f"{name} holds an infinite value. Write a missing value as NaN.")
    return matrix


def as_levels(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    levels = as_matrix(values, name, shape)
    stray = (levels < -NOISE_MARGIN) | (levels > 1 + NOISE_MARGIN)
    if stray.sum() > MAX_STRAY_SHARE * np.isfinite(levels).sum():
        low, high = np.nanmin(levels), np.nanmax(levels)
        advice = "M-values; convert with 2^M / (2^M + 1)" if low < -NOISE_MARGIN else "percentages; divide by 100"
        raise InputError(
            f"{name} runs from {low:.3g} to {high:.3g}, but only fractions mix linearly. These look like {advice}."
        )
    return levels


def as_depth(values: ArrayLike, name: str, levels: Floats) -> Floats:
    """Reads behind each level: zero wherever either is missing."""
    depth = as_matrix(values, name, levels.shape)
    if (depth < 0).any():
        raise InputError(f"{name} holds {np.nanmin(depth):g}. A number of reads cannot be negative.")
    return np.where(np.isnan(levels) | np.isnan(depth), 0.0, depth)


def as_reference(ref_levels: ArrayLike, n_markers: int) -> Floats:
    reference = as_levels(ref_levels, "The reference")
    if reference.shape[1] != n_markers:
        raise InputError(
            f"The samples have {n_markers} markers and the reference has {reference.shape[1]}. "
            "Give both as rows by markers, on the same markers."
        )
    require_markers(np.isfinite(reference), "Cell type")
    return reference


def fill_reference(reference: Floats) -> tuple[Floats, np.ndarray]:
    """The reference without NaN, and the markers to use.

    Markers with a gap are left out while at least half remain. Past that, a gap takes its marker's mean level.
    """
    known = np.isfinite(reference)
    n_known = known.sum(axis=0)
    complete, measured = n_known == len(reference), n_known > 0
    mean = np.nansum(reference, axis=0) / np.maximum(n_known, 1)
    return np.where(known, reference, mean), complete if 2 * complete.sum() >= measured.sum() else measured


def require_markers(present: np.ndarray, row_name: str = "Sample") -> None:
    empty = np.flatnonzero(~present.any(axis=1))
    if len(empty):
        raise InputError(
            f"{row_name} {empty[0] + 1} of {len(present)} has no value at any usable marker. "
            "Remove it, or use markers that it covers."
        )


def require_at_least(minimum: float, **settings: float) -> None:
    for name, value in settings.items():
        if not minimum <= value < np.inf:
            raise InputError(f"{name} is {value}; it must be a number of at least {minimum}.")
