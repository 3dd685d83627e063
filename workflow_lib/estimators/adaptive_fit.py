"""The adaptive method's model, and its fit. docs/adaptive.md says the same at more length.

With q >= 0 the amount of each type, p = q / sum(q) its proportion, and mu, V, A and Z from the atlas, at marker m

    y_m = sum_k q_k mu_km + c + sum_j b_j Z_jm + e_m
    var(e_m) = N_m + t_m D_m
    N_m = phi f_m (1 - f_m) / depth_m + phi sum_k p_k^2 A_km     counting, in the sample and in the atlas
    D_m = s sum_k p_k^2 V_km                                     the sample's donors
    b_j ~ N(0, g s p_k^2) along a direction of type k, N(0, g d^2) along one of the whole sample,
          and N(0, p_k^2) along the unknown's
    c ~ N(0, a^2) and sum(q) + c ~ N(1, a^2)                     what the assay reads for levels of 0 and 1

Here f is the fitted level, d^2 the mean of D, and a^2 = g (ASSAY d)^2. 1 / t_m has a gamma prior, so that donors
deviate by Student's t. g is 1, unless neither the atlas nor the sample shows that donors differ. Given the variances,
q, c and b minimise

    sum_m e_m^2 / (N_m + g h_m t_m D_m) + sum_j b_j^2 / var(b_j) + (c^2 + (sum(q) + c - 1)^2) / a^2 + sum(q^2)

where h_m discounts a type's many markers, and the last term makes identical types share equally. Given those, phi and
s maximise the residuals' likelihood, and t_m is its expectation. The estimate satisfies both conditions at once.

Every array has a leading axis of samples, and no sample affects another.
"""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from workflow_lib.estimators.adaptive_donors import EDGE, ENOUGH_READS, WHOLE_SAMPLE, Donors
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Floats

TAIL_FREEDOM = 5  # of Student's t
INDEPENDENT_MARKERS = 60  # a type's further markers mostly repeat the same deviations of its donor
FULL_STEPS, MAX_ITERATIONS = 30, 300
CLEAR_SCALE = 4.5  # standard errors of s, from which a sample alone shows that donors differ
ASSAY = 0.5  # the standard deviation of what the assay reads for 0 and for 1, over a donor's deviation
MIN_VARIANCE, MIN_SCALE = 1e-9, 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    amounts: Floats  # (n, n_rows), q
    curvature: Floats  # (n, n_rows, n_rows), of half the objective in q, with c and b at their best
    slope: Floats  # (n, n_rows), likewise; positive where the bound holds a type at zero
    counting: Floats  # (n, n_rows, n_rows), the curvature were counting the only error
    scale: Floats  # (n,), s
    undiscounted: Floats  # (n,), the share of the weighted variance that is left without h
    converged: NDArray[np.bool_]  # (n,)


@dataclass(eq=False)
class _State:
    """The samples that are still being fitted."""

    rows: NDArray[np.intp]
    levels: Floats  # (n, n_markers), as are the next six
    per_read: Floats
    counted: Floats  # 0 where not covered, and below 1 where markers share their reads
    discount: Floats  # h
    residuals: Floats
    tails: Floats  # t
    gram_weights: Floats  # with which `gram` was computed
    gram: Floats  # (n, n_terms, n_terms)
    in_gram: NDArray[np.bool_]  # (n, n_terms); the others' rows are 0
    terms: Floats  # (n, n_terms): q, c, b
    shares: Floats  # (n, n_rows): the p of the variances
    step: Floats  # (n, n_rows): the last one in p
    rate: Floats  # (n,): the part of it that was taken
    spare: Floats  # (n, 1): the share of the markers' degrees of freedom that the proportions leave
    scales: Floats  # (n, 2): phi, s
    doubt: Floats  # (n, 1): g

    def take(self, kept: NDArray[np.bool_]) -> "_State":
        return _State(*(getattr(self, field.name)[kept] for field in fields(self)))


def solve(levels: Floats, depth: Floats, counted: Floats, donors: Donors, tolerance: float) -> Solution:
    """Iterate each sample until no amount moves by `tolerance`. The first three have shape (n, n_markers)."""
    n, n_rows = len(levels), len(donors.levels)
    design = np.vstack([donors.levels, np.ones(levels.shape[1]), donors.directions])
    state = _start(levels, depth, counted, donors, len(design))
    (amounts, slope), (curvature, counting) = np.empty((2, n, n_rows)), np.empty((2, n, n_rows, n_rows))
    scale, undiscounted, converged = np.ones(n), np.empty(n), np.zeros(n, bool)
    for iteration in range(MAX_ITERATIONS):
        rows = state.rows
        weights, deviation, (of_counting, undiscounted[rows]) = _update_variances(state, donors)
        sizes = _sizes(state, deviation, donors)
        curvature[rows], slope[rows] = _update_terms(state, weights, sizes, design)
        counting[rows] = (state.gram[:, :n_rows, :n_rows] + sizes[:, :1, None] ** -2) / of_counting[:, None, None]
        amounts[rows] = state.terms[:, :n_rows]

        step = amounts[rows] / amounts[rows].sum(axis=1, keepdims=True) - state.shares
        _move_shares(state, step, 1 / (1 + iteration // FULL_STEPS))
        # The scale sets the intervals' width, for which a few percent are close enough.
        done = (abs(step).max(axis=1) < tolerance) & (abs(state.scales[:, 1] / scale[rows] - 1) < 0.05)
        scale[rows], converged[rows] = state.scales[:, 1], done
        if done.all():
            break
        if done.any():
            state = state.take(~done)
    return Solution(amounts, curvature, slope, counting, scale, undiscounted, converged)


def covariance_of(curvature: Floats) -> Floats:
    """Its inverse, but no share has a variance above a quarter."""
    return np.linalg.inv(curvature + 3 * np.eye(curvature.shape[1])).astype(float, copy=False)


def _start(levels: Floats, depth: Floats, counted: Floats, donors: Donors, n_terms: int) -> _State:
    """From weighted least squares."""
    n, n_rows = len(levels), len(donors.levels)
    per_read = 1 / np.where(depth > 0, depth, 1)
    weights = counted / (per_read + 1 / ENOUGH_READS + 4 * donors.sampling.max(axis=0))
    gram = np.array([_gram(donors.levels, row) for row in weights])
    linear = (weights * levels) @ donors.levels.T
    # The solver drops one type at each step, so it starts without those that would be negative.
    ridge = np.eye(n_rows)
    free = np.linalg.solve(gram + ridge, linear[..., None])[..., 0].astype(float)
    shares = solve_quadratic(gram + ridge, linear, start=free)
    return _State(
        rows=np.arange(n),
        levels=levels,
        per_read=per_read,
        counted=counted,
        discount=1 + counted @ donors.ownership.T @ donors.ownership / INDEPENDENT_MARKERS,
        residuals=levels - shares @ donors.levels,
        tails=np.ones(levels.shape),
        gram_weights=np.zeros(levels.shape),
        gram=np.zeros((n, n_terms, n_terms)),
        in_gram=np.zeros((n, n_terms), bool),
        terms=np.pad(shares, ((0, 0), (0, n_terms - n_rows))),
        shares=shares,
        step=0 * shares,
        rate=np.ones(n),
        spare=np.maximum(1 - (shares > 0).sum(axis=1) / counted.sum(axis=1), 0)[:, None],
        scales=np.ones((n, 2)),
        doubt=np.ones((n, 1)),
    )


def _update_variances(state: _State, donors: Donors) -> tuple[Floats, Floats, Floats]:
    """A step in phi, s and t. Returns the weights, d, and the shares of N and of N + t D in the variance."""
    fitted, squares = state.levels - state.residuals, state.shares**2
    counting = np.maximum(fitted * (1 - fitted), EDGE) * state.per_read + squares @ donors.sampling
    donor = squares @ donors.variance
    tailed, (phi, scale) = donor * state.tails, state.scales.T[..., None]
    precision = 1 / (phi * counting + scale * tailed + MIN_VARIANCE)
    by_phi, by_scale, standard = counting * precision, tailed * precision, state.residuals**2 * precision
    # Only the donors' part has heavy tails, or a rare read would be taken for an aberrant marker.
    state.tails = (TAIL_FREEDOM + state.tails * (1 + scale * by_scale * (standard - 1))) / (TAIL_FREEDOM + 1)

    # Fitted residuals are smaller than true errors, by the degrees of freedom that the fit used.
    standard *= state.counted
    state.scales = _step_scales(state.scales, by_phi, by_scale, standard, standard - state.counted * state.spare)
    if not donors.replicated:
        # Nothing but the sample says that donors differ, and in a simulation they may not.
        z_squared = 1 + scale**2 * np.vecdot(state.counted * by_scale, by_scale)[:, None] / 2
        state.doubt = 1 / (1 + (CLEAR_SCALE**2 / z_squared) ** 3)
    phi, scale = state.scales.T[..., None]
    counting, tailed = phi * counting + MIN_VARIANCE, scale * donor * state.tails
    variance = counting + state.doubt * state.discount * tailed
    weights = state.counted / variance
    parts = np.cumsum([np.vecdot(weights / variance, part) for part in (counting, tailed)], axis=0)
    return weights, np.sqrt(scale * donor.mean(axis=1, keepdims=True)), parts / weights.sum(axis=1)


def _move_shares(state: _State, step: Floats, max_rate: float) -> None:
    """A type's share sets its own markers' weights, so full steps can swing back and forth. Those are shortened."""
    kept = np.vecdot(step, state.step) / (np.vecdot(state.step, state.step) + 1e-30)
    state.rate = np.clip(state.rate / np.maximum(1 - kept, 0.7), 0.02, max_rate)
    state.shares, state.step = state.shares + state.rate[:, None] * step, step


def _sizes(state: _State, deviation: Floats, donors: Donors) -> Floats:
    """The standard deviations of c and of each b."""
    scale, shares = state.scales[:, 1:], state.shares[:, donors.owners]
    sizes = np.hstack([ASSAY * deviation, np.where(donors.owners == WHOLE_SAMPLE, deviation, np.sqrt(scale) * shares)])
    sizes *= np.sqrt(state.doubt)
    sizes[:, 0] += np.sqrt(MIN_VARIANCE)
    return np.where(np.append(False, donors.owners == donors.n_types), state.shares[:, -1:], sizes)


def _step_scales(scales: Floats, by_phi: Floats, by_scale: Floats, standard: Floats, excess: Floats) -> Floats:
    """Newton's step by the average information. `by_phi` and `by_scale` are the derivatives of the log variance."""
    phi, scale = scales.T
    # One marker's worth of belief in s = 1 keeps it from collapsing at low depth.
    score_phi, score_scale = np.vecdot(by_phi, excess), np.vecdot(by_scale, excess) + 1 / scale - 1
    weighted = standard * by_scale
    info_phi, info_both = np.vecdot(standard * by_phi, by_phi) + 1, np.vecdot(weighted, by_phi)
    info_scale = np.vecdot(weighted, by_scale) + np.maximum(1 / scale**2, 1 / scale)
    step = (score_phi * info_scale - score_scale * info_both) / (info_phi * info_scale - info_both**2)
    # Reads span several CpGs, which can only add to the binomial's variance.
    step = np.maximum(step, np.maximum(phi / 5, 1) - phi)
    moved = scale + (score_scale - info_both * step) / info_scale
    return np.column_stack([phi + step, np.maximum(moved, np.maximum(scale / 5, MIN_SCALE))])


def _update_terms(state: _State, weights: Floats, sizes: Floats, design: Floats) -> tuple[Floats, Floats]:
    """A Newton step in q, c and b; `sizes` are the standard deviations of c and b. Returns the curvature and slope."""
    n_rows = len(design) - sizes.shape[1]
    units = np.hstack([np.ones((len(sizes), n_rows)), sizes])
    _refresh_gram(state, units > 0, weights, design)
    linear = (weights * state.residuals) @ design.T + np.vecdot(state.gram, state.terms[:, None])

    # In units of their standard deviations, c and b have the identity as their prior. Absent types' b drop out.
    used = np.flatnonzero(units.any(axis=0))
    units, gram = units[:, used], state.gram if len(used) == len(design) else state.gram[:, used][:, :, used]
    gram, linear = gram * units[:, :, None] * units[:, None], linear[:, used] * units
    full_level = units[:, : n_rows + 1] / sizes[:, :1]
    gram[:, : n_rows + 1, : n_rows + 1] += full_level[:, :, None] * full_level[:, None]
    linear[:, : n_rows + 1] += full_level / sizes[:, :1]

    cross = np.concatenate([gram[:, n_rows:, :n_rows], linear[:, n_rows:, None]], axis=2)
    effects = np.linalg.solve(gram[:, n_rows:, n_rows:] + np.eye(len(used) - n_rows), cross)
    absorbed = cross.mT @ effects
    curvature, linear = gram[:, :n_rows, :n_rows] - absorbed[:, :-1, :-1], linear[:, :n_rows] - absorbed[:, :-1, -1]
    curvature += np.eye(n_rows)
    amounts = solve_quadratic(curvature, linear, total=None, start=state.terms[:, :n_rows])
    amounts[~amounts.any(axis=1)] = MIN_SCALE  # a sample that no type resembles at all
    state.terms[:] = 0
    state.terms[:, used] = units * np.hstack(
        [amounts, effects[..., -1] - np.vecdot(effects[..., :-1], amounts[:, None])]
    )
    state.residuals = state.levels - state.terms @ design
    return curvature, np.vecdot(curvature, amounts[:, None]) - linear


def _refresh_gram(state: _State, used: NDArray[np.bool_], weights: Floats, design: Floats) -> None:
    """The costliest step. Older weights lead to the same solution, so long as none has doubled."""
    stale = (weights > 1.8 * state.gram_weights).any(axis=1)
    stale |= weights.sum(axis=1) < 0.8 * state.gram_weights.sum(axis=1)
    stale |= (used & ~state.in_gram).any(axis=1)
    for row in np.flatnonzero(stale):
        terms = np.flatnonzero(used[row])
        state.gram[row] = 0
        state.gram[row, terms[:, None], terms] = _gram(design[terms], weights[row])
        state.gram_weights[row], state.in_gram[row] = weights[row], used[row]


def _gram(rows: Floats, weights: Floats) -> Floats:
    scaled = rows * np.sqrt(weights)
    return scaled @ scaled.T
