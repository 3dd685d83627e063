"""Healthy samples at the markers: their mean, each marker's scatter, and how they vary together.

    level = mean + effects @ directions + noise,    effects ~ Normal(0, variances)
    Var(noise) = level (1 - level) (per_read / depth + per_person)

The directions are each cell type's levels less the mean, three shifts of the assay, and the controls' own factors.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workflow_lib.estimators.controls_types import Types
from workflow_lib.tables import Floats

N_SHIFTS = 3  # of all high levels, all low ones and all middle ones
LOW_SHIFT = 1  # the one that poor conversion causes
MIN_SHIFT = 0.001  # a standard deviation that even controls which happen to agree must allow
MIN_SHIFTED = 10  # markers
MAX_FACTORS, CONTROLS_PER_FACTOR = 5, 6
PRIOR_CONTROLS = 5  # the weight of all markers' scatter in each one's
MIN_SEEN = 3  # controls that cover a marker
TAIL_FREEDOM = 4  # of Student's t
FEW_READS = 10  # at which an outlier is damped half as much
SMALL_CONTRAST = 0.15  # of a type's root mean square
ARRAY_EDGE = 0.02  # an array's noise does not vanish at 0 and 1
MIN_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Measured:
    """Rows by markers."""

    levels: Floats  # 0 where missing
    depth: Floats  # 0 where missing, and infinite for arrays

    def __getitem__(self, rows: np.ndarray | slice) -> "Measured":
        return Measured(self.levels[rows], self.depth[rows])

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def per_read(self) -> Floats:
        return 1 / np.maximum(self.depth, 1)


@dataclass(frozen=True, eq=False)
class Baseline:
    mean: Floats  # (n_markers,)
    error: Floats  # the variance of that mean
    rate: Floats  # the mean, kept off 0 and 1 for use in variances
    follows: Floats  # the slope of `rate` against the mean
    per_read: Floats  # 1 for binomial counts, more where a read spans several CpGs
    per_person: Floats
    weight: Floats  # 0 where too few controls are covered, and below 1 where markers share their reads
    directions: Floats  # (n_types + N_SHIFTS + n_factors, n_markers)
    variances: Floats  # of the effect along each
    # The mean's error is in both a sample's difference from it and the directions, where it would pass for an effect.
    shared: Floats  # their covariance, in the shape of `directions`
    types: Types

    @cached_property
    def has_levels(self) -> np.ndarray:
        """Whether there are enough high, low and middle markers to show a shift of each."""
        return np.asarray((self.directions[len(self.types.levels) :][:N_SHIFTS] > 0.8).sum(axis=1) >= MIN_SHIFTED)


def bounded(residuals: Floats, variance: Floats, step: Floats, per_read: Floats) -> Floats:
    """Residuals as Student's t weighs them, scaled and centred so that a small shift of their mean passes unchanged.

    `step` is the third cumulant over the variance, which for rare counts is how far one read moves the level. A single
    read is never an outlier, nor is anything that a few reads show, and the skew must not become a bias.
    """
    grain = step * step
    width = variance + grain
    damped = residuals / (1 + residuals * residuals / (TAIL_FREEDOM * width))
    # The constants join the means of the Gaussian and the Poisson limits.
    damped = (damped + step * variance / (14.6 * variance + 5 * grain)) / slope(variance / width)
    return residuals + (damped - residuals) / (1 + FEW_READS * per_read)


def slope(smoothness: Floats) -> Floats:
    """The mean slope of t's damping: from that of rare counts, at smoothness 0, to that of Gaussian noise, at 1."""
    return 0.8 - 0.17 * smoothness


def learn_baseline(controls: Measured, types: Types, redundancy: Floats, *, factors: bool = True) -> Baseline:
    seen, inverse = (controls.depth > 0).astype(float), controls.per_read
    usable = seen.sum(axis=0) >= MIN_SEEN
    seen *= usable
    weights = seen / (inverse + 0.01)
    mean = _average(controls.levels, weights)
    rate, follows = _off_the_edges(mean, controls.depth.sum(axis=0))
    binomial, residuals = rate * (1 - rate), (controls.levels - mean) * seen
    directions = np.vstack([types.levels - mean, mean, 1 - mean, 4 * binomial])

    left, spent = residuals, 1
    for last in (False, True):
        per_read, per_person = _scatter(left**2 / binomial, seen, inverse, binomial, spent)
        variance = binomial * (per_read * inverse + per_person)
        weights = seen / variance
        metric = weights.mean(axis=0) / redundancy
        if not last:
            scores = _factor_scores(residuals, weights, directions, metric) if factors else np.empty((len(seen), 0))
            loadings = scores.T @ residuals
            residuals, spent = residuals - seen * (scores @ loadings), 1 + len(loadings)
        variances, effects = _effect_variances(residuals + (1 - seen) * (residuals - left), directions, metric, spent)
        left = (residuals - effects @ directions) * seen

    step = (per_read * inverse + 2 * per_person) * (1 - 2 * rate)
    mean = mean + _average(bounded(left, variance, step, per_read * inverse) - left, weights)
    # A small contrast is mostly the atlas's noise, and the difference between its assay and the controls'.
    squares = (types.levels - mean) ** 2
    kept = squares / (squares + SMALL_CONTRAST**2 * squares.mean(axis=1, keepdims=True) + 1e-300)
    directions[: len(kept)] = (types.levels - mean) * kept
    variances[-N_SHIFTS:] += MIN_SHIFT**2
    error, ones = 1 / (weights.sum(axis=0) + ~usable), np.ones(len(mean))
    slopes = [kept * (3 - 2 * kept), -ones, ones, 4 * (2 * rate - 1) * follows, np.zeros(loadings.shape)]
    return Baseline(
        mean,
        error,
        rate,
        follows,
        per_read,
        per_person,
        usable / redundancy,
        np.vstack([directions, loadings]),
        np.append(variances, np.full(len(loadings), 1 / len(seen))),
        np.vstack(slopes) * error,
        types,
    )


def _average(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=0) / (weights.sum(axis=0) + 1e-300)


def _off_the_edges(mean: Floats, reads: Floats) -> tuple[Floats, Floats]:
    """Where the controls have next to no reads of one kind, similar markers say how rare those are."""
    if np.isinf(reads).any():
        return np.clip(mean, ARRAY_EDGE, 1 - ARRAY_EDGE), np.zeros(len(mean))
    minor = np.minimum(mean, 1 - mean) * reads
    few = minor < 5
    prior_reads = max((reads[few].sum() + 2) / (minor[few].sum() + 1), 2)
    trust = minor**2 / (minor**2 + 4**2)
    rate = trust * np.minimum(mean, 1 - mean) + (1 - trust) * (minor + 1) / (reads + prior_reads)
    return np.where(mean < 0.5, rate, 1 - rate), trust + (1 - trust) * reads / (reads + prior_reads)


def _scatter(squares: Floats, seen: Floats, inverse: Floats, binomial: Floats, spent: int) -> tuple[Floats, Floats]:
    """Each marker's `per_read` and `per_person`: a line through all markers' `squares`, times its own shrunk ratio."""
    counts = seen.sum(axis=0)
    squares = squares * (counts / np.maximum(counts - spent, 1))
    per_read, per_person = 1.0, max(float(np.median(_average(squares, seen))), MIN_VARIANCE)
    for _ in range(2):
        expected = per_read * inverse + per_person
        # A square says less about its variance where the counts are small.
        worth = seen / (1 + (per_read * inverse) ** 2 / (2 * binomial * expected))
        weights = worth / expected**2
        total = weights.sum() + 1e-300
        centre, level = np.vdot(weights, inverse) / total, np.vdot(weights, squares) / total
        weights *= inverse - centre
        # Where all depths are alike the slope is unknown, and the binomial's stands in.
        prior = (centre**2 * total) * 1e-3 + 1e-300
        rise = (np.vdot(weights, squares) + prior) / (np.vdot(weights, inverse) + prior)
        per_read = max(float(np.minimum(rise, level / (centre + 1e-300))), 1.0)
        per_person = max(level - per_read * centre, MIN_VARIANCE)
    ratio = ((worth * squares / (per_read * inverse + per_person)).sum(axis=0) + PRIOR_CONTROLS) / (
        worth.sum(axis=0) + PRIOR_CONTROLS
    )
    return per_read * ratio, per_person * ratio


def _factor_scores(residuals: Floats, weights: Floats, directions: Floats, metric: Floats) -> Floats:
    """Orthonormal columns: the patterns among the controls, beyond the directions, that stand out from noise."""
    weighted = directions * metric
    effects = np.linalg.lstsq(weighted @ directions.T, weighted @ residuals.T, rcond=1e-10)[0].T
    rest = (residuals - effects @ directions) * np.sqrt(weights)
    rest = np.clip(rest / (rest.std(axis=1, keepdims=True) + 1e-300), -3, 3)
    n_controls, n_markers = len(rest), max(int(np.count_nonzero(metric)) - len(directions), 1)
    values, vectors = np.linalg.eigh(rest @ rest.T)
    edge = values[1:].mean() * (1 + np.sqrt(n_controls / n_markers)) ** 2  # Marchenko and Pastur's
    count = min(int((values > 1.1 * edge).sum()), MAX_FACTORS, n_controls // CONTROLS_PER_FACTOR)
    return vectors[:, ::-1][:, :count]


def _effect_variances(residuals: Floats, directions: Floats, metric: Floats, spent: int) -> tuple[Floats, Floats]:
    """The most likely variance along each direction, by MacKay's updates, and each control's effects."""
    weighted = directions * metric
    gram, linear = weighted @ directions.T, weighted @ residuals.T
    variances = np.full(len(gram), 1e-3)
    for _ in range(12):
        inverse = np.linalg.inv(np.eye(len(gram)) + gram * variances)
        scores = inverse @ linear
        effects = scores.T * variances
        expected = (len(residuals) - spent) * (inverse * gram.T).sum(axis=1)
        variances = np.minimum(variances * (scores**2).sum(axis=1) / (expected + 1e-300), 1)
    # A variance well below the noise cannot be seen, which does not show that it is nil.
    return variances + 0.5 / (np.diag(gram) + 1), effects
