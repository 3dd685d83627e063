"""Simulated cell types, their donors and their reads."""

import numpy as np
from scipy.special import expit, logit


def markers(rng, n_types=5, n_markers=400):
    """Each marker is unmethylated in one type, by a little or a lot."""
    own = np.arange(n_markers) % n_types == np.arange(n_types)[:, None]
    return np.where(own, rng.uniform(0.02, 0.6, own.shape), rng.uniform(0.85, 0.98, own.shape))


def donor(rng, levels):
    shift = rng.normal(0, 0.3, (len(levels), 1))
    return expit(logit(levels) + shift + rng.normal(0, 0.4, levels.shape))


def sequence(rng, levels, depth):
    reads = rng.poisson(depth, levels.shape)
    return np.where(reads > 0, rng.binomial(reads, levels) / np.maximum(reads, 1), np.nan), reads


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))
