import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from workflow_lib.estimators.simplex import solve_quadratic, weighted_gram

problems = given(seed=st.integers(0, 10_000), n_types=st.integers(1, 12), n_markers=st.integers(1, 30))


@problems
def test_fits_as_well_as_scipy_without_a_sum(seed, n_types, n_markers):
    rng = np.random.default_rng(seed)
    design, levels = rng.random((n_types, n_markers)), rng.normal(0.4, 0.4, (8, n_markers))
    found = solve_quadratic(design @ design.T, levels @ design.T, total=None, start=rng.normal(size=(8, n_types)))
    assert (found >= 0).all()
    best = [nnls(design.T, row, maxiter=1000)[1] for row in levels]
    np.testing.assert_allclose(np.linalg.norm(found @ design - levels, axis=1), best, atol=1e-5)


@problems
def test_no_move_on_the_simplex_improves_the_solution(seed, n_types, n_markers):
    rng = np.random.default_rng(seed)
    design, levels, total = rng.random((n_types, n_markers)), rng.random((8, n_markers)), rng.random(8)
    design[-1], total[0] = design[0], 0.0
    found = solve_quadratic(design @ design.T, levels @ design.T, total=total)
    gradient = (found @ design - levels) @ design.T
    assert (found >= 0).all()
    np.testing.assert_allclose(found.sum(axis=1), total, atol=1e-9)
    np.testing.assert_allclose((found * gradient).sum(axis=1), total * gradient.min(axis=1), atol=1e-7)


def test_weighted_gram_over_several_blocks():
    rng = np.random.default_rng(0)
    design, weights = rng.random((30, 2500)), rng.random((3, 2500))
    np.testing.assert_allclose(weighted_gram(design, weights), [design * row @ design.T for row in weights])
