import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.analysis.verdict import check_libraries, judge
from workflow_lib.api import InputError, deconvolve
from workflow_lib.atlas.marker_tables import read_joined
from workflow_lib.tables import Atlas, MarkerTable


def cohort(depth=100, n_markers=1000, seed=0):
    rng = np.random.default_rng(seed)
    markers, types = pd.DataFrame({"probe": range(n_markers)}), tuple("ABCDEF")
    reference = rng.beta(0.4, 0.4, (6, n_markers))
    levels = rng.dirichlet(np.ones(6), 2) @ reference
    samples = MarkerTable(markers, ("a", "b"), levels)
    if depth:
        reads = np.full(levels.shape, depth)
        samples = MarkerTable.from_counts(markers, samples.names, rng.binomial(reads, levels), reads)
    return samples, Atlas(MarkerTable(markers, types, reference), types)


def shuffled(atlas):
    return atlas.take_markers(np.random.default_rng(0).permutation(len(atlas.replicates.markers)))


@given(seed=st.integers(0, 1000), depth=st.sampled_from([None, 1, 2, 5, 30, 1000]))
def test_the_right_atlas_passes_and_a_shuffled_one_fails_at_any_depth(seed, depth):
    samples, atlas = cohort(depth, seed=seed)
    assert set(judge(samples, atlas)["verdict"]) == {"warn" if depth in (1, 2) else "ok"}
    wrong = judge(samples, shuffled(atlas))
    assert set(wrong["verdict"]) == {"fail"}
    assert wrong["reasons"].str.startswith("the atlas does not fit").all()


def test_fit_is_the_correlation_where_there_is_no_sampling():
    samples, atlas = cohort(None)
    noisy = samples.levels + np.random.default_rng(1).normal(0, 0.2, samples.levels.shape)
    qc = judge(MarkerTable(samples.markers, samples.names, noisy), atlas)
    assert qc["fit"][0] == pytest.approx(np.corrcoef(noisy[0], samples.levels[0])[0, 1], abs=0.02)
    assert qc["depth"].isna().all()


@pytest.mark.parametrize("depth", [None, 10, 1000])
def test_an_even_mixture_fits_although_its_levels_are_flat(depth):
    markers, types = pd.DataFrame({"probe": range(600)}), tuple("ABCDEF")
    reference = 0.9 - 0.8 * np.tile(np.eye(6), 100)
    sample = MarkerTable(markers, ("a",), reference.mean(axis=0)[None])
    if depth:
        meth = np.random.default_rng(0).binomial(depth, sample.levels)
        sample = MarkerTable.from_counts(markers, ["a"], meth, np.full((1, 600), depth))
    assert judge(sample, Atlas(MarkerTable(markers, types, reference), types))["verdict"][0] == "ok"


@pytest.mark.parametrize(
    ("covered", "verdict", "reason"),
    [(0, "fail", "no marker"), (5, "fail", "only 5 markers"), (15, "warn", "for 6 cell"), (300, "warn", "300 of 1000")],
)
def test_few_covered_markers_are_reported(covered, verdict, reason):
    samples, atlas = cohort(1000)
    samples.levels[0, covered:], samples.depth[0, covered:] = np.nan, 0
    qc = judge(samples, atlas)
    assert list(qc["verdict"]) == [verdict, "ok"]
    assert reason in qc["reasons"][0]
    assert list(qc["markers_covered"]) == [covered, 1000]


@pytest.mark.parametrize(
    ("note", "verdict", "reason"),
    [
        ({"non_cpg_methylation": 0.07}, "warn", "non-CpG methylation is 7.0%"),
        ({"non_cpg_methylation": 0.98}, "fail", "98.0%"),
        ({"lambda_methylation": 0.15}, "fail", "lambda"),
        ({"puc19_methylation": 0.8}, "warn", "pUC19"),
        ({"puc19_methylation": 0.0, "puc19_calls": 12}, "ok", ""),
        ({"puc19_methylation": 0.02, "cpg_methylation": 0.7}, "warn", "unmethylated plasmid"),
        ({"puc19_methylation": 0.02, "cpg_methylation": 0.02}, "fail", "conversion is faulty"),
        ({"inferred_sex": "male", "sheet_sex": "female"}, "warn", "the DNA is male but the sheet says female"),
        ({"scope": "markers", "duplication_rate": 0.1, "sheet_sex": "male"}, "ok", "mapping and sex not measured"),
        ({"mapping_rate": 0.3}, "warn", "30.0% of reads mapped"),
        ({"mapping_rate": 0.01, "duplication_rate": 0.9}, "fail", "mapped: check the genome and the kit; 90.0%"),
        ({"scope": "markers"}, "ok", "mapping and duplication not measured"),
    ],
)
def test_figures_from_reads_are_judged(note, verdict, reason):
    qc = judge(*cohort(), {"a": note})
    assert list(qc["verdict"]) == [verdict, "ok"]
    assert reason in qc["reasons"][0]


def test_a_reference_that_was_not_converted_is_refused():
    with pytest.raises(InputError, match=r"^Reference 'b' cannot be used: non-CpG methylation is 60.0%"):
        check_libraries({"neurons": {"non_cpg_methylation": 0.07}, "b": {"non_cpg_methylation": 0.6}, "c": {}})


def test_only_measured_numbers_become_columns():
    good = {"reads": 10, "non_cpg_methylation": 0.004, "puc19_methylation": 0.97, "mapping_rate": 0.9}
    qc = judge(*cohort(), {"b": {**good, "build": "hg38", "mbias": [[1]], "lambda_methylation": None}})
    assert list(qc) == ["sample", "verdict", "reasons", "markers_covered", "depth", "fit", *good]
    assert list(qc["reasons"]) == ["", ""]
    assert qc.loc[0, list(good)].isna().all()


def test_real_plasma_fails_only_against_a_shuffled_atlas(data):
    women, tissues = read_joined(data / "celfie/pregnancy.txt")
    atlas = Atlas(tissues, tissues.names)
    assert set(judge(women, atlas)["verdict"]) == {"ok"}
    assert set(judge(women, shuffled(atlas))["verdict"]) == {"fail"}


def one_type_low(shares):
    """Four types with 25 markers each, and a mixture of them."""
    atlas = pd.DataFrame(0.9 - 0.85 * np.repeat(np.eye(4), 25, axis=0), columns=["alder", "birch", "cedar", "maple"])
    return (atlas @ shares + np.random.default_rng(0).normal(0, 0.01, 100)).to_frame("s"), atlas


@pytest.mark.parametrize("absent", [False, True])
def test_a_type_with_two_covered_markers_is_named(absent, caplog):
    sample, atlas = one_type_low([0.5, 0.1, 0.2, 0.2])
    assert deconvolve(sample, atlas, methods="nnls").qc["verdict"].item() == "ok"
    sample.iloc[27:50] = np.nan
    qc = deconvolve(sample.dropna() if absent else sample, atlas, methods="nnls").qc
    assert qc["verdict"].item() == "warn"
    assert qc["reasons"].item().endswith("do not use their shares: birch (2)")
    assert ("the samples lack them: birch 23 of 25." in caplog.text) == absent


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda levels: 1 - levels, "the calls seem inverted"),
        (lambda levels: 1 - levels / 50, "nearly every call is methylated"),
        (lambda levels: levels / 100, "nearly every call is unmethylated"),
        (lambda levels: levels * 0.65, "below the atlas's on average"),
    ],
)
def test_the_verdict_names_what_is_wrong_with_the_calls(change, cause):
    sample, atlas = one_type_low([0.7, 0.3, 0, 0])
    qc = deconvolve(change(sample), atlas, methods="nnls").qc
    assert qc["verdict"].item() == "fail"
    assert cause in qc["reasons"].item()


@pytest.mark.parametrize(("missing", "verdict"), [(0.35, "warn"), (0.6, "warn"), (1, "fail")])
def test_a_type_that_the_atlas_lacks_fails_only_a_sample_with_little_else(missing, verdict):
    truth = np.array([0.4, 0.35, 0.25]) * (1 - missing)
    sample, atlas = one_type_low([*truth, missing])
    atlas = atlas.drop(columns="maple")
    found = deconvolve(sample, atlas)
    assert found.qc["verdict"].item() == verdict
    if verdict == "warn":
        assert "lacks a cell type" in found.qc["reasons"].item()
    shuffled = sample.sample(frac=1, random_state=0, ignore_index=True)
    assert deconvolve(shuffled, atlas, methods="nnls").qc["verdict"].item() == "fail"


def test_a_row_depends_on_neither_missing_intervals_nor_the_other_samples():
    samples, atlas = cohort()
    both = judge(samples, atlas, widths=np.full((2, 6), np.nan))
    pd.testing.assert_frame_equal(both.head(1), judge(samples.take_names(["a"]), atlas))


def test_nothing_heavy_is_imported():
    code = "import sys, workflow_lib.analysis.verdict; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
