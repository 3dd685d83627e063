"""Deconvolution that expects the sample's donor to differ from the atlas's. docs/adaptive.md gives the model.

    level = background + proportions @ contrast + effects @ directions + noise

The effects are Gaussian and are integrated out. The noise is heavy-tailed, and its variances are fitted to each sample.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.estimators.adaptive_donors import ENOUGH_READS, MIN_VARIANCE, Donors, learn_donors, log_odds_of_excess
from workflow_lib.estimators.adaptive_intervals import leak_covariance, leak_variances
from workflow_lib.estimators.adaptive_posterior import Posterior, simplex_posterior, summing_to_one
from workflow_lib.tables import Floats

ROUNDS, VARIANCE_STEPS = 3, 3  # fixed, so that a sample's answer cannot depend on its neighbours' convergence
TAIL_FREEDOM = 8  # of Student's t
INDEPENDENT_MARKERS = 6  # of full contrast; a type's further markers mostly repeat the same deviation of its donor
UNKNOWN_EVIDENCE = 0.5  # the least misfit that an unknown type leaves, relative to a known type's squared contrast
Z_INTERVAL, Z_POWER = 1.96, 1.645
BLOCK_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class AdaptiveFit:
    """A sample with no usable marker has NaN throughout."""

    proportions: Floats  # (n_samples, n_types [+ 1 unknown]); rows sum to 1
    lower: Floats  # 95% interval, same shape
    upper: Floats
    detection_limits: Floats  # (n_samples, n_types), the proportion whose interval would exclude 0 in 19 cases of 20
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
    redundancy: ArrayLike = 1.0,
) -> AdaptiveFit:
    """Estimate each sample's proportions on its own.

    `levels` is (n_samples, n_markers) and `ref_levels` (n_replicates, n_markers), with NaN where missing. Each has a
    depth of its shape, or None for arrays. `type_index` numbers each replicate's type from 0. `groups` is
    (n_groups, n_types), 1 where a type counts towards a sum that gets its own interval. `redundancy` is how many
    markers share each one's reads.
    """
    observed, reads = _measurements(levels, depth, "The sample table")
    reference, ref_reads = _measurements(ref_levels, ref_depth, "The reference table")
    index = np.asarray(type_index, dtype=np.intp)
    if reference.shape[1] != observed.shape[1] or index.shape != reference.shape[:1] or index.min() < 0:
        raise InputError(
            f"The samples have shape {observed.shape}, the reference {reference.shape} and its types {index.shape}. "
            "Give both as rows by the same markers, and number each reference row's type from 0."
        )
    n_types = int(index.max()) + 1
    if n_types < 2:
        raise InputError("The reference has one cell type. Give it at least two.")
    inputs.require_markers(np.array([(ref_reads[index == k] > 0).any(axis=0) for k in range(n_types)]), "Cell type")
    usable = np.flatnonzero((ref_reads > 0).any(axis=0))
    donors = learn_donors(reference[:, usable], ref_reads[:, usable], index, unknown=unknown)

    repeats = np.broadcast_to(redundancy, observed.shape[1])[usable]
    n_rows = len(donors.contrast)
    members = np.zeros((0, n_types)) if groups is None else np.asarray(groups, float).reshape(-1, n_types)
    sums = np.vstack([np.eye(n_rows), np.pad(members, ((0, 0), (0, n_rows - n_types)))])
    values, errors = np.full((2, len(observed), len(sums)), np.nan)
    limits = np.full((len(observed), n_types), np.nan)
    covered = np.flatnonzero((reads > 0)[:, usable].any(axis=1))
    size = max(BLOCK_VALUES // (len(usable) + (n_rows + len(donors.owners)) ** 2 // 4), 1)
    for start in range(0, len(covered), size):
        rows = covered[start : start + size]
        posterior, leaks = _fit(np.nan_to_num(observed[rows][:, usable]), reads[rows][:, usable], repeats, donors)
        values[rows] = posterior.mean @ sums.T
        errors[rows] = np.sqrt(abs(((sums @ (posterior.covariance + leak_covariance(leaks))) * sums).sum(axis=2)))
        # An absent type is seen only through noise and through what leaks into it.
        limits[rows] = (Z_INTERVAL + Z_POWER) * np.sqrt(posterior.free_variance + leaks.sum(axis=1))[:, :n_types]
    found = np.clip([values, values - Z_INTERVAL * errors, values + Z_INTERVAL * errors], 0, 1)
    proportions, lower, upper = found[..., :n_rows]
    return AdaptiveFit(proportions, lower, upper, np.minimum(limits, 1), *found[..., n_rows:])


def _measurements(levels: ArrayLike, depth: ArrayLike | None, name: str) -> tuple[Floats, Floats]:
    values = inputs.as_levels(levels, name)
    if depth is None:
        return values, np.where(np.isnan(values), 0.0, np.inf)
    return values, inputs.as_depth(depth, f"{name}'s depth", values)


def _fit(levels: Floats, depth: Floats, redundancy: Floats, donors: Donors) -> tuple[Posterior, Floats]:
    """Alternate between the variances and the proportions, for a block of samples."""
    seen = (depth > 0).astype(float)
    per_read, signal = 1 / np.where(seen, depth, 1), levels - donors.background
    design = np.vstack([donors.contrast, donors.directions])
    n_rows, n_types = len(donors.contrast), donors.n_types
    crowding = seen @ (donors.ownership * donors.contrast**2).T @ donors.ownership / INDEPENDENT_MARKERS

    plain_weights = seen / (0.25 * per_read + 0.25 / ENOUGH_READS)
    posterior = simplex_posterior(*_normal_equations(donors.contrast, signal, plain_weights))
    residuals = signal - posterior.mean @ donors.contrast
    scales = np.tile([1.0, 1.0, 0.003], (len(levels), 1))
    doubt = np.ones((len(levels), 1))  # the probability that the sample's donors are not the atlas's
    for _ in range(ROUNDS):
        squares, edge = posterior.squares, 0.001 + 0.009 * doubt
        fitted = np.clip(levels - residuals, edge, 1 - edge)
        binomial = fitted * (1 - fitted)
        # Three sources of variance: counting reads, the donors, and the assay.
        parts = np.stack([binomial * per_read + squares @ donors.sampling, squares @ donors.variance, binomial], axis=1)
        scales, variance, tails = _fit_variances(parts, scales, residuals**2, seen, doubt)
        excess = (scales[:, None, 1:] @ parts[:, 1:])[:, 0]
        # Markers repeat each other: overlapping ones through their reads, and one type's through its donor.
        repeated = redundancy * variance + doubt * crowding * excess
        gram, linear = _normal_equations(design, signal, seen * tails / repeated)

        sizes = np.sqrt(np.pad(squares[:, :n_types], ((0, 0), (0, 1)), constant_values=1))[:, donors.owners]
        log_odds = donors.log_odds
        prior = log_odds_of_excess(residuals**2, parts[:, 0], binomial, seen) if log_odds is None else log_odds
        precision, linear, effects, doubt = _integrate_effects(gram, linear, sizes, prior)
        if n_rows > n_types:
            # A type that the atlas lacks leaves markers unexplained, so a close fit rules out much of one.
            unexplained = (signal - posterior.mean @ donors.contrast) ** 2 - scales[:, :1] * parts[:, 0]
            room = np.maximum(_mean(unexplained, plain_weights), _mean(excess, seen)) + MIN_VARIANCE
            precision[:, -1, -1] += UNKNOWN_EVIDENCE * np.mean(donors.contrast**2) / room
        posterior = simplex_posterior(precision, linear, posterior)
        effects = effects[..., -1] - np.einsum("nij,nj->ni", effects[..., :-1], posterior.mean)
        residuals = signal - np.hstack([posterior.mean, effects]) @ design

    misfit = np.maximum(_mean(residuals**2 - scales[:, :1] * binomial * per_read, plain_weights), 0)
    return posterior, doubt[..., None] * leak_variances(donors, squares, misfit)


def _fit_variances(
    parts: Floats, scales: Floats, squared: Floats, seen: Floats, doubt: Floats
) -> tuple[Floats, Floats, Floats]:
    """Steps towards the most likely scale of each part of the variance: the scales, the variance, and t's weights."""
    variance = (scales[:, None] @ parts)[:, 0] + MIN_VARIANCE
    # Counting errors have no heavy tails, so a sample with nothing else wrong keeps every marker's full weight.
    heavy = np.maximum(doubt, 1 - _mean(parts[:, 0] / variance, seen)[:, None])
    # One marker's worth of belief in the atlas's figure keeps the donors' scale from collapsing at low depth.
    prior = np.array([0, 1, 0])
    for _ in range(VARIANCE_STEPS):
        weights, standard = seen / variance, squared / variance
        tails = 1 + heavy * (1 - standard) / (TAIL_FREEDOM + standard)
        sums = parts @ np.stack([weights * tails * standard, weights], axis=2)
        scales = scales * (sums[..., 0] + prior) / (sums[..., 1] + prior * scales + 1e-300)
        # Reads span several CpGs, which can only add to the binomial's variance.
        scales[:, 0] = np.maximum(scales[:, 0], 1)
        variance = (scales[:, None] @ parts)[:, 0] + MIN_VARIANCE
    return scales, variance, 1 + heavy * (variance - squared) / (TAIL_FREEDOM * variance + squared)


def _normal_equations(design: Floats, signal: Floats, weights: Floats) -> tuple[Floats, Floats]:
    gram, scaled = np.empty((len(weights), len(design), len(design))), np.empty(design.shape)
    for row, roots in enumerate(np.sqrt(weights)):
        np.multiply(design, roots, out=scaled)
        gram[row] = scaled @ scaled.T
    return gram, (weights * signal) @ design.T


def _integrate_effects(
    gram: Floats, linear: Floats, sizes: Floats, log_odds: Floats | float
) -> tuple[Floats, Floats, Floats, Floats]:
    """The likelihood of the proportions alone, where the effects have standard deviations `sizes` and prior `log_odds`.

    Returns its precision and linear term; the effects as a linear function of the proportions, `[..., -1]` less
    `[..., :-1] @ proportions`; and the probability that there are any effects, by which all of these are weighed.
    """
    n = gram.shape[1] - sizes.shape[1]
    inner = gram[:, n:, n:] * sizes[:, :, None] * sizes[:, None, :] + np.eye(sizes.shape[1])
    cross = np.concatenate([gram[:, n:, :n], linear[:, n:, None]], axis=2) * sizes[..., None]
    effects = np.linalg.solve(inner, cross).astype(float, copy=False)
    absorbed = cross.mT @ effects
    precision, linear, lost_precision, lost_linear = (
        gram[:, :n, :n],
        linear[:, :n],
        absorbed[:, :n, :n],
        absorbed[:, :n, n],
    )
    log_factor = (absorbed[:, n, n] - np.linalg.slogdet(inner).logabsdet) / 2
    log_factor += _log_evidence(precision - lost_precision, linear - lost_linear) - _log_evidence(precision, linear)
    doubt = expit(log_factor + log_odds)[:, None]
    effects *= (doubt * sizes)[..., None]
    return precision - doubt[..., None] * lost_precision, linear - doubt * lost_linear, effects, doubt


def _log_evidence(precision: Floats, linear: Floats) -> Floats:
    """The log-likelihood integrated over proportions that sum to one, up to a constant."""
    n_types = linear.shape[1]
    precision = precision + n_types * np.eye(n_types)
    best, covariance = summing_to_one(precision, linear)
    peak = np.einsum("ni,ni->n", best, linear - np.einsum("nij,nj->ni", precision, best) / 2)
    return peak + np.linalg.slogdet(covariance[:, 1:, 1:]).logabsdet / 2


def _mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=1) / weights.sum(axis=1)
