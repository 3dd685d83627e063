"""The posterior of proportions under a Gaussian likelihood, by expectation propagation (Minka 2001).

The prior is Jeffreys's on the simplex, a factor p^(-1/2) for each type, which expects many types to be rare.
Every array has a leading axis of samples, and no sample affects another.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx

from workflow_lib.tables import Floats

# p^(-1/2) is the integral of r^(1/2) exp(-r p) over log r. On a grid of r, its moments have a closed form.
RATES = np.logspace(0, 4, 5)
SWEEPS, DAMPING = 8, 0.7
FAR_ABOVE, FAR_BELOW = 20.0, -300.0  # standard deviations from zero, past which the tail formulas lose precision


@dataclass(frozen=True, eq=False)
class Posterior:
    mean: Floats  # (n, n_types)
    covariance: Floats  # (n, n_types, n_types)
    free_variance: Floats  # (n, n_types), of each proportion were it alone free of its prior and of the bound at zero
    sites: tuple[Floats, Floats]  # precision and linear term of the Gaussian that stands in for each prior factor

    @property
    def squares(self) -> Floats:
        """The expected square of each proportion."""
        return self.mean**2 + np.einsum("nii->ni", self.covariance)


def simplex_posterior(precision: Floats, linear: Floats, start: Posterior | None = None) -> Posterior:
    """For the log-likelihood `linear @ p - p @ precision @ p / 2`; a `start` from a similar one is refined."""
    n_types = linear.shape[1]
    site_precision, site_linear = start.sites if start else (np.full(linear.shape, n_types), np.ones(linear.shape))
    for _ in range(SWEEPS):
        centre, covariance = summing_to_one(
            precision + site_precision[..., None] * np.eye(n_types), linear + site_linear
        )
        variance = np.einsum("nii->ni", covariance)
        cavity_precision = np.maximum(1 / variance - site_precision, 0.01)
        cavity_linear = centre / variance - site_linear
        mean, variance = _times_prior(cavity_linear / cavity_precision, cavity_precision**-0.5)
        # The prior is not log-concave, so a site could otherwise take a negative precision.
        new_precision = np.maximum(1 / variance - cavity_precision, 1.0)
        new_linear = mean * (cavity_precision + new_precision) - cavity_linear
        site_precision = site_precision + DAMPING * (new_precision - site_precision)
        site_linear = site_linear + DAMPING * (new_linear - site_linear)
    mean /= mean.sum(axis=1, keepdims=True)
    return Posterior(mean, covariance, 1 / cavity_precision, (site_precision, site_linear))


def summing_to_one(precision: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of a Gaussian, given that its values sum to one."""
    n, n_types = linear.shape
    system = np.ones((n, n_types + 1, n_types + 1))
    system[:, :-1, :-1], system[:, -1, -1] = precision, 0
    inverse = np.linalg.inv(system)
    covariance = inverse[:, :-1, :-1]
    return np.einsum("nij,nj->ni", covariance, linear) + inverse[:, :-1, -1], covariance


def _times_prior(centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a normal density times the prior: a mixture of normals cut at zero."""
    z = (centre / spread)[..., None] - RATES * spread[..., None]
    # log(Phi(z) / phi(z)), up to a constant, is each component's mass.
    log_ratio = (
        np.log(erfcx(-np.minimum(z, FAR_ABOVE) / np.sqrt(2))) + (np.maximum(z, FAR_ABOVE) ** 2 - FAR_ABOVE**2) / 2
    )
    hazard = np.sqrt(2 / np.pi) * np.exp(-log_ratio)
    means = np.where(z > FAR_BELOW, z + hazard, 1 / np.maximum(-z, 1))
    variances = np.where(z > FAR_BELOW, 1 - hazard * means, means**2)
    weights = np.sqrt(RATES) * np.exp(log_ratio - log_ratio.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    mean = (weights * means).sum(axis=-1)
    variance = (weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=-1)
    return mean * spread, variance * spread**2
