import numpy as np
import pytest
from scipy.optimize import nnls

from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.estimators.emeth import fit_emeth
from workflow_lib.estimators.regression import METHODS, fit_regression


def fit(method, meth, depth, reference):
    if method == "celfie":
        return fit_celfie(meth, depth, reference, None, unknowns=0, restarts=1)
    if method in ("normal", "laplace"):
        return fit_emeth(meth / depth, reference, depth=depth, errors=method, penalty=0)
    return fit_regression(method, meth / depth, depth, reference)


@pytest.mark.parametrize("method", ["celfie", "normal", "laplace", *METHODS])
def test_intervals_hold_the_truth_beyond_binomial_noise(method):
    rng = np.random.default_rng(0)
    reference, truth = rng.random((4, 400)), rng.dirichlet(np.full(4, 2), 60)
    depth = rng.integers(50, 150, (60, 400))
    meth = rng.binomial(depth, rng.beta(40 * truth @ reference, 40 * (1 - truth @ reference)))
    found = fit(method, meth, depth, reference)
    assert 0.87 <= np.mean((found.lower <= truth) & (truth <= found.upper)) <= 0.99
    assert ((found.lower <= found.proportions) & (found.proportions <= found.upper)).all()


def test_one_step_agrees_with_refitting_resampled_markers():
    rng = np.random.default_rng(0)
    reference = rng.random((4, 500))
    levels = rng.normal(np.array([0.5, 0.3, 0.15, 0.05]) @ reference, 0.1 * reference[0])
    refits = np.array([nnls(reference.T[rows], levels[rows])[0] for rows in rng.integers(500, size=(2000, 500))])
    lower, upper = np.quantile(refits / refits.sum(axis=1, keepdims=True), [0.025, 0.975], axis=0)
    found = fit_regression("nnls", levels, None, reference)
    np.testing.assert_allclose((found.upper - found.lower)[0], upper - lower, rtol=0.25)


@pytest.mark.parametrize("method", ["celfie", "normal", "nnls", "ls"])
def test_identical_types_and_too_few_markers_give_wide_intervals(method):
    rng = np.random.default_rng(0)
    reference = rng.random((2, 300))[[0, 1, 1]]
    depth = np.full((1, 300), 100)
    meth = rng.binomial(depth, np.array([0.4, 0.3, 0.3]) @ reference)
    twins, few = fit(method, meth, depth, reference), fit(method, meth[:, :3], depth[:, :3], reference[:, :3])
    assert (twins.lower[0, 1:] < 0.01).all() and (twins.upper[0, 1:] > 0.55).all()
    np.testing.assert_allclose([few.lower[0], few.upper[0]], [[0] * 3, [1] * 3])
