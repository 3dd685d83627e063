"""Checks, and the rule for gaps in a reference, that the published methods share."""

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.errors import InputError
from workflow_lib.estimators.simplex import Floats

NOISE_MARGIN = 0.5  # how far noise may carry a level outside 0-1
MAX_STRAY_SHARE = 0.01  # of the values, beyond that margin
MARKERS_PER_TYPE = 5  # the fewest that are left for the sake of a type with many gaps
GAP_SWEEPS = 20  # where several types lack a marker, they are predicted in turn


class TooFewTumours(InputError):
    """EMeth cannot learn the tumour's levels from these samples."""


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


def fill_reference(reference: Floats, *, sparingly: bool = False) -> tuple[Floats, np.ndarray]:
    """The reference without NaN, and the markers to use.

    Markers with a gap are left out while at least half remain. Past that, gaps are predicted from the other types,
    or if `sparingly`, only when next to no markers are complete.
    """
    known = np.isfinite(reference)
    n_known = known.sum(axis=0)
    complete, measured = n_known == len(reference), n_known > 0
    filled = np.where(known, reference, np.nansum(reference, axis=0) / np.maximum(n_known, 1))
    fewest = MARKERS_PER_TYPE * len(reference)
    if 2 * complete.sum() >= measured.sum() or (sparingly and complete.sum() >= fewest):
        return filled, complete
    # A type that is mostly predicted is hardly told from the types that predict it.
    usable = measured & known[2 * known.sum(axis=1) < measured.sum()].all(axis=0)
    if usable.sum() < fewest:
        usable = measured
    filled[:, usable] = _predict_gaps(filled[:, usable], known[:, usable])
    return filled, usable


def _predict_gaps(start: Floats, known: np.ndarray) -> Floats:
    """The best linear prediction of each gap from the marker's other types (ordinary kriging).

    A plain mean would make a type unlike itself wherever it shares a marker with a relative, and so hand its share to
    that relative. The errors of this prediction are unrelated to every type's levels, and bias no share.
    """
    seen, levels = known.astype(float), start * known
    shared, squares = seen @ seen.T, levels**2 @ seen.T
    distances = (squares + squares.T - 2 * levels @ levels.T) / np.maximum(shared, 1)
    distances = np.where(shared > 0, distances, distances.max())
    centring = np.eye(len(start)) - 1 / len(start)
    variances, axes = np.linalg.eigh(-centring @ distances @ centring / 2)
    # Each distance has its own markers, so they disagree a little. A negative variance shows by how much.
    floor = max(-2 * variances.min(), 0.01 * variances.mean(), 1e-12)
    precision = centring @ (axes / np.maximum(variances, floor)) @ axes.T @ centring
    filled, gaps = start.copy(), [np.flatnonzero(~row) for row in known]
    for _ in range(GAP_SWEEPS):
        for row, columns in enumerate(gaps):
            filled[row, columns] -= precision[row] @ filled[:, columns] / precision[row, row]
    return np.where(known, start, filled.clip(0, 1))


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
