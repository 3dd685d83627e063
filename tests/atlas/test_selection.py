from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.atlas import pooling
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.atlas.selection import MarkerSettings, select_from_table, select_markers, write_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.errors import InputError
from workflow_lib.tables import REGION, Atlas, MarkerTable

POS = 1000 + 50 * np.arange(100)
TIM, BLOCKS = MarkerSettings(per_type=1), MarkerSettings(method="blocks", per_type=1)


def methylome(*changes):
    """Methylated reads of 40."""
    meth = np.full(len(POS), 36)
    for first, last, value in changes:
        meth[first : last + 1] = value
    return meth


@pytest.fixture
def select(tmp_path):
    def choose(settings, *, chrom="chr1", notes=None, **replaced):
        references = {
            "a": [methylome((10, 14, 4), (12, 12, 2), (20, 23, 12))],
            "b": [methylome((30, 35, 8))],
            "c": [methylome((50, 53, 8))],
        } | replaced
        labelled = [(label, meth) for label, replicates in references.items() for meth in replicates]
        paths = [tmp_path / f"{number}.parquet" for number in range(len(labelled))]
        for path, (_, meth) in zip(paths, labelled, strict=True):
            seen = meth >= 0
            write_calls(path, [CpGCounts(chrom, POS[seen], meth[seen], np.full(seen.sum(), 40))], notes or {})
        return select_markers(paths, [label for label, _ in labelled], settings)

    return choose


def place(markers, cell_type):
    return markers.loc[markers["cell_type"] == cell_type, ["start", "end"]].to_numpy().tolist()


def test_tim_is_a_window_around_the_most_distinct_cpg(select, tmp_path):
    markers = select(TIM)
    write_markers(tmp_path / "markers.bed", markers)
    assert (tmp_path / "markers.bed").read_text().splitlines()[:2] == [
        "#chrom\tstart\tend\tcell_type\tdirection\tscore\trank",
        "chr1\t1350\t1851\ta\thypo\t0.85\t1",
    ]
    assert read_regions(tmp_path / "markers.bed").equals(markers[REGION])
    assert place(select(replace(TIM, window=2000)), "a") == [[0, 3601]]


@given(st.integers(0, 1000), st.integers(3, 6), st.integers(0, 1), st.integers(3, 40))
def test_tims_equal_the_papers_definition_however_they_are_streamed(tmp_path_factory, seed, n_types, missing, batch):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("calls")
    depth = rng.integers(1, 20, (2, n_types, len(POS))) * (rng.random((2, n_types, len(POS))) < 0.8)
    meth = rng.binomial(depth, rng.random(depth.shape[1:]))
    paths = {folder / f"{copy}-{row}.parquet": (copy, row) for copy, row in np.ndindex(2, n_types)}
    for path, at in paths.items():
        seen = depth[at] > 0
        write_calls(path, [CpGCounts(["chr7", "7"][at[0]], POS[seen], meth[at][seen], depth[at][seen])], {})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooling, "BATCH_ROWS", batch)
        settings = MarkerSettings(per_type=5, window=0, max_missing=missing)
        markers = select_markers(list(paths), [str(row) for _, row in paths.values()], settings)

    meth, depth = meth.sum(axis=0), depth.sum(axis=0)
    usable = (np.median(depth, axis=0) >= 15) & ((depth == 0).sum(axis=0) <= missing)
    levels = np.where(depth > 0, meth / np.maximum(depth, 1), np.nan)[:, usable]
    for row, distance in enumerate(np.abs(levels - np.nanmedian(levels, axis=0))):
        sites = sorted(site for site in zip(-distance, -depth[row, usable], POS[usable], strict=True) if site[0] < 0)
        found = markers[markers["cell_type"] == str(row)].sort_values("rank")
        assert list(found["start"]) == [position for _, _, position in sites[:5]]


def test_tims_are_the_authors_apart_from_cpgs_chosen_twice(data):
    atlas = read_atlas(data / "celfie/tim_input.txt.gz")
    _, markers = select_from_table(atlas, MarkerSettings(max_missing=1))
    ours = markers.drop_duplicates("start", keep=False)
    expected = pd.read_csv(data / "celfie/tim_expected.txt", sep="\t").sort_values("start")
    assert list(ours["start"]) == list(expected["start"])
    assert list(ours["cell_type"].map(atlas.labels.index)) == list(expected["tissue number"])
    np.testing.assert_allclose(ours["score"], expected["difference"])


@pytest.mark.parametrize("batch", [2, 1000])
def test_block_runs_from_its_first_cpg_to_its_last(select, monkeypatch, batch):
    monkeypatch.setattr(pooling, "BATCH_ROWS", batch)
    markers = select(BLOCKS, c=[methylome((50, 54, 8), (52, 52, 36), (70, 70, 0))])
    assert markers[["start", "end", "cell_type", "direction"]].to_numpy().tolist() == [
        [1500, 1702, "a", "hypo"],
        [2500, 2752, "b", "hypo"],
        [3500, 3702, "c", "hypo"],
    ]


def test_block_must_hold_in_every_replicate_and_against_every_rival(select):
    both, one = methylome((10, 14, 0), (20, 23, 20)), methylome((20, 23, 20))
    assert place(select(BLOCKS, a=[both, both, one]), "a") == [[2000, 2152]]
    rival = methylome((30, 35, 8))
    assert place(select(BLOCKS, b=[rival, rival, methylome((30, 35, 8), (10, 14, 4))]), "a") == [[2000, 2152]]


def test_block_can_be_more_methylated(select):
    low = (80, 84, 2)
    markers = select(BLOCKS, a=[methylome(low, (10, 14, 4))], b=[methylome(low, (30, 35, 8))], c=[methylome()])
    assert markers.iloc[-1][["start", "cell_type", "direction"]].tolist() == [5000, "c", "hyper"]


VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n1\t{}\t.\t{}\tA\t.\t.\tAF=0.1,0.2;DB\n"


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (VCF.format(1600, "T"), 1350),  # the base before the C at 1600, 0-based
        (VCF.format(1601, "C"), 1250),
        (VCF.format(1602, "G"), 1250),
        (VCF.format(1603, "T"), 1350),
        (VCF.format(1599, "TTC"), 1250),
        ("chr1\t1601\t1602\n", 1250),
        ("chr1\t1590\t1610\n", 1750),  # no window may reach into a region
    ],
)
def test_excluded_cpgs_are_no_tims(select, tmp_path, text, start):
    (tmp_path / "exclude").write_text(text)
    assert place(select(replace(TIM, exclude=tmp_path / "exclude")), "a") == [[start, start + 501]]


def test_no_block_holds_an_excluded_cpg(select, tmp_path):
    (tmp_path / "exclude").write_text(VCF.format(1601, "C"))
    assert place(select(replace(BLOCKS, exclude=tmp_path / "exclude")), "a") == [[2000, 2152]]


def test_exclusions_from_another_genome_are_refused(select, tmp_path):
    (tmp_path / "exclude").write_text("NC_1\t1\t9\n")
    with pytest.raises(InputError, match="would exclude nothing"):
        select(replace(TIM, exclude=tmp_path / "exclude"))


@pytest.mark.parametrize("method", [TIM, BLOCKS])
def test_too_few_markers_names_the_filter(select, method):
    for settings, changes, message in [
        ({"min_depth": 41}, {}, "too few pass min_depth: 41"),
        ({}, {"chrom": "chrX"}, "too few pass sex_chromosomes"),
        ({}, {"chrom": "chrM"}, "too few pass the limit to primary"),
        ({}, {"c": [methylome((0, 99, -1))]}, "'c' has 0 markers.*too few pass coverage"),
        ({}, {"a": [methylome((0, 59, -1))], "c": [methylome((50, 99, -1))]}, "too few pass max_missing: 0"),
        ({}, {"c": [methylome()]}, "'c' has 0 markers.*too few pass the test"),
        ({}, {"notes": {"scope": "markers"}}, "scope: genome"),
    ]:
        with pytest.raises(InputError, match=message):
            select(replace(method, **settings), **changes)
    assert len(select(replace(method, sex_chromosomes=True), chrom="chrX")) == 3


def test_own_regions_are_kept_as_given_and_described(select, tmp_path):
    (tmp_path / "own.bed").write_text("1\t2490\t2760\tx\n1\t1500\t1702\tc\n1\t9000\t9100\ty\n")
    markers = select(MarkerSettings(method="bed", bed=tmp_path / "own.bed"))
    assert markers[["start", "end", "cell_type"]].to_numpy().tolist() == [
        [1500, 1702, "c"],
        [2490, 2760, "b"],
        [9000, 9100, "."],
    ]


def test_markers_from_labelled_arrays(tmp_path):
    probes = pd.DataFrame({"probe": ["cg0", "cg1", "cg2", "cg3", "cg4"]})
    levels = [
        [0.0, 0.5, 0.9, 0.9, 0.1],
        [0.9, 0.6, 0.9, np.nan, 0.1],
        [0.9, 0.8, 0.2, 0.9, 0.1],
        [0.9, 0.8, 0.9, 0.4, 0.9],
    ]
    atlas = Atlas(MarkerTable(probes, ("a1", "a2", "b", "c"), np.array(levels)), ("a", "a", "b", "c"))
    assert list(select_from_table(atlas, TIM)[1]["probe"]) == ["cg0", "cg2", "cg4"]
    chosen, markers = select_from_table(atlas, BLOCKS)
    assert list(chosen.replicates.markers["probe"]) == list(markers["probe"]) == ["cg1", "cg2", "cg4"]
    manifest = probes.assign(chrom=["chr1"] * 4 + ["chrX"], start=POS[:5], end=POS[:5] + 2)
    assert list(select_from_table(atlas, BLOCKS, manifest)[1]["start"]) == [1050, 1100, 1150]
    (tmp_path / "own.bed").write_text("chr1\t1040\t1110\n")
    own = MarkerSettings(bed=tmp_path / "own.bed")
    assert list(select_from_table(atlas, own, manifest)[1]["probe"]) == ["cg1", "cg2"]
