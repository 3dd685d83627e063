import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from tests.caller.alignments import SEQUENCES, cpgs, make_genome
from workflow_lib.atlas.uxm_atlas import UxmAtlas, is_uxm_atlas, read_uxm_atlas
from workflow_lib.calls.fragments import Fragments, read_fragments, write_fragments
from workflow_lib.errors import InputError
from workflow_lib.estimators.fragment import fit_fragments, learn_patterns, pattern_chances
from workflow_lib.estimators.uxm import build_uxm_atlas, classify, fit_uxm
from workflow_lib.tables import Atlas, MarkerTable

TYPES = ("liver", "blood", "lung")
MARKERS = pd.DataFrame({"chrom": "chr1", "start": 100 * np.arange(30), "end": 100 * np.arange(1, 31)})
LEVELS = np.where(np.arange(30) % 3 == np.arange(3)[:, None], 0.1, 0.9)
LEVELS[:, :6] = 1 - LEVELS[:, :6]
ATLAS = Atlas(MarkerTable(MARKERS, TYPES, LEVELS), TYPES)


def simulate(proportions, n, seed=0, whole=False):
    """`whole` says, for all markers or for each, that a molecule is methylated or not as a whole."""
    rng = np.random.default_rng(seed)
    marker, called = rng.integers(30, size=n), rng.integers(1, 9, n)
    level = LEVELS[rng.choice(3, n, p=proportions), marker]
    level = np.where(np.broadcast_to(whole, 30)[marker], np.where(rng.random(n) < level, 0.995, 0.005), level)
    return Fragments.tally(marker, called, rng.binomial(called, level))


def rows(fragments):
    return np.column_stack([fragments.marker, fragments.called, fragments.methylated, fragments.count]).tolist()


def test_fragments_are_summed_stored_and_renumbered(tmp_path):
    write_fragments(tmp_path / "f", Fragments.tally([2, 0, 2, 1], [3, 1, 3, 0], [1, 1, 1, 0], [1, 5, 2, 7]))
    assert rows(read_fragments(tmp_path / "f")) == [[0, 1, 1, 5], [2, 3, 1, 3]]
    assert rows(read_fragments(tmp_path / "f").take_markers([4, 2])) == [[1, 3, 1, 3]]
    (tmp_path / "f").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="not a whole"):
        read_fragments(tmp_path / "f")


@pytest.mark.parametrize(
    ("min_cpgs", "called", "classes"),
    [(4, 3, "...."), (4, 4, "UUXMM"), (4, 5, "UUXXMM"), (4, 8, "UUUXXXMMM"), (3, 3, "UUXM"), (5, 5, "UUXXMM")],
)
def test_published_thresholds(min_cpgs, called, classes):
    each = np.arange(called + 1)
    u, m, total = classify(Fragments.tally(each, called, each), called + 1, min_cpgs)
    assert "".join(np.select([u > 0, m > 0, total > 0], ["U", "M", "X"], ".")) == classes


@given(st.integers(0, 10**6))
def test_uxm_is_weighted_nnls(seed):
    rng = np.random.default_rng(seed)
    shares, total = rng.random((3, 30)), rng.integers(0, 40, 30)
    hits = rng.binomial(total, rng.random(30))
    shares[1, 4] = np.nan
    sample = Fragments.tally(np.tile(np.arange(30), 2), 4, np.repeat([0, 2], 30), np.r_[hits, total - hits])
    atlas, used = UxmAtlas(MARKERS.assign(direction="U"), TYPES, shares, 4), np.arange(30) != 4
    expected = nnls((shares * total).T[used], hits[used])[0]
    assert fit_uxm(sample, atlas).proportions == pytest.approx(expected / expected.sum(), abs=1e-6)


@pytest.mark.parametrize("fit", [fit_uxm, fit_fragments])
def test_shares_built_from_references_recover_a_mixture(fit):
    references = [simulate(np.eye(3)[number % 3], 10_000, seed=number) for number in range(6)]
    atlas = build_uxm_atlas(MARKERS, references, TYPES * 2)
    assert "".join(atlas.markers["direction"]) == "M" * 6 + "U" * 24
    assert fit(simulate([0.1, 0.7, 0.2], 30_000, 9), atlas).proportions == pytest.approx([0.1, 0.7, 0.2], abs=0.015)


@given(st.integers(1, 300), st.floats(0.005, 0.995))
def test_every_pattern_is_a_distribution_with_the_levels_mean(called, level):
    methylated = np.arange(called + 1)
    chances = pattern_chances(np.array(called), methylated, np.array(level))
    assert chances.sum(axis=1) == pytest.approx(1)
    assert chances @ methylated == pytest.approx(called * level, abs=1e-6)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("proportions", [[0.0, 0.8, 0.2], [0.03, 0.77, 0.2]])
def test_recovers_a_mixture_whether_or_not_cpgs_are_correlated(proportions, whole):
    fit = fit_fragments(simulate(proportions, 100_000, whole=whole), ATLAS)
    assert fit.converged and fit.proportions == pytest.approx(proportions, abs=0.006)


def test_references_fragments_show_which_markers_are_correlated():
    whole = np.arange(30) % 3 == 0  # only liver's markers, so that blood's stray molecules look like liver
    references = [simulate(np.eye(3)[number], 20_000, number, whole) for number in range(3)]
    patterns = learn_patterns(references, TYPES, ATLAS)
    fit = fit_fragments(simulate([0, 0.8, 0.2], 500_000, 5, whole), ATLAS, patterns=patterns)
    # A tenth of the background's molecules look like liver; shrinking the patterns leaves 0.007 of that.
    assert fit.proportions == pytest.approx([0, 0.8, 0.2], abs=0.01)


def test_an_absent_type_is_not_invented_where_markers_differ_in_correlation():
    sample = simulate([0, 0.8, 0.2], 50_000, 5, whole=np.arange(30) % 3 == 0)
    # Liver's standard error is 0.003 here. One set of patterns for all markers would find 0.05.
    assert fit_fragments(sample, ATLAS).proportions == pytest.approx([0, 0.8, 0.2], abs=0.01)


def test_gaps_in_an_atlas_of_counts():
    depth = np.full(LEVELS.shape, 1000.0)
    depth[:, 7], depth[0, 8] = 0, 0
    atlas = Atlas(MarkerTable.from_counts(MARKERS, TYPES, LEVELS * depth, depth), TYPES)
    fit = fit_fragments(simulate([0.1, 0.7, 0.2], 30_000), atlas)
    assert fit.proportions == pytest.approx([0.1, 0.7, 0.2], abs=0.02)


def test_a_sample_without_fragments_is_refused():
    uxm = UxmAtlas(MARKERS.assign(direction="U"), TYPES, 1 - LEVELS, 4)
    with pytest.raises(InputError, match="No fragment has 4 CpGs"):
        fit_uxm(Fragments.tally([0], [3], [0]), uxm)
    with pytest.raises(InputError, match="No fragment"):
        fit_fragments(Fragments.pool([]), ATLAS)


def write_atlas(path, shares=("0.9\t0.01", "0.0\t0.8", "NA\t0.5", "0.9\t0.01"), direction="U"):
    sites = cpgs("chr1")
    lines = ["chr\tstart\tend\tstartCpG\tendCpG\ttarget\tname\tdirection\tLiver-Hep\tBlood-Mono+Macro"]
    for first, values in zip((0, 10, 20, 0), shares, strict=False):
        start, end = sites[first] + 1, sites[first + 4] + 2
        lines.append(f"chr1\t{start}\t{end}\t{first + 1}\t{first + 6}\tLiver-Hep\tchr1:{start}\t{direction}\t{values}")
    path.write_text("\n".join(lines) + "\n")
    return path


def test_uxm_atlas_as_published(tmp_path, genome):
    atlas, sites = read_uxm_atlas(write_atlas(tmp_path / "Atlas.U25.l5.tsv"), genome), cpgs("chr1")
    assert atlas.markers[["start", "end"]].to_numpy().tolist() == [[sites[0], sites[4] + 2], [sites[10], sites[14] + 2]]
    assert atlas.shares.tolist() == [[0.9, 0.0], [0.01, 0.8]]
    assert (atlas.cell_types, atlas.min_cpgs) == (("Liver-Hep", "Blood-Mono+Macro"), 5)


def test_uxm_atlas_with_its_columns_reordered_by_a_spreadsheet(tmp_path):
    path = write_atlas(tmp_path / "a.l4.csv")
    pd.read_csv(path, sep="\t").iloc[:, ::-1].to_csv(path, sep=";", decimal=",", index=False)
    assert read_uxm_atlas(path).shares.tolist() == [[0.01, 0.8], [0.9, 0.0]]


def test_uxm_atlas_faults(tmp_path):
    shifted = make_genome(tmp_path, {"1": "A" + SEQUENCES["chr1"]})
    with pytest.raises(InputError, match="another build"):
        read_uxm_atlas(write_atlas(tmp_path / "a.l4.tsv"), shifted)
    with pytest.raises(InputError, match="file name"):
        read_uxm_atlas(write_atlas(tmp_path / "panel4.tsv"))
    with pytest.raises(InputError, match="line 2: Liver-Hep has 90"):
        read_uxm_atlas(write_atlas(tmp_path / "a.l4.tsv", ["90\t1"]))
    with pytest.raises(InputError, match="line 2: direction"):
        read_uxm_atlas(write_atlas(tmp_path / "a.l4.tsv", direction="X"))
    (tmp_path / "levels.tsv").write_text("chrom\tstart\tend\tliver\tblood\nchr1\t0\t9\t0.1\t0.9\n")
    assert not is_uxm_atlas(tmp_path / "levels.tsv")
