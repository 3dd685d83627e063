import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from workflow_lib.atlas.marker_tables import read_joined
from workflow_lib.atlas.matching import marker_regions, match_markers
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls import cpgs
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.errors import InputError
from workflow_lib.tables import REGION, Atlas, MarkerTable

WINDOWS = [("chr1", 100, 601), ("chr1", 400, 901), ("chr2", 100, 601)]
MANIFEST = pd.DataFrame(
    [("cg1", "chr1", 100, 102), ("cg2", "chr1", 500, 502), ("cg3", "chr1", 901, 903)], columns=["probe", *REGION]
)


def table(markers, levels=None, depth=None):
    frame = pd.DataFrame(markers, columns=["probe"] if isinstance(markers[0], str) else REGION)
    levels = np.array([levels or [0.5] * len(frame)], dtype=float)
    return MarkerTable(frame, ("x",), levels, depth and np.array([depth], dtype=float))


def atlas(*arguments):
    return Atlas(table(*arguments), ("x",))


def test_order_contig_naming_and_repeats_change_nothing():
    samples = table([("2", 100, 601), ("9", 1, 90), ("1", 100, 601), ("1", 400, 901)], [0.3, 0.9, 0.1, 0.2])
    samples, matched = match_markers(samples, atlas([*WINDOWS, WINDOWS[0]], [0.4, 0.5, 0.6, 0.4]))
    assert list(samples.markers.itertuples(index=False)) == WINDOWS
    assert (samples.levels.tolist(), matched.replicates.levels.tolist()) == ([[0.1, 0.2, 0.3]], [[0.4, 0.5, 0.6]])


def test_single_cpgs_are_summed_over_overlapping_windows():
    sites = [("chr1", position, position + 1) for position in (99, 100, 600, 901)]
    samples, _ = match_markers(table(sites, [1, 0.5, 0.25, 1], [7, 2, 8, 7]), atlas(WINDOWS))
    assert (samples.meth.tolist(), samples.depth.tolist()) == ([[3, 2]], [[10, 8]])


def test_array_samples_against_windows():
    samples, _ = match_markers(table(["cg3", "cg2", "cg1"], [0.9, 0.4, 0.2]), atlas(WINDOWS), MANIFEST)
    assert_allclose(samples.levels, [[0.3, 0.4]])


def test_sequenced_samples_against_an_array_atlas():
    probes = atlas(["cg2", "cg9", "cg1"], [0.4, 0.9, 0.2])
    regions = marker_regions(probes, MANIFEST)
    assert regions.to_dict("index") == {
        0: {"chrom": "chr1", "start": 500, "end": 502},
        2: {"chrom": "chr1", "start": 100, "end": 102},
    }
    samples, matched = match_markers(table(regions.to_numpy().tolist()[::-1], [0.1, 0.7], [5, 6]), probes, MANIFEST)
    assert (list(samples.markers["probe"]), samples.depth.tolist()) == (["cg2", "cg1"], [[6, 5]])
    assert_allclose(matched.replicates.levels, [[0.4, 0.2]])
    assert_allclose(match_markers(table(WINDOWS), probes, MANIFEST)[1].replicates.levels, [[0.3, 0.4]])


def test_epic_v2_replicate_probes_are_averaged():
    samples, _ = match_markers(table(["cg1_TC21", "cg1_BC11", "cg2_TC21"], [0.2, 0.4, 0.9]), atlas(["cg2", "cg1"]))
    assert_allclose(samples.levels, [[0.9, 0.3]])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (table([(chrom, start + 1, end) for chrom, start, end in WINDOWS]), "off by one"),
        (table([(chrom, start + 5000, end + 5000) for chrom, start, end in WINDOWS]), "same genome build"),
        (table([(chrom, start + 50, end - 50) for chrom, start, end in WINDOWS]), "other bounds"),
        (table([("NT_187361.1", 100, 601)]), "No contig matches"),
        (table(["cg1"]), "without a manifest"),
        (table(WINDOWS[:1] * 2, [0.1, 0.2]), "chr1:100-601 is listed more than once"),
    ],
)
def test_mismatch_is_explained(samples, message):
    with pytest.raises(InputError, match=message):
        match_markers(samples, atlas(WINDOWS))


def test_accessions_match_the_chromosomes_names():
    names = {"NC_000001.11": "chr1", "NC_000023.10": "X", "CM000686.2": "chrY", "NC_012920.1": "chrM"}
    samples = table([(name, 100, 601) for name in names], [0.1, 0.2, 0.3, 0.4])
    matched, _ = match_markers(samples, atlas([(name, 100, 601) for name in reversed(names.values())]))
    assert_allclose(matched.levels, [[0.4, 0.3, 0.2, 0.1]])


def test_a_chance_overlap_is_no_match():
    windows = [("chr1", start, start + 9) for start in range(0, 100_000, 1000)]
    moved = [(chrom, start + 300, end + 300) for chrom, start, end in windows[2:]]
    with pytest.raises(InputError, match="only 2 markers"):
        match_markers(table(windows[:2] + moved), atlas(windows))


def test_published_atlas_matches_its_samples(data):
    samples, reference = read_joined(data / "celfie/pregnancy.txt")
    shuffled = samples.take_markers(np.random.default_rng(0).permutation(1581))
    matched, published = match_markers(shuffled, read_atlas(data / "celfie/tim_matrix.txt"))
    assert_array_equal(matched.depth, samples.depth)
    assert_array_equal(published.replicates.depth, reference.depth)


@given(
    st.dictionaries(st.integers(0, 60), st.integers(1, 9), min_size=1),
    st.lists(st.tuples(st.sampled_from(["1", "chr1", "chr2"]), st.integers(0, 70), st.integers(1, 40))),
)
def test_sums_equal_a_hand_calculation(tmp_path_factory, depth_at, spans):
    path = tmp_path_factory.mktemp("calls") / "calls.parquet"
    pos, depth = np.array(sorted(depth_at.items())).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpgs, "BLOCK_ROWS", 4)
        write_calls(path, [CpGCounts("chr1", pos, depth // 2, depth)], {})
    regions = [(chrom, start, start + width) for chrom, start, width in [("1", 0, 30), *spans]]
    inside = [[n for p, n in depth_at.items() if chrom != "chr2" and start <= p < end] for chrom, start, end in regions]
    meth, depth = sum_calls(path, pd.DataFrame(regions, columns=REGION))
    assert depth.tolist() == [sum(reads) for reads in inside]
    assert meth.tolist() == [sum(n // 2 for n in reads) for reads in inside]


def test_sums_need_a_contig_in_common(tmp_path):
    write_calls(tmp_path / "calls.parquet", [CpGCounts("NC_1", *np.ones((3, 1), int))], {})
    with pytest.raises(InputError, match=r"'NC_1'.*'chr1', 'chr2'"):
        sum_calls(tmp_path / "calls.parquet", pd.DataFrame(WINDOWS, columns=REGION))
