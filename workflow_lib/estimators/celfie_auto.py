"""CelFiE's likelihood, made safe for any cohort: what `unknowns: auto` runs.

The known types keep the atlas's levels, so no cohort can turn one of them into something else. A cohort that is large
enough decides two things: whether the atlas lacks a type, and which of its types no sample holds.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.estimators import celfie_em as em
from workflow_lib.estimators import inputs
from workflow_lib.estimators.celfie import LEVEL_MARGIN, CelfieFit, sample_counts
from workflow_lib.estimators.celfie_unknown import Unknown, learn_unknown
from workflow_lib.estimators.regression import maximise_binomial
from workflow_lib.estimators.simplex import Floats, one_thread, solve_quadratic, weighted_gram

MIN_SAMPLES = 10  # fewer do not show what is common to a cohort
# Variances are multiples of level x (1 - level) + EDGE, since levels of 0 and 1 vary too.
EDGE = 0.01
MIN_DISPERSION = 0.01  # of donors about the atlas and about each other; about that of sorted blood cells
MIN_EVIDENCE, MIN_EVIDENCE_PER_MARKER = 10.0, 0.02  # for an unknown, as log Bayes factors
Z_COHORT, Z_SAMPLE = 2.0, 3.3  # standard errors above zero at which a type is present


@one_thread
def fit_celfie_auto(
    meth: ArrayLike,
    depth: ArrayLike,
    ref_levels: ArrayLike,
    ref_depth: ArrayLike | None,
    *,
    dispersion: ArrayLike = 0.0,
    learn: bool = True,
    max_iterations: int = 1000,
    tolerance: float = 1e-4,
) -> CelfieFit:
    """The arrays are those of `fit_celfie`. Without `learn`, each sample is fitted alone.

    `dispersion`, shape (n_types,), is from `donor_dispersion`. The limits are those of learning the unknown.
    """
    inputs.require_at_least(0, tolerance=tolerance)
    inputs.require_at_least(1, max_iterations=max_iterations)
    meth, unmeth = sample_counts(meth, depth)
    reference = np.clip(inputs.as_reference(ref_levels, meth.shape[1]), 0, 1)
    ref_reads = np.full(reference.shape, np.inf)
    if ref_depth is not None:
        ref_reads = inputs.as_depth(ref_depth, "The reference's depth", reference)
        inputs.require_markers(ref_reads > 0, "Cell type")
    # Half a read of each call: 20 methylated reads of 20 do not prove a level of 1.
    reference = np.where(ref_reads > 0, reference + (0.5 - reference) / (ref_reads + 1), np.nan)
    filled, usable = inputs.fill_reference(reference)
    inputs.require_markers((meth + unmeth > 0) & usable)
    usable = usable & (meth + unmeth).any(axis=0)
    meth, reads = meth[:, usable], (meth + unmeth)[:, usable]
    known = filled[:, usable].clip(LEVEL_MARGIN, 1 - LEVEL_MARGIN)

    alpha, beta = np.array([maximise_binomial(known, *counts) for counts in zip(meth, reads, strict=True)]), known
    n_iter, converged = 0, True
    if learn and len(meth) >= MIN_SAMPLES:
        counting = 1 / (np.where(np.isnan(reference), 0, ref_reads)[:, usable] + 1)
        doubt = _variance(known) * (counting + np.fmax(np.reshape(dispersion, (-1, 1)), MIN_DISPERSION))
        unknown = _look_for_unknown(meth, reads, alpha, known, doubt, max_iterations, tolerance)
        if unknown.evidence > max(MIN_EVIDENCE, MIN_EVIDENCE_PER_MARKER * usable.sum()):
            n_iter, converged = unknown.n_iter, unknown.converged
            beta = np.vstack([known, unknown.levels.clip(LEVEL_MARGIN, 1 - LEVEL_MARGIN)])
            alpha = _refit(meth, reads, beta, np.column_stack([alpha, unknown.shares]), np.ones(len(known), bool))
        present = _present(meth, reads, alpha, beta)[: len(known)]
        if present.any() and alpha[:, : len(known)][:, ~present].any():
            alpha = _refit(meth, reads, beta, alpha, present)

    likelihood = em.samples_log_likelihood((meth, reads - meth), alpha, np.array([beta, 1 - beta]))
    levels = np.pad(reference, ((0, len(beta) - len(known)), (0, 0)), constant_values=np.nan)
    levels[len(known) :, usable] = beta[len(known) :]
    return CelfieFit(alpha, levels, likelihood, n_iter, converged)


def donor_dispersion(levels: Floats, depth: Floats | None, type_index: NDArray[np.intp]) -> Floats:
    """How far a new donor of each type will lie from the mean of its replicates, which are the rows of `levels`.

    A type without replicates gets the median of the others, and NaN if there are none.
    """
    found = np.full(type_index.max() + 1, np.nan)
    for row in range(len(found)):
        own = levels[type_index == row]
        seen = np.isfinite(own)
        markers = seen.sum(axis=0) > 1
        if markers.any():
            reads = np.inf if depth is None else np.maximum(depth[type_index == row], 1)
            counting = (seen / reads).sum(axis=0)[markers] / seen.sum(axis=0)[markers]
            shape = _variance(np.nanmean(own[:, markers], axis=0).clip(0, 1))
            excess = np.nanvar(own[:, markers], axis=0, ddof=1) - shape * counting
            found[row] = excess.sum() / shape.sum() * (1 + 1 / len(own))
    return found if np.isnan(found).all() else np.where(np.isnan(found), np.nanmedian(found), found)


def _variance(levels: Floats) -> Floats:
    return levels * (1 - levels) + EDGE


def _look_for_unknown(
    meth: Floats, reads: Floats, alpha: Floats, known: Floats, doubt: Floats, max_iterations: int, tolerance: float
) -> Unknown:
    """`doubt` is the variance of the cohort's true levels about the `known` ones."""
    seen, expected = reads > 0, alpha @ known
    z, shape = meth / np.where(seen, reads, 1), _variance(expected)
    # What differs from sample to sample beyond counting, as the median sample shows it.
    residuals = (z - expected) * seen
    residuals -= seen * residuals.sum(axis=0) / seen.sum(axis=0)
    excess = ((reads * residuals**2).sum(axis=1) - (shape * seen).sum(axis=1)) / (shape * reads).sum(axis=1)
    weights = reads / (shape * (1 + reads * max(np.median(excess), MIN_DISPERSION)))
    # The atlas's error is the same in every sample, so together they cannot know a marker better than it does.
    weights /= 1 + (alpha**2).mean(axis=0) @ doubt * weights.sum(axis=0)
    return learn_unknown(z, weights, known, max_iterations, tolerance)


def _refit(meth: Floats, reads: Floats, beta: Floats, alpha: Floats, present: NDArray[np.bool_]) -> Floats:
    """The likelihood's maximum among the known types that are `present`. An unknown keeps its share in `alpha`."""
    columns, unknown = np.flatnonzero(present), slice(len(present), None)
    fitted = np.zeros_like(alpha)
    fitted[:, unknown] = alpha[:, unknown]
    for shares, *counts in zip(fitted, meth, reads, strict=True):
        if (rest := 1 - shares.sum()) > 0:
            shares[columns] = rest * maximise_binomial(rest * beta[columns] + shares @ beta, *counts)
    return fitted


def _present(meth: Floats, reads: Floats, alpha: Floats, beta: Floats) -> NDArray[np.bool_]:
    """The types that stand clear of counting error in some sample, or in all samples together.

    An absent type cannot be estimated below zero, so noise raises its mean, and more in shallow samples. Left in the
    fit, it would differ between groups that differ only in depth.
    """
    expected = alpha @ beta
    variance = expected * (1 - expected)
    gram, linear = weighted_gram(beta, reads / variance), meth / variance @ beta.T
    gram, linear = (np.concatenate([part, part.sum(axis=0, keepdims=True)]) for part in (gram, linear))
    shares = solve_quadratic(gram, linear, start=np.vstack([alpha, alpha.mean(axis=0)]))

    # Standard errors among the types that a fit holds, whose sum is fixed. The ridge serves identical types.
    held, identity = shares > 0, np.eye(len(beta))
    ridge = 1e-10 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * identity
    both = held[:, :, None] & held[:, None, :]
    inverse = np.linalg.inv(np.where(both, gram + ridge, identity)) * both
    sums = inverse.sum(axis=2)
    variances = np.diagonal(inverse, axis1=1, axis2=2) - sums**2 / sums.sum(axis=1, keepdims=True)
    z = shares / np.sqrt(np.maximum(variances, 1e-30))
    present = (z[-1] > Z_COHORT) | (z[:-1] > Z_SAMPLE).any(axis=0)

    # Two types that are alike can each be uncertain while their sum is not. Then none is left out.
    if present.any():
        without = np.zeros(len(beta))
        without[present] = solve_quadratic(gram[-1][np.ix_(present, present)], linear[-1:, present])[0]
        step = without - shares[-1]
        if step @ gram[-1] @ step <= Z_SAMPLE**2 + Z_COHORT**2 * np.sum(held[-1] & ~present):
            return present
    return np.ones(len(beta), bool)
