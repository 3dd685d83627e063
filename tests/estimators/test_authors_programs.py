"""Our results against what the authors' own programs gave for the same made-up input.

authors_programs.json holds their numbers, with the program, commit and settings behind each. The input comes from
RandomState, whose streams NumPy never changes.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from workflow_lib.atlas.selection import MarkerSettings, select_from_table
from workflow_lib.atlas.uxm_atlas import UxmAtlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.estimators.celfie import fit_celfie
from workflow_lib.estimators.emeth import fit_emeth
from workflow_lib.estimators.uxm import fit_uxm
from workflow_lib.tables import Atlas, MarkerTable

TYPES = ("a", "b", "c", "d", "e")


@pytest.fixture(scope="module")
def theirs():
    return json.loads(Path(__file__).with_name("authors_programs.json").read_text())


def regions(n):
    return pd.DataFrame({"chrom": "chr1", "start": 1000 * np.arange(1, n + 1), "end": 1000 * np.arange(1, n + 1) + 1})


def celfie_input():
    """Six samples of four types, and a reference of three. Some counts are 0, and some markers have no reads."""
    rng = np.random.RandomState(1)
    levels, truth = rng.beta(0.4, 0.4, (4, 200)), rng.dirichlet(np.ones(4), 6)
    depth, ref_depth = (rng.poisson(30, (n, 200)) * (rng.rand(n, 200) > 0.05) for n in (6, 3))
    depth[:, :5] = 0
    return rng.binomial(depth, truth @ levels), depth, rng.binomial(ref_depth, levels[:3]), ref_depth


def tim_input():
    rng = np.random.RandomState(2)
    depth = rng.poisson(rng.choice([8, 300], 400), (5, 400)) * (rng.rand(5, 400) > 0.1)
    return rng.binomial(depth, rng.beta(0.8, 0.8, depth.shape)), depth


def emeth_input():
    rng = np.random.RandomState(3)
    reference, tumour, purity = rng.rand(3, 300), rng.rand(300), rng.uniform(0, 0.7, 12)
    truth = rng.dirichlet([6, 3, 2], 12) * (1 - purity[:, None])
    noise = np.where(rng.rand(12, 300) < 0.15, 0.2, 0.05)
    return rng.normal(truth @ reference + np.outer(purity, tumour), noise), reference, purity


def uxm_input():
    """One type is absent, one marker has a gap in the atlas, and some have no fragment."""
    rng = np.random.RandomState(4)
    shares = np.where(np.arange(40) % 5 == np.arange(5)[:, None], rng.uniform(0.5, 0.9, 40), rng.rand(5, 40) / 20)
    total = rng.poisson(rng.gamma(1, 30, 40))
    hits = rng.binomial(total, np.array([0.5, 0.3, 0.15, 0.05, 0]) @ shares)
    shares[1, 7] = np.nan
    return hits, total, shares, np.where(np.arange(40) < 10, "M", "U")


@pytest.mark.parametrize("unknowns", [0, 1])
def test_celfie(theirs, unknowns):
    meth, depth, ref_meth, ref_depth = celfie_input()
    start = np.random.RandomState(0).uniform(size=(6, 3 + unknowns))
    fit = fit_celfie(meth, depth, ref_meth / np.maximum(ref_depth, 1), ref_depth, unknowns=unknowns, start=start)
    expected = theirs["celfie"][f"unknowns={unknowns}"]
    # The script reports the last iteration but one, and the last moves less than the tolerance.
    np.testing.assert_allclose(fit.proportions, expected["proportions"], atol=1e-4)
    np.testing.assert_allclose(fit.levels[:, :10], expected["levels at the first markers"], atol=2e-4)


def test_tims_apart_from_cpgs_chosen_twice(theirs):
    atlas = Atlas(MarkerTable.from_counts(regions(400), TYPES, *np.array(tim_input(), float)), TYPES)
    _, markers = select_from_table(atlas, MarkerSettings(per_type=10, max_missing=1))
    ours = markers.drop_duplicates("start", keep=False)
    assert list(ours["start"]) == theirs["tim"]["start"]
    assert list(ours["cell_type"].map(TYPES.index)) == theirs["tim"]["tissue number"]
    np.testing.assert_allclose(ours["score"], theirs["tim"]["difference"], atol=1e-6)


# Without purity the tumour is left to the errors, whose variance is slow to settle. R rescales its penalty by that
# variance in every iteration and we do so once, which is the wider limit.
@pytest.mark.parametrize(("tumour", "penalty", "limit"), [(False, 0, 0.002), (True, 300, 0.002), (False, 300, 0.015)])
def test_emeth(theirs, tumour, penalty, limit):
    levels, reference, purity = emeth_input()
    fit = fit_emeth(levels, reference, purity=purity if tumour else None, penalty=penalty)
    np.testing.assert_allclose(fit.proportions, theirs["emeth"][f"aber={tumour}, nu={penalty}"], atol=limit)


def test_emeth_differs_only_where_the_likelihood_is_flat(theirs):
    """Without a penalty, a change in step with purity can be offset by the tumour's levels, so the start decides it."""
    levels, reference, purity = emeth_input()
    gap = fit_emeth(levels, reference, purity=purity, penalty=0).proportions - theirs["emeth"]["aber=True, nu=0"]
    np.testing.assert_allclose(gap, np.outer(purity, purity @ gap / (purity @ purity)), atol=0.002)


def test_uxm(theirs):
    hits, total, shares, direction = uxm_input()
    methylated = np.r_[np.where(direction == "M", 6, 0), np.full(40, 3)]
    sample = Fragments.tally(np.tile(np.arange(40), 2), 6, methylated, np.r_[hits, total - hits])
    fit = fit_uxm(sample, UxmAtlas(regions(40).assign(direction=direction), TYPES, shares, 4))
    np.testing.assert_allclose(fit.proportions, theirs["uxm"]["proportions"], atol=1e-6)
