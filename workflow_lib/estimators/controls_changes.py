"""Whether two draws from one person differ."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.estimators.adaptive_intervals import Z_INTERVAL
from workflow_lib.estimators.controls_fit import Flags, fit_samples
from workflow_lib.estimators.controls_null import MIN_SKEW, Null
from workflow_lib.estimators.controls_panel import Panel, gather, measured
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats


@dataclass(frozen=True, eq=False)
class Draws:
    """Each is (n_draws, n_types + n_groups)."""

    value: Floats
    noise: Null


@dataclass(frozen=True, eq=False)
class Change:
    change: Floats
    lower: Floats  # 95% interval
    upper: Floats
    p: Floats  # two-sided; not corrected


@one_thread
def measure_draws(panel: Panel, levels: ArrayLike, depth: ArrayLike | None, changed: Flags, start: Floats) -> Draws:
    """The excess if the `changed` types (n_draws, n_types) are free, and about `start`.

    Two draws must be measured with the same types free, or a tumour that went to two relatives would be two changes.
    """
    samples, parts, excess, nulls = measured(levels, depth, "The sample table"), [], [], []
    for rows, baseline, _ in panel.batches(np.full(len(samples), -1)):
        fit, _equations = fit_samples(samples[rows], baseline, panel.sums, changed[rows], start[rows])
        parts.append(rows)
        excess.append(fit.excess - panel.calibration.centre)
        nulls.append(panel.calibration.null(fit))
    columns = np.s_[:, : len(panel.sums)]
    return Draws(np.vstack(excess)[columns], Null(*(values[columns] for values in vars(gather(nulls, parts)).values())))


def from_intervals(value: Floats, lower: Floats, upper: Floats) -> Draws:
    """Without controls, a method's own intervals are all that is known. One end may have been cut at 0 or 1."""
    width, zero = np.maximum(np.maximum(upper - value, value - lower) / Z_INTERVAL, 1e-4), np.zeros(value.shape)
    return Draws(value, Null(width, zero + np.inf, zero + MIN_SKEW, zero, zero, zero))


def change(before: Draws, after: Draws, scales: ArrayLike = (1, 1)) -> Change:
    """The second scale times `after`, less the first times `before`. Their donor's strength is the same."""
    first, second = np.asarray(scales, float)
    difference = second * after.value - first * before.value
    width = np.maximum(np.hypot(first * before.noise.width, second * after.noise.width), 1e-12)
    freedom = np.minimum(before.noise.freedom, after.noise.freedom)
    spread = np.maximum(before.noise.spread, after.noise.spread)

    def towards(noise: Null, scale: Floats) -> Null:
        skew = np.maximum(noise.skew * (scale * noise.width / width) ** 3, MIN_SKEW)
        return Null(width, freedom, skew, scale * noise.grain, np.zeros(width.shape), spread)

    rise, fall = towards(after.noise, second), towards(before.noise, first)
    p = np.minimum(2 * np.minimum(rise.above(difference), fall.above(-difference)), 1)
    return Change(difference, rise.interval(difference)[0], -fall.interval(-difference)[0], p)
