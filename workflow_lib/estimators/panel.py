"""The order in which to put markers on a targeted panel.

A sample's levels are linear in its proportions, as in adaptive_fit.py. Counting and each donor's own deviations add
noise at each marker, and some deviations are shared by many markers. That gives the covariance of the estimated
proportions for any set of markers. Each step takes the marker that lowers their variance most for the bases it adds
(greedy A-optimal design), summed over several mixtures, since the noise depends on what a sample holds.
"""

import numpy as np
from numpy.typing import NDArray

from workflow_lib.atlas.footprint import Footprint
from workflow_lib.estimators.adaptive_donors import EDGE, WHOLE_SAMPLE, Donors
from workflow_lib.estimators.adaptive_fit import ASSAY
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats

PRIOR_SHARE = 0.15  # the standard deviation of a proportion before any marker is measured
SHARED = 0.5  # of the deviations that markers share; in full, they draw in weak markers just to measure them
MAX_STEPS = 3000  # by then each further marker adds next to nothing


@one_thread
def order_markers(
    donors: Donors, mixtures: Floats, reads: Floats, importance: Floats, own: Footprint, panel: Footprint, bases: float
) -> NDArray[np.intp]:
    """Markers, most useful first, until they take up `bases`.

    `mixtures` is (n_mixtures, n_types), `reads` is each marker's expected depth, and `importance` weighs each type's
    variance. `own` has the markers' regions, and `panel` the same with their padding.
    """
    design = np.vstack([donors.levels - donors.background, np.ones(len(reads)), donors.directions])
    weights = np.pad(importance, (0, len(design) - len(importance)))
    noise, covariance = _before_any_marker(donors, mixtures, reads)
    # For each mixture and marker: the variance of its predicted level, and how much of that is about the proportions.
    spread, relevant = np.empty((2, *noise.shape))
    for row, prior in enumerate(covariance):
        effects = prior @ design
        spread[row], relevant[row] = (design * effects).sum(axis=0), weights @ effects**2
    own.clear()
    panel.clear()
    widths, order = own.added_bases(), list[int]()
    # Overlapping markers share their reads, so a marker is worth only its bases that are not yet measured.
    while panel.bases < bases and len(order) < MAX_STEPS and (new := own.added_bases() / widths).any():
        precision = new / (noise + new * spread)
        worth = np.einsum("sm,sm->m", relevant, precision) / np.maximum(panel.added_bases(), 1)
        best = int(np.where(new > 0, worth, -np.inf).argmax())
        step = covariance @ design[:, best] * np.sqrt(precision[:, best, None])
        along, across = np.split(np.vstack([step, np.vecdot(covariance, (weights * step)[:, None])]) @ design, 2)
        covariance -= step[:, :, None] * step[:, None]
        relevant -= along * (2 * across - along * (step**2 @ weights)[:, None])
        spread -= along**2
        order.append(best)
        own.take(best)
        panel.take(best)
    return np.array(order, np.intp)


def _before_any_marker(donors: Donors, mixtures: Floats, reads: Floats) -> tuple[Floats, Floats]:
    """For each mixture, each marker's own variance, and the covariance of the proportions and the shared deviations."""
    n_types, expected = donors.n_types, mixtures @ donors.levels
    between = mixtures**2 @ donors.variance
    noise = np.maximum(expected * (1 - expected), EDGE) / reads + mixtures**2 @ donors.sampling + between
    deviation = np.sqrt(between.mean(axis=1, keepdims=True))
    shared = SHARED * np.where(donors.owners == WHOLE_SAMPLE, deviation, mixtures[:, donors.owners])
    sizes = np.hstack([np.zeros(mixtures.shape), ASSAY * deviation, shared])
    covariance = sizes[:, :, None] ** 2 * np.eye(sizes.shape[1])
    covariance[:, :n_types, :n_types] = PRIOR_SHARE**2 * (np.eye(n_types) - 1 / n_types)  # they sum to 1
    return noise, covariance
