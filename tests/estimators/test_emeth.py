from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import laplace, norm

from workflow_lib.errors import InputError
from workflow_lib.estimators import emeth_em as em
from workflow_lib.estimators.emeth import fit_emeth, starting_values


def tumours(seed=0, n_samples=40, n_markers=300, highest=0.7, alpha=(6, 2, 1)):
    rng = np.random.default_rng(seed)
    reference, tumour, purity = rng.random((3, n_markers)), rng.random(n_markers), rng.uniform(0, highest, n_samples)
    truth = rng.dirichlet(alpha, n_samples) * (1 - purity[:, None])
    aberrant = rng.random((n_samples, n_markers)) < 0.1
    levels = rng.normal(truth @ reference + np.outer(purity, tumour), np.where(aberrant, 0.2, 0.02))
    return levels, reference, purity, tumour, truth, aberrant


def weighted_model(seed, power, penalty):
    z, nu, eta, *_ = tumours(seed, n_samples=6, n_markers=40)
    rng = np.random.default_rng(seed)
    root_precision = rng.uniform(0.5, 2, z.shape) * (rng.random(z.shape) > 0.1)
    model = em.Model(z, root_precision, nu, eta, True, power, penalty)
    return model, starting_values(model, np.zeros(40))


def densities(model, now):
    """The two terms of equation 1, and the errors."""
    e = model.z - now.rho @ model.nu - np.outer(model.eta, now.nu0)
    root_w = 1 / np.where(model.root_precision > 0, model.root_precision, np.nan)
    family = norm if model.power == 2 else laplace
    aberrant, consistent = (family.pdf(e, 0, root_w * s ** (1 / model.power)) for s in (now.aberrant, now.consistent))
    return now.pi[:, None] * aberrant, (1 - now.pi[:, None]) * consistent, e, root_w


def paper_step(model, now):
    """Maximise equation 3 in rho, nu0, then the mixture. For Laplace errors |e| is bounded by a parabola."""
    aberrant, consistent, e, root_w = densities(model, now)
    gamma = aberrant / (aberrant + consistent)
    weights = (gamma / now.aberrant + (1 - gamma) / now.consistent) / root_w**model.power
    weights = np.nan_to_num(weights / np.abs(e) ** (2 - model.power))
    rho = np.array(
        [
            minimize(
                lambda r, z=z, eta=eta, w=w: (
                    (w @ (z - eta * now.nu0 - r @ model.nu) ** 2 / 2 + model.penalty * r @ r) / w.sum()
                ),
                start,
                bounds=[(0, 1)] * 3,
                constraints={"type": "eq", "fun": lambda r, eta=eta: r.sum() + eta - 1},
                tol=1e-15,
            ).x
            for z, eta, w, start in zip(model.z, model.eta, weights, now.rho, strict=True)
        ]
    )
    eta = model.eta[:, None]
    nu0 = np.clip((weights * eta * (model.z - rho @ model.nu)).sum(axis=0) / (weights * eta**2).sum(axis=0), 0, 1)
    size = np.abs((model.z - rho @ model.nu - eta * nu0) / root_w) ** model.power
    variances = (np.nansum(share * size) / np.nansum(share) for share in (1 - gamma, gamma))
    return em.Parameters(rho, nu0, np.nanmean(gamma, axis=1), *variances)


@pytest.mark.parametrize("power", [2, 1])
def test_iterations_follow_the_paper(power):
    model, start = weighted_model(1, power, penalty=20.0)
    start = expected = replace(start, nu0=np.full(40, 0.5))
    for steps in range(1, 5):
        expected = paper_step(model, expected)
        found = em.iterate(model, start, steps, 0)[0]
        for name in ("rho", "nu0", "pi", "consistent", "aberrant"):
            np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-4, err_msg=name)


@given(st.integers(0, 999), st.sampled_from([1, 2]), st.sampled_from([0.0, 50.0]))
def test_objective_never_falls(seed, power, penalty):
    model, now = weighted_model(seed, power, penalty)
    objective = []
    for _ in range(15):
        now = em.iterate(model, now, 1, 0)[0]
        objective.append(em.log_likelihood(model, now) - penalty * (now.rho**2).sum())
    assert np.diff(objective).min() > -1e-7
    assert em.log_likelihood(model, now) == pytest.approx(np.nansum(np.log(sum(densities(model, now)[:2]))))


@pytest.mark.parametrize("options", [{}, {"errors": "laplace"}, {"weights": "binomial"}])
def test_recovers_uneven_proportions_the_tumour_and_aberrant_markers(options):
    levels, reference, purity, tumour, truth, aberrant = tumours(alpha=(24, 8, 4))
    fit = fit_emeth(levels, reference, purity=purity, **options)
    np.testing.assert_allclose(fit.proportions.sum(axis=1), 1 - purity)
    assert np.abs(fit.proportions - truth).mean() < 0.015
    assert np.corrcoef(fit.tumour_levels, tumour)[0, 1] > 0.99
    assert fit.aberrant[aberrant].mean() > 5 * fit.aberrant[~aberrant].mean()


def test_recovers_the_variances():
    levels, reference, *_ = tumours(highest=0)
    assert fit_emeth(levels, reference).variances == pytest.approx((0.02**2, 0.2**2), rel=0.15)


def test_one_sample_with_gaps_and_no_purity():
    levels, reference, _, _, truth, _ = tumours(highest=0)
    levels[0, :30] = reference[1, 20:50] = np.nan
    fit = fit_emeth(levels[0], reference)
    np.testing.assert_allclose(fit.proportions[0], truth[0], atol=0.015)
    assert fit.tumour_levels is None
    np.testing.assert_array_equal(np.isnan(fit.aberrant[0]), np.arange(300) < 50)


def test_given_tumour_levels_serve_a_pure_and_an_impure_sample():
    levels, reference, purity, tumour, truth, _ = tumours()
    fit = fit_emeth([levels[0], tumour], reference, purity=[purity[0], 1], tumour_levels=tumour)
    np.testing.assert_allclose(fit.proportions, [truth[0], np.zeros(3)], atol=0.03)


@pytest.mark.parametrize("errors", ["normal", "laplace"])
def test_exact_mixture_is_found_exactly(errors):
    _, reference, _, _, truth, _ = tumours(highest=0)
    np.testing.assert_allclose(fit_emeth(truth @ reference, reference, errors=errors).proportions, truth, atol=1e-6)


def test_depth_divides_the_variance():
    levels, reference, *_ = tumours(highest=0)
    depth = np.random.default_rng(0).integers(10_000, 900_000, levels.shape)
    by_depth, by_weight = fit_emeth(levels, reference, depth=depth), fit_emeth(levels, reference, weights=1 / depth)
    np.testing.assert_allclose(by_depth.proportions, by_weight.proportions, atol=1e-9)


def test_shallow_reads_do_not_collapse_the_consistent_markers():
    rng = np.random.default_rng(0)
    reference, truth = rng.beta(0.15, 0.5, (4, 3000)), np.array([0.55, 0.25, 0.15, 0.05])
    depth = 1 + rng.poisson(2, 3000)
    fit = fit_emeth(rng.binomial(depth, truth @ reference) / depth, reference, depth=depth)
    np.testing.assert_allclose(fit.proportions[0], truth, atol=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"purity": np.linspace(0.5, 0.52, 40)}, "supply the tumour's levels"),
        ({"purity": [0.2, 0.5, 0.8] + [0] * 37}, "from 3 sample"),
        ({"purity": np.linspace(10, 90, 40)}, "purity of 10"),
        ({"purity": np.full(40, np.nan)}, "purity of nan"),
        ({"tumour_levels": np.zeros(300)}, "need each sample's purity"),
        ({"levels": 100 * tumours()[0].clip(0, 1)}, "percentages"),
        ({"levels": np.linspace(-5, 5, 300)}, "M-values"),
        ({"errors": "laplase"}, "Did you mean 'laplace'"),
        ({"weights": np.zeros(300)}, "above 0"),
        ({"penalty": -1}, "penalty is -1"),
    ],
)
def test_refuses(change, message):
    levels, reference, *_ = tumours()
    with pytest.raises(InputError, match=message):
        fit_emeth(**{"levels": levels, "ref_levels": reference} | change)


def test_example_of_the_r_package(data):
    tables = {path.stem: pd.read_csv(path, sep="\t", index_col=0).to_numpy() for path in (data / "emeth").glob("*.tsv")}

    def proportions(**options):
        return fit_emeth(
            tables["samples"].T, tables["reference"].T, purity=tables["purity"][:, 0], **options
        ).proportions

    assert np.abs(proportions(penalty=0) - tables["r_normal_no_penalty"]).mean() < 0.001
    assert np.abs(proportions(penalty=1214) - tables["r_normal_cv"]).mean() < 0.001
    for errors, limit in (("normal", 0.027), ("laplace", 0.035)):
        assert np.sqrt(np.mean((proportions(errors=errors) - tables["true_proportions"]) ** 2)) <= limit
