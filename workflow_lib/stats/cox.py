"""Cox regression with Efron's ties, for predictors as skewed as proportions are.

A few large shares among many near zero make plain Newton steps overshoot, and sums of hazards underflow.
"""

from dataclasses import dataclass

import numpy as np

from workflow_lib.tables import Floats

MAX_STEPS, MAX_HALVINGS = 100, 60
TOLERANCE = 1e-10  # in the log likelihood
SETTLED = 1e-3  # the last step over the estimate; on the way to infinity it stays near 0.04


@dataclass(frozen=True)
class CoxFit:
    slope: float  # the first column's log hazard ratio
    error: float  # its standard error
    log_likelihood: float
    finite: bool  # whether the likelihood has a maximum in the slope


def fit_cox(time: Floats, event: Floats, design: Floats) -> CoxFit:
    """Maximise the partial likelihood, by Newton steps that are halved until they gain.

    Another column may run to infinity, as a batch without events does, and leave the first well determined.
    """
    order = np.argsort(-time, kind="stable")
    data = time[order], event[order] > 0, design[order] - design.min(axis=0)
    slopes = np.zeros(design.shape[1])
    value, score, information = partial_likelihood(slopes, *data)
    gained = np.inf
    for _ in range(MAX_STEPS):
        scale = np.sqrt(np.maximum(np.diag(information), 1e-14))
        covariance = np.linalg.inv(information / np.outer(scale, scale) + 1e-12 * np.eye(len(scale)))
        covariance /= np.outer(scale, scale)
        step = covariance @ score
        if gained < TOLERANCE:
            break
        gained = float(step @ score)
        for _ in range(MAX_HALVINGS):
            if (trial := partial_likelihood(slopes + step, *data))[0] > value - TOLERANCE:
                break
            step /= 2
        slopes, (value, score, information) = slopes + step, trial
    finite = abs(step[0]) < SETTLED * (1 + abs(slopes[0])) and 0 < covariance[0, 0] < 1e9
    return CoxFit(float(slopes[0] + step[0]), float(abs(covariance[0, 0]) ** 0.5), value, bool(finite))


def partial_likelihood(slopes: Floats, time: Floats, event: np.ndarray, design: Floats) -> tuple[float, Floats, Floats]:
    """Its logarithm, gradient and information. Rows run from the last time to the first; `design` is not negative."""
    risk, n_terms = design @ slopes, len(slopes)
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    terms = np.column_stack([np.ones(len(design)), design, products])
    with np.errstate(divide="ignore"):
        logs = risk[:, None] + np.log(terms)
    last = np.searchsorted(-time, -time[event], side="right") - 1
    at_risk = np.logaddexp.accumulate(logs, axis=0)[last]
    total = at_risk[:, :1]
    # Of d tied events, the k-th finds k / d of their hazard gone.
    _, first, tie, sizes = np.unique(last, return_index=True, return_inverse=True, return_counts=True)
    gone = (np.arange(len(last)) - first[tie]) / sizes[tie]
    sums = np.exp(at_risk - total) - gone[:, None] * np.add.reduceat(np.exp(logs[event] - total), first)[tie]
    means = sums[:, 1:] / sums[:, :1]
    first_moments, second_moments = means[:, :n_terms], means[:, n_terms:].sum(axis=0).reshape(n_terms, n_terms)
    value = float((risk[event] - total[:, 0] - np.log(sums[:, 0])).sum())
    return value, (design[event] - first_moments).sum(axis=0), second_moments - first_moments.T @ first_moments
