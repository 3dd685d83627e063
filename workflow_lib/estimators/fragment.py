"""A mixture in which a whole fragment has one origin.

A level says how many of a cell type's CpGs are methylated, but not whether the unmethylated ones are scattered or
sit together on a few molecules. Only in the first case is an unmethylated fragment evidence of another type. So a
fragment follows one of several patterns, all with the level as their mean, and their weights are learned as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from workflow_lib.errors import InputError
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.estimators.uxm import count_classes
from workflow_lib.formats.fragments import Fragments
from workflow_lib.formats.uxm_atlas import UxmAtlas
from workflow_lib.tables import Atlas, Floats

CORRELATIONS = (0.001, 0.1, 0.4)  # between a fragment's CpGs, in the beta-binomial patterns
STRAYS = (0.005, 0.03, 0.1)  # CpGs that differ, in the patterns where a molecule is methylated or not as a whole
CALL_ERROR = STRAYS[0]  # conversion and sequencing errors: no level is nearer than this to 0 or 1
MIN_SHARE = 0.0005  # what rounds to 0 in a UXM atlas
PRIOR_FRAGMENTS = 20.0  # how many of a marker's own fragments weigh as much as the patterns of all markers
_FLOOR = 1e-12  # keeps a fragment that no type explains from deciding the fit


@dataclass(frozen=True, eq=False)
class FragmentFit:
    proportions: Floats  # (n_types,), or a row for each row of `weights`; sums to 1
    log_likelihood: float  # of the fit without weights
    n_iter: int
    converged: bool


def fit_fragments(
    sample: Fragments,
    atlas: Atlas | UxmAtlas,
    *,
    patterns: Floats | None = None,
    weights: ArrayLike | None = None,
    tol: float = 1e-4,
    max_iter: int = 200,
) -> FragmentFit:
    """Fit one sample, whose fragments were cut to the atlas's markers; types are in the order of `atlas.cell_types`.

    `patterns` comes from `learn_patterns`. Without it, one set of pattern weights for all markers is learned from the
    sample. A UXM atlas needs neither, as it states how often each type's fragments are unmethylated.
    `weights` says how many times each marker counts: (n_markers,), or (n_fits, n_markers) to resample markers.
    Stops once a round gains less than `tol` in log-likelihood.
    """
    if isinstance(atlas, UxmAtlas):
        shares = np.nan_to_num(atlas.shares.T).clip(MIN_SHARE, 1 - MIN_SHARE)
        hits, total = count_classes(sample, atlas)
        marker, count = np.tile(np.arange(len(total)), 2), np.concatenate([hits, total - hits])
        chances = np.concatenate([shares, 1 - shares])[None]
    else:
        levels = _levels(atlas)
        sample = _at_known_markers(sample, levels)
        if not len(sample.count):
            raise InputError("No fragment has a CpG called inside a marker. Check the sample's depth and genome.")
        marker, count = sample.marker.astype(np.intp), sample.count.astype(float)
        chances = pattern_chances(sample.called[:, None], sample.methylated[:, None], levels.T[marker])
        if patterns is not None:
            chances = np.einsum("prt,rp->rt", chances, patterns[marker])[None]

    # chances[pattern, row, type]. Each round finds the best proportions for the patterns' weights, then the reverse.
    mix, proportions = (np.full(size, 1 / size) for size in (chances.shape[0], chances.shape[2]))
    likelihood, converged, n_iter = -np.inf, False, 0
    while not converged and n_iter < max_iter:
        by_type = np.tensordot(mix, chances, 1)
        proportions, _ = _maximise(by_type, count, proportions, tol)
        mix, reached = _maximise((chances @ proportions).T, count, mix, tol)
        likelihood, converged, n_iter = reached, reached - likelihood < tol, n_iter + 1

    if weights is not None:
        times = np.asarray(weights, float)
        fits = [_maximise(by_type, count * row[marker], proportions, tol)[0] for row in np.atleast_2d(times)]
        proportions = np.reshape(fits, (*times.shape[:-1], -1))
    return FragmentFit(proportions, likelihood, n_iter, converged)


def learn_patterns(references: Sequence[Fragments], labels: Sequence[str], atlas: Atlas) -> Floats:
    """Each marker's pattern weights, (n_markers, n_patterns), from the fragments of any of the atlas's types."""
    levels = _levels(atlas)
    parts = [_at_known_markers(reference, levels) for reference in references]
    chances = np.concatenate(
        [
            pattern_chances(part.called, part.methylated, levels[atlas.cell_types.index(label), part.marker]).T
            for part, label in zip(parts, labels, strict=True)
        ]
    )
    marker, count = (np.concatenate([getattr(part, name) for part in parts]) for name in ("marker", "count"))
    if not len(count):
        raise InputError("No reference has a fragment inside a marker. Check the references' genome.")
    even = np.full(chances.shape[1], 1 / chances.shape[1])
    # A little of every pattern, or no marker could take up one that is rare overall.
    overall = 0.95 * _maximise(chances, count, even, 1e-3)[0] + 0.05 * even
    patterns = np.tile(overall, (levels.shape[1], 1))
    for _ in range(30):
        joint = chances * patterns[marker]
        expected = joint * (count / joint.sum(axis=1))[:, None]
        patterns = np.column_stack([np.bincount(marker, column, len(patterns)) for column in expected.T])
        patterns += PRIOR_FRAGMENTS * overall
        patterns /= patterns.sum(axis=1, keepdims=True)
    return patterns


def pattern_chances(called: NDArray[np.integer], methylated: NDArray[np.integer], level: Floats) -> Floats:
    """The chance of so many methylated CpGs under each pattern, along a new first axis."""
    n, k = called.astype(float), methylated.astype(float)
    orders = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    chances = []
    for correlation in CORRELATIONS:
        size = 1 / correlation - 1
        a, b = size * level, size * (1 - level)
        rising = gammaln(a + k) - gammaln(a) + gammaln(b + n - k) - gammaln(b) - gammaln(size + n) + gammaln(size)
        chances.append(np.exp(orders + rising))
    for most in STRAYS:
        stray = np.minimum(most, np.minimum(level, 1 - level))
        whole = (level - stray) / (1 - 2 * stray)  # the share of methylated molecules that gives this level
        right, wrong = np.log1p(-stray), np.log(stray)
        as_methylated = np.exp(orders + k * right + (n - k) * wrong)
        as_unmethylated = np.exp(orders + k * wrong + (n - k) * right)
        chances.append(whole * as_methylated + (1 - whole) * as_unmethylated)
    return np.stack(chances) + _FLOOR


def _levels(atlas: Atlas) -> Floats:
    """(n_types, n_markers). A type without data at a marker is taken to be like most others there."""
    pooled = atlas.pooled
    levels = pooled.levels
    if pooled.depth is not None:  # 20 methylated reads of 20 do not prove a level of 1
        levels = (levels * pooled.depth + 0.5) / (pooled.depth + 1)
    typical = np.ma.median(np.ma.masked_invalid(levels), axis=0).filled(np.nan)
    return np.where(np.isnan(levels), typical, levels).clip(CALL_ERROR, 1 - CALL_ERROR)


def _at_known_markers(fragments: Fragments, levels: Floats) -> Fragments:
    known = np.isfinite(levels[0, fragments.marker])
    return Fragments.tally(fragments.marker, fragments.called, fragments.methylated, fragments.count * known)


def _maximise(chances: Floats, count: ArrayLike, start: Floats, tol: float) -> tuple[Floats, float]:
    """The mixture of the columns of `chances` that makes the counted rows most likely, and its log-likelihood."""
    count = np.asarray(count, float)
    if not count.any():
        return np.full_like(start, np.nan), np.nan

    def log_likelihood(shares: Floats) -> float:
        return float(count @ np.log(chances @ shares))

    shares, reached = start, log_likelihood(start)
    for _ in range(100):
        ratio = chances / (chances @ shares)[:, None]
        gradient = count @ ratio
        # E step: a fragment is shared out by `shares * ratio`. M step: the shares are the mean of that.
        best = shares * gradient / count.sum()
        # EM creeps towards a rare type's share; a Newton step goes straight there, and is taken where it does better.
        newton = solve_quadratic((ratio.T * count) @ ratio, 2 * gradient[None], start=shares[None])[0]
        value = log_likelihood(best)
        for step in 0.5 ** np.arange(8):
            if (trial_value := log_likelihood(trial := shares + step * (newton - shares))) > value:
                best, value = trial, trial_value
                break
        shares, reached, gain = best, value, value - reached
        if gain < tol:
            break
    return shares, reached
