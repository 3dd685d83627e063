"""Whether a cohort holds a cell type that the atlas lacks, and if so its levels and shares.

    z[n,m] = (alpha @ beta)[n,m] + a[n] u[m] + error of variance 1 / w[n,m]

CelFiE takes the most likely u. But any blend of u with known types is as likely, and a free level at every marker
always fits something. Here u has a prior, that of one more type like the atlas's, and variational EM sums over
it. The prior tells the unknown from a blend, and the sum gives the evidence for having an unknown at all.
"""

from dataclasses import dataclass

import numpy as np

from workflow_lib.estimators.simplex import Floats, solve_quadratic, weighted_gram

LEVELS = np.linspace(0, 1, 41)  # that u can take
LIKENESS = 0.07  # the standard deviation of u about the level of a known type that it resembles at a marker
UNLIKE_ANY = 0.2  # the share of markers at which it may have any level
FIRST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Unknown:
    shares: Floats  # a, (n_samples,)
    levels: Floats  # the mean of u, (n_markers,)
    evidence: float  # a lower bound on the log Bayes factor against having no unknown
    n_iter: int
    converged: bool


def learn_unknown(z: Floats, w: Floats, beta: Floats, max_iterations: int, tolerance: float) -> Unknown:
    """`z` and `w` are (n_samples, n_markers), both 0 where missing; `beta` is (n_types, n_markers)."""
    log_prior, weighted = _log_prior(beta), w * z
    gram = np.pad(weighted_gram(beta, w), ((0, 0), (0, 1), (0, 1)))
    linear = np.pad(weighted @ beta.T, ((0, 0), (0, 1)))

    def known_part(alpha: Floats) -> float:
        return float(np.vdot(alpha, linear[:, :-1] - np.matvec(gram[:, :-1, :-1], alpha) / 2))

    alone = solve_quadratic(gram[:, :-1, :-1], linear[:, :-1])
    shares = np.column_stack([alone * (1 - FIRST_SHARE), np.full(len(z), FIRST_SHARE)])
    n_iter, converged = 0, False
    while n_iter < max_iterations and not converged:
        # E step: the posterior of u at each marker.
        alpha, a = shares[:, :-1], shares[:, -1]
        pull = a @ weighted - (((alpha.T * a) @ w) * beta).sum(axis=0)
        log_joint = log_prior + np.outer(LEVELS, pull) - np.outer(LEVELS**2, a**2 @ w / 2)
        top = log_joint.max(axis=0)
        joint = np.exp(log_joint - top)
        total = joint.sum(axis=0)
        mean, mean_square = LEVELS @ joint / total, LEVELS**2 @ joint / total
        evidence = (top + np.log(total)).sum() + known_part(alpha) - known_part(alone)

        # M step: least squares, in which an uncertain u costs its variance.
        gram[:, -1, :-1] = gram[:, :-1, -1] = w @ (beta * mean).T
        gram[:, -1, -1], linear[:, -1] = w @ mean_square, weighted @ mean
        before, shares = shares, solve_quadratic(gram, linear, start=shares)
        n_iter, converged = n_iter + 1, bool(np.abs(shares - before).max() < tolerance)
    return Unknown(shares[:, -1], mean, float(evidence), n_iter, converged)


def _log_prior(beta: Floats) -> Floats:
    """(n_levels, n_markers)"""
    bumps = (np.exp(-(((LEVELS[:, None] - levels) / LIKENESS) ** 2) / 2) for levels in beta)
    alike = sum(bump / bump.sum(axis=0) for bump in bumps) / len(beta)
    return np.log((1 - UNLIKE_ANY) * alike + UNLIKE_ANY / len(LEVELS))
