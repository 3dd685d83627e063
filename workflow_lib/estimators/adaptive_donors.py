"""What an atlas says about each cell type, and about how a new donor of that type will differ from it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.tables import Floats

ENOUGH_READS = 25  # at which a replicate's sampling error is about the size of its donor's own deviation
DISPERSION = 0.01  # donors' variance over level x (1 - level) without replicates; a start that each sample rescales
EDGE = 0.01  # added to level x (1 - level), since levels of 0 and 1 vary too
PRIOR_DONORS = 4  # the weight, in replicates, of the smooth variance against a marker's own

# Standard deviations of the ways in which a donor differs at many markers at once.
ASSAY_SHIFT = 0.03  # the whole sample's high, low and middle levels
MIDDLE_SHIFT = 0.05  # one type's levels near a half
WEAK_CONTRAST = 0.25  # one type's contrasts, relatively, for each factor of e by which they fall short of its strongest
ORPHAN_SHIFT = 0.05  # the whole sample's level at markers where the atlas's types all agree

ORPHAN_CONTRAST = 0.8  # what counts as agreeing, relative to the average marker's largest contrast
UNKNOWN_AT_ORPHANS = 0.3  # how far the unknown is expected to stand out at such markers
STRONGEST = 3  # markers that define a type's strongest contrast
MAX_DIRECTIONS = 5  # principal components kept of a type's replicates

# Log odds that donors differ, before and after looking for excess variance.
# That has other causes than donors, so it never outweighs a clear absence of shared deviations.
PRIOR_LOG_ODDS, MAX_LOG_ODDS = 3.0, 18.0
MIN_VARIANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Donors:
    """Rows are the cell types, then the unknown if there is one."""

    n_types: int
    background: Floats  # (n_markers,), the median type's level
    contrast: Floats  # (n_rows, n_markers), each type's level less the background
    variance: Floats  # (n_rows, n_markers), of a new donor about that level
    sampling: Floats  # (n_rows, n_markers), the variance that the atlas's own finite depth adds
    ownership: Floats  # (n_rows, n_markers), how far each marker is each type's own; columns sum to 1 or 0
    directions: Floats  # (n_directions, n_markers), shared deviations, each of one standard deviation
    owners: NDArray[np.intp]  # (n_directions,), the type whose proportion scales each; -1 for the whole sample
    log_odds: float | None  # that replicates differ by more than counting error; None without replicates


def learn_donors(levels: Floats, depth: Floats, type_index: NDArray[np.intp], *, unknown: bool) -> Donors:
    """`levels` and `depth` are (n_replicates, n_markers); depth is 0 where missing and infinite for arrays.

    Every marker must be measured in some replicate.
    """
    member = (type_index == np.arange(type_index.max() + 1)[:, None]).astype(float)
    measured = depth > 0
    # Donors count equally once they are deep enough: pooling reads would let the deepest stand for its type.
    weights = measured / (1 + ENOUGH_READS / np.where(measured, depth, 1))
    known = member @ weights > 0
    means = member @ (weights * np.nan_to_num(levels)) / np.where(known, member @ weights, np.nan)
    background = np.nanmedian(means, axis=0)
    means = np.where(known, means, background)
    contrast = means - background
    binomial = np.maximum(means * (1 - means), 0)
    deviations = np.where(measured, levels - means[type_index], 0)

    variance = _donor_variance(binomial + EDGE, member @ deviations**2, np.maximum(member @ measured - 1, 0))
    variance *= 1 + 1 / member.sum(axis=1, keepdims=True)
    reads = np.array([depth[row > 0].sum(axis=0) for row in member])
    sampling = np.where(known, (binomial + EDGE) / (reads + 1), contrast.var(axis=0))
    ownership = contrast**4 / np.maximum((contrast**4).sum(axis=0), 1e-30)
    # A marker that singles out no type here was probably chosen for one that the atlas lacks.
    largest = abs(contrast).max(axis=0) + 1e-9
    orphans = np.exp(-((largest / largest.mean() / ORPHAN_CONTRAST) ** 2)) * (1 - 2 * background)
    assay = np.array([background, 1 - background, 4 * background * (1 - background)])
    blocks = [np.vstack([ASSAY_SHIFT * assay, ORPHAN_SHIFT * orphans])]
    blocks += [_directions(contrast[k], binomial[k], deviations[type_index == k]) for k in range(len(member))]
    directions, owners = np.vstack(blocks), np.repeat(np.arange(-1, len(member)), [len(rows) for rows in blocks])
    if unknown:
        # It varies about the background as much as the atlas's types do.
        variance = np.vstack([variance, (contrast**2 + variance).mean(axis=0)])
        contrast = np.vstack([contrast, UNKNOWN_AT_ORPHANS * orphans])
        sampling, ownership = (np.pad(rows, ((0, 1), (0, 0))) for rows in (sampling, ownership))
    log_odds = _replicates_differ(levels, depth, type_index)
    return Donors(len(member), background, contrast, variance, sampling, ownership, directions, owners, log_odds)


def log_odds_of_excess(squared: Floats, counting: Floats, binomial: Floats, seen: Floats) -> Floats:
    """For each row, the log Bayes factor that squared residuals exceed their `counting` variance as donors' would.

    `binomial` is level x (1 - level), and `seen` is 1 where there is a residual. All have one shape.
    """
    n = seen.sum(axis=1)
    weights = seen / n[:, None] / (counting + MIN_VARIANCE)
    excess = np.maximum((weights * squared).sum(axis=1) - 1, 0)
    noise, expected = 2 / n, (DISPERSION * (weights * binomial).sum(axis=1)) ** 2
    log_factor = excess**2 / noise * expected / (expected + noise) - np.log1p(expected / noise)
    return np.minimum(PRIOR_LOG_ODDS + log_factor / 2, MAX_LOG_ODDS)


def _replicates_differ(levels: Floats, depth: Floats, type_index: NDArray[np.intp]) -> float | None:
    """Compare each replicate with the next of its type."""
    order = np.argsort(type_index, kind="stable")
    same = np.diff(type_index[order]) == 0
    pairs = np.array([order[:-1][same], order[1:][same]])
    both = (depth[pairs] > 0).all(axis=0)
    if not both.any():
        return None
    (first, second), per_read = levels[pairs][:, both], (1 / depth[pairs][:, both]).sum(axis=0)
    level = np.clip((first + second) / 2, EDGE, 1 - EDGE)[None]
    binomial = level * (1 - level)
    return float(log_odds_of_excess((first - second)[None] ** 2, binomial * per_read, binomial, np.ones_like(level))[0])


def _donor_variance(shape: Floats, squares: Floats, freedom: Floats) -> Floats:
    """Each type's variance at each marker, shrunk towards shape x a factor for the type x one for the marker."""
    expected = freedom * shape
    overall = max(squares.sum() / expected.sum(), 1e-8) if freedom.any() else DISPERSION
    half_a_donor = shape.sum(axis=1).mean() / 2
    smooth = shape * ((squares.sum(axis=1) + half_a_donor * overall) / (expected.sum(axis=1) + half_a_donor))[:, None]
    smooth *= ((squares / smooth).sum(axis=0) + PRIOR_DONORS) / (freedom.sum(axis=0) + PRIOR_DONORS)
    return (squares + PRIOR_DONORS * smooth) / (freedom + PRIOR_DONORS)


def _directions(contrast: Floats, binomial: Floats, deviations: Floats) -> Floats:
    """The ways in which a donor of one type differs at many markers at once; `deviations` are its replicates'."""
    # A type's strongest markers mark its identity. Weaker ones follow the donor's age and mix of subtypes.
    size = abs(contrast) + 1e-9
    weak = contrast * np.log(np.sort(size)[-STRONGEST:].mean() / size)
    n = len(deviations)
    axes = np.linalg.eigh(deviations @ deviations.T).eigenvectors[:, ::-1][:, : min(n - 1, MAX_DIRECTIONS)]
    learned = axes.T @ deviations * np.sqrt((1 + 1 / n) / max(n - 1, 1))
    return np.vstack([WEAK_CONTRAST * weak, MIDDLE_SHIFT * 4 * binomial, learned])
