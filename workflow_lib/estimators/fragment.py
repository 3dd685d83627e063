"""A mixture in which a whole fragment has one origin.

A level says how many of a cell type's CpGs are methylated, but not whether the unmethylated ones are scattered or
sit together on a few molecules. Only in the first case is an unmethylated fragment evidence of another type. So a
fragment follows one of several patterns, all with the level as their mean, and their weights are learned as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.estimators.uxm import count_classes
from workflow_lib.tables import Atlas, Floats

CORRELATIONS = (0.001, 0.1, 0.4)  # between a fragment's CpGs, in the beta-binomial patterns
STRAYS = (0.005, 0.03, 0.1)  # CpGs that differ, in the patterns where a molecule is methylated or not as a whole
CALL_ERROR = STRAYS[0]  # conversion and sequencing errors: no level is nearer than this to 0 or 1
MIN_SHARE = 0.0005  # what rounds to 0 in a UXM atlas
PRIOR_FRAGMENTS = 20.0  # how many of a marker's own fragments weigh as much as the patterns of all markers
PATTERN_STEPS = 30
_MIN_GAIN = 1e-4  # in log-likelihood
_FLOOR = 1e-12  # keeps a fragment that no type explains from deciding the fit


@dataclass(frozen=True, eq=False)
class FragmentFit:
    proportions: Floats  # (n_types,); sums to 1
    log_likelihood: float
    n_iter: int  # rounds of learning patterns
    converged: bool


def fit_fragments(
    sample: Fragments,
    atlas: Atlas | UxmAtlas,
    *,
    patterns: Floats | None = None,
    tol: float = 1e-4,
    max_iter: int = 50,
) -> FragmentFit:
    """Fit one sample, whose fragments were cut to the atlas's markers; types are in the order of `atlas.cell_types`.

    `patterns` comes from `learn_patterns`. Without it they are learned from the sample, in turn with the proportions,
    until no proportion moves by `tol`. A UXM atlas needs none, as it states how often fragments are unmethylated.
    """
    n_iter, converged = 0, True
    if isinstance(atlas, UxmAtlas):
        shares = np.nan_to_num(atlas.shares.T).clip(MIN_SHARE, 1 - MIN_SHARE)
        hits, total = count_classes(sample, atlas)
        count = np.concatenate([hits, total - hits])
        chances = np.concatenate([shares, 1 - shares])
        proportions = _maximise(chances, count)
    else:
        levels = _levels(atlas)
        sample = _at_known_markers(sample, levels)
        if not len(sample.count):
            raise InputError("No fragment has a CpG called inside a marker. Check the sample's depth and genome.")
        marker, count = sample.marker.astype(np.intp), sample.count.astype(float)
        by_pattern = np.empty((len(CORRELATIONS) + len(STRAYS), len(marker), len(levels)))
        for row, own in enumerate(levels):  # a type at a time, as the steps take several times the result's memory
            by_pattern[:, :, row] = pattern_chances(sample.called, sample.methylated, own[marker])
        chances = by_pattern.mean(axis=0) if patterns is None else _blend(by_pattern, patterns[marker])
        proportions, converged = _maximise(chances, count), patterns is not None
        while not converged and n_iter < max_iter:
            learned = _marker_patterns((by_pattern @ proportions).T, marker, count, levels.shape[1])
            chances = _blend(by_pattern, learned[marker])
            previous, proportions = proportions, _maximise(chances, count, proportions)
            n_iter, converged = n_iter + 1, bool(np.abs(proportions - previous).max() < tol)

    return FragmentFit(proportions, float(count @ np.log(chances @ proportions)), n_iter, converged)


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
    return _marker_patterns(chances, marker, count.astype(float), levels.shape[1])


def _marker_patterns(chances: Floats, marker: NDArray[np.integer], count: Floats, n_markers: int) -> Floats:
    """EM for each marker's pattern weights, shrunk towards those of all markers. `chances` is (n_rows, n_patterns)."""
    # A little of every pattern, or no marker could take up one that is rare overall.
    overall = 0.95 * _maximise(chances, count) + 0.05 / chances.shape[1]
    by_row, patterns = np.ascontiguousarray(chances.T), np.tile(overall[:, None], n_markers)
    for _ in range(PATTERN_STEPS):
        joint = by_row * patterns.take(marker, axis=1)
        joint *= count / joint.sum(axis=0)
        patterns = np.array([np.bincount(marker, row, n_markers) for row in joint]) + PRIOR_FRAGMENTS * overall[:, None]
        patterns /= patterns.sum(axis=0)
    return patterns.T


def _blend(by_pattern: Floats, patterns: Floats) -> Floats:
    """(n_patterns, n_rows, n_types) and (n_rows, n_patterns) -> each row's chance in each type."""
    return np.einsum("prt,rp->rt", by_pattern, patterns)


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


def _maximise(chances: Floats, count: Floats, start: Floats | None = None) -> Floats:
    """The mixture of the columns of `chances` that makes the counted rows most likely."""
    shares = np.full(chances.shape[1], 1 / chances.shape[1]) if start is None else start

    def log_likelihood(shares: Floats) -> float:
        return float(count @ np.log(chances @ shares))

    reached = log_likelihood(shares)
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
        if gain < _MIN_GAIN:
            break
    return shares
