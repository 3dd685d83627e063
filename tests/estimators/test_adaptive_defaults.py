"""Ordinary studies in which a confident wrong answer is easy to give."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls
from scipy.stats import ttest_ind

from tests.estimators.tissues import donor, markers, rmse, sequence
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.estimators.adaptive import fit_adaptive


def inside(fit, truth):
    return (fit.lower[:, : truth.shape[1]] <= truth) & (truth <= fit.upper[:, : truth.shape[1]])


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


@pytest.mark.parametrize(("depth", "covered"), [(10, 1), (30, 1 / 3)])
def test_worse_sequencing_is_no_finding(depth, covered):
    rng = np.random.default_rng(0)
    atlas, truth = markers(rng, 20, 1000), np.pad(rng.dirichlet([12, 8, 5, 3], 200), ((0, 0), (0, 16)))
    levels, reads = (
        np.vstack(pair) for pair in zip(*(sequence(rng, truth @ atlas, n) for n in (depth, 30)), strict=True)
    )
    reads[:200] *= rng.random((200, 1000)) < covered
    worse, better = fit_adaptive(levels, reads, atlas, None, range(20)).proportions.reshape(2, 10, 20, 21)
    assert np.median(worse[..., 4:]) == 0
    assert np.mean(ttest_ind(worse, better[::-1], axis=1).pvalue < 0.05) <= 0.06


def test_a_hundred_absent_types_take_less_than_under_nnls():
    rng = np.random.default_rng(1)
    atlas, truth = markers(rng, 100, 2000), np.pad(rng.dirichlet(np.ones(6), 10), ((0, 0), (0, 94)))
    levels, reads = sequence(rng, truth @ atlas, 30)
    fit, plain = fit_adaptive(levels, reads, atlas, None, range(100)), np.array([nnls(atlas.T, y)[0] for y in levels])
    assert fit.proportions[:, 6:].sum() <= (plain[:, 6:] / plain.sum(axis=1, keepdims=True)).sum()
    assert inside(fit, truth)[:, :6].mean() >= 0.9


@pytest.mark.parametrize("as_counts", [False, True])
def test_gaps_in_a_type_do_not_send_its_share_to_its_relative(as_counts):
    rng = np.random.default_rng(2)
    atlas = rng.choice([0.08, 0.9], (5, 600))
    atlas[1, 60:] = atlas[0, 60:]
    truth, gaps = np.array([[0.3, 0, 0.3, 0.2, 0.2]]), np.outer([1, 0, 0, 0, 0], rng.random(600) < 0.36) > 0
    reference = (
        (np.where(gaps, 0, atlas), np.where(gaps, 0, 1000)) if as_counts else (np.where(gaps, np.nan, atlas), None)
    )
    fit = fit_adaptive(rng.normal(truth @ atlas, 0.02), None, *reference, range(5))
    assert fit.proportions[:, :5] == pytest.approx(truth, abs=0.03)
    assert inside(fit, truth).all()


@pytest.mark.parametrize("named", [False, True])
def test_a_reference_split_in_two_is_still_one_donor(named):
    rng = np.random.default_rng(3)
    base = markers(rng)
    sample, reference = sequence(rng, rng.dirichlet(np.ones(5), 4) @ donor(rng, base), 100), donor(rng, base)
    # Two libraries may differ by more than their counts explain, and then only the donor's name can join them.
    halves = rng.binomial(50, [donor(rng, reference) if named else reference for _ in range(2)]) / 50
    whole = fit_adaptive(*sample, halves.mean(axis=0), np.full(base.shape, 100), range(5))
    split = np.vstack(halves), np.full((10, 400), 50), np.tile(range(5), 2)
    fit = fit_adaptive(*sample, *split, donors=["ann"] * 10 if named else None)
    assert np.array([fit.lower, fit.upper]) == pytest.approx(np.array([whole.lower, whole.upper]), abs=1e-6)
    if named:
        assert fit_adaptive(*sample, *split).upper != pytest.approx(whole.upper, abs=1e-3)


def test_clean_reads_get_narrow_intervals_though_the_atlas_has_replicates():
    rng = np.random.default_rng(4)
    atlas, truth = markers(rng), rng.dirichlet(np.full(5, 2), 20)
    reference = sequence(rng, np.tile(atlas, (2, 1)), 2000)
    fit = fit_adaptive(*sequence(rng, truth @ atlas, 400), *reference, np.tile(range(5), 2))
    assert inside(fit, truth).mean() >= 0.9
    assert np.mean((fit.upper - fit.lower)[:, :5]) < 6 * rmse(fit.proportions[:, :5], truth)


def test_iterating_further_changes_nothing():
    rng = np.random.default_rng(5)
    base = markers(rng, 8)
    sample = sequence(rng, rng.dirichlet(np.ones(8), 10) @ donor(rng, base), 100)
    reference = np.vstack([donor(rng, base)[:7] for _ in range(2)]), None, np.tile(range(7), 2)
    fit, further = fit_adaptive(*sample, *reference), fit_adaptive(*sample, *reference, tolerance=1e-8)
    assert fit.converged.all()
    assert fit.proportions == pytest.approx(further.proportions, abs=0.002)


def test_two_aberrant_markers_do_not_make_a_type_present():
    rng = np.random.default_rng(6)
    atlas, own = markers(rng), np.arange(4, 400, 5)
    levels = np.tile([0.4, 0.3, 0.2, 0.1, 0], (20, 1)) @ atlas
    levels[:, own[:2]] -= 0.12
    atlas[4] = np.median(atlas[:4], axis=0)
    atlas[4, own] = 0.05
    levels, reads = sequence(rng, levels, 300)
    reads[:, own[2:]] = 0
    assert not fit_adaptive(levels, reads, atlas, None, range(5)).lower[:, 4].any()


def test_laboratory_mixtures_are_accurate_with_intervals_no_wider_than_needed(data):
    samples, reference, truth = (table(data / f"mixtures/{name}.tsv.gz") for name in ("samples", "reference", "truth"))
    truth = truth.loc[samples.columns, reference.columns].to_numpy()
    fit = fit_adaptive(samples.T, None, reference.T, None, range(6))
    error = rmse(fit.proportions[:, :6], truth)
    assert error <= 0.0154  # NNLS and minfi in De Ridder et al. 2024
    assert inside(fit, truth).mean() >= 0.9
    assert np.mean((fit.upper - fit.lower)[:, :6]) <= 5.5 * error


def test_healthy_people_have_no_tumour(data):
    samples, donors = (read_marker_table(data / f"plasma/{name}.tsv.gz") for name in ("samples", "donors"))
    healthy = samples.take_names([name for name in samples.names if name.startswith("Control")])
    types, index = np.unique([name.split("-")[0] for name in donors.names], return_inverse=True)
    fit = fit_adaptive(healthy.levels, healthy.depth, donors.levels, donors.depth, index)
    tumours = np.flatnonzero(np.char.isupper(types))
    assert fit.lower[:, tumours].any(axis=1).mean() <= 0.1
    assert fit.proportions[:, tumours].sum(axis=1).mean() < 0.1
