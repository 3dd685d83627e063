"""What a cohort, and an atlas with gaps, may and may not do to the published methods' results."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib import api
from workflow_lib.analysis.deconvolution import deconvolve, estimate
from workflow_lib.analysis.methods import Settings
from workflow_lib.analysis.verdict import judge
from workflow_lib.atlas.marker_tables import read_joined, read_marker_table
from workflow_lib.errors import InputError
from workflow_lib.estimators.celfie_auto import donor_dispersion, fit_celfie_auto
from workflow_lib.report import summary
from workflow_lib.report.cohort import arrange
from workflow_lib.report.page import write_report
from workflow_lib.stats.findings import StudySettings, analyse
from workflow_lib.tables import Atlas, MarkerTable

PUBLISHED = ["celfie", "emeth", "nnls", "ls", "projection", "rls", "svr", "qp"]
TUMOURS = ["BRCA", "COAD", "READ", "OV", "CESC", "CEAD"]


def sequenced(rng, levels, depth, prefix="s"):
    reads = rng.poisson(depth, levels.shape)
    markers = pd.DataFrame({"probe": [f"m{i}" for i in range(levels.shape[1])]})
    names = [f"{prefix}{i}" for i in range(len(levels))]
    return MarkerTable.from_counts(markers, names, rng.binomial(reads, levels.clip(0, 1)), reads)


def atlas_of(rng, levels, depth):
    table = sequenced(rng, levels, depth, "type")
    return Atlas(table, table.names)


def type_levels(rng, kind="own markers", n_types=6, n_markers=400):
    if kind == "own markers":
        own = np.arange(n_markers) % n_types == np.arange(n_types)[:, None]
        return np.where(own, rng.beta(2, 15, own.shape), rng.beta(20, 2, own.shape))
    return rng.beta(*{"even": (1, 1), "extreme": (0.3, 0.3)}[kind], (n_types, n_markers))


def shares(samples, atlas, method="celfie", notes=None, **settings):
    return estimate(method, samples, atlas, Settings(**settings), notes).values[0]


KINDS = st.sampled_from(["own markers", "even", "extreme"])


@given(st.integers(0, 999), KINDS, st.sampled_from([30, 1000]), st.sampled_from([1e6, 10]))
def test_a_tenth_sample_brings_no_unknown_to_a_complete_atlas(seed, kind, ref_depth, steadiness):
    rng = np.random.default_rng(seed)
    levels, truth = type_levels(rng, kind), rng.dirichlet([57, 20, 10, 5, 5, 3], 10)
    mixed = (truth @ levels).clip(1e-3, 1 - 1e-3)
    samples = sequenced(rng, rng.beta(steadiness * mixed, steadiness * (1 - mixed)), 100)
    atlas = atlas_of(rng, levels, ref_depth)
    nine, ten = shares(samples.take_names(samples.names[:9]), atlas), shares(samples, atlas)
    assert ten.shape == (10, 6)
    np.testing.assert_allclose(ten[:9], nine, atol=0.01)
    assert ten[:, 0].mean() == pytest.approx(truth[:, 0].mean(), abs=0.06)


@given(st.integers(0, 999), KINDS)
def test_a_type_that_the_atlas_lacks_is_kept_at_its_true_share(seed, kind):
    rng = np.random.default_rng(seed)
    levels, truth = type_levels(rng, kind), rng.dirichlet([2, 2, 1, 1, 1, 2], 15)
    samples, atlas = sequenced(rng, truth @ levels, 100), sequenced(rng, levels[:5], 200)
    found = fit_celfie_auto(samples.meth, samples.depth, atlas.levels, atlas.depth).proportions
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.abs(found - truth).mean(axis=0).max() < 0.04


def test_donors_who_differ_as_the_replicates_do_are_no_unknown():
    rng = np.random.default_rng(0)
    levels, truth = type_levels(rng, "extreme").clip(0.02, 0.98), rng.dirichlet(np.ones(6), 20)
    cohort, *donors = rng.beta(4 * levels, 4 * (1 - levels), (4, *levels.shape))
    atlas = Atlas(sequenced(rng, np.vstack(donors), 100), tuple("abcdef" * 3))
    # A beta's variance is a fifth of level x (1 - level) here, and the mean of three donors adds a third of that.
    dispersion = donor_dispersion(atlas.replicates.levels, atlas.replicates.depth, atlas.type_index)
    assert dispersion.mean() == pytest.approx(0.2 * 4 / 3, rel=0.15)
    assert shares(sequenced(rng, truth @ cohort, 100), atlas).shape == (20, 6)


@pytest.fixture(scope="module")
def shallow_type():
    """The cohort holds a type that the atlas lacks, and none of the atlas's shallow last type."""
    rng = np.random.default_rng(0)
    levels = type_levels(rng, "extreme", 7)
    truth = rng.dirichlet([4, 3, 2, 1, 1, 1e-9, 4], 40)
    return sequenced(rng, truth @ levels, 200), atlas_of(rng, levels[:6], [[1000]] * 5 + [[5]])


def test_a_shallow_type_is_not_relearned_from_the_cohort(shallow_type):
    assert shares(*shallow_type)[:, 5].mean() < 0.02


def test_the_published_algorithm_warns_on_the_console_and_in_the_report(shallow_type, caplog):
    def cautions(samples, atlas, **settings):
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            results = deconvolve(samples, atlas, ["celfie"], Settings(**settings))
        text = results.details["celfie"]["fit"]["warnings"].item()
        shown = summary.cautions(arrange(results, analyse(results, None, StudySettings())))
        assert text in caplog.text and text in " ".join(shown)
        return text

    assert "relearned 'type5' from" in cautions(*shallow_type, unknowns=0, celfie={"restarts": 1})
    assert cautions(*shallow_type) == ""
    rng = np.random.default_rng(0)
    levels = type_levels(rng)
    complete = sequenced(rng, rng.dirichlet([57, 20, 10, 5, 5, 3], 12) @ levels, 100), atlas_of(rng, levels, 1000)
    assert cautions(*complete, unknowns=0) == ""
    assert "did not converge in 3 iterations" in cautions(*complete, unknowns=0, celfie={"max_iterations": 3})
    assert "unknown1 is mostly a blend of known types" in cautions(*complete, unknowns=1)


@pytest.mark.parametrize("cause", ["shuffled", "conversion"])
@pytest.mark.parametrize(("method", "unknowns"), [("celfie", "auto"), ("celfie", 1), ("emeth", 0), ("svr", 0)])
def test_a_failed_sample_changes_no_other_and_keeps_its_rows(method, unknowns, cause):
    rng = np.random.default_rng(0)
    levels, truth = type_levels(rng, "extreme"), rng.dirichlet([3, 3, 2, 2, 2, 3], 13)
    mixed, notes = truth @ levels, {"s0": {"non_cpg_methylation": 0.5}} if cause == "conversion" else None
    if cause == "shuffled":
        rng.shuffle(mixed[0])
    samples, atlas = sequenced(rng, mixed, 100), atlas_of(rng, levels[:5], 200)

    def fit(first):
        options = {"unknowns": unknowns, "celfie": {"restarts": 1}, "emeth": {"purity": truth[first:, 5]}}
        return shares(samples.take_names(samples.names[first:]), atlas, method, notes, **options)

    found = fit(0)
    np.testing.assert_allclose(found[1:], fit(1), atol=1e-9)
    assert found[0].sum() == pytest.approx(1 - truth[0, 5] * (method == "emeth"))
    if cause == "conversion" and unknowns != 1 and method != "svr":
        np.testing.assert_allclose(found[0, :5], truth[0, :5], atol=0.04)


def test_emeth_learns_a_tumour_that_makes_most_samples_fail_but_not_from_a_shuffled_one():
    rng = np.random.default_rng(0)
    levels, purity = type_levels(rng, "extreme"), np.linspace(0.9, 0.3, 16)
    truth = rng.dirichlet(np.full(5, 20), 16) * (1 - purity[:, None])
    mixed = np.column_stack([truth, purity]) @ levels
    rng.shuffle(mixed[0])
    samples, atlas = sequenced(rng, mixed, 1000), atlas_of(rng, levels[:5], 1000)
    results = deconvolve(samples, atlas, ["emeth"], Settings(emeth={"purity": purity}))
    assert (judge(samples, atlas)["verdict"] == "fail").sum() > 6
    assert list(results.qc["verdict"] == "fail") == [True] + [False] * 15
    assert "no method's proportions but emeth's" in results.qc["reasons"][1]
    wrong = atlas.take_markers(rng.permutation(400))
    assert set(deconvolve(samples, wrong, ["emeth"], Settings(emeth={"purity": purity})).qc["verdict"]) == {"fail"}
    found = results.proportions["proportion"].to_numpy().reshape(16, 5)[1:]
    others = shares(samples.take_names(samples.names[1:]), atlas, "emeth", emeth={"purity": purity[1:]})
    np.testing.assert_allclose(found, others, atol=1e-6)
    np.testing.assert_allclose(found, truth[1:], atol=0.03)


def test_cohorts_with_too_few_samples_that_pass():
    rng = np.random.default_rng(0)
    levels = type_levels(rng)
    samples, atlas = sequenced(rng, levels[:2], 100), atlas_of(rng, levels, 200)
    notes = {name: {"non_cpg_methylation": 0.5} for name in samples.names}
    np.testing.assert_allclose(shares(samples, atlas, notes=notes), np.eye(6)[:2], atol=0.03)
    with pytest.raises(InputError, match=r"from the 1 sample\(s\) that did not fail"):
        shares(samples, atlas, notes={"s0": notes["s0"]}, unknowns=1)


@pytest.mark.parametrize("gaps", [[0.36, 0, 0, 0, 0], [0.6, 0, 0, 0, 0], [0.85, 0, 0, 0, 0], [0.25] * 5, [0.45] * 5])
@pytest.mark.parametrize("method", PUBLISHED)
def test_gaps_in_the_atlas_send_no_share_to_a_relative(method, gaps):
    rng = np.random.default_rng(0)
    levels, truth = type_levels(rng, n_types=5, n_markers=1000), np.array([[0.3, 0, 0.3, 0.2, 0.2]])
    shared = rng.random(1000) < 0.7
    levels[:2, shared] = levels[:2, shared].min(axis=0)
    atlas = atlas_of(rng, levels, 500 * (rng.random(levels.shape) >= np.c_[gaps]))
    np.testing.assert_allclose(shares(sequenced(rng, truth @ levels, 500), atlas, method), truth, atol=0.05)


@pytest.mark.parametrize(("ref_depth", "verdict"), [(5, "warn"), (30, "ok")])
def test_shallow_references_send_no_share_to_a_relative(ref_depth, verdict):
    rng = np.random.default_rng(0)
    levels, truth = rng.uniform(0.15, 0.85, (5, 2000)), np.array([[0.6, 0, 0.2, 0.2, 0]])
    levels[1] = levels[0] + rng.normal(0, 0.12, 2000)
    samples, atlas = sequenced(rng, truth @ levels, 100), atlas_of(rng, levels, ref_depth)
    assert shares(samples, atlas, "nnls")[0, 1] > 0.1
    assert judge(samples, atlas)["verdict"].item() == verdict
    found, lower, upper = estimate("adaptive", samples, atlas, Settings()).values[..., :5]
    assert ((lower <= truth) & (truth <= upper)).all()
    if verdict == "ok":
        np.testing.assert_allclose(found, truth, atol=0.06)


@pytest.mark.parametrize("differ", ["depth", "markers"])
def test_groups_that_differ_only_in_coverage_give_few_findings(differ):
    rng, tests = np.random.default_rng(0), []
    group = np.repeat([0.0, 1.0], 20)
    for _ in range(12):
        levels, truth = type_levels(rng, n_types=16, n_markers=480), np.zeros((40, 16))
        truth[:, :5] = rng.dirichlet([8, 5, 3, 2, 1], 40)
        depth = (
            10 + 20 * group[:, None] if differ == "depth" else 30 * (rng.random((40, 480)) < (1 + 2 * np.c_[group]) / 3)
        )
        samples = sequenced(rng, truth @ levels, depth)
        results = deconvolve(samples, atlas_of(rng, levels, 500), ["adaptive", "celfie"], Settings())
        sheet = pd.DataFrame({"sample": samples.names, "group": np.repeat(["a", "b"], 20)})
        tests.append(analyse(results, sheet, StudySettings()).group_tests)
    shares = pd.concat(tests).groupby("method")["p"].agg(lambda p: (p < 0.05).mean())
    assert shares[["adaptive", "celfie"]].max() <= 0.06


def test_types_that_are_alike_and_a_type_in_one_sample_are_not_left_out():
    rng = np.random.default_rng(0)
    levels, truth = type_levels(rng), np.tile([0.6, 0.3, 0, 0, 0.05, 0.05], (30, 1))
    truth[0, :3] = 0.55, 0.3, 0.05
    samples = sequenced(rng, truth @ levels, 100)
    found = fit_celfie_auto(samples.meth, samples.depth, levels, None).proportions
    assert found[0, 2] == pytest.approx(0.05, abs=0.02)
    levels[5] = levels[4]
    samples = sequenced(rng, truth @ levels, 100)
    found = fit_celfie_auto(samples.meth, samples.depth, levels, None).proportions
    assert found[:, 4:].sum(axis=1) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("n_samples", [1, 12])
def test_a_headline_without_limits_goes_through_to_the_report(tmp_path, n_samples):
    rng = np.random.default_rng(0)
    levels = type_levels(rng, n_types=3, n_markers=60)
    samples = sequenced(rng, rng.dirichlet(np.ones(3), n_samples) @ levels, 100)
    results = deconvolve(samples, atlas_of(rng, levels, 200), ["celfie"], Settings(cell_groups={"sum": ["type0"]}))
    sheet = pd.DataFrame({"sample": samples.names, "group": list("ab" * 6)[:n_samples], "concentration": "5"})
    findings = analyse(results, sheet if n_samples > 1 else None, StudySettings())
    write_report(tmp_path, results, findings, {"settings": {}, "inputs": {}, "versions": {}, "multiqc": None})
    assert set(results.qc["verdict"]) == {"ok"}
    for table in results.proportions, results.grouped, findings.genome_equivalents:
        assert table.filter(["lower", "upper"]).isna().all(axis=None)
    assert findings.group_tests["p"].notna().sum() == (4 if n_samples > 1 else 0)
    assert "nan%" not in (tmp_path / "report.html").read_text()


def test_healthy_plasma_has_little_tumour_and_less_than_patients(data):
    donors = read_marker_table(data / "plasma/donors.tsv.gz").names
    labels = {name: name.rsplit("-", 1)[0] for name in donors}
    found = api.deconvolve(
        data / "plasma/samples.tsv.gz", data / "plasma/donors.tsv.gz", cell_types=labels, methods="celfie"
    ).proportions
    tumour = found[found["cell_type"].isin(TUMOURS)].groupby("sample")["proportion"].sum()
    healthy, breast = (tumour[tumour.index.str.startswith(name)].mean() for name in ("Control", "Breast"))
    assert healthy < min(0.1, breast)


def test_placenta_in_pregnancy_whether_or_not_a_woman_is_shuffled(data):
    women, tissues = read_joined(data / "celfie/pregnancy.txt")
    atlas, order = Atlas(tissues, tissues.names), np.random.default_rng(0).permutation(len(women.markers))
    levels, depth = women.levels.copy(), women.depth.copy()
    levels[0], depth[0] = levels[0, order], depth[0, order]
    for cohort in women, replace(women, levels=levels, depth=depth):
        placenta = shares(cohort, atlas)[:, tissues.names.index("placenta")]
        assert placenta[8:].min() >= 0.03 and placenta[1:8].mean() < 0.02


@given(st.integers(0, 9999), st.sampled_from([1, 11]), st.sampled_from([1, 3, 60]), st.sampled_from([0.3, 5, 1e6]))
def test_degenerate_cohorts_still_give_proportions(seed, n_samples, n_markers, depth):
    rng = np.random.default_rng(seed)
    levels = rng.choice([0, 0.5, 1], (4, n_markers))[rng.integers(4, size=4)]
    reads = rng.poisson(depth, (n_samples, n_markers)) + (np.arange(n_markers) == 0)
    meth = rng.binomial(reads, rng.choice([0, 1, 0.5], n_markers) if seed % 2 else levels[0])
    ref_depth = rng.poisson(depth, levels.shape) + (np.arange(n_markers) == 0)
    with np.errstate(divide="raise", invalid="raise"):
        fit = fit_celfie_auto(meth, reads, levels, ref_depth if seed % 3 else None)
    assert fit.proportions.min() >= 0 and fit.proportions.sum(axis=1) == pytest.approx(1)
    assert np.isfinite(fit.log_likelihood)


def one_type_low(rng, n_types, n_markers):
    return np.where(np.arange(n_markers) % n_types == np.c_[:n_types], 0.05, 0.9) + rng.normal(
        0, 0.01, (n_types, n_markers)
    )


@pytest.mark.parametrize("gaps", [[0.36, 0, 0, 0, 0], [0.8, 0, 0, 0, 0], [0.2] * 5, [0.35] * 5])
def test_gaps_in_the_atlas_neither_fail_a_good_sample_nor_excuse_a_bad_one(gaps):
    rng = np.random.default_rng(0)
    levels = one_type_low(rng, 5, 600)
    good = np.array([0.45, 0, 0.1, 0.4, 0.05]) @ levels
    samples = sequenced(rng, np.stack([good, rng.permutation(good), 1 - good]), 500)
    qc = judge(samples, atlas_of(rng, levels, 500 * (rng.random(levels.shape) >= np.c_[gaps])))
    assert list(qc["verdict"]) == ["ok", "fail", "fail"]
    assert "inverted" in qc["reasons"][2]


@pytest.mark.parametrize("n_types", [3, 4, 8, 20])
def test_inverted_calls_are_named_when_each_marker_is_low_in_one_type(n_types):
    rng = np.random.default_rng(0)
    levels = one_type_low(rng, n_types, 25 * n_types)
    mixed = rng.dirichlet(np.full(n_types, 0.5), 6) @ levels
    qc = judge(sequenced(rng, np.vstack([1 - mixed, mixed]), 30), atlas_of(rng, levels, 500))
    assert list(qc["reasons"].str.contains("inverted")) == [True] * 6 + [False] * 6
