"""EMeth's EM (Zhang et al. 2021, Scientific Reports 11:5717), with the paper's symbols and equation numbers.

    z[i,k] = eta[i] nu0[k] + (rho @ nu)[i,k] + e[i,k]                                       (2)

The error e is consistent or, with chance pi[i], aberrant; its variance is w[i,k] times that component's variance (1).
Each update maximises the expected penalised likelihood (3) in one block of parameters, so the objective never falls.
"""

from dataclasses import dataclass, replace

import numpy as np

from workflow_lib.estimators.simplex import Floats, solve_quadratic, weighted_gram

SMALLEST_ERROR = 1e-6
SMALLEST_CHANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Model:
    z: Floats  # (n_samples, n_markers); any finite value where missing
    root_precision: Floats  # 1 / sqrt(w), near 1; zero where missing
    nu: Floats  # (n_types, n_markers)
    eta: Floats  # (n_samples,)
    learn_tumour: bool
    power: int  # the log-density falls as |e / scale| ** power / power: 2 for normal errors, 1 for Laplace
    penalty: float = 0.0  # lambda
    floor: float = SMALLEST_ERROR**2  # of `consistent` and `aberrant`


@dataclass(frozen=True, eq=False)
class Parameters:
    rho: Floats  # (n_samples, n_types)
    nu0: Floats  # (n_markers,)
    pi: Floats  # (n_samples,)
    consistent: float  # scale ** power: the variance of normal errors, the mean size of Laplace errors
    aberrant: float


def iterate(model: Model, now: Parameters, max_iterations: int, tolerance: float) -> tuple[Parameters, int, bool]:
    """Stop, as the authors do, once no proportion moves by `tolerance`."""
    errors = scaled_errors(model, now)
    for iteration in range(1, max_iterations + 1):
        gamma = aberrant_chance(model, now, errors)
        weights = least_squares_weights(model, now, errors, gamma)
        before, now = now, replace(now, rho=update_rho(model, now, weights))
        if model.learn_tumour:
            now = replace(now, nu0=update_nu0(model, now, weights))
        errors = scaled_errors(model, now)
        now = update_mixture(model, now, errors, gamma)
        if np.abs(now.rho - before.rho).max() < tolerance:
            return now, iteration, True
    return now, max_iterations, False


def scaled_errors(model: Model, now: Parameters) -> Floats:
    """e / sqrt(w)"""
    errors = model.z - np.column_stack([now.rho, model.eta]) @ np.vstack([model.nu, now.nu0])
    errors *= model.root_precision
    return errors


def aberrant_chance(model: Model, now: Parameters, errors: Floats) -> Floats:
    """The E step: gamma."""
    odds = _log_odds_consistent(model, now, errors)
    np.exp(np.clip(odds, -50, 50, out=odds), out=odds)
    odds += 1
    return np.divide(model.root_precision > 0, odds, out=odds)


def least_squares_weights(model: Model, now: Parameters, errors: Floats, gamma: Floats) -> Floats:
    """W such that the part of (3) that depends on rho and nu0 is -sum(W e^2) / 2 - penalty sum(rho^2).

    For Laplace errors that is a lower bound, which touches at the present errors: |e| <= (e^2 / |e0| + |e0|) / 2.
    """
    weights = gamma * (1 / now.aberrant - 1 / now.consistent)
    weights += 1 / now.consistent
    weights *= model.root_precision
    weights *= model.root_precision
    if model.power == 1:
        weights /= np.clip(np.abs(errors), SMALLEST_ERROR, np.inf)
    return weights


def update_rho(model: Model, now: Parameters, weights: Floats) -> Floats:
    gram = weighted_gram(model.nu, weights) + 2 * model.penalty * np.eye(len(model.nu))
    linear = (weights * model.z) @ model.nu.T - model.eta[:, None] * (weights @ (model.nu * now.nu0).T)
    return solve_quadratic(gram, linear, total=1 - model.eta, start=now.rho)


def update_nu0(model: Model, now: Parameters, weights: Floats) -> Floats:
    """At each marker, a regression across samples of what the known types leave unexplained, on purity."""
    explained = (((now.rho.T * model.eta) @ weights) * model.nu).sum(axis=0)
    information = model.eta**2 @ weights
    slope = np.divide(
        model.eta @ (weights * model.z) - explained, information, out=now.nu0.copy(), where=information > 0
    )
    return np.clip(slope, 0, 1)


def update_mixture(model: Model, now: Parameters, errors: Floats, gamma: Floats) -> Parameters:
    size = _size(model, errors)
    n_seen, n_aberrant = np.count_nonzero(model.root_precision, axis=1), gamma.sum(axis=1)
    in_aberrant = np.vdot(gamma, size)
    consistent = (size.sum() - in_aberrant) / max(n_seen.sum() - n_aberrant.sum(), SMALLEST_CHANCE)
    return replace(
        now,
        pi=np.clip(n_aberrant / np.maximum(n_seen, 1), SMALLEST_CHANCE, 1 - SMALLEST_CHANCE),
        consistent=max(consistent, model.floor),
        aberrant=max(in_aberrant / n_aberrant.sum(), model.floor),
    )


def log_likelihood(model: Model, now: Parameters) -> float:
    """Of the observed levels (1), without the penalty."""
    errors, seen = scaled_errors(model, now), model.root_precision > 0
    density = np.log(now.pi)[:, None] - (np.log(now.aberrant) + _size(model, errors) / now.aberrant) / model.power
    odds = _log_odds_consistent(model, now, errors)
    density += np.maximum(odds, 0) + np.log1p(np.exp(-np.minimum(np.abs(odds), 50)))
    constant = np.log(2 * np.pi) / 2 if model.power == 2 else np.log(2)
    return float((density[seen] + np.log(model.root_precision[seen]) - constant).sum())


def _log_odds_consistent(model: Model, now: Parameters, errors: Floats) -> Floats:
    odds = _size(model, errors)
    odds *= (1 / now.aberrant - 1 / now.consistent) / model.power
    odds += (np.log((1 - now.pi) / now.pi) + np.log(now.aberrant / now.consistent) / model.power)[:, None]
    return odds


def _size(model: Model, errors: Floats) -> Floats:
    return np.square(errors) if model.power == 2 else np.abs(errors)
