"""How well the best mixture of an atlas's types fits a sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.analysis.likeness import marker_weights
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Floats

Mask = NDArray[np.bool_]
GUESSED_SHARE = 0.02  # of the sample's DNA at a marker, whose level the atlas lacks
JUDGED_MARKERS, JUDGED_PER_TYPE = 50, 10  # at least, if the sample has them


@dataclass(frozen=True)
class Fit:
    correlation: float  # net of counting error and of chance
    error: float  # the root mean square difference in level that counting does not explain
    misfit: float  # the least that `error` can be, given chance
    offset: float  # the sample's mean level less the mixture's
    shares: Floats  # the mixture, (n_types,)


def measure_fits(levels: Floats, depth: Floats, reference: Floats) -> tuple[Fit, Fit]:
    """The fit of the calls as they are, and with methylated and unmethylated swapped.

    `levels` and `depth` (infinite for arrays) have shape (n_markers,), `reference` (n_types, n_markers).
    """
    weights = marker_weights(depth)
    weights /= weights.sum()
    weighted, both = reference * weights, np.stack([levels, 1 - levels])
    shares = solve_quadratic(weighted @ reference.T, both @ weighted.T)
    as_called, inverted = (
        _score(observed, own, reference, depth, weights) for observed, own in zip(both, shares, strict=True)
    )
    return as_called, inverted


def clear_of_gaps(levels: Floats, depth: Floats, reference: Floats, known: Mask, seen: Mask) -> Mask:
    """The `seen` markers on which the fit can be judged: at a gap, a misfit says nothing of the sample.

    `reference` has guesses where it is not `known`. Gaps in a type that the sample lacks do no harm.
    """
    if known.all():
        return seen
    fits = measure_fits(levels[seen], depth[seen], reference[:, seen])
    guessed = min(fits, key=lambda fit: fit.error).shares @ ~known
    enough = np.sort(guessed[seen])[: max(JUDGED_MARKERS, JUDGED_PER_TYPE * len(reference))][-1]
    return seen & (guessed <= max(GUESSED_SHARE, enough))


def _score(levels: Floats, shares: Floats, reference: Floats, depth: Floats, weights: Floats) -> Fit:
    def mean(values: Floats) -> float:
        return float(weights @ values)

    fitted, n_fitted = shares @ reference, np.count_nonzero(shares)
    n_markers = 1 / mean(weights)
    spare = max(n_markers - n_fitted, 1)
    residual = mean((levels - fitted) ** 2) * n_markers / spare
    residual_error = residual * (2 / n_markers) ** 0.5
    counting = mean((depth >= 2) * levels * (1 - levels) / np.maximum(depth - 1, 1))
    # A single read says nothing of its own variance, so the fitted level stands in.
    single_reads = mean((depth < 2) * fitted * (1 - fitted))
    # An error below its own standard error cannot be claimed, or noise alone would fit perfectly.
    error = max(residual - counting - single_reads, residual_error, 1e-12)

    centred, pattern = levels - mean(levels), fitted - mean(fitted)
    explained = max(mean(centred * pattern), 0) ** 2 / max(mean(pattern**2), 1e-12)
    explained = max(explained - (mean(centred**2) - explained) * n_fitted / spare, 0)
    misfit = max(residual - counting - 2 * residual_error, 0) ** 0.5
    return Fit((explained / (explained + error)) ** 0.5, error**0.5, misfit, mean(levels - fitted), shares)
