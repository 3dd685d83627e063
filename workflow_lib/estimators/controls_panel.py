"""From the controls and the atlas to all that a sample is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from workflow_lib.errors import InputError
from workflow_lib.estimators import inputs
from workflow_lib.estimators.controls_baseline import N_SHIFTS, Baseline, Measured, learn_baseline
from workflow_lib.estimators.controls_fit import Fit, Flags, fit_samples
from workflow_lib.estimators.controls_null import Calibration, calibrate
from workflow_lib.estimators.controls_terms import FALSE_ALARMS
from workflow_lib.estimators.controls_types import Types, learn_types
from workflow_lib.estimators.simplex import one_thread, solve_quadratic
from workflow_lib.tables import Floats

MIN_CONTROLS = 6
MAX_FOLDS = 20  # with more controls than this, several are left out at a time
FALSE_SUSPECT = 0.05  # the chance that a set of healthy controls loses one
MAX_SUSPECTS, SCREENINGS = 1 / 4, 3
USUAL_SWING = 0.2  # of a share that the controls have
FAR = 3.0  # standard deviations from the median, at which a control is examined
BULK = 0.1  # a share of the controls' DNA
BLOCK_VALUES = 1 << 16
MIN_UNLIKE = 1.5  # times the controls' scatter
OTHER_DEPTH = 0.25  # the error of log(scatter) for each unit of log(depth) away from the controls'


@dataclass(frozen=True, eq=False)
class Panel:
    suspect: Flags  # (n_controls,), set aside as unlike the rest
    sums: Floats  # (n_types + n_groups, n_types)
    baseline: Baseline
    folds: list[Baseline]  # the nth lacks the nth of the controls that were kept, and every MAX_FOLDS-th after it
    calibration: Calibration
    held_out: Fit  # of the controls that were kept, each against its fold's baseline

    @cached_property
    def levels(self) -> Floats:
        """Each column's part of the false alarms. The bulk of a healthy sample swings daily, and gets less."""
        weights = 1 / (1 + (self.calibration.shares / BULK) ** 2)
        return 1 - (1 - FALSE_ALARMS) ** np.maximum(weights / weights.sum(), 1e-6)

    def batches(self, control: np.ndarray) -> Iterator[tuple[np.ndarray, Baseline, np.ndarray | None]]:
        """Rows of samples, a baseline that lacks them, and their rows in `held_out`; given those among the controls."""
        place = np.append(np.where(self.suspect, -1, np.cumsum(~self.suspect) - 1), -1)[control]
        size = max(BLOCK_VALUES // len(self.baseline.mean), 32)
        others = np.flatnonzero(place < 0)
        for first in range(0, len(others), size):
            yield others[first : first + size], self.baseline, None
        for fold, baseline in enumerate(self.folds):
            if len(rows := np.flatnonzero((place >= 0) & (place % MAX_FOLDS == fold))):
                yield rows, baseline, place[rows]


def measured(levels: ArrayLike, depth: ArrayLike | None, name: str, n_markers: int | None = None) -> Measured:
    values = inputs.as_levels(levels, name)
    if n_markers not in (None, values.shape[1]):
        raise InputError(f"{name} has {values.shape[1]} markers and the controls {n_markers}. Give them the same.")
    reads = (
        np.where(np.isnan(values), 0, np.inf) if depth is None else inputs.as_depth(depth, f"{name}'s depth", values)
    )
    return Measured(np.where(reads > 0, values, 0), reads)


@one_thread
def learn_panel(
    levels: ArrayLike,
    depth: ArrayLike | None,
    ref_levels: ArrayLike,
    ref_depth: ArrayLike | None,
    type_index: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    redundancy: ArrayLike = 1.0,
) -> Panel:
    """Learn what is healthy.

    `levels` is (n_controls, n_markers) and `ref_levels` (n_replicates, n_markers), with NaN where missing. Each has a
    depth of its shape, or None for arrays. `type_index` numbers each replicate's type from 0. `groups` is
    (n_groups, n_types), 1 where a type counts towards a sum. `redundancy` is how many markers share each one's reads.
    """
    controls = measured(levels, depth, "The control table")
    if len(controls) < MIN_CONTROLS:
        raise InputError(f"There are {len(controls)} controls, but the comparison needs at least {MIN_CONTROLS}.")
    reference = measured(ref_levels, ref_depth, "The reference table", controls.levels.shape[1])
    types = learn_types(reference.levels, reference.depth, np.asarray(type_index, np.intp))
    n_types = len(types.levels)
    sums = np.vstack([np.eye(n_types), np.reshape([] if groups is None else groups, (-1, n_types))])
    repeats = np.where((reference.depth > 0).any(axis=0), redundancy, np.inf)

    suspect = np.zeros(len(controls), bool)
    room = min(int(MAX_SUSPECTS * len(controls)), len(controls) - MIN_CONTROLS + 1)
    for _ in range(SCREENINGS):
        found = _suspects(controls[~suspect], types, repeats, room - suspect.sum())
        suspect[np.flatnonzero(~suspect)[found]] = True
        if not len(found):
            break

    kept = controls[~suspect]
    baseline = learn_baseline(kept, types, repeats)
    everyone = np.arange(len(kept))
    parts = [everyone[first::MAX_FOLDS] for first in everyone[:MAX_FOLDS]]
    folds = [(rows, learn_baseline(kept[np.delete(everyone, rows)], types, repeats)) for rows in parts]
    fits = [fit_unchanged(kept[rows], others, sums) for rows, others in folds]
    held_out = gather(fits, parts)
    calibration = calibrate(held_out.excess, held_out.variance, _shares(baseline, sums))
    return Panel(suspect, sums, baseline, [others for _, others in folds], calibration, held_out)


def fit_unchanged(samples: Measured, baseline: Baseline, sums: Floats, scatter: float | None = None) -> Fit:
    nothing = np.zeros((len(samples), sums.shape[1]))
    return fit_samples(samples, baseline, sums, nothing > 0, nothing, scatter)[0]


Rows = TypeVar("Rows")


def gather(parts: list[Rows], rows: list[np.ndarray]) -> Rows:
    """One result from several, whose arrays each hold these rows of it."""
    order = np.argsort(np.concatenate(rows))
    return type(parts[0])(*(np.concatenate([getattr(part, name) for part in parts])[order] for name in vars(parts[0])))


def take(result: Rows, rows: np.ndarray | int) -> Rows:
    return type(result)(*(values[rows] for values in vars(result).values()))


def scatter_limit(controls: Fit, samples: Fit, chance: float) -> Floats:
    """The scatter that each sample would exceed with this chance if it were healthy; or some size, if that is more."""
    logs = np.log(controls.scatter)
    spread = logs.std(ddof=1) * np.sqrt(1 + 1 / len(logs))
    # Controls of one depth hardly show how much of their scatter more reads would remove.
    depths = abs(np.median(np.log(samples.counting / np.median(controls.counting, axis=0)), axis=1))
    margin = max(-stdtrit(len(logs) + 3, chance) * spread, np.log(MIN_UNLIKE))
    return np.exp(logs.mean() + np.hypot(margin, OTHER_DEPTH * depths))


def _shares(baseline: Baseline, sums: Floats) -> Floats:
    """Roughly what the controls have of each column."""
    contrast = baseline.directions[: sums.shape[1]]
    gram = (contrast * baseline.weight) @ contrast.T
    return np.append(sums @ solve_quadratic(gram, np.zeros((1, len(gram))))[0], np.full(N_SHIFTS, np.inf))


def _suspects(controls: Measured, types: Types, redundancy: Floats, room: int) -> np.ndarray:
    """The controls that the rest reject. Those far from the median are left out together, lest they hide each other."""
    sums = np.eye(len(types.levels))
    fit = fit_unchanged(controls, learn_baseline(controls, types, redundancy, factors=False), sums)
    values = np.column_stack([fit.excess, np.log(fit.scatter)])
    distance = np.abs(values - np.median(values, axis=0))
    noise = np.column_stack([fit.variance, np.full(len(values), 0.1**2)])
    between = np.maximum((1.4826 * np.median(distance, axis=0)) ** 2 - np.median(noise, axis=0), 0)
    worst = (distance / np.sqrt(noise + between)).max(axis=1)
    far = np.argsort(-worst)[: min(room, (worst > FAR).sum())]
    # Those that are cleared join the rest, who would otherwise seem more alike than they are.
    while len(far) and not (rejected := _rejected(controls, far, types, redundancy)).all():
        far = far[rejected]
    return far


def _rejected(controls: Measured, far: np.ndarray, types: Types, redundancy: Floats) -> Flags:
    rest, sums = np.delete(np.arange(len(controls)), far), np.eye(len(types.levels))
    baseline = learn_baseline(controls[rest], types, redundancy, factors=False)
    usual, fit = (fit_unchanged(controls[rows], baseline, sums) for rows in (rest, far))
    # The rest are part of their own baseline, and lie this much nearer to it than a stranger would.
    nearer = (len(rest) + 1) / (len(rest) - 1)
    calibration = calibrate(usual.excess * nearer**0.5, usual.variance, _shares(baseline, sums), heavy_tails=False)
    null, excess = calibration.null(fit), fit.excess - calibration.centre
    # A few people may happen to agree in the make-up of their blood, which is no reason to suspect the next.
    swing = USUAL_SWING * np.nan_to_num(calibration.shares, posinf=0)
    null = replace(null, width=np.hypot(null.width, swing))
    chance = FALSE_SUSPECT / len(controls)
    extreme = np.minimum(null.above(excess), 4 * null.below(excess)).min(axis=1) < chance / excess.shape[1]
    return extreme | (fit.scatter > nearer**2 * scatter_limit(usual, fit, chance / 2))
