"""Using part of an atlas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.atlas.made_up import TYPES, block_atlas, uxm_table
from workflow_lib.api import deconvolve
from workflow_lib.atlas.partial import refuse_other_regions, regions_key
from workflow_lib.atlas.stored import read_atlas, write_atlas
from workflow_lib.atlas.type_choice import TypeChoice
from workflow_lib.atlas.uxm_atlas import read_uxm_atlas, write_uxm_atlas
from workflow_lib.errors import InputError


@given(st.sets(st.sampled_from(TYPES), min_size=2))
def test_just_the_chosen_types_and_their_markers_remain(chosen):
    atlas, owners = block_atlas()
    starts = atlas.replicates.markers["start"][np.isin(owners, list(chosen))].tolist()
    for choice in TypeChoice(include=sorted(chosen)), TypeChoice(exclude=sorted(set(TYPES) - chosen)):
        part = choice.apply(atlas)
        assert set(part.cell_types) == chosen
        assert part.replicates.markers["start"].tolist() == starts
        assert part.donors == ("anna", "ben") * len(chosen)


def test_a_marker_that_two_types_share_stays_with_either():
    atlas, owners = block_atlas()
    atlas.replicates.levels[2:4, 0] = atlas.replicates.levels[0, 0] + 0.03
    assert (owners[0], atlas.labels[2]) == ("liver", "lung")
    assert TypeChoice(exclude="liver").apply(atlas).replicates.markers["start"][0] == 1000


def test_a_weak_type_keeps_its_best_markers_where_another_stands_out_more():
    atlas, owners = block_atlas()
    atlas.replicates.levels[2:4] = np.where(owners == "liver", 0.6, 0.9)
    kept = TypeChoice(exclude="liver").apply(atlas).replicates.markers["start"]
    assert atlas.replicates.markers["start"][owners == "liver"].isin(kept).all()


@pytest.mark.parametrize("typed", ["liver,lung", ["Liver", " lung"], ("lung, liver", "liver")])
def test_names_are_found_as_people_type_them(typed):
    assert TypeChoice(exclude=typed).left_out([*TYPES, "T, naive"]) == ["liver", "lung"]
    assert TypeChoice(exclude="T, naive").left_out([*TYPES, "T, naive"]) == ["T, naive"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (TypeChoice(include=["livr", "lung"]), "include_types has 'livr'.*Did you mean 'liver'"),
        (TypeChoice(exclude=["brain"]), "exclude_types has 'brain', but there is no such cell type"),
        (TypeChoice(include="lung"), "leaves 'lung', but proportions need at least two"),
        (TypeChoice(exclude=TYPES), "leaves no cell type"),
        (TypeChoice(TYPES[:2], TYPES[3:]), "Give only one"),
    ],
)
def test_a_choice_that_cannot_be_meant_is_refused(choice, message):
    with pytest.raises(InputError, match=message):
        choice.apply(block_atlas()[0])


def test_a_uxm_atlas_is_cut_by_target_before_its_gaps_are_dropped(tmp_path):
    table = uxm_table()
    table.loc[0, "lung"] = np.nan
    table.to_csv(tmp_path / "a.l4.tsv", sep="\t", index=False)
    part = read_uxm_atlas(tmp_path / "a.l4.tsv", types=TypeChoice(exclude="lung"))
    write_uxm_atlas(tmp_path / "part.l4.tsv", part)
    expected = table[table["target"] != "lung"].drop(columns="lung").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "part.l4.tsv", sep="\t"), expected)
    assert not part.lost


def test_calls_that_were_made_for_the_whole_atlas_serve_a_stored_part(tmp_path):
    atlas, _ = block_atlas()
    write_atlas(tmp_path / "part.tsv", TypeChoice(exclude="lung").apply(atlas))
    part = read_atlas(tmp_path / "part.tsv")
    notes = {"scope": "markers", "regions_key": regions_key(atlas.replicates.markers)}
    refuse_other_regions(notes, part.replicates.markers, part.cut_from)
    with pytest.raises(InputError, match="other markers"):
        refuse_other_regions(notes | {"regions_key": "another"}, part.replicates.markers, part.cut_from)


def test_arrays_are_matched_by_position_before_markers_are_dropped():
    levels = block_atlas()[0].pooled.levels.T
    results = deconvolve(levels @ [[0.3], [0], [0.7], [0], [0]], levels, exclude_types="type2", methods="nnls")
    assert results.proportions["proportion"].tolist() == pytest.approx([0.3, 0.7, 0, 0], abs=1e-4)
    assert len(results.atlas.replicates.markers) == 4 * 30
