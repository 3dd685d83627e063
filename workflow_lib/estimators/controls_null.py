"""What a healthy person's excess looks like, learned from each control's excess over the others.

    excess ~ centre + Normal(0, scale * variance + between^2)

`variance` is the fit's, and so follows the sample's depth. `scale` and `between` are integrated out on a grid, which
gives Student's t. Small counts and small shares cannot fall far but can rise, so the upper tail is that of a gamma.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, softmax, stdtr, stdtrit

from workflow_lib.estimators.controls_fit import Fit
from workflow_lib.tables import Floats

SCALE_SPREAD = 0.3  # the prior standard deviation of log(scale)
PEOPLE_FREEDOM = 12  # people have heavier tails than a normal distribution, however many are seen
_STEPS = np.linspace(-2.5, 2.5, 7)
_SCALES = np.exp(SCALE_SPREAD * _STEPS)[:, None]
_SIZES = np.linspace(0.02, 1, 25)


@dataclass(frozen=True, eq=False)
class Null:
    """The distribution of a healthy sample's excess; each is (n_samples, n_columns)."""

    centre: Floats
    width: Floats
    freedom: Floats
    skew: Floats
    grain: Floats  # half of the step between the values that very small counts can take

    def above(self, excess: Floats) -> Floats:
        """The chance of at least this excess, by Wilson and Hilferty's cube root."""
        z = (excess - self.centre - self.grain) / self.width
        z = np.minimum(z, 0) + 6 / self.skew * (np.cbrt(1 + self.skew * np.maximum(z, 0) / 2) - 1) + self.skew / 6
        return stdtr(self.freedom, -z)

    def below(self, excess: Floats) -> Floats:
        return stdtr(self.freedom, (excess - self.centre) / self.width)

    def reach_up(self, chance: Floats | float) -> Floats:
        """How far above its centre a healthy sample gets with this chance."""
        z = np.maximum(-stdtrit(self.freedom, chance) - self.skew / 6, 0)
        return self.grain + self.width * 2 / self.skew * ((1 + self.skew * z / 6) ** 3 - 1)

    def reach_down(self, chance: float) -> Floats:
        return -stdtrit(self.freedom, chance) * self.width


@dataclass(frozen=True, eq=False)
class Calibration:
    centre: Floats  # (n_columns,)
    between: Floats  # (n_columns, 1, n_sizes), the grid's variances
    evidence: Floats  # (n_controls, n_columns, n_scales, n_sizes), log-likelihoods
    log_posterior: Floats  # (n_columns, n_scales, n_sizes)
    shares: Floats  # (n_columns,), what the controls have of each; infinite for what is no share

    def null(self, fit: Fit, variance: Floats, without: np.ndarray | None = None) -> Null:
        """For samples with this `variance`. `without` gives each one's row among the controls, if they are controls."""
        posterior = self.log_posterior[None] if without is None else self.log_posterior - self.evidence[without]
        posterior = softmax(posterior, axis=(2, 3))
        logs = np.log(_SCALES * variance[..., None, None] + self.between)
        mean = (posterior * logs).sum(axis=(2, 3))
        spread = np.maximum((posterior * logs**2).sum(axis=(2, 3)) - mean**2, 1e-6)
        half = 1 / spread + 0.5  # the chi-square whose logarithm has this variance
        total = np.exp(mean + digamma(half) - np.log(half))
        people = np.exp((posterior * np.log(self.between)).sum(axis=(2, 3)))
        people = np.minimum(people, total)
        counts = fit.growth * np.minimum(fit.counting, total)
        skew = (counts + 2 * people**2 / np.maximum(self.shares, np.sqrt(people))) / total**1.5
        grain = fit.growth / 2 * np.minimum(counts / total**1.5, 1)
        freedom = 1 / (0.5 / half + np.isfinite(self.shares) * (people / total) ** 2 / PEOPLE_FREEDOM)
        return Null(np.broadcast_to(self.centre, total.shape), np.sqrt(total), freedom, np.clip(skew, 1e-4, 4), grain)


def calibrate(excess: Floats, variance: Floats, shares: Floats) -> Calibration:
    """From the controls' excess and its variance, (n_controls, n_columns)."""
    typical = np.median(variance, axis=0)
    observed = excess.var(axis=0, ddof=1)
    weights = 1 / (variance + np.maximum(observed - typical, 0))
    centre = (weights * excess).sum(axis=0) / weights.sum(axis=0)
    # Even steps in asinh(between / noise) are a prior that is flat below the noise and has no scale above it.
    reach = 1 + 12 / np.sqrt(len(excess))
    low, high = (np.arcsinh(np.sqrt(np.maximum(size / typical, 0))) for size in (observed / reach**2 - 3 * typical, observed * reach**2))
    sizes = low[:, None] + (np.maximum(high, 1) - low)[:, None] * _SIZES
    between = (typical[:, None] * np.sinh(sizes) ** 2)[:, None]
    total = _SCALES * variance[..., None, None] + between
    squares = (excess - centre) ** 2
    evidence = -(np.log(total) * (1 - 1 / len(excess)) + squares[..., None, None] / total * (1 - 1 / len(excess))) / 2
    return Calibration(centre, between, evidence, evidence.sum(axis=0) - _STEPS[:, None] ** 2 / 2, shares)
