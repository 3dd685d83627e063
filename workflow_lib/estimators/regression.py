"""The regressions that the CelFiE and EMeth papers compare themselves with."""

import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.errors import InputError, suggest
from workflow_lib.estimators import inputs
from workflow_lib.estimators.simplex import Floats, as_proportions, one_thread, solve_quadratic

log = logging.getLogger(__name__)

METHODS = ("nnls", "ls", "projection", "rls", "svr", "qp")
HUBER_LIMIT = 1.345  # in robust standard deviations; the default of MASS::rlm and of statsmodels
SVR_COSTS = (0.01, 0.1, 1.0, 10.0)
SVR_TUBE = 0.1  # in standard deviations of the sample's levels, as in the R package e1071
SVR_GAP = 1e-7  # from the least loss, for each marker
SVR_FOLDS = 5
SVR_EVEN = 0.03  # the variance of an equal mixture over the markers, relative to that of independent types
SVR_TRIAL_SAMPLES = 5
LEVEL_MARGIN = 1e-3  # a level of 0 or 1 would make one miscalled read impossible


@dataclass(frozen=True, eq=False)
class RegressionFit:
    proportions: Floats  # (n_samples, n_types); rows sum to 1


@one_thread
def fit_regression(
    method: str,
    levels: ArrayLike,
    depth: ArrayLike | None,
    ref_levels: ArrayLike,
    *,
    seed: int = 0,
    trusted: ArrayLike = True,
) -> RegressionFit:
    """Fit `levels`, shape (n_samples, n_markers), to `ref_levels`, shape (n_types, n_markers). NaN means missing.

    Only `projection` weighs markers by `depth`. For the others it says which markers are covered.
    Only the samples that are `trusted`, shape (n_samples,), have a say in the cost of `svr`.
    """
    if method not in METHODS:
        raise InputError(f"There is no regression '{method}'. {suggest(method, METHODS)}")
    inputs.require_at_least(0, seed=seed)
    observed = inputs.as_levels(levels, "The sample table")
    # With an intercept, small errors in predicted gaps can move all of svr's coefficients together.
    reference = inputs.as_reference(ref_levels, observed.shape[1])
    reference, usable = inputs.fill_reference(reference, sparingly=method == "svr")
    reads = np.isfinite(observed) if depth is None else inputs.as_depth(depth, "The samples' depth", observed)
    reads = (reads * usable).astype(float)
    seen = reads > 0
    inputs.require_markers(seen)
    observed = np.where(seen, observed, 0.0)

    if method == "projection":
        reference, meth = np.clip(reference, LEVEL_MARGIN, 1 - LEVEL_MARGIN), np.clip(observed, 0, 1) * reads
        coefficients = np.array([maximise_binomial(reference, *counts) for counts in zip(meth, reads, strict=True)])
    else:
        solve: Callable[[Floats, Floats], Floats]
        if method == "svr":
            _warn_if_even(reference[:, usable])
            solve = partial(_svr, cost=_svr_cost(reference, observed, seen & np.reshape(trusted, (-1, 1)), seed))
        else:
            solve = {"nnls": _nnls, "ls": _least_squares, "qp": _quadratic, "rls": _huber}[method]
        coefficients = np.array([solve(*problem) for problem in _problems(reference, observed, seen)])
    return RegressionFit(as_proportions(coefficients))


def _problems(reference: Floats, observed: Floats, seen: np.ndarray) -> Iterator[tuple[Floats, Floats]]:
    for levels, markers in zip(observed, seen, strict=True):
        yield np.ascontiguousarray(reference.T[markers]), levels[markers]


def _least_squares(design: Floats, levels: Floats) -> Floats:
    return np.linalg.lstsq(design, levels)[0].astype(float)


def _nnls(design: Floats, levels: Floats) -> Floats:
    from scipy.optimize import nnls

    return nnls(design, levels, maxiter=50 * design.shape[1])[0]


def _quadratic(design: Floats, levels: Floats) -> Floats:
    """Houseman's constraints: non-negative, with a sum of at most 1."""
    gram, linear = design.T @ design, (levels @ design)[None]
    free = solve_quadratic(gram, linear, total=None)
    return (free if free.sum() <= 1 else solve_quadratic(gram, linear, start=free))[0]


def maximise_binomial(reference: Floats, meth: Floats, depth: Floats) -> Floats:
    """The binomial likelihood's maximum on the simplex, by Newton steps that are projected onto it."""

    def loss(shares: Floats) -> float:
        expected = shares @ reference
        return -float(meth @ np.log(expected) + (depth - meth) @ np.log1p(-expected))

    shares = np.full(len(reference), 1 / len(reference))
    for _ in range(100):
        expected = shares @ reference
        on, off = meth / expected, (depth - meth) / (1 - expected)
        hessian = (reference * (on / expected + off / (1 - expected))) @ reference.T
        step = (
            solve_quadratic(hessian, (hessian @ shares + reference @ (on - off))[None], start=shares[None])[0] - shares
        )
        while np.abs(step).max() > 1e-7 and loss(shares + step) > loss(shares):
            step /= 2
        shares = shares + step
        if np.abs(step).max() <= 1e-7:
            break
    return shares


def _huber(design: Floats, levels: Floats) -> Floats:
    from statsmodels.robust.norms import HuberT
    from statsmodels.robust.robust_linear_model import RLM

    plain = _least_squares(design, levels)
    # An exact fit leaves no scale to judge outliers by.
    if len(levels) <= len(plain) or np.median(np.abs(levels - design @ plain)) < 1e-9:
        return plain
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*rank-deficient")  # identical types
        return RLM(levels, design, M=HuberT(HUBER_LIMIT)).fit(conv="coefs", tol=1e-6).params


def _svr(design: Floats, levels: Floats, cost: float) -> Floats:
    """Minimise |w|^2 / 2 + cost sum(max(|r| - tube, 0)) over standardised residuals r, with an intercept among the w.

    That loss is the mean of |r - tube| and |r + tube|, less a constant, so the interior-point method of median
    regression applies (Portnoy and Koenker 1997). It takes about as many steps however many markers there are.
    """
    scale = levels.std()
    if scale < 1e-9:
        return _least_squares(design, levels)
    x = np.column_stack([(design - design.mean(axis=0)) / scale, np.ones(len(levels))])
    targets = (levels - levels.mean()) / scale + np.array([[-SVR_TUBE], [SVR_TUBE]])
    # Each residual is `above` - `below`. At the minimum, a part above 0 has the slope 1 or -1.
    w, slopes = np.zeros(x.shape[1]), np.zeros(targets.shape)
    above, below = np.maximum(targets, 0) + 0.1, np.maximum(-targets, 0) + 0.1
    for _ in range(100):
        up, down = 1 - slopes, 1 + slopes
        if (gap := np.mean(above * up + below * down) / 2) < SVR_GAP:
            break
        barrier, weights = gap / 10, 1 / (above / up + below / down)
        pull = weights * (above - below - barrier / up + barrier / down)
        hessian = np.eye(len(w)) + cost * (x.T * weights.mean(axis=0)) @ x
        d_w = np.linalg.solve(hessian, cost * (slopes + pull).mean(axis=0) @ x - w)
        d_slopes = pull - weights * (x @ d_w)
        d_above, d_below = (barrier + above * d_slopes) / up - above, (barrier - below * d_slopes) / down - below
        shrinking = (d_slopes / up, -d_slopes / down, -d_above / above, -d_below / below)
        step = 0.99 / max(0.99, *(part.max() for part in shrinking))
        w, slopes, above, below = (
            w + step * d_w,
            slopes + step * d_slopes,
            above + step * d_above,
            below + step * d_below,
        )
    return w[:-1]


def _warn_if_even(reference: Floats) -> None:
    """If an equal mixture is flat, adding the same to every coefficient changes only the intercept."""
    if len(reference) * reference.mean(axis=0).var() < SVR_EVEN * reference.var(axis=1).mean():
        log.warning(
            "The cell types' levels have nearly the same sum at every marker, which svr cannot tell from its "
            "intercept. Its proportions may be far off with this atlas, so use another method."
        )


def _svr_cost(reference: Floats, observed: Floats, seen: np.ndarray, seed: int) -> float:
    """One cost for the cohort: that with the least absolute error at held-out markers of a few samples."""
    rng = np.random.default_rng(seed)
    samples = rng.permutation(np.flatnonzero(seen.sum(axis=1) >= SVR_FOLDS))[:SVR_TRIAL_SAMPLES]
    losses = np.zeros(len(SVR_COSTS))
    for design, levels in _problems(reference, observed[samples], seen[samples]):
        folds = rng.permutation(len(levels)) % SVR_FOLDS
        for fold, (index, cost) in product(range(SVR_FOLDS), enumerate(SVR_COSTS)):
            train = folds != fold
            residuals = levels - design @ _svr(design[train], levels[train], cost)
            losses[index] += np.abs(residuals[~train] - np.median(residuals[train])).sum()
    return SVR_COSTS[losses.argmin()]
