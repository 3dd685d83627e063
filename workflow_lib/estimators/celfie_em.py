"""CelFiE's EM (Caggiano et al. 2021, Nature Communications 12:2717), with the paper's symbols and equation numbers.

Read responsibilities (12) are never stored. With mu = alpha @ beta, the chance that a read is methylated,

    X[n,m] p[n,t,m,1]       = alpha[n,t] beta[t,m]       on[n,m],   on  = X / mu
    (D - X)[n,m] p[n,t,m,0] = alpha[n,t] (1 - beta[t,m]) off[n,m],  off = (D - X) / (1 - mu)

so their sums over markers (10) and over samples (14) are matrix products.
"""

import numpy as np

from workflow_lib.estimators.products import Matrix, add_row_products, compiled, multiply
from workflow_lib.estimators.simplex import Floats

SMALLEST_PROPORTION = 1e-25  # an absent type shrinks for ever, and subnormal numbers are slow
# Taken here, since np.finfo inside a kernel makes loading it import SciPy.
SINGLE_EPSILON, DOUBLE_EPSILON = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


@compiled
def iterate(
    alpha: Floats,
    beta: Matrix,
    meth: Matrix,
    unmeth: Matrix,
    ref_meth: Matrix,
    ref_unmeth: Matrix,
    reads: Floats,
    n_fixed: int,
    max_iterations: int,
    tolerance: float,
    sample_scratch: Matrix,
    type_scratch: Matrix,
) -> tuple[int, bool]:
    """Update `alpha` and `beta` in place; return the number of iterations and whether the stopping rule was met.

    `alpha` is (n_samples, n_types) and `reads` is each sample's total. The others are (blocks, samples or types,
    markers of a block), padded. The first `n_fixed` types keep their levels.
    """
    n_samples, n_types = alpha.shape
    on, off, net = sample_scratch[0], sample_scratch[1], sample_scratch[2]
    sum_on, sum_off = type_scratch[0], type_scratch[1]
    shares = np.zeros((len(on), len(sum_on)), beta.dtype)
    shares_by_type = np.zeros((len(sum_on), len(on)), beta.dtype)
    score = np.zeros((len(on), len(sum_on)))
    zero, one = beta.dtype.type(0), beta.dtype.type(1)
    tiny = beta.dtype.type(SINGLE_EPSILON if beta.itemsize == 4 else DOUBLE_EPSILON)

    for iteration in range(1, max_iterations + 1):
        for n in range(n_samples):
            for t in range(n_types):
                shares[n, t] = shares_by_type[t, n] = alpha[n, t]
        beta_change = beta_total = 0.0

        for block in range(len(beta)):
            # E step (12)
            multiply(shares, beta[block], net)
            for n in range(n_samples):
                for m in range(on.shape[1]):
                    mu = net[n, m]
                    on[n, m] = meth[block, n, m] / max(mu, tiny)
                    off[n, m] = unmeth[block, n, m] / max(one - mu, tiny)
                    net[n, m] = on[n, m] - off[n, m]
            add_row_products(net, beta[block], score)

            # M step for the levels (14)
            if n_fixed < n_types:
                multiply(shares_by_type, on, sum_on)
                multiply(shares_by_type, off, sum_off)
            for t in range(n_fixed, n_types):
                change = total = zero
                for m in range(on.shape[1]):
                    level = beta[block, t, m]
                    methylated = level * sum_on[t, m] + ref_meth[block, t, m]
                    unmethylated = (one - level) * sum_off[t, m] + ref_unmeth[block, t, m]
                    beta[block, t, m] = updated = methylated / (methylated + unmethylated)
                    change += abs(updated - level)
                    total += level
                beta_change += change
                beta_total += total

        # M step for the proportions (10). Type t is given alpha[t] (score[t] + sum(off)) reads, and these add up to
        # the sample's reads, which gives sum(off) without summing it.
        alpha_change = 0.0
        for n in range(n_samples):
            off_total = reads[n]
            for t in range(n_types):
                off_total -= alpha[n, t] * score[n, t]
            given = 0.0
            for t in range(n_types):
                score[n, t] = alpha[n, t] * max(score[n, t] + off_total, 0.0)
                given += score[n, t]
            for t in range(n_types):
                # Dividing by `reads` would be the same on paper, but lets rounding errors in the sum grow.
                share = max(score[n, t] / given, SMALLEST_PROPORTION)
                alpha_change += abs(share - alpha[n, t])
                alpha[n, t], score[n, t] = share, 0.0

        # The authors' stopping rule: the mean changes, each relative to its mean value.
        if alpha_change / n_samples + beta_change / max(beta_total, tiny) < tolerance:
            return iteration, True
    return max_iterations, False


def log_likelihood(meth: Floats, unmeth: Floats, levels: Floats) -> float:
    """Of reads with the given chance of being methylated (1, 2), without the binomial coefficients."""
    levels = np.clip(levels, 1e-12, 1 - 1e-12)
    return float(np.vdot(meth, np.log(levels)) + np.vdot(unmeth, np.log1p(-levels)))
