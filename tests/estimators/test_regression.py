import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import binom

from workflow_lib.errors import InputError
from workflow_lib.estimators import regression
from workflow_lib.estimators.regression import METHODS, fit_regression

RNG = np.random.default_rng(0)
REFERENCE = RNG.random((4, 300))
TRUTH = np.array([[0.5, 0.3, 0.2, 0.0], [0.1, 0.1, 0.1, 0.7]])
NOISE = RNG.normal(0, 0.01, (2, 300))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gaps", [0.0, 0.05])
def test_recovers_a_mixture_despite_gaps(method, gaps):
    rng = np.random.default_rng(1)
    levels, reference = (
        np.where(rng.random(x.shape) < gaps, np.nan, x) for x in (TRUTH @ REFERENCE + NOISE, REFERENCE)
    )
    fit = fit_regression(method, levels, None, reference)
    np.testing.assert_allclose(fit.proportions, TRUTH, atol=0.015)
    np.testing.assert_allclose(fit.proportions.sum(axis=1), 1)


def test_a_reference_without_a_complete_marker_is_filled():
    reference = np.random.default_rng(0).random((4, 4000))
    gaps = np.where(np.arange(4000) % 4 == np.arange(4)[:, None], np.nan, reference)
    np.testing.assert_allclose(fit_regression("nnls", TRUTH @ reference, None, gaps).proportions, TRUTH, atol=0.1)


@pytest.mark.parametrize("method", ["rls", "svr"])
def test_robust_methods_ignore_outliers(method):
    levels = TRUTH @ REFERENCE + NOISE
    levels[:, :25] = REFERENCE[3, :25] > 0.5
    robust, plain = (
        np.abs(fit_regression(m, levels, None, REFERENCE).proportions - TRUTH).max() for m in (method, "ls")
    )
    assert robust < plain / 2


def test_projection_maximises_the_binomial_likelihood():
    rng = np.random.default_rng(2)
    depth, reference = rng.integers(1, 60, 300), REFERENCE.clip(0.01, 0.99)
    meth = rng.binomial(depth, TRUTH[0] @ reference)
    best = minimize(
        lambda shares: -binom.logpmf(meth, depth, shares @ reference).mean(),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(
        fit_regression("projection", meth / depth, depth, reference).proportions[0], best.x, atol=1e-4
    )


def test_svr_minimises_its_loss():
    reference = REFERENCE[:, :40]
    levels = TRUTH[1] @ reference + 10 * NOISE[0, :40]
    x = np.column_stack([(reference.T - reference.mean(axis=1)) / levels.std(), np.ones(40)])
    y = (levels - levels.mean()) / levels.std()
    best = minimize(
        lambda v: v[:5] @ v[:5] / 2 + 10 * v[5:].sum(),  # five weights, then how far each marker lies outside the tube
        np.zeros(45),
        bounds=[(None, None)] * 5 + [(0, None)] * 40,
        constraints={"type": "ineq", "fun": lambda v: (v[5:] + 0.1 + np.outer([1, -1], y - x @ v[:5])).ravel()},
        tol=1e-10,
    )
    np.testing.assert_allclose(regression._svr(reference.T, levels, 10), best.x[:4], atol=1e-4)


def test_svr_warns_where_its_intercept_can_stand_for_an_equal_mixture(caplog):
    fit_regression("svr", TRUTH[1] @ REFERENCE, None, REFERENCE)
    assert not caplog.text
    even = np.where(np.arange(30) % 3 == np.arange(3)[:, None], 0.1, 0.9)
    fit_regression("svr", [0.75, 0.2, 0.05] @ even, None, even)
    assert "same sum at every marker" in caplog.text


def test_qp_keeps_the_sum_at_most_one_before_scaling():
    for levels, expected in (([0.9, 0.5], [0.7, 0.3]), ([0.3, 0.1], [0.75, 0.25])):
        np.testing.assert_allclose(fit_regression("qp", levels, None, np.eye(2)).proportions[0], expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_markers", [1, 3, 4, 40])
def test_degenerate_samples_still_give_proportions(method, n_markers):
    reference = REFERENCE[[0, 1, 2, 2], :n_markers]
    fit = fit_regression(method, [np.zeros(n_markers), reference[0], REFERENCE[3, :n_markers]], None, reference)
    np.testing.assert_allclose(fit.proportions.sum(axis=1), 1)
    assert (fit.proportions >= 0).all()


def test_refuses_an_uncovered_sample_and_an_unknown_method():
    with pytest.raises(InputError, match="Sample 2 of 2"):
        fit_regression("nnls", TRUTH @ REFERENCE, np.outer([1, 0], np.ones(300)), REFERENCE)
    with pytest.raises(InputError, match="Did you mean 'nnls'"):
        fit_regression("nls", TRUTH @ REFERENCE, None, REFERENCE)


@pytest.mark.parametrize("method", METHODS)
def test_whole_blood_is_mostly_neutrophils(data, method):
    samples, reference = (
        pd.read_csv(data / f"arrays/EpiDISH_{name}.tsv.gz", sep="\t", index_col=0)
        for name in ("LiuDataSub", "centDHSbloodDMC")
    )
    fit = fit_regression(method, samples.reindex(reference.index).T[:10], None, reference.T)
    assert reference.columns[fit.proportions.mean(axis=0).argmax()] == "Neutro"
