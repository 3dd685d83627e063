"""What an atlas says about each cell type, and about how a new donor of that type will differ from it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from workflow_lib.estimators.adaptive_shallow import calibrated
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Floats

ENOUGH_READS = 25  # at which a replicate's sampling error is about the size of its donor's own deviation
EDGE = 0.02  # added to level x (1 - level), since levels of 0 and 1 vary too
SHAPE_POWER = 1.5  # donors' variance grows as this power of level x (1 - level)
DISPERSION = 0.05  # its factor where no type has two donors; only a start, which each sample rescales
PRIOR_DONORS = 4  # the weight, in donors, of that smooth variance against a marker's own
GAP_VARIANCE = 0.25  # the most that an unknown level can have

# The sizes of deviations that many markers share, as multiples of a donor's deviation at one marker.
WEAK_MARKERS = 3.5  # a type's contrasts, for each factor of e by which they fall short of its strongest
MIDDLE_LEVELS = 1.0  # a type's levels near a half
ALIKE_MARKERS = 0.55  # markers that separate the types in the same way

# How far the unknown stands out at markers where the atlas's types all agree.
UNOWNED_MEAN, UNOWNED_SPREAD = 0.15, 0.4

COMPONENTS = 10  # principal components kept of each type's donors, and of alike markers
LANDMARKS = 200  # markers from which the latter are computed
BLEND = 0.05  # the distance from the nearest mixture, over that from the types; real atlases have 0.16 or more
WHOLE_SAMPLE = -1


@dataclass(frozen=True, eq=False)
class Donors:
    """Rows are the cell types, then the unknown if there is one."""

    n_types: int
    background: Floats  # (n_markers,), the median type's level
    levels: Floats  # (n_rows, n_markers); at a gap, what the other types predict
    variance: Floats  # (n_rows, n_markers), of a new donor about that level
    sampling: Floats  # (n_rows, n_markers), the variance that the atlas's own depth and gaps add
    ownership: Floats  # (n_rows, n_markers), how far each marker is each type's own; columns sum to 1 or 0
    directions: Floats  # (n_directions, n_markers), deviations that markers share, each one standard deviation long
    owners: NDArray[np.intp]  # (n_directions,), the type whose donors deviate so, or WHOLE_SAMPLE
    replicated: bool  # whether any type has two donors

    def take_markers(self, index: NDArray[np.intp]) -> "Donors":
        by_marker = ("background", "levels", "variance", "sampling", "ownership", "directions")
        return replace(self, **{name: getattr(self, name)[..., index] for name in by_marker})


def learn_donors(levels: Floats, depth: Floats, type_index: NDArray[np.intp], *, unknown: bool) -> Donors:
    """`levels` and `depth` are (n_donors, n_markers); depth is 0 where missing and infinite for arrays.

    Every marker must be measured in some donor.
    """
    member = (type_index == np.arange(type_index.max() + 1)[:, None]).astype(float)
    measured, counts = depth > 0, member.sum(axis=1)
    # Donors count equally once they are deep enough: pooling reads would let the deepest stand for its type.
    weights = measured / (1 + ENOUGH_READS / np.where(measured, depth, 1))
    known = member @ weights > 0
    means = member @ (weights * np.nan_to_num(levels)) / np.where(known, member @ weights, np.nan)
    background = np.median(means, axis=0) if known.all() else np.nanmedian(means, axis=0)
    means = _fill_gaps(np.where(known, means, background), known)
    deviations = np.where(measured, levels - means[type_index], 0)
    reads = np.array([depth[row > 0].sum(axis=0) for row in member])
    corrected = calibrated(means, reads)
    means, background = corrected, background + np.median(corrected, axis=0) - np.median(means, axis=0)
    contrast, binomial = means - background, np.maximum(means * (1 - means), 0)

    shape = (binomial + EDGE) ** SHAPE_POWER
    variance = _donor_variance(shape, member @ deviations**2, np.maximum(member @ measured - 1, 0))
    variance *= 1 + 1 / counts[:, None]
    sampling = np.where(known, (binomial + EDGE) / (reads + 1), GAP_VARIANCE)
    ownership = (contrast**2) ** 2
    ownership /= np.maximum(ownership.sum(axis=0), 1e-30)

    typical = variance.mean(axis=0)
    blocks = [_alike_markers(means) * np.sqrt(typical / typical.mean())]
    for k, deviation in enumerate(np.sqrt(variance.mean(axis=1))):
        fixed = deviation * np.array([_weak_markers(contrast[k]), MIDDLE_LEVELS * 4 * binomial[k]])
        blocks.append(np.vstack([fixed, _components(deviations[type_index == k], typical)]))
    if unknown and not _is_blend(background, means):
        unowned = _unowned_markers(contrast, background)
        means, variance = np.vstack([means, background + UNOWNED_MEAN * unowned]), np.vstack([variance, typical])
        blocks.append(UNOWNED_SPREAD * unowned[None])
        sampling, ownership = (np.pad(rows, ((0, 1), (0, 0))) for rows in (sampling, ownership))
    owners = np.repeat([WHOLE_SAMPLE, *range(len(means))], [len(rows) for rows in blocks])
    return Donors(
        len(member), background, means, variance, sampling, ownership, np.vstack(blocks), owners, bool(counts.max() > 1)
    )


def _is_blend(levels: Floats, means: Floats) -> bool:
    """Whether a mixture of the types has these levels, as it always does for the median of two.

    An unknown with them would take an arbitrary share of any sample.
    """
    shares = solve_quadratic((means @ means.T + 1e-6 * np.eye(len(means)))[None], (means @ levels)[None])[0]
    return bool(np.mean((shares @ means - levels) ** 2) < BLEND**2 * np.mean((means - levels) ** 2))


def _fill_gaps(means: Floats, known: NDArray[np.bool_]) -> Floats:
    """Predict each type's gaps by ridge regression on the other types.

    Any one level for all gaps would be wrong in the same way at many markers, and favour a relative that has none.
    """
    filled, products = means.copy(), means @ means.T
    for k in np.flatnonzero(~known.all(axis=1)):
        gaps, others = ~known[k], np.arange(len(means)) != k
        gram = products - means[:, gaps] @ means[:, gaps].T
        # Levels are measured from the other types' mean, which stands in where little is known.
        gram -= gram[others].mean(axis=0)
        gram -= gram[:, others].mean(axis=1, keepdims=True)
        slopes = np.linalg.solve(gram[others][:, others] + np.eye(others.sum()), gram[others, k])
        filled[k, gaps] = np.clip((slopes + (1 - slopes.sum()) / others.sum()) @ means[others][:, gaps], 0, 1)
    return filled


def _donor_variance(shape: Floats, squares: Floats, freedom: Floats) -> Floats:
    """Each type's variance at each marker, shrunk towards shape x a factor for the type x one for the marker."""
    expected = freedom * shape
    overall = max(squares.sum() / expected.sum(), 1e-8) if freedom.any() else DISPERSION
    half_a_donor = shape.sum(axis=1).mean() / 2
    smooth = shape * ((squares.sum(axis=1) + half_a_donor * overall) / (expected.sum(axis=1) + half_a_donor))[:, None]
    smooth *= ((squares / smooth).sum(axis=0) + PRIOR_DONORS) / (freedom.sum(axis=0) + PRIOR_DONORS)
    return (squares + PRIOR_DONORS * smooth) / (freedom + PRIOR_DONORS)


def _components(deviations: Floats, variance: Floats) -> Floats:
    """The principal components of one type's donors, as long as a new donor's standard deviation along each."""
    n = len(deviations)
    axes = np.linalg.eigh(deviations / variance @ deviations.T).eigenvectors[:, ::-1][:, : min(n - 1, COMPONENTS)]
    return axes.T @ deviations * np.sqrt((1 + 1 / n) / max(n - 1, 1))


def _weak_markers(contrast: Floats) -> Floats:
    """A type's strongest markers mark its identity. Weaker ones follow the donor's age and mix of subtypes."""
    size = abs(contrast) + 1e-9
    return WEAK_MARKERS * contrast * np.log(size.max() / size)


def _alike_markers(means: Floats) -> Floats:
    """Components of a correlation between markers: the cube of the correlation between their levels across types."""
    profiles = means - means.mean(axis=0)
    profiles /= np.sqrt((profiles**2).sum(axis=0) + 1e-9)
    # Sorting makes the choice independent of the markers' order in the file.
    order = np.lexsort([*means.round(9), abs(profiles).round(9).argmax(axis=0)])
    landmarks = profiles[:, order[np.linspace(0, len(order) - 1, min(LANDMARKS, len(order))).astype(int)]]

    def correlation(others: Floats) -> Floats:
        cosines = landmarks.T @ others
        return cosines * cosines * cosines

    values, vectors = np.linalg.eigh(correlation(landmarks))
    axes = (vectors / np.sqrt(np.maximum(values, 1e-6)))[:, -COMPONENTS:]
    return ALIKE_MARKERS * axes.T @ correlation(profiles)


def _unowned_markers(contrast: Floats, background: Floats) -> Floats:
    """A marker that singles out none of the atlas's types may have been chosen for one that it lacks."""
    largest = abs(contrast).max(axis=0) + 1e-9
    return np.exp(-((2 * largest / largest.mean()) ** 2)) * (1 - 2 * background)
