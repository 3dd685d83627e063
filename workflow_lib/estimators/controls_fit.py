"""Each sample's distance from the baseline along each cell type, by robust generalised least squares."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from workflow_lib.estimators.controls_baseline import N_SHIFTS, TAIL_FREEDOM, Baseline, Measured, bounded, slope
from workflow_lib.estimators.simplex import weighted_gram
from workflow_lib.tables import Floats

Flags = NDArray[np.bool_]

FREE, LOOSE = 1.0, 0.1**2  # prior variances: of a type that has changed, and of any type when outliers are judged
EVIDENT = 2.5  # standard errors beyond which a shift counts, whatever the controls show
ROBUST_STEPS = 2
PRIOR_MARKERS = 80  # the weight of the controls' scatter in a sample's own, for healthy samples' differ by a sixth
USUAL_DONOR, MAX_DONOR = 0.5, 1.5  # a donor's distance from the atlas, relative to the type's from the controls
PRIOR_SPREAD, PRIOR_DONORS = 0.15, 3  # of a donor's strength, where replicates do not show it
DONOR_SHIFT = 0.1  # in level, of all of a donor's markers at once
LEAK = 0.03  # the share of a donor's squared deviation that may lie along any one other direction


@dataclass(frozen=True, eq=False)
class Fit:
    """Columns are the types, then the groups, then the shifts of the assay."""

    excess: Floats  # (n_samples, n_columns)
    variance: Floats  # from noise and the other directions, but not from healthy people's own share of the column
    growth: Floats  # the counting variance that each unit of excess adds; times that variance, the third cumulant
    counting: Floats  # the least variance that the sample's reads allow
    spread: Floats  # the error of log(excess) that comes from not knowing the donor
    scatter: Floats  # (n_samples,), the variance that no direction explains, relative to the baseline's
    unexplained: Floats  # likewise, less what an unusual donor of the changed types might add


@dataclass(frozen=True, eq=False)
class Equations:
    """The normal equations of the effects."""

    gram: Floats  # (n_samples, n_directions, n_directions)
    linear: Floats  # (n_samples, n_directions)
    prior: Floats  # likewise, the effects' variances


def fit_samples(
    samples: Measured, baseline: Baseline, sums: Floats, changed: Flags, start: Floats, assumed: float | None = None
) -> tuple[Fit, Equations]:
    """`sums` is (n_types + n_groups, n_types). The `changed` types (n_samples, n_types) are free, and about `start`.

    Each sample's scatter is its own, unless one is `assumed`.
    """
    n_types, directions, known = sums.shape[1], baseline.directions, start * changed
    is_type, columns = np.arange(len(directions)) < n_types, _columns(sums, len(directions))
    # A tumour's own methylome may be higher or lower throughout than the atlas's.
    drift = (DONOR_SHIFT * known.clip(0).sum(axis=1, keepdims=True)) ** 2 * columns[-N_SHIFTS:].sum(axis=0)
    prior = baseline.variances + drift + FREE * np.pad(changed, ((0, 0), (0, len(directions) - n_types)))
    loose = prior + LOOSE * (is_type + baseline.has_levels @ columns[-N_SHIFTS:])

    seen, per_read = (samples.depth > 0) * baseline.weight, np.minimum(baseline.per_read * samples.per_read, 1)
    rate = baseline.rate
    if changed.any():
        rate = np.clip(rate + known @ directions[:n_types], rate / 2, (1 + rate) / 2)
    binomial, side = rate * (1 - rate), 1 - 2 * rate
    own = binomial * (per_read + baseline.per_person)
    variance = own + baseline.error
    # The third cumulant: the sample's, as of a beta-binomial, less that of the controls' mean.
    third = side * (own * (per_read + 2 * baseline.per_person) - baseline.error**2 / binomial)
    # A marker whose controls happen to lie nearer 0 or 1 gets more weight, and the sample seems to have moved from it.
    difference = samples.levels - (baseline.mean + baseline.error * baseline.follows * side / binomial)

    def solver(weights: Floats) -> tuple[Floats, Floats, Floats]:
        gram = weighted_gram(directions, weights)
        shared = weights @ baseline.shared.T * (1 - known.sum(axis=1, keepdims=True))
        return gram, loose[..., None] * _inverse(gram, loose), shared

    weights, donor, excused = seen / variance, np.zeros(len(seen)), np.zeros(len(seen))
    gram, covariance, shared = solver(weights)
    fitted = _times(covariance, (weights * difference) @ directions.T - shared) @ directions
    if changed.any():
        size, shape = _donor_variance(difference - fitted, variance, seen, known, baseline)
        deviation = size[:, None] * shape
        variance = variance + deviation
        # Reads where the atlas's donor has none add counting error too, which near 0 and 1 is the greater part.
        unusual = shape + np.sqrt(shape) / 2 * per_read * abs(side)
        excused = (seen * unusual / (unusual + variance)).sum(axis=1) / (seen.sum(axis=1) + 1e-300)
        weights = seen / variance
        (gram, covariance, shared), donor = solver(weights), (weights * deviation).sum(axis=1)
    spare = np.maximum(1 - np.einsum("nij,nji->n", covariance, gram) / (seen.sum(axis=1) + 1e-300), 0.2)
    step = third / variance
    scatter = _scatter(difference - fitted, variance, step, seen, spare)[:, None]
    if assumed is not None:
        scatter[:] = assumed
    variance *= scatter
    for _ in range(ROBUST_STEPS):
        linear = (weights * (fitted + bounded(difference - fitted, variance, step, per_read))) @ directions.T - shared
        effects = _times(covariance, linear)
        fitted = effects @ directions
    # Assays have heavy tails too: what is left of a large shift must not be taken for a cell type.
    evident = effects**2 - EVIDENT**2 * scatter * np.diagonal(covariance, axis1=1, axis2=2)
    prior = np.where(is_type, prior, np.maximum(prior, evident))
    equations = Equations(gram / scatter[..., None], linear / scatter, prior)
    estimator, error = estimators(equations.gram, prior, sums)

    # The donor of a changed type may resemble any other.
    sizes = known**2
    of_others = 1 - sizes @ columns[:, :n_types].T / (sizes.sum(axis=1, keepdims=True) + 1e-300)
    error = error * (1 + LEAK * donor[:, None] / scatter * of_others) + drift @ columns.T
    error += _resemblance(estimator, weights / scatter, sizes, baseline) * (of_others > 1e-9)

    blends = columns / columns.sum(axis=1, keepdims=True)
    along = blends @ directions
    information = weights @ (along * along).T + 1e-12
    growth = np.maximum((weights * weights * (per_read * side)) @ (along * along * along).T, 0) / information**2
    counting = 1 / ((seen / (binomial * per_read + 1e-12)) @ (along * along).T + 1e-12)
    spread = _spread(weights, information[:, :n_types], baseline) @ blends[:, :n_types].T
    excess = _times(estimator, equations.linear)
    return Fit(excess, error, growth, counting, spread, scatter[:, 0], scatter[:, 0] * (1 - excused)), equations


def estimators(gram: Floats, prior: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """What turns the equations' linear term into each column's excess, were it alone free; and that one's variance."""
    columns = _columns(sums, prior.shape[1])
    blends = columns / columns.sum(axis=1, keepdims=True)
    inverse = _inverse(gram, prior)
    scores, shares = blends @ inverse, columns @ (prior[..., None] * inverse)
    information = ((scores @ gram) * blends).sum(axis=2) + 1e-2
    unexplained = (scores * columns).sum(axis=2)
    estimator = shares + (unexplained / information)[..., None] * scores
    return estimator, np.abs((shares * columns).sum(axis=2)) + unexplained**2 / information


def _columns(sums: Floats, n_directions: int) -> Floats:
    n_types = sums.shape[1]
    return np.vstack([np.pad(sums, ((0, 0), (0, n_directions - n_types))), np.eye(N_SHIFTS, n_directions, n_types)])


def _inverse(gram: Floats, prior: Floats) -> Floats:
    return np.linalg.inv(np.eye(prior.shape[1]) + gram * prior[:, None, :]).astype(float, copy=False)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _spread(weights: Floats, information: Floats, baseline: Baseline) -> Floats:
    """How much each type's donors differ in the excess that they give, where the sample's weight lies."""
    index, donors = baseline.types.owners, baseline.types.donors
    strength = weights @ (baseline.types.deviations * baseline.directions[index]).T / information[:, index]
    squares = strength**2 @ (index[:, None] == np.arange(len(donors))) * (1 + 1 / donors)
    freedom = donors - 1 + PRIOR_DONORS
    spread = np.sqrt((squares + PRIOR_DONORS * PRIOR_SPREAD**2) / freedom)
    return np.minimum(spread * stdtrit(freedom, 0.975) / ndtri(0.975), 0.7)


def _resemblance(estimator: Floats, weights: Floats, sizes: Floats, baseline: Baseline) -> Floats:
    """The variance of each column's excess, were the changed types' DNA from one or another of the atlas's donors."""
    types, variance = baseline.types, np.zeros(estimator.shape[:2])
    for deviation, kind in zip(types.deviations, types.owners, strict=True):
        if len(rows := np.flatnonzero(sizes[:, kind])):
            found = _times(estimator[rows], weights[rows] @ (baseline.directions * deviation).T)
            found[:, kind] = 0
            donors = types.donors[kind]
            variance[rows] += sizes[rows, kind, None] * found**2 * (1 + 1 / donors) / (donors - 1)
    return variance


def _donor_variance(
    residuals: Floats, variance: Floats, seen: Floats, excess: Floats, baseline: Baseline
) -> tuple[Floats, Floats]:
    """The variance that comes from the changed types' donor not being the atlas's: its size, and its shape."""
    contrast = baseline.directions[: excess.shape[1]]
    levels = np.clip(baseline.mean + contrast, 0, 1)
    shapes = levels * (1 - levels) + 0.02
    shapes *= ((contrast**2).mean(axis=1) / shapes.mean(axis=1))[:, None]
    shape = excess**2 @ shapes
    weights = seen * shape / (variance + USUAL_DONOR**2 * shape) ** 2
    size = (weights * (residuals**2 - variance)).sum(axis=1) / ((weights * shape).sum(axis=1) + 1e-300)
    return np.clip(size, 0, MAX_DONOR**2), shape


def _scatter(residuals: Floats, variance: Floats, step: Floats, seen: Floats, spare: Floats) -> Floats:
    """The mean square of the residuals over their variance. No one marker counts for much, nor do rare counts."""
    width, squares = variance + step * step, residuals * residuals
    squares /= width
    expected = (seen * variance / width * slope(variance / width)).sum(axis=1) * spare + PRIOR_MARKERS
    scatter = np.ones(len(seen))
    for _ in range(3):
        damped = squares / (1 + squares / (TAIL_FREEDOM * scatter[:, None]))
        scatter = ((seen * damped).sum(axis=1) + PRIOR_MARKERS) / expected
    return scatter
