"""Many small least-squares problems with non-negative solutions, solved together."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float64]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

RIDGE = 1e-11  # relative to the mean curvature; makes the solution unique where two types are identical
BLOCK_VALUES = 1 << 19
BOLD_STEPS = 6


def one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keep BLAS on one thread: more gain little on small products, and change the order of sums."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with threadpool_limits(1):
            return function(*args, **kwargs)

    return limited


def as_proportions(coefficients: Floats) -> Floats:
    """Negative values become zero and the rest sum to one. With nothing positive, no type is favoured."""
    positive = np.maximum(coefficients, 0.0)
    positive[~positive.any(axis=-1)] = 1.0
    return positive / positive.sum(axis=-1, keepdims=True)


def weighted_gram(design: Floats, weights: Floats) -> Floats:
    """`design @ diag(w) @ design.T` for each row w: (n_types, n_markers), (n, n_markers) -> (n, n_types, n_types)."""
    n_types, n_markers = design.shape
    first, second = np.triu_indices(n_types)
    packed = np.zeros((len(weights), len(first)))
    size = max(256, BLOCK_VALUES // len(first))
    for start in range(0, n_markers, size):
        block = design[:, start : start + size]
        packed += weights[:, start : start + size] @ (block[first] * block[second]).T
    gram = np.empty((len(weights), n_types, n_types))
    gram[:, first, second] = gram[:, second, first] = packed
    return gram


def solve_quadratic(
    gram: Floats, linear: Floats, *, total: ArrayLike | None = 1.0, start: Floats | None = None
) -> Floats:
    """Minimise `x @ gram @ x / 2 - linear @ x` over x >= 0 with sum(x) = total, for each row of `linear`.

    `linear` is (n, n_types); `gram` is (n, n_types, n_types), or one matrix for all; `total` is a number, one per
    row, or None for no constraint on the sum. A `start` near the solution saves steps. An active-set method: exact.
    """
    n, n_types = linear.shape
    identity = np.eye(n_types)
    scale = np.maximum(np.trace(gram, axis1=-2, axis2=-1) / n_types, 1e-300)[..., None]
    gram = np.broadcast_to(gram / scale[..., None] + RIDGE * identity, (n, n_types, n_types))
    linear = linear / scale
    x = np.ones((n, n_types)) if start is None else np.maximum(start, 0.0)
    totals = None if total is None else np.broadcast_to(np.asarray(total, dtype=float), (n,))
    if totals is not None:
        x[~x.any(axis=1)] = 1.0
        x *= (totals / x.sum(axis=1))[:, None]
    free = x > 0
    rows = np.arange(n) if totals is None else np.flatnonzero(totals > 0)

    for iteration in range(20 * n_types):  # reached only if rounding makes a type enter and leave for ever
        if not len(rows):
            break
        matrix, here, face = gram[rows], x[rows], free[rows]
        best, multiplier = _solve_on_face(matrix, linear[rows], face, None if totals is None else totals[rows])

        # Go towards the face's minimum until a proportion reaches zero; that type then leaves.
        reach = np.divide(here, here - best, out=np.ones_like(here), where=best < 0)
        step = reach.min(axis=1, keepdims=True)
        leaving = (best < 0) & (reach == step)
        moved = here + step * (best - here)
        if iteration < BOLD_STEPS:  # any feasible point will do for a start, so all such types leave at once
            leaving, moved = best < 0, np.maximum(best, 0.0)
            if totals is not None:
                moved *= (totals[rows] / moved.sum(axis=1))[:, None]
        x[rows] = np.where(leaving, 0.0, np.maximum(moved, 0.0))

        # At the minimum, the types that would lower the objective enter.
        gain = linear[rows] - np.einsum("nij,nj->ni", matrix, best) - multiplier
        entering = ~face & (gain > 1e-12) & ~leaving.any(axis=1, keepdims=True)
        free[rows] = face ^ (leaving | entering)
        rows = rows[(leaving | entering).any(axis=1)]
    return x


def _solve_on_face(
    gram: Floats, linear: Floats, free: NDArray[np.bool_], totals: Floats | None
) -> tuple[Floats, Floats]:
    """The minimum with only the free types non-zero, and the Lagrange multiplier of its sum."""
    n, n_types = linear.shape
    system = np.zeros((n, n_types + 1, n_types + 1))
    right = np.zeros((n, n_types + 1))
    np.multiply(gram, free[:, :, None] & free[:, None, :], out=system[:, :-1, :-1])
    diagonal = np.arange(n_types)
    system[:, diagonal, diagonal] += ~free
    right[:, :-1] = linear * free
    if totals is None:
        system[:, -1, -1] = 1.0
    else:
        system[:, -1, :-1] = system[:, :-1, -1] = free
        right[:, -1] = totals
    solution = np.linalg.solve(system, right[:, :, None])[:, :, 0]
    return solution[:, :-1], solution[:, -1:]
