import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from workflow_lib.atlas.marker_tables import read_joined
from workflow_lib.errors import InputError
from workflow_lib.estimators import celfie_em
from workflow_lib.estimators.celfie import fit_celfie


def cohort(seed=0, n_samples=6, n_types=4, n_markers=400, depth=40):
    rng = np.random.default_rng(seed)
    levels, truth = rng.random((n_types, n_markers)), rng.dirichlet(np.ones(n_types), n_samples)
    reads, ref_reads = 1 + rng.poisson(depth, (n_samples, n_markers)), 1 + rng.poisson(depth, levels.shape)
    return rng.binomial(reads, truth @ levels), reads, rng.binomial(ref_reads, levels) / ref_reads, ref_reads, truth


def paper_em(x, d_x, ref_levels, d_y, alpha, steps):
    """Equations 12, 10 and 14 as printed. Yields alpha, beta and the log-likelihood after each step."""
    blank = np.zeros((alpha.shape[1] - len(d_y), x.shape[1]))
    y, d_y = np.vstack([ref_levels * d_y, blank]), np.vstack([d_y, blank])
    edge = (y == 0) | (y == d_y)
    y, d_y = y + edge, d_y + 2 * edge
    beta = y / d_y
    for _ in range(steps):
        p1, p0 = alpha[:, :, None] * beta, alpha[:, :, None] * (1 - beta)
        methylated = p1 / p1.sum(axis=1, keepdims=True) * x[:, None]
        unmethylated = p0 / p0.sum(axis=1, keepdims=True) * (d_x - x)[:, None]
        alpha = (methylated + unmethylated).sum(axis=2) / (methylated + unmethylated).sum(axis=(1, 2))[:, None]
        beta = (methylated.sum(axis=0) + y) / (unmethylated.sum(axis=0) + d_y + methylated.sum(axis=0))
        terms = (x, d_x, alpha @ beta), (y, d_y, beta)
        yield alpha, beta, sum((k * np.log(p) + (n - k) * np.log(1 - p)).sum() for k, n, p in terms)


@given(st.integers(0, 999), st.integers(3, 9), st.integers(1, 7), st.integers(1, 700), st.integers(0, 2))
def test_iterations_follow_the_paper_and_the_likelihood_never_falls(seed, n_samples, n_types, n_markers, unknowns):
    *data, _ = cohort(seed, n_samples, n_types, n_markers, depth=5)
    start = np.random.default_rng(seed).dirichlet(np.ones(n_types + unknowns), n_samples)
    before = -np.inf
    for steps, (alpha, beta, likelihood) in enumerate(paper_em(*data, start, 4), 1):
        fit = fit_celfie(*data, unknowns=unknowns, start=start, max_iterations=steps, tolerance=0)
        np.testing.assert_allclose(fit.proportions, alpha, atol=1e-11)
        np.testing.assert_allclose(fit.levels, beta, atol=1e-11)
        assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-10)
        assert fit.log_likelihood >= before - 1e-8
        before = fit.log_likelihood


def test_default_precision_stops_where_the_published_rule_does():
    *data, _ = cohort()
    start = np.random.default_rng(1).dirichlet(np.ones(4), 6)
    fit = fit_celfie(*data, unknowns=0, start=start)
    steps = list(paper_em(*data, start, fit.n_iter))
    changes = [sum(np.abs(new[i] - old[i]).mean() / old[i].mean() for i in (0, 1)) for old, new in pairwise(steps)]
    assert fit.converged
    assert changes[-1] < 1.001e-4 and min(changes[:-1]) > 0.999e-4
    np.testing.assert_allclose(fit.proportions, steps[-1][0], atol=1e-5)
    np.testing.assert_allclose(fit.levels, steps[-1][1], atol=1e-4)
    likelihoods = [
        fit_celfie(*data, unknowns=0, start=start, max_iterations=n).log_likelihood
        for n in range(1, fit.n_iter // 2, 10)
    ]
    assert (np.diff(likelihoods) > 0).all()


def test_rounding_does_not_build_up_over_a_thousand_iterations():
    *data, _ = cohort(n_samples=3)
    start = np.random.default_rng(1).dirichlet(np.ones(5), 3)
    fit = fit_celfie(*data, start=start, tolerance=1e-5)
    *_, (alpha, _, likelihood) = paper_em(*data, start, fit.n_iter)
    assert fit.n_iter == 1000
    np.testing.assert_allclose(fit.proportions, alpha, atol=1e-4)
    assert fit.log_likelihood == pytest.approx(likelihood, abs=0.01)


def test_recovers_a_type_that_the_reference_lacks():
    meth, depth, levels, ref_depth, truth = cohort(n_samples=40, n_markers=600, depth=100)
    fit = fit_celfie(meth, depth, levels[:3], ref_depth[:3], restarts=2)
    assert np.corrcoef(fit.proportions[:, 3], truth[:, 3])[0, 1] > 0.99
    assert np.corrcoef(fit.levels[3], levels[3])[0, 1] > 0.95


def test_levels_without_depth_stay_fixed_even_at_zero_and_one():
    meth, depth, levels, _, truth = cohort(depth=400)
    levels[:, :3] = [0, 1, np.nan]
    fit = fit_celfie(meth[0], depth[0], levels, None, unknowns=0)
    np.testing.assert_array_equal(fit.levels, levels)
    np.testing.assert_allclose(fit.proportions[0], truth[0], atol=0.02)
    np.testing.assert_array_equal(fit_celfie(meth, depth, levels, None, restarts=1).levels[:4], levels)


def test_missing_values_equal_zero_depth_and_a_gap_in_the_reference_is_learned():
    meth, depth, levels, ref_depth, _ = cohort(n_samples=30, depth=200)
    seen, known = np.random.default_rng(0).random(meth.shape) > 0.2, np.ones(levels.shape, bool)
    known[0, :50] = False
    settings = {"unknowns": 0, "restarts": 1}
    fit = fit_celfie(np.where(seen, meth, np.nan), depth, np.where(known, levels, np.nan), ref_depth, **settings)
    zeros = fit_celfie(meth * seen, depth * seen, levels, ref_depth * known, **settings)
    np.testing.assert_array_equal(fit.proportions, zeros.proportions)
    assert np.corrcoef(fit.levels[0, :50], levels[0, :50])[0, 1] > 0.95


def test_seed_fixes_the_result_at_any_thread_count_and_restarts_only_help():
    *data, _ = cohort()
    with threadpool_limits(2):
        first = fit_celfie(*data, max_iterations=20, seed=3)
    second = fit_celfie(*data, max_iterations=20, seed=3)
    np.testing.assert_array_equal(first.proportions, second.proportions)
    assert first.log_likelihood > fit_celfie(*data, max_iterations=20, seed=3, restarts=1).log_likelihood
    assert (first.n_iter, first.converged) == (20, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"unknowns": 6}, "6 unknown"),
        ({"restarts": 0}, "restarts is 0"),
        ({"meth": np.full((6, 400), 900)}, "900 methylated reads"),
        ({"depth": np.zeros((6, 400))}, "Sample 1 of 6"),
        ({"ref_depth": np.zeros((4, 400))}, "Cell type 1 of 4"),
        ({"ref_levels": np.full((400, 4), 0.5)}, "400 markers and the reference has 4"),
        ({"start": np.zeros((6, 5))}, "start"),
    ],
)
def test_refuses(change, message):
    arguments = dict(zip(("meth", "depth", "ref_levels", "ref_depth"), cohort(), strict=False))
    with pytest.raises(InputError, match=message):
        fit_celfie(**arguments | change)


def test_placenta_matches_the_published_output(data):
    samples, reference = read_joined(data / "celfie/pregnancy.txt")
    published = pd.read_csv(data / "celfie/pregnancy_published_proportions.txt", sep="\t", index_col=0)
    placenta = reference.names.index("placenta")
    fit = fit_celfie(samples.meth, samples.depth, reference.levels, reference.depth)
    np.testing.assert_allclose(fit.proportions[:, placenta], published["placenta"], atol=0.01)
    for row in np.flatnonzero(published.index.str.startswith("preg")):
        alone = fit_celfie(samples.meth[row], samples.depth[row], reference.levels, reference.depth, unknowns=0)
        assert alone.proportions[0, placenta] > 0.03


def test_blocks_of_markers_and_markers_without_reads_follow_the_paper(monkeypatch):
    monkeypatch.setattr(celfie_em, "BLOCK_VALUES", 1)
    meth, depth, levels, ref_depth, _ = cohort()
    meth[:, ::7] = depth[:, ::7] = 0
    start = np.random.default_rng(1).dirichlet(np.ones(5), 6)
    *_, (alpha, beta, likelihood) = paper_em(meth, depth, levels, ref_depth, start, 5)
    fit = fit_celfie(meth, depth, levels, ref_depth, start=start, max_iterations=5, tolerance=0)
    np.testing.assert_allclose(fit.proportions, alpha, atol=1e-11)
    np.testing.assert_allclose(fit.levels, beta, atol=1e-11)
    assert fit.log_likelihood == pytest.approx(likelihood, rel=1e-10)


def test_starts_without_numba_or_scipy():
    code = "import sys, workflow_lib.api, workflow_lib.estimators.celfie; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
