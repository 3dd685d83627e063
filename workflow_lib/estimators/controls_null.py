"""What a healthy person's excess looks like, learned from each control's excess over the others.

    excess ~ centre + Normal(0, scale * variance + between^2)

`variance` is the fit's, and so follows the sample's depth. `scale` and `between` are integrated out on a grid, which
gives Student's t. Small counts and small shares cannot fall far but can rise, so the upper tail is that of a gamma.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, softmax, stdtr, stdtrit

from workflow_lib.estimators.adaptive_intervals import Z_INTERVAL, Z_POWER
from workflow_lib.estimators.controls_fit import Fit
from workflow_lib.tables import Floats

TAIL = 0.025
SCALE_SPREAD = 0.3  # the prior standard deviation of log(scale)
PEOPLE_FREEDOM = 12  # people have heavier tails than a normal distribution, however many are seen
UNSEEN_TAILS = 2.5  # a few controls cannot show that the tails are light
MIN_SKEW, MAX_SKEW = 1e-4, 4
_STEPS = np.linspace(-2.5, 2.5, 7)
_SCALES = np.exp(SCALE_SPREAD * _STEPS)[:, None]
_SIZES = np.linspace(0.02, 1, 25)


@dataclass(frozen=True, eq=False)
class Null:
    """The distribution of an estimate around a true excess of 0, and how it widens. All have one shape."""

    width: Floats
    freedom: Floats
    skew: Floats
    grain: Floats  # half of the step between the values that very small counts can take
    growth: Floats  # the counting variance that each unit of excess adds
    spread: Floats  # the error of log(excess) that comes from not knowing the donor

    def above(self, excess: Floats) -> Floats:
        """The chance of at least this excess, by Wilson and Hilferty's cube root."""
        z = (excess - self.grain) / self.width
        z = np.minimum(z, 0) + 6 / self.skew * (np.cbrt(1 + self.skew * np.maximum(z, 0) / 2) - 1) + self.skew / 6
        return stdtr(self.freedom, -z)

    def below(self, excess: Floats) -> Floats:
        return stdtr(self.freedom, excess / self.width)

    def highest(self, chance: Floats | float) -> Floats:
        """The excess that is reached with this chance."""
        z = np.maximum(-stdtrit(self.freedom, chance) - self.skew / 6, 0)
        return self.grain + self.width * 2 / self.skew * ((1 + self.skew * z / 6) ** 3 - 1)

    def lowest(self, chance: Floats | float) -> Floats:
        return stdtrit(self.freedom, chance) * self.width

    def interval(self, excess: Floats) -> tuple[Floats, Floats]:
        """The donor's strength multiplies an excess, so it widens the interval without carrying it across zero."""
        up, down = self.highest(TAIL), -self.lowest(TAIL)
        stronger, weaker = -np.expm1(-Z_INTERVAL * self.spread), np.expm1(Z_INTERVAL * self.spread)
        lower = excess - np.hypot(up, np.maximum(stronger * (excess - up), -weaker * excess).clip(0))
        upper = excess + np.hypot(down, np.maximum(weaker * excess, -stronger * (excess + down)).clip(0))
        return lower, upper + Z_INTERVAL**2 * self.growth / 2

    def detection_limit(self, level: Floats) -> Floats:
        """The excess that lies far enough above the call's threshold, given its own reads' and its donor's variance."""
        threshold, weakest = self.highest(level), -np.expm1(-Z_POWER * self.spread)
        limit = threshold
        for _ in range(8):
            limit = threshold + np.hypot(Z_POWER * np.sqrt(self.width**2 + self.growth * limit), weakest * limit)
        return np.minimum(limit, 1)


@dataclass(frozen=True, eq=False)
class Calibration:
    centre: Floats  # (n_columns,)
    between: Floats  # (n_columns, 1, n_sizes), the grid's variances
    evidence: Floats  # (n_controls, n_columns, n_scales, n_sizes), log-likelihoods
    log_posterior: Floats  # (n_columns, n_scales, n_sizes)
    shares: Floats  # (n_columns,), what the controls have of each; infinite for what is no share
    tails: float  # one over the degrees of freedom that the controls' own tails suggest

    def null(self, fit: Fit, without: np.ndarray | None = None) -> Null:
        """`without` gives each sample's row among the controls, if they are controls."""
        posterior = self.log_posterior[None] if without is None else self.log_posterior - self.evidence[without]
        posterior = softmax(posterior, axis=(2, 3))
        logs = np.log(_SCALES * (1 - 2 * self.tails) * fit.variance[..., None, None] + self.between)
        mean = (posterior * logs).sum(axis=(2, 3))
        # The chi-square whose logarithm has this variance has twice `half` degrees of freedom.
        half = 1 / np.maximum((posterior * logs**2).sum(axis=(2, 3)) - mean**2, 1e-6) + 0.5
        total = np.exp(mean + digamma(half) - np.log(half))
        people = np.minimum(np.exp((posterior * np.log(self.between)).sum(axis=(2, 3))), total)
        tails = np.maximum(np.isfinite(self.shares) * (people / total) ** 2 / PEOPLE_FREEDOM, self.tails)
        freedom = 1 / (0.5 / half + tails)
        of_counts = fit.growth * np.minimum(fit.counting, total) / total**1.5
        of_people = 2 * people**2 / np.maximum(self.shares, np.sqrt(people)) / total**1.5
        skew, grain = np.clip(of_counts + of_people, MIN_SKEW, MAX_SKEW), fit.growth / 2 * np.minimum(of_counts, 1)
        return Null(np.sqrt(total), freedom, skew, grain, fit.growth, fit.spread)


def calibrate(excess: Floats, variance: Floats, shares: Floats, *, heavy_tails: bool = True) -> Calibration:
    """From the controls' excess and its variance, (n_controls, n_columns)."""
    n_controls, typical = len(excess), np.median(variance, axis=0)
    observed = excess.var(axis=0, ddof=1) / typical
    expected = variance + typical * np.maximum(observed - 1, 0)
    centre = np.average(excess, axis=0, weights=1 / expected)
    tails = _tails(((excess - centre) ** 2 / expected)[:, np.isfinite(shares)]) if heavy_tails else 1e-3
    for _ in range(3):
        centre = np.average(excess, axis=0, weights=1 / (expected + tails * (excess - centre) ** 2))
    # Even steps in asinh(between / noise) are a prior that is flat below the noise and has no scale above it.
    reach = (1 + 12 / np.sqrt(n_controls)) ** 2
    low, high = np.arcsinh(np.sqrt([np.maximum(observed / reach - 3, 0), np.maximum(observed * reach, 1)]))
    between = (typical[:, None] * np.sinh(low[:, None] + (high - low)[:, None] * _SIZES) ** 2)[:, None]
    total = _SCALES * (1 - 2 * tails) * variance[..., None, None] + between
    misfit = (1 + 1 / tails) * np.log1p(tails * ((excess - centre) ** 2)[..., None, None] / total)
    # Each control is part of the others' baselines, which costs one degree of freedom.
    evidence = -(np.log(total) + misfit) * (1 - 1 / n_controls) / 2
    return Calibration(centre, between, evidence, evidence.sum(axis=0) - _STEPS[:, None] ** 2 / 2, shares, tails)


def _tails(squares: Floats) -> float:
    """One over the degrees of freedom of the t with the columns' kurtosis, as far as that is beyond chance."""
    n = len(squares)
    kurtosis = np.mean((squares**2).mean(axis=0) / (squares.mean(axis=0) ** 2 + 1e-300)) * (n + 1) / (n - 1) - 3
    kurtosis = max(float(kurtosis) - np.sqrt(24 / squares.size), 0)
    return max(float(kurtosis / (6 + 4 * kurtosis)), UNSEEN_TAILS / (n + 10))
