"""Levels of shallow references, corrected for their counting error (regression calibration).

Counting error makes a type look further from its relatives than it is. A fit then spreads its share over them, in the
same way at any depth of the sample, so no weighting of the markers can prevent it.
"""

import numpy as np

from workflow_lib.tables import Floats

MARKERS_PER_TYPE = 20  # with 10, the correction made mixtures of real reads worse


def calibrated(levels: Floats, reads: Floats) -> Floats:
    """The best linear prediction of the true levels from all types' counts. Both are (n_types, n_markers).

    `reads` is 0 at a gap, which must be filled already, and infinite for arrays.
    """
    n_types, n_markers = levels.shape
    telling = reads >= 2  # a single read says nothing of its own variance
    if np.isinf(reads).any() or telling.sum(axis=1).min() < MARKERS_PER_TYPE * n_types:
        return levels
    # The error's variance is taken as a factor for the type times one for the marker, so one decomposition serves all.
    known, logs = reads > 0, -np.log(np.maximum(reads, 1))
    of_type = np.mean(logs, axis=1, where=known, keepdims=True)
    of_marker = np.exp(np.mean(logs - of_type, axis=0, where=known))
    per_read = np.mean(levels * (1 - levels) * reads / np.maximum(reads - 1, 1), axis=1, where=telling, keepdims=True)
    error = np.sqrt(np.maximum(per_read, 1e-6) * np.exp(of_type) * of_marker.mean())
    of_marker /= of_marker.mean()

    scaled = (levels - levels.mean(axis=1, keepdims=True)) / error
    variances, axes = np.linalg.eigh(scaled @ scaled.T / n_markers)
    # A true variance cannot be known to be below the estimate's own error.
    true = np.maximum(variances - 1, np.sqrt(n_types / n_markers))[:, None]
    return np.clip(levels - error * (axes @ (of_marker / (true + of_marker) * (axes.T @ scaled))), 0, 1)
