"""EMeth: proportions from levels, robust to aberrant markers, beside a tumour of known purity and unknown levels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from workflow_lib.errors import InputError, suggest
from workflow_lib.estimators import emeth_em as em
from workflow_lib.estimators import inputs
from workflow_lib.estimators.simplex import Floats, one_thread

logger = logging.getLogger(__name__)

POWERS = {"normal": 2, "laplace": 1}
WEIGHTS = ("constant", "binomial")
PENALTIES = (0.0, 0.01, 0.1, 1.0, 10.0)  # times the number of markers: the authors' candidates, and none
TOLERANCE = 1e-4
TRIAL_SAMPLES = 50  # the authors' limits on each fit of the cross-validation
TRIAL_ITERATIONS = 10
MIN_TUMOUR_SAMPLES = 10
MIN_PURITY_SPREAD = 0.01  # standard deviation
MIN_RELATIVE_PURITY_SPREAD = 0.05  # the same, as a share of the mean
MIN_BINOMIAL_VARIANCE = 0.05
ARRAY_VARIANCE_FLOOR = 0.001


@dataclass(frozen=True, eq=False)
class EmethFit:
    proportions: Floats  # (n_samples, n_types); rows sum to 1 - purity
    tumour_levels: Floats | None  # (n_markers,); None without purity, NaN where nothing informs it
    aberrant: Floats  # (n_samples, n_markers), the chance of being aberrant; NaN where missing
    variances: tuple[float, float]  # of consistent and of aberrant markers, at the typical weight
    penalty: float
    log_likelihood: float  # without the penalty
    n_iter: int
    converged: bool


@one_thread
def fit_emeth(
    levels: ArrayLike,
    ref_levels: ArrayLike,
    *,
    purity: ArrayLike | None = None,
    tumour_levels: ArrayLike | None = None,
    errors: str = "normal",
    penalty: float | Sequence[float] | None = None,
    weights: str | ArrayLike = "constant",
    depth: ArrayLike | None = None,
    folds: int = 5,
    max_iterations: int = 200,
    tolerance: float = TOLERANCE,
    seed: int = 0,
    trusted: ArrayLike = True,
) -> EmethFit:
    """Fit `levels`, shape (n_samples, n_markers), to `ref_levels`, shape (n_types, n_markers). NaN means missing.

    `purity` is each sample's tumour fraction; the tumour's levels are learned unless given. `penalty` is the R
    package's `nu`, or candidates to cross-validate. `weights` multiply the variance; `depth` divides it.
    All that samples share is learned from those that are `trusted`, shape (n_samples,).
    """
    if errors not in POWERS:
        raise InputError(f"EMeth has no errors '{errors}'. {suggest(errors, POWERS)}")
    for candidate in () if penalty is None else np.ravel(penalty).tolist() or [np.nan]:
        inputs.require_at_least(0, penalty=candidate)
    inputs.require_at_least(0, tolerance=tolerance, seed=seed)
    inputs.require_at_least(1, max_iterations=max_iterations)
    inputs.require_at_least(2, folds=folds)

    z = inputs.as_levels(levels, "The sample table")
    nu, usable = inputs.fill_reference(inputs.as_reference(ref_levels, z.shape[1]))
    joint = np.broadcast_to(np.asarray(trusted, bool), len(z))
    eta = _purity(purity, joint, tumour_levels is not None)
    nu0 = np.zeros(z.shape[1])
    if tumour_levels is not None:
        nu0 = inputs.as_levels(tumour_levels, "tumour_levels", (1, z.shape[1]))[0]
    reads = None if depth is None else inputs.as_depth(depth, "The samples' depth", z)
    precision = _precision(z, weights, reads) * (usable & np.isfinite(nu0))
    inputs.require_markers(precision > 0)
    learn_tumour = tumour_levels is None and bool(eta.any())
    binomial = isinstance(weights, str) and weights == "binomial"

    def problem(rows: NDArray[np.bool_], nu0: Floats, learn: bool) -> tuple[em.Model, em.Parameters]:
        """The model of some samples, and a pilot fit without a penalty."""
        model = em.Model(np.nan_to_num(z[rows]), _root(precision[rows]), nu, eta[rows], learn, POWERS[errors])
        start = starting_values(model, nu0)
        if binomial:
            model = replace(model, root_precision=_root(precision[rows] / _binomial_variance(model, start)))
        floor = _variance_floor(model, start, None if reads is None else reads[rows])
        model = replace(model, floor=floor)
        start = replace(start, consistent=max(start.consistent, floor), aberrant=max(start.aberrant, 3 * floor))
        return model, em.iterate(model, start, TRIAL_ITERATIONS, TOLERANCE)[0]

    model, pilot = problem(joint, np.nan_to_num(nu0), learn_tumour)
    candidates = np.unique(np.multiply(PENALTIES, _n_markers(model)) if penalty is None else penalty)
    chosen = float(candidates[0] if len(candidates) == 1 else _cross_validate(model, pilot, candidates, folds, seed))
    model = _penalised(model, pilot, chosen)
    fit, n_iter, converged = em.iterate(model, pilot, max_iterations, tolerance)

    rho, gamma = np.empty((len(z), len(nu))), np.empty(z.shape)
    rho[joint], gamma[joint] = fit.rho, _aberrant(model, fit)
    for alone in (np.arange(len(z)) == row for row in np.flatnonzero(~joint)):
        own, pilot = problem(alone, fit.nu0, False)
        own_fit = em.iterate(_penalised(own, pilot, chosen), pilot, max_iterations, tolerance)[0]
        rho[alone], gamma[alone] = own_fit.rho, _aberrant(own, own_fit)

    if np.median(fit.pi) > 0.5:
        logger.warning("EMeth finds most markers aberrant. The reference may not suit these samples.")
    if learn_tumour:
        nu0 = np.where(model.root_precision[model.eta > 0].any(axis=0), fit.nu0, np.nan)
    consistent, aberrant = (float(s if model.power == 2 else 2 * s**2) for s in (fit.consistent, fit.aberrant))
    return EmethFit(
        proportions=rho,
        tumour_levels=nu0 if learn_tumour or tumour_levels is not None else None,
        aberrant=gamma,
        variances=(consistent, aberrant),
        penalty=chosen,
        log_likelihood=em.log_likelihood(model, fit),
        n_iter=n_iter,
        converged=converged,
    )


def starting_values(model: em.Model, nu0: Floats) -> em.Parameters:
    """Least squares, after extrapolating each marker's levels to a purity of 1.

    The start matters. The likelihood cannot tell a tumour that resembles a known type from a tumour that brings that
    type with it, so the EM stays near the balance that it is given. This one assumes that the known types' shares of
    the rest do not change with purity.
    """
    weights, eta = model.root_precision**2, model.eta
    if model.learn_tumour:
        total = np.maximum(weights.sum(axis=0), 1e-300)
        weighted = weights * model.z
        mean_eta, mean_z = eta @ weights / total, weighted.sum(axis=0) / total
        spread = eta**2 @ weights / total - mean_eta**2
        slope = (eta @ weighted / total - mean_eta * mean_z) / np.maximum(spread, MIN_PURITY_SPREAD**2 / 10)
        nu0 = np.clip(mean_z + slope * (1 - mean_eta), 0, 1)
    start = em.Parameters(np.ones((len(eta), len(model.nu))), nu0, np.full(len(eta), 0.1), 1.0, 1.0)
    start = replace(start, rho=em.update_rho(replace(model, penalty=0.0), start, weights))
    size = np.abs(em.scaled_errors(model, start)[weights > 0]).mean()
    consistent = max(size, em.SMALLEST_ERROR) ** model.power
    return replace(start, consistent=consistent, aberrant=3**model.power * consistent)


def _aberrant(model: em.Model, fit: em.Parameters) -> Floats:
    return np.where(model.root_precision > 0, em.aberrant_chance(model, fit, em.scaled_errors(model, fit)), np.nan)


def _purity(purity: ArrayLike | None, trusted: NDArray[np.bool_], tumour_given: bool) -> Floats:
    if purity is None:
        if tumour_given:
            raise InputError("Tumour levels need each sample's purity. Give it, or add the tumour to the reference.")
        return np.zeros(len(trusted))
    eta = inputs.as_matrix(purity, "purity", (1, len(trusted)))[0]
    wrong = np.flatnonzero(~((eta >= 0) & (eta <= 1)))
    if len(wrong):
        raise InputError(f"Sample {wrong[0] + 1} has a purity of {eta[wrong[0]]:g}. Give a fraction from 0 to 1.")
    n_tumours, spread = np.count_nonzero(eta[trusted]), eta[trusted].std()
    needed = max(MIN_PURITY_SPREAD, MIN_RELATIVE_PURITY_SPREAD * eta[trusted].mean())
    if eta.any() and not tumour_given and (n_tumours < MIN_TUMOUR_SAMPLES or spread < needed):
        raise inputs.TooFewTumours(
            f"EMeth cannot learn the tumour's levels from {n_tumours} sample(s) with a purity above 0, and a standard "
            f"deviation of purity of {spread:.3f}. It needs at least {MIN_TUMOUR_SAMPLES} and {needed:.3f}. "
            + ("" if trusted.all() else f"{np.sum(~trusted)} sample(s) whose verdict is fail do not count. ")
            + "Add samples of other purities, or supply the tumour's levels."
        )
    return eta


def _precision(z: Floats, weights: str | ArrayLike, reads: Floats | None) -> Floats:
    """1 / w, and zero where a level is missing."""
    precision = np.isfinite(z).astype(float) if reads is None else reads
    if isinstance(weights, str):
        if weights not in WEIGHTS:
            raise InputError(f"EMeth has no weights '{weights}'. {suggest(weights, WEIGHTS)}")
        return precision
    given = inputs.as_matrix(weights, "weights", z.shape if np.ndim(weights) > 1 else (1, z.shape[1]))
    if ((given <= 0) & (precision > 0)).any():
        raise InputError("EMeth's weights multiply the variance, so they must be above 0. NaN leaves a value out.")
    return np.divide(precision, given, out=np.zeros_like(precision), where=given > 0)


def _root(precision: Floats) -> Floats:
    return np.sqrt(precision / precision[precision > 0].mean())


def _binomial_variance(model: em.Model, start: em.Parameters) -> Floats:
    """Taken once, from the start: weights that moved with the fit would leave no fixed objective to raise."""
    levels = np.vstack([model.nu, start.nu0])
    return np.column_stack([start.rho, model.eta]) @ np.maximum(levels * (1 - levels), MIN_BINOMIAL_VARIANCE)


def _variance_floor(model: em.Model, start: em.Parameters, reads: Floats | None) -> float:
    """Levels from few reads are often exactly 0 or 1, and without a floor the consistent markers shrink to those.

    With depth it is the sampling noise of the reads. Without, it is the authors' floor, or less for precise levels.
    """
    if reads is None:
        variance = min(ARRAY_VARIANCE_FLOOR, start.consistent ** (2 / model.power) / 4)
    else:
        seen = model.root_precision > 0
        expected = np.clip(start.rho @ model.nu + np.outer(model.eta, start.nu0), 0, 1)[seen]
        variance = np.mean(expected * (1 - expected) / reads[seen] * model.root_precision[seen] ** 2)
    variance = max(variance, em.SMALLEST_ERROR**2)
    return variance if model.power == 2 else np.sqrt(variance / 2)


def _penalised(model: em.Model, pilot: em.Parameters, penalty: float) -> em.Model:
    """The R package weighs its penalty against a consistent marker's loss times the number of markers.

    Converting with the pilot's variance, and not with each iteration's, keeps the objective fixed.
    """
    return replace(model, penalty=penalty / (_n_markers(model) * model.power * pilot.consistent))


def _n_markers(model: em.Model) -> int:
    return int(model.root_precision.any(axis=0).sum())


def _cross_validate(model: em.Model, pilot: em.Parameters, candidates: Floats, folds: int, seed: int) -> float:
    """The penalty with the least squared error at held-out markers, as in the R package."""
    rng = np.random.default_rng(seed)
    markers = rng.permutation(np.flatnonzero(model.root_precision.any(axis=0)))
    losses = np.zeros(len(candidates))
    for held_out in np.array_split(markers, min(folds, len(markers))):
        samples = np.sort(rng.permutation(len(model.z))[:TRIAL_SAMPLES])
        train, first = _subset(model, pilot, samples, np.setdiff1d(markers, held_out))
        test, guess = _subset(model, pilot, samples, held_out)
        if not train.root_precision.any():
            continue
        for index, candidate in enumerate(candidates):
            trial = em.iterate(_penalised(train, pilot, candidate), first, TRIAL_ITERATIONS, TOLERANCE)[0]
            trial = replace(trial, nu0=guess.nu0)
            if model.learn_tumour:
                trial = replace(trial, nu0=em.update_nu0(test, trial, test.root_precision**2))
            losses[index] += np.square(em.scaled_errors(test, trial)).sum()
    return candidates[losses.argmin()]


def _subset(
    model: em.Model, start: em.Parameters, samples: np.ndarray, markers: np.ndarray
) -> tuple[em.Model, em.Parameters]:
    cells = np.ix_(samples, markers)
    z, root_precision = model.z[cells], model.root_precision[cells]
    return (
        replace(model, z=z, root_precision=root_precision, nu=model.nu[:, markers], eta=model.eta[samples]),
        replace(start, rho=start.rho[samples], nu0=start.nu0[markers], pi=start.pi[samples]),
    )
