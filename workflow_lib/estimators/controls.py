"""Each sample's excess of each cell type over healthy controls. docs/controls.md gives the model.

    sample = controls' mean + sum over types of excess * (type's levels - controls' mean) + healthy variation

Types are tested one at a time. The most evident change is then set free and the others are tested again, so that it
is not also found in its relatives, nor as a fall of the types that it dilutes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.estimators.controls_baseline import N_SHIFTS, Baseline, Measured
from workflow_lib.estimators.controls_fit import FREE, Equations, Fit, Flags, estimators, fit_samples
from workflow_lib.estimators.controls_null import Z_POWER, Null
from workflow_lib.estimators.controls_panel import Panel, gather, measured, scatter_limit, take
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats

FALSE_UNLIKE = 0.01  # of healthy samples, by each of the two signs
MAX_STEPS = 8
NEEDED = 2.0  # standard errors by which a type must improve on the others
RESEMBLANCE = 0.1  # the part of a type's evidence that its donor may give to a relative
MIN_SHIFTS = (0.015, 0.015, 0.04)  # of high, low and middle levels; a smaller one is allowed for without a word
TOO_FEW_READS = 0.025  # a standard error from counting alone, which would hide a tenth of the sample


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
def compare_samples(panel: Panel, levels: ArrayLike, depth: ArrayLike | None, control: ArrayLike = -1) -> Comparison:
    """Compare each sample, on its own, with the controls. `levels` and `depth` are as for `learn_panel`.

    `control` is each sample's row among the controls, or -1. A control is compared with the others.
    """
    samples = measured(levels, depth, "The sample table", len(panel.baseline.mean))
    batches = list(panel.batches(np.broadcast_to(control, len(samples))))
    found = [_compare(samples[rows], panel, baseline, without) for rows, baseline, without in batches]
    return gather(found, [rows for rows, *_ in batches])


def _compare(samples: Measured, panel: Panel, baseline: Baseline, without: np.ndarray | None) -> Comparison:
    n_columns, n_types = panel.sums.shape
    level, types = panel.levels, np.s_[:, :n_types]
    changed, dropped = np.zeros((2, len(samples), n_types), bool)
    start = np.zeros(changed.shape)
    # A changed type keeps the test by which it entered, when the variances were still those of its absence.
    tests = np.zeros((3, len(samples), n_columns + N_SHIFTS))
    found, parts, rows = [], [], np.arange(len(samples))
    for step in range(MAX_STEPS + 1):
        free = changed[rows]
        fit, equations = fit_samples(samples[rows], baseline, panel.sums, free, start[rows])
        null = panel.calibration.null(fit, None if without is None else without[rows])
        excess = fit.excess - panel.calibration.centre
        above, below = null.above(excess), np.where(_can_fall(excess, panel), null.below(excess), 1)
        now = np.stack([above, below, null.detection_limit(level)])
        tests[:, rows] = np.where(np.pad(free, ((0, 0), (0, len(level) - n_types))), tests[:, rows], now)
        start[rows], z = excess[types], (excess / null.width)[types]

        # A rise of one type can pass for a fall of another, and rises are what tissues do.
        merit = z**2 * np.where(z > 0, 1, 0.8) * (np.minimum(above, below) < level)[types] * ~(free | dropped[rows])
        idle = free & (abs(z) < NEEDED) & (free.sum(axis=1) > 1)[:, None]
        leaves = idle.any(axis=1) & (step < MAX_STEPS)
        enters = merit.any(axis=1) & ~leaves & (step < MAX_STEPS)
        if (done := ~(leaves | enters)).any():
            state = take(fit, done), take(equations, done), take(null, done)
            found.append(_conclude(*state, free[done], tests[:, rows[done]], panel, baseline))
            parts.append(rows[done])
        weakest = np.where(idle, abs(z), np.inf).argmin(axis=1)[leaves]
        changed[rows[leaves], weakest], dropped[rows[leaves], weakest] = False, True
        changed[rows[enters], merit.argmax(axis=1)[enters]] = True
        if not len(rows := rows[~done]):
            break
    return gather(found, parts)


def _can_fall(excess: Floats, panel: Panel) -> Flags:
    """Only what the controls have can be lost."""
    shares = np.minimum(panel.calibration.shares, 1)
    return -excess * (1 - shares) < 2 * shares


def _conclude(
    fit: Fit, equations: Equations, null: Null, changed: Flags, tests: Floats, panel: Panel, baseline: Baseline
) -> Comparison:
    n_columns, n_types = panel.sums.shape
    (above, below, limit), excess = tests, fit.excess - panel.calibration.centre
    call = (above < panel.levels).astype(np.int8) - (below < panel.levels)
    call[:, :n_types] *= changed
    instead_of, width = np.full(excess.shape, -1), null.width.copy()
    for row, kind in zip(*np.nonzero(changed), strict=True):
        values, errors = _in_place_of(kind, take(fit, row), take(equations, row), null.width[row], panel, baseline)
        z = values / errors
        rivals = z[1:, kind] ** 2 < NEEDED**2 + RESEMBLANCE * z[0, kind] ** 2
        rivals &= ~changed[row] & (z[0] * np.sign(z[0, kind]) > max(Z_POWER, abs(z[0, kind]) / 2))
        for other in np.flatnonzero(rivals):
            instead_of[row, other], excess[row, other], width[row, other] = kind, values[0, other], errors[0, other]
    null = replace(null, width=width)
    p = np.where(instead_of >= 0, null.above(excess), above)
    few = (fit.counting > TOO_FEW_READS**2) & (call == 0)
    shifts = np.where(abs(excess[:, n_columns:]) > MIN_SHIFTS, np.minimum(above, below)[:, n_columns:], 1)
    figures = *np.minimum([excess, *null.interval(excess)], 1), p, limit, call, instead_of, few
    scatter = fit.scatter / np.median(panel.held_out.scatter)
    scattered = fit.scatter > scatter_limit(panel.held_out.scatter, FALSE_UNLIKE)
    shifted = shifts.min(axis=1) < FALSE_UNLIKE / (2 * N_SHIFTS)
    fields: list[Any] = [*(values[:, :n_columns] for values in figures), scatter, scattered, shifted]
    return Comparison(*fields)


def _in_place_of(
    kind: int, fit: Fit, equations: Equations, width: Floats, panel: Panel, baseline: Baseline
) -> tuple[Floats, Floats]:
    """One sample's excesses and their errors: row 0 if `kind` is not free, and row 1 + k if type k is free instead."""
    n_types = panel.sums.shape[1]
    prior = equations.prior + FREE * np.eye(n_types + 1, len(equations.prior), -1)
    prior[:, kind] = baseline.variances[kind]
    estimator, variances = estimators(equations.gram[None], prior, panel.sums[:n_types])
    # What the calibration added to the fit's variance stays; what it took off is taken in proportion.
    fitted = fit.variance[:n_types]
    ratio = width[:n_types] ** 2 / fitted
    variances = variances[:, :n_types] * np.minimum(ratio, 1) + fitted * np.maximum(ratio - 1, 0)
    return estimator[:, :n_types] @ equations.linear - panel.calibration.centre[:n_types], np.sqrt(variances)
