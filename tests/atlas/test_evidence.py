"""Pairs of CpGs on a fragment, and atlases that keep their fragments."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workflow_lib.atlas.evidence import choose_evidence, count_evidence, stored_fragments, with_fragments
from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas, write_atlas
from workflow_lib.calls.fragments import Fragments
from workflow_lib.errors import InputError
from workflow_lib.tables import Atlas, MarkerTable

patterns = st.lists(st.tuples(st.integers(0, 3), st.text("CT", min_size=1, max_size=9)), min_size=1, max_size=30)


def tally(rows):
    return Fragments.tally(*zip(*((marker, len(text), text.count("C")) for marker, text in rows), strict=True))


def atlas_of(*references):
    """Each reference is a list with one pattern for each marker."""
    n_markers, names = len(references[0]), tuple(f"type{row}" for row in range(len(references)))
    markers = pd.DataFrame({"chrom": "chr1", "start": 100 * np.arange(n_markers)}).eval("end = start + 50")
    fragments = [tally([*enumerate(own)] * 10) for own in references]
    table = MarkerTable.from_counts(markers, names, *np.stack([own.sums(n_markers) for own in fragments], axis=1))
    return Atlas(with_fragments(table, dict(zip(names, fragments, strict=True))), names)


@given(st.lists(st.text("CT", min_size=2, max_size=9), min_size=1, max_size=20))
def test_the_level_is_the_share_of_pairs(texts):
    def both(letter):
        return np.mean([np.mean([pair == (letter, letter) for pair in combinations(text, 2)]) for text in texts])

    fragments = tally([(marker, text) for marker in (0, 1) for text in texts])
    meth, depth = count_evidence(fragments, np.array(["U pairs", "M pairs"], object))
    assert list(depth) == [len(texts)] * 2
    assert meth / depth == pytest.approx([1 - both("T"), both("C")], abs=1e-3)


@pytest.mark.parametrize(("kind", "expected"), [("CpGs", [7, 9]), ("U pairs", [0, 0]), ("M pairs", [0, 0])])
def test_fragments_of_one_cpg_show_a_level_but_no_pairs(kind, expected):
    fragments = tally([(0, "C")] * 7 + [(0, "T")] * 2)
    assert np.ravel(count_evidence(fragments, np.array([kind], object))).tolist() == expected


@pytest.mark.parametrize(("kind", "level", "expected"), [("U pairs", 0.9, 0.99), ("M pairs", 0.1, 0.01)])
@pytest.mark.parametrize("depth", [5, 500])
def test_the_share_of_pairs_does_not_follow_the_length_of_fragments(kind, level, expected, depth):
    rng, n = np.random.default_rng(0), 100_000
    for lone in (0.1, 0.7):
        called = np.where(rng.random(n) < lone, 1, rng.integers(2, 6, n))
        fragments = Fragments.tally(np.arange(n) // depth, called, rng.binomial(called, level))
        meth, counted = count_evidence(fragments, np.full(n // depth, kind, object))
        assert meth.sum() / counted.sum() == pytest.approx(expected, abs=0.002)


@given(patterns)
def test_fragments_survive_as_text(rows):
    fragments = tally(rows)
    again = Fragments.from_cells(fragments.as_cells(5))
    assert all(np.array_equal(getattr(again, name), values) for name, values in vars(fragments).items())


def test_the_atlas_alone_chooses_each_markers_evidence():
    others = ["CCCC", "TTTT", "C", "CCTT"]
    atlas = atlas_of(others, others, ["TTTT", "CCCC", "T", "CCCC"])
    assert list(choose_evidence(atlas)) == ["U pairs", "M pairs", "CpGs", "CpGs"]


def test_two_types_use_pairs_only_if_each_has_unmethylated_markers():
    assert set(choose_evidence(atlas_of(["CCCC", "TTTT"], ["TTTT", "CCCC"]))) == {"U pairs"}
    assert set(choose_evidence(atlas_of(["CCCC", "CCCC"], ["TTTT", "TTTT"]))) == {"CpGs"}


@pytest.fixture
def stored(tmp_path):
    write_atlas(tmp_path / "atlas.tsv", atlas_of(["CCCT", "TT"], ["CCC", "CC"], ["TTTT", "CCC"]))
    return tmp_path / "atlas.tsv"


def test_a_stored_atlas_keeps_its_counts_of_cpgs_beside_its_fragments(stored):
    table = pd.read_csv(stored, sep="\t", comment="#")
    assert table[["type0_meth", "type0_depth", "type0_fragments"]].to_numpy().tolist() == [
        [30, 40, "10x3C1T"],
        [0, 20, "10x0C2T"],
    ]
    assert read_marker_table(stored).names == ("type0", "type1", "type2")


def test_an_atlas_of_format_2_opens_whole():
    atlas = read_atlas(__file__.replace("test_evidence.py", "atlas_format_2.tsv"))
    assert atlas.labels == ("blood", "blood", "liver")
    assert atlas.replicates.depth.tolist() == [[14, 0], [9, 3], [8, 5]]
    kept = dict(stored_fragments(atlas))
    assert list(kept) == [0, 2]
    assert [values.tolist() for values in vars(kept[0]).values()] == [[0, 0], [2, 4], [0, 3], [1, 3]]


def test_fragments_follow_their_rows_and_columns_through_an_edit(stored):
    table = pd.read_csv(stored, sep="\t", comment="#").drop(columns=["type1_meth", "type1_depth"])
    table.iloc[::-1].rename(columns=lambda name: name.replace("_", " ").title()).to_csv(stored, index=False)
    atlas = read_atlas(stored)
    assert atlas.replicates.fragments.tolist() == [["10x0C2T", "10x3C1T"], ["10x3C0T", "10x0C4T"]]


def test_a_damaged_cell_is_named(stored):
    stored.write_text(stored.read_text().replace("10x3C1T", "10x3C"))
    with pytest.raises(InputError, match="line 3: 'type0_fragments' has '10x3C'"):
        read_atlas(stored)


def test_the_atlas_is_counted_as_the_samples_were(stored, tmp_path):
    rows = "chrom,start,end,evidence,a_meth,a_depth\nchr1,100,150,CpGs,1,2\nchr1,0,50,{},1,2\n"
    both = rows.replace("depth", "depth,a_cpg_pairs_meth,a_cpg_pairs_depth").replace("1,2", "1,2,1,2")
    (samples := tmp_path / "samples.csv").write_text(both.format("U pairs"))
    atlas = match_markers(read_marker_table(samples), read_atlas(stored))[1]
    assert atlas.replicates.levels.tolist() == [[1, 0], [1, 1], [0, 1]]
    assert atlas.replicates.depth.tolist() == [[10, 20], [10, 20], [10, 30]]
    for kind, cause in (("U4", r"fragments \('U4'\) in the samples, but single CpGs"), ("pairs", "line 3")):
        samples.write_text(rows.format(kind))
        with pytest.raises(InputError, match=cause):
            match_markers(read_marker_table(samples), read_atlas(stored))
