"""Each sample's excess of each cell type over healthy controls. docs/controls.md gives the model.

    sample = controls' mean + sum over types of excess * (type's levels - controls' mean) + healthy variation

Types are tested one at a time. The most evident change is then set free and the others are tested again, so that it
is not also found in its relatives, nor as a fall of the types that it dilutes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.estimators.adaptive_intervals import Z_POWER
from workflow_lib.estimators.controls_baseline import LOW_SHIFT, N_SHIFTS, Baseline, Measured
from workflow_lib.estimators.controls_fit import EVIDENT, FREE, Equations, Fit, Flags, estimators, fit_samples
from workflow_lib.estimators.controls_null import Null
from workflow_lib.estimators.controls_panel import BULK, Panel, gather, measured, scatter_limit, take
from workflow_lib.estimators.simplex import one_thread
from workflow_lib.tables import Floats

FALSE_UNLIKE = 0.01  # of healthy samples, by each of the two signs
MAX_STEPS = 12
NEEDED = 2.0  # standard errors by which a type must improve on the others
RESEMBLANCE = 0.1  # the part of a type's evidence that its donor may give to a relative
SMALL, MAX_DOUBT = 6.0, 0.5  # a small excess, in standard errors; and the further part that it may give
MIN_SHIFTS = (0.015, 0.015, 0.04)  # of high, low and middle levels; a smaller one is allowed for without a word
TOO_FEW_READS = 0.025  # a standard error from counting alone, which would hide a tenth of the sample
MAX_LIMIT = 1 / 3  # a test that could miss this much of the sample cannot call it normal
DISTINCT = 0.2  # the part of a type's evidence that must differ from poor conversion, for the two to be weighed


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
    insensitive: Flags  # not called, but even a large rise might not have been
    unconverted: Flags  # called raised, but poor conversion explains as much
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


@dataclass(eq=False)
class _Search:
    """One sample's way to the types that changed."""

    changed: Flags  # (n_types,)
    dropped: Flags
    start: Floats  # each type's latest excess
    # The chances of so high and so low an excess, and the detection limit. A changed type keeps those with which it
    # entered, when the variances were still those of its absence.
    tests: Floats
    latest: int = -1  # the type that entered last
    runners_up: Flags | None = None  # the types that might have entered then
    tests_then: Floats | None = None

    def step(self, z: Floats, evident: Flags, alone: Callable[[int], tuple[Floats, Floats]]) -> bool:
        """Make one change to the free types, if any is called for. `alone` is `_in_place_of` for this sample."""
        if self.runners_up is not None and self.tests_then is not None and self.runners_up.any():
            # A large excess is first seen at the few most telling markers. With all of them, a relative may fit better.
            values, errors = (rows[0] for rows in alone(self.latest))
            merit = _merit(values / errors)
            if (merit * self.runners_up).max() > merit[self.latest] + NEEDED**2:
                self.changed[self.latest], self.latest = False, int((merit * self.runners_up).argmax())
                self.changed[self.latest], self.runners_up[self.latest] = True, False
                self.tests[:, self.latest], self.start[self.latest] = (
                    self.tests_then[:, self.latest],
                    values[self.latest],
                )
                return True
        self.runners_up = None
        if self.changed.sum() > 1 and (strength := np.where(self.changed, abs(z), np.inf)).min() < NEEDED:
            self.changed[strength.argmin()], self.dropped[strength.argmin()] = False, True
            return True
        if (candidates := evident & ~self.changed & ~self.dropped).any():
            self.latest = int((_merit(z) * candidates).argmax())
            self.changed[self.latest], candidates[self.latest] = True, False
            self.runners_up, self.tests_then = candidates, self.tests.copy()
            return True
        return False


def _merit(z: Floats) -> Floats:
    """A rise of one type can pass for a fall of another, and rises are what tissues do."""
    return z**2 * np.where(z > 0, 1, 0.8)


def _compare(samples: Measured, panel: Panel, baseline: Baseline, without: np.ndarray | None) -> Comparison:
    n_types, n_columns = panel.sums.shape[1], len(panel.levels)
    changed, dropped = np.zeros((2, len(samples), n_types), bool)
    start, tests = np.zeros(changed.shape), np.zeros((len(samples), 3, n_columns))
    searches = [_Search(*views) for views in zip(changed, dropped, start, tests, strict=True)]
    found, parts, rows = [], [], np.arange(len(samples))
    for step in range(MAX_STEPS + 1):
        free = changed[rows]
        fit, equations = fit_samples(samples[rows], baseline, panel.sums, free, start[rows])
        null = panel.calibration.null(fit, None if without is None else without[rows])
        excess = fit.excess - panel.calibration.centre
        above, below = null.above(excess), np.where(_can_fall(excess, panel), null.below(excess), 1)
        now = np.stack([above, below, null.detection_limit(panel.levels)], axis=1)
        tests[rows] = np.where(np.pad(free, ((0, 0), (0, n_columns - n_types)))[:, None], tests[rows], now)
        start[rows], z = excess[:, :n_types], (excess / null.width)[:, :n_types]
        evident = (np.minimum(above, below) < panel.levels)[:, :n_types]
        done = np.ones(len(rows), bool)
        for n in np.flatnonzero((evident | free).any(axis=1)) if step < MAX_STEPS else ():
            alone = partial(_in_place_of, fit.variance[n], null.width[n], take(equations, int(n)), panel, baseline)
            done[n] = not searches[rows[n]].step(z[n], evident[n], alone)
        if done.any():
            state = take(fit, done), take(equations, done), take(null, done)
            found.append(_conclude(*state, free[done], tests[rows[done]], panel, baseline))
            parts.append(rows[done])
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
    (above, below, limit), excess = tests.swapaxes(0, 1), fit.excess - panel.calibration.centre
    call = (above < panel.levels).astype(np.int8) - (below < panel.levels)
    call[:, :n_types] *= changed
    instead_of, width = np.full(excess.shape, -1), null.width.copy()
    for row, kind in zip(*np.nonzero(changed), strict=True):
        values, errors = _in_place_of(fit.variance[row], null.width[row], take(equations, row), panel, baseline, kind)
        leak = (null.width[row, :n_types] / errors[1 + kind]) ** 2
        rivals = _rivals(values / errors, kind, leak, fit.spread[row, :n_types]) & ~changed[row]
        for other in np.flatnonzero(rivals):
            instead_of[row, other], excess[row, other], width[row, other] = kind, values[0, other], errors[0, other]
    null = replace(null, width=width)
    p = np.where(instead_of >= 0, null.above(excess), above)
    # No number of reads shows more of what the controls consist of.
    few = (fit.counting * (1 - np.minimum(panel.calibration.shares, 1)) ** 2 > TOO_FEW_READS**2) & (call == 0)
    shifts = np.where(
        baseline.has_levels * abs(excess[:, n_columns:]) > MIN_SHIFTS, np.minimum(above, below)[:, n_columns:], 1
    )
    unconverted = np.zeros(excess.shape, bool)
    for row, column in zip(*np.nonzero((call[:, :n_columns] > 0) & baseline.has_levels[LOW_SHIFT]), strict=True):
        unconverted[row, column] = _like_poor_conversion(take(equations, row), panel, baseline, column)
    # The bulk of healthy blood has a wide normal range, so there only a limit that cannot be reached is too high.
    room = 1 - (excess[:, :n_types] * (call[:, :n_types] > 0)).sum(axis=1, keepdims=True)
    insensitive = limit >= np.minimum(room, np.where(panel.calibration.shares > BULK, 1, MAX_LIMIT))
    doubts = instead_of, few, insensitive & (call == 0), unconverted
    figures = *np.clip([excess, *null.interval(excess)], -1, 1), p, limit, call, *doubts
    scatter = fit.scatter / np.median(panel.held_out.scatter)
    scattered = fit.unexplained > scatter_limit(panel.held_out, fit, FALSE_UNLIKE)
    shifted = shifts.min(axis=1) < FALSE_UNLIKE / (2 * N_SHIFTS)
    fields: list[Any] = [*(values[:, :n_columns] for values in figures), scatter, scattered, shifted]
    return Comparison(*fields)


def _like_poor_conversion(equations: Equations, panel: Panel, baseline: Baseline, column: int) -> bool:
    """Whether a rise of all low levels explains about as much as this column's rise, and leaves no need for it."""
    n_columns, n_types = panel.sums.shape
    prior, shift = np.tile(equations.prior, (2, 1)), n_types + LOW_SHIFT
    prior[:, :n_types] = np.where(panel.sums[column] > 0, baseline.variances[:n_types], prior[:, :n_types])
    prior[:, shift] = baseline.variances[shift], FREE
    estimator, variance = estimators(equations.gram[None], prior, panel.sums)
    z = (estimator @ equations.linear - panel.calibration.centre) / np.sqrt(variance)
    (alone, beside), of_shift = z[:, column], z[0, n_columns + LOW_SHIFT]
    distinct = variance[0, column] > DISTINCT * variance[1, column]
    return bool(distinct and beside < EVIDENT and of_shift > NEEDED and alone**2 < of_shift**2 + NEEDED**2)


def _rivals(z: Floats, kind: int, leak: Floats, spread: Floats) -> Flags:
    """The types that explain nearly as much as `kind` does, or most of that and leave no clear need for it."""
    evidence, own = z[0] ** 2, z[0, kind] ** 2
    # A small excess shows at few markers, where a donor of a variable type may well look like a relative.
    doubt = np.minimum(2 * spread * spread[kind], MAX_DOUBT) * min(own, SMALL**2)
    needless = z[1:, kind] ** 2 < NEEDED**2 * leak + RESEMBLANCE * own + doubt
    comparable = (evidence > 0.85 * own + NEEDED**2) | (needless & (evidence > 0.6 * own - NEEDED**2 - doubt / 2))
    return comparable & (z[0] * np.sign(z[0, kind]) > Z_POWER)


def _in_place_of(
    variance: Floats, width: Floats, equations: Equations, panel: Panel, baseline: Baseline, kind: int
) -> tuple[Floats, Floats]:
    """One sample's excesses and their errors: row 0 if `kind` is not free, and row 1 + k if type k is free instead."""
    n_types = panel.sums.shape[1]
    prior = np.where(np.arange(len(equations.prior)) == kind, baseline.variances, equations.prior)
    prior = prior + FREE * np.eye(n_types + 1, len(prior), -1)
    estimator, variances = estimators(equations.gram[None], prior, panel.sums[:n_types])
    # What the calibration added to the fit's variance stays; what it took off is taken in proportion.
    fitted = variance[:n_types]
    ratio = width[:n_types] ** 2 / fitted
    variances = variances[:, :n_types] * np.minimum(ratio, 1) + fitted * np.maximum(ratio - 1, 0)
    return estimator[:, :n_types] @ equations.linear - panel.calibration.centre[:n_types], np.sqrt(variances)
