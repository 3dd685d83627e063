"""95% intervals from resampling markers, without refitting the whole model.

Each method balances a sum, over markers, of one pull per marker. Resampling the markers shakes that sum, by an amount
that is normal with the covariance of the pulls (the multiplier bootstrap). Each resample then takes one Newton step
from the estimate, under the method's own constraints. What was learned across the cohort stays fixed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workflow_lib.estimators.simplex import BLOCK_VALUES, Floats, solve_quadratic, weighted_gram

RESAMPLES = 200
FLAT = 1e-9  # curvature, relative to the mean, below which the markers cannot tell two types apart
Constraint = Literal["simplex", "non-negative", "none"]


@dataclass(frozen=True, eq=False)
class IntervalPlan:
    """What the resampling should know beyond the fit."""

    groups: Floats | None = None  # (n_groups, n_known_types), 0 or 1; these sums' limits follow those of the types
    redundancy: Floats | float = 1.0  # (n_markers,): how many markers share each one's reads, itself included

    def with_groups(self, proportions: Floats) -> Floats:
        if self.groups is None:
            return proportions
        return np.concatenate([proportions, proportions[..., : self.groups.shape[1]] @ self.groups.T], axis=-1)


PLAIN = IntervalPlan()


def resampled_intervals(
    coefficients: Floats,
    design: Floats,
    pull: Floats,
    curvature: Floats,
    *,
    constraint: Constraint = "simplex",
    total: Floats | float = 1.0,
    prior_precision: float = 0.0,
    plan: IntervalPlan = PLAIN,
    seed: int = 0,
) -> tuple[Floats, Floats]:
    """Lower and upper limits, shape (n_samples, n_types + n_groups), for `coefficients` scaled to sum to `total`.

    `design` is (n_types, n_markers). `pull` and `curvature`, (n_samples, n_markers), are the first and second
    derivatives of each marker's loss by its residual, and zero at a missing marker. A ridge penalty enters as a prior,
    so that shrinking the estimate does not pass for certainty.
    """
    n_samples, n_types = coefficients.shape
    totals = np.broadcast_to(total, (n_samples,))[:, None]
    prior = prior_precision * np.eye(n_types)
    hessians = weighted_gram(design, curvature) + prior
    # Fitted residuals are smaller than true errors, by the degrees of freedom that the fit used.
    n_markers = np.count_nonzero((pull != 0) | (curvature != 0), axis=1)
    spare = n_markers - n_types
    spread = weighted_gram(design, pull**2 * plan.redundancy)
    spread = spread * (n_markers / np.maximum(spare, 1))[:, None, None] + prior
    # Between identical types there is neither pull nor curvature. Any split is as good, so let them slide.
    flat = FLAT * np.maximum(np.trace(hessians, axis1=1, axis2=2) / n_types, 1e-100)[:, None, None] * np.eye(n_types)
    hessians, shake = hessians + flat, _square_root(spread) + 10 * flat
    # The same draws for every sample, so that an interval does not depend on the sample's place in the cohort.
    draws = np.random.default_rng(seed).standard_normal((RESAMPLES // 2, n_types))
    draws = np.vstack([draws, -draws])

    estimate = plan.with_groups(as_proportions(coefficients))
    limits = np.empty((2, *estimate.shape))
    size = max(1, BLOCK_VALUES // 4 // (RESAMPLES * n_types**2))
    for first in range(0, n_samples, size):
        rows = slice(first, first + size)
        refits = _refit(coefficients[rows], hessians[rows], draws @ shake[rows], constraint)
        resamples = plan.with_groups(as_proportions(refits))
        limits[:, rows] = np.quantile(resamples, [0.025, 0.975], axis=1, method="median_unbiased")
    limits[:, spare <= 0] = [[[0.0]], [[1.0]]]
    return np.minimum(limits[0], estimate) * totals, np.maximum(limits[1], estimate) * totals


def binomial_intervals(
    proportions: Floats, levels: Floats, meth: Floats, depth: Floats, plan: IntervalPlan, seed: int
) -> tuple[Floats, Floats]:
    """For a binomial likelihood. The width follows the residuals, which on real data far exceed binomial noise."""
    expected = np.clip(proportions @ levels, 1e-4, 1 - 1e-4)
    variance = expected * (1 - expected)
    pull = (meth - depth * expected) / variance
    return resampled_intervals(proportions, levels, pull, depth / variance, plan=plan, seed=seed)


def smoothed_curvature(pull: Callable[[Floats], Floats], residuals: Floats, width: Floats | float) -> Floats:
    """The slope of `pull` across each residual, for losses whose second derivative is a spike or can be negative."""
    return np.maximum(pull(residuals + width) - pull(residuals - width), 0.0) / (2 * width)


def as_proportions(coefficients: Floats) -> Floats:
    """Negative values become zero and the rest sum to one. With nothing positive, no type is favoured."""
    positive = np.maximum(coefficients, 0.0)
    positive[~positive.any(axis=-1)] = 1.0
    return positive / positive.sum(axis=-1, keepdims=True)


def _square_root(matrices: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[:, None, :]) @ vectors.mT


def _refit(coefficients: Floats, hessians: Floats, shakes: Floats, constraint: Constraint) -> Floats:
    if constraint == "none":
        return coefficients[:, None, :] + shakes @ np.linalg.inv(hessians)
    linear = coefficients[:, None, :] @ hessians + shakes
    start = np.repeat(coefficients, RESAMPLES, axis=0)
    refits = solve_quadratic(
        np.repeat(hessians, RESAMPLES, axis=0),
        linear.reshape(start.shape),
        total=start.sum(axis=1) if constraint == "simplex" else None,
        start=np.where(start > 1e-4, start, 0.0),
    )
    return refits.reshape(shakes.shape)
