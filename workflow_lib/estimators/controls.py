"""Each sample's excess of each cell type over healthy controls. docs/controls.md gives the model.

    sample = controls' mean + sum over types of excess * (type's levels - controls' mean) + healthy variation

Types are tested one at a time. The most evident change is then set free and the others are tested again, so that it
is not also found in its relatives, nor as a fall of the types that it dilutes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.estimators.controls_baseline import N_SHIFTS, Baseline, Measured
from workflow_lib.estimators.controls_fit import FREE, Equations, Fit, Flags, estimate, fit_samples
from workflow_lib.estimators.controls_null import Null
from workflow_lib.estimators.controls_panel import FALSE_UNLIKE, Panel, gather, measured, scatter_limit
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats

FALSE_ALARMS = 0.05  # of healthy samples, over all types and groups
BULK = 0.1  # a share of the controls' DNA
TAIL, Z_INTERVAL, Z_POWER = 0.025, 1.96, 1.645
MAX_STEPS = 8
NEEDED = 2.0  # standard errors by which a type must improve on the others
RESEMBLANCE = 0.1  # the part of a type's evidence that its donor may give to a relative
MIN_SHIFT = 0.01  # in level; a smaller one is allowed for without a word
TOO_FEW_READS = 0.1  # a share that counting alone would hide
BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Comparison:
    """Arrays are (n_samples, n_types + n_groups) unless marked."""

    excess: Floats
    lower: Floats  # 95% interval
    upper: Floats
    p: Floats  # one-sided, for a rise; not corrected
    detection_limit: Floats  # the excess that would be called in 19 cases of 20
    call: NDArray[np.int8]  # 1 raised, -1 lowered, 0 neither
    instead_of: NDArray[np.intp]  # the called type whose change may be this type's, whose figures assume so; or -1
    too_few_reads: Flags
    scatter: Floats  # (n_samples,), what no cell type explains, as a variance relative to the controls'
    scattered: Flags  # (n_samples,), beyond the controls' range in that
    shifted: Flags  # (n_samples,), beyond it in all high, low or middle levels at once

    @property
    def unlike(self) -> Flags:
        return self.scattered | self.shifted


@one_thread
def compare_samples(panel: Panel, levels: ArrayLike, depth: ArrayLike | None) -> Comparison:
    """Compare each sample, on its own, with all the controls. The arguments are as those of `learn_panel`."""
    samples = measured(levels, depth, "The sample table", len(panel.baseline.mean))
    parts = blocks(len(samples), panel)
    return gather([_compare(samples[rows], panel, panel.baseline) for rows in parts], parts)


@one_thread
def compare_controls(panel: Panel) -> Comparison:
    """Compare each control with the others."""
    kept, places = panel.kept, np.flatnonzero(~panel.suspect)
    found = [_compare(kept[rows], panel, others, rows) for rows, others in panel.folds]
    parts = [places[rows] for rows, _ in panel.folds]
    if panel.suspect.any():
        found.append(_compare(panel.controls[panel.suspect], panel, panel.baseline))
        parts.append(np.flatnonzero(panel.suspect))
    return gather(found, parts)


def blocks(n_samples: int, panel: Panel) -> list[np.ndarray]:
    size = max(BLOCK_VALUES // len(panel.baseline.mean), 32)
    return np.split(np.arange(n_samples), range(size, n_samples, size))


def call_level(panel: Panel) -> Floats:
    """Each column's part of the false alarms. The bulk of a healthy sample swings from day to day, and gets less."""
    shares = panel.calibration.shares
    weights = np.where(np.isinf(shares), 0, 1 / (1 + (np.minimum(shares, 1) / BULK) ** 2))
    return 1 - (1 - FALSE_ALARMS) ** np.maximum(weights / weights.sum(), 1e-6)


def detection_limit(null: Null, fit: Fit, panel: Panel) -> Floats:
    """The excess that lies far enough above the call's threshold, given its own reads' and its donor's variance."""
    threshold, weakest = null.reach_up(call_level(panel)), -np.expm1(-Z_POWER * fit.spread)
    limit = threshold
    for _ in range(8):
        limit = threshold + np.hypot(Z_POWER * np.sqrt(null.width**2 + fit.growth * limit), weakest * limit)
    return np.minimum(limit, 1)


def interval(excess: Floats, null: Null, growth: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The donor's strength multiplies an excess, so it widens the interval without carrying it across zero."""
    up, down = null.reach_up(TAIL), null.reach_down(TAIL)
    stronger, weaker = -np.expm1(-Z_INTERVAL * spread), np.expm1(Z_INTERVAL * spread)
    reads = Z_INTERVAL**2 * growth / 2
    lower = excess - np.hypot(up, np.maximum(stronger * (excess - up), -weaker * excess).clip(0))
    upper = excess + reads + np.hypot(down, np.maximum(weaker * excess, -stronger * (excess + down)).clip(0))
    return np.minimum(lower, 1), np.minimum(upper, 1)


def _compare(samples: Measured, panel: Panel, baseline: Baseline, without: np.ndarray | None = None) -> Comparison:
    n_columns, n_types = panel.sums.shape
    level, shape = call_level(panel), (len(samples), n_columns + N_SHIFTS)
    changed, dropped = np.zeros((2, len(samples), n_types), bool)
    start = np.zeros(changed.shape)
    # A changed type keeps the test by which it entered, when the variances were still those of its absence.
    above, below, limit, reach, growth = np.zeros((5, *shape))
    ends, parts = [], []
    rows = np.arange(len(samples))
    for step in range(MAX_STEPS + 1):
        fit, equations = fit_samples(samples[rows], baseline, panel.sums, changed[rows], start[rows])
        null = panel.calibration.null(fit, fit.variance + fit.leak, None if without is None else without[rows])
        free = np.pad(changed[rows], ((0, 0), (0, shape[1] - n_types)))
        now = null.above(fit.excess), null.below(fit.excess), detection_limit(null, fit, panel)
        for kept, values in zip((above, below, limit), now, strict=True):
            kept[rows] = np.where(free, kept[rows], values)
        start[rows] = (fit.excess - null.centre)[:, :n_types]
        z = start[rows] / null.width[:, :n_types]

        possible = _can_fall(start[rows], panel)
        evident = (now[0] < level)[:, :n_types] | (possible & (now[1] < level)[:, :n_types])
        # A rise of one type can be a fall of another, and rises are what tissues do.
        merit = np.where(evident & ~changed[rows] & ~dropped[rows], z**2 * np.where(z > 0, 1, 0.8), 0)
        idle = changed[rows] & (abs(z) < NEEDED) & (changed[rows].sum(axis=1) > 1)[:, None]
        leaves = idle.any(axis=1) & (step < MAX_STEPS)
        enters = merit.any(axis=1) & ~leaves & (step < MAX_STEPS)
        done = ~(leaves | enters)
        if done.any():
            found = _conclude(fit, equations, null, changed[rows], above[rows], below[rows], limit[rows], panel, baseline)
            ends.append(Comparison(*(values[done] for values in vars(found).values())))
            parts.append(rows[done])
        weakest = np.where(idle, abs(z), np.inf).argmin(axis=1)[leaves]
        changed[rows[leaves], weakest], dropped[rows[leaves], weakest] = False, True
        changed[rows[enters], merit.argmax(axis=1)[enters]] = True
        if not len(rows := rows[~done]):
            break
    return gather(ends, parts)


def _can_fall(excess: Floats, panel: Panel) -> Flags:
    """Only what the controls have can be lost."""
    shares = panel.calibration.shares[: excess.shape[1]]
    return -excess * (1 - shares) < 2 * shares


def _conclude(
    fit: Fit, equations: Equations, null: Null, changed: Flags, above: Floats, below: Floats, limit: Floats, panel: Panel, baseline: Baseline
) -> Comparison:
    n_columns, n_types = panel.sums.shape
    level, excess = call_level(panel), fit.excess - null.centre
    call = (above < level).astype(np.int8) - (below < level)
    call[:, :n_columns] *= _can_fall(excess[:, :n_columns], panel) | (excess[:, :n_columns] > 0)
    call[:, :n_types] *= changed
    instead_of = np.full(excess.shape, -1)
    width, p = null.width.copy(), above.copy()
    for row, kind in zip(*np.nonzero(changed), strict=True):
        for other, value, ratio in _alternatives(fit, equations, null, changed[row], row, kind, panel, baseline):
            instead_of[row, other], excess[row, other] = kind, value
            width[row, other] *= ratio
    swapped = Null(null.centre, width, null.freedom, null.skew, null.grain)
    p = np.where(instead_of >= 0, swapped.above(excess + null.centre), p)

    lower, upper = interval(excess, swapped, fit.growth, fit.spread)
    held_out = panel.held_out.scatter
    shifts = np.where(abs(excess) > MIN_SHIFT, np.minimum(above, below), 1)[:, n_columns:].min(axis=1)
    values = np.minimum(excess, 1), lower, upper, p, limit, call, instead_of
    return Comparison(
        *(value[:, :n_columns] for value in values),
        ((4 * np.sqrt(fit.counting) > TOO_FEW_READS) & (call == 0))[:, :n_columns],
        fit.scatter / np.median(held_out),
        fit.scatter > scatter_limit(held_out, FALSE_UNLIKE),
        shifts < FALSE_UNLIKE / (2 * N_SHIFTS),
    )


def _alternatives(
    fit: Fit, equations: Equations, null: Null, changed: Flags, row: int, kind: int, panel: Panel, baseline: Baseline
) -> list[tuple[int, float, float]]:
    """The types that would explain the sample about as well as `kind`: each one's excess then, and relative error."""
    n_types = len(changed)
    # Row 0 has neither type free; row 1 + k has type k free in its place.
    prior = equations.prior[row] + FREE * np.eye(n_types + 1, equations.prior.shape[1], -1)
    prior[:, kind] = baseline.variances[kind]
    values, variances = estimate(equations.gram[row][None], equations.linear[row][None], prior, panel.sums[:n_types])
    values = values[:, :n_types] - null.centre[row, :n_types]
    # What the calibration added to the fit's variance stays; what it took off is taken in proportion.
    fitted = (fit.variance + fit.leak)[row, :n_types]
    ratio = null.width[row, :n_types] ** 2 / fitted
    variances = variances[:, :n_types] * np.minimum(ratio, 1) + fitted * np.maximum(ratio - 1, 0)
    z = values / np.sqrt(variances)
    replaces = z[1:, kind] ** 2 < NEEDED**2 + RESEMBLANCE * z[0, kind] ** 2
    replaces &= ~changed & (z[0] * np.sign(z[0, kind]) > Z_POWER) & (z[0] ** 2 > z[0, kind] ** 2 / 4)
    ratios = np.sqrt(variances[0]) / null.width[row, :n_types]
    return [(other, values[0, other], ratios[other]) for other in np.flatnonzero(replaces)]
