"""CelFiE's EM (Caggiano et al. 2021, Nature Communications 12:2717), with the paper's symbols and equation numbers.

Counts and levels have a first axis for a read's call c, methylated or not: x = (X, D - X) for the samples, y likewise
for the reference, and beta = (beta, 1 - beta). A read of sample n at marker m comes from type t with the chance

    p[c,n,t,m] = alpha[n,t] beta[c,t,m] / (alpha @ beta)[c,n,m]                             (12)

That array is never stored. With ratio = x / (alpha @ beta), type t is given x p = alpha beta ratio of the reads, so the
sums of these over markers (10) and over samples (14) are matrix products.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workflow_lib.estimators.simplex import Floats

Array = NDArray[np.floating[Any]]  # of single or double precision
FEWEST_READS = 1e-18  # an absent type shrinks for ever, and subnormal numbers are slow
BLOCK_VALUES = 1 << 16  # markers are taken in blocks that fit the processor's cache


@dataclass(frozen=True, eq=False)
class Model:
    x: Array  # (2, n_samples, n_markers); its precision is that of the EM
    y: Floats  # (2, n_types, n_markers), above 0
    n_fixed: int  # so many of the first types keep the reference's levels


def iterate(model: Model, start: Floats, max_iterations: int, tolerance: float) -> tuple[Floats, Floats, int, bool]:
    """Return alpha, beta, the number of iterations, and whether the stopping rule was met."""
    dtype, learned = model.x.dtype, slice(model.n_fixed, None)
    alpha, beta = start.astype(dtype), model.y / model.y.sum(axis=0)
    reads = model.x.sum(axis=(0, 2), dtype=float)[:, None].astype(dtype)
    covered = model.x.any(axis=(0, 1))  # elsewhere the levels never move
    unmoved = beta[0, learned][:, ~covered].sum()
    width = max(BLOCK_VALUES // sum(alpha.shape), 128)
    blocks = np.split(np.flatnonzero(covered), range(width, covered.sum(), width))
    x, y, betas, old_betas = (
        [values.take(block, axis=2).astype(dtype) for block in blocks] for values in (model.x, model.y, beta, beta)
    )

    n_iter, converged = 0, False
    while n_iter < max_iterations and not converged:
        n_iter, old_alpha, old_betas, betas = n_iter + 1, alpha, betas, old_betas
        scores = map(partial(update_beta, alpha, learned), x, y, old_betas, betas)
        alpha = update_alpha(alpha, reduce(np.add, scores), reads)
        # The authors' rule: the mean changes of alpha and of beta, each over its mean, add up to under `tolerance`.
        change = np.abs(alpha - old_alpha).sum() / len(alpha)
        if change < tolerance:
            old, new = (np.hstack([block[0, learned] for block in levels]) for levels in (old_betas, betas))
            converged = not old.size or change + np.abs(new - old).sum() / (old.sum() + unmoved) < tolerance

    beta[:, :, covered], shares = np.concatenate(betas, axis=2), alpha.astype(float)
    return shares / shares.sum(axis=1, keepdims=True), beta, n_iter, bool(converged)


def update_beta(alpha: Array, learned: slice, x: Array, y: Array, beta: Array, new_beta: Array) -> Array:
    """Fill `new_beta` for a block of markers, and return their part of the score that `update_alpha` needs."""
    # (12)
    ratio = alpha @ beta
    np.divide(x, ratio, out=ratio)

    # (14): each call's share of the reads that a type is given, together with those of its reference
    given = np.matmul(alpha.T[learned], ratio, out=new_beta[:, learned])
    given *= beta[:, learned]
    given += y[:, learned]
    given /= given[0] + given[1]

    net = ratio[0]
    net -= ratio[1]
    return net @ beta[0].T


def update_alpha(alpha: Array, score: Array, reads: Array) -> Array:
    """(10): the share of a sample's reads that each type is given.

    Type t is given alpha[t] (score[t] + sum(ratio[1])) reads, where score = (ratio[0] - ratio[1]) @ beta[0].T.
    These add up to the sample's reads, which gives sum(ratio[1]) without summing it.
    """
    given = alpha * (score + (reads - np.vecdot(alpha, score)[:, None]))
    np.maximum(given, FEWEST_READS, out=given)
    return given / given.sum(axis=1, keepdims=True)


def log_likelihood(model: Model, alpha: Floats, beta: Floats) -> float:
    """Of the samples' reads (1) and of the learned types' reference reads (2), without the binomial coefficients."""
    learned = slice(model.n_fixed, None)
    reference = np.vdot(model.y[:, learned], np.log(beta[:, learned]))
    return samples_log_likelihood(model.x, alpha, beta) + float(reference)


def samples_log_likelihood(x: Iterable[Array], alpha: Floats, beta: Floats) -> float:
    return float(sum(np.vdot(calls, np.log(alpha @ levels)) for calls, levels in zip(x, beta, strict=True)))
