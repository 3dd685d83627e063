import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from workflow_lib.analysis.validate import confusable_types, validate_atlas
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.cli import validate
from workflow_lib.errors import InputError
from workflow_lib.tables import Atlas, MarkerTable


def atlas_of(labels, noise=0.02):
    """A, B and C have 50 markers each, and `twin` is A again."""
    profiles = dict(zip("ABC", 0.9 - 0.8 * np.tile(np.eye(3), 50), strict=True))
    levels = np.array([profiles[label.replace("twin", "A")] for label in labels])
    levels += np.random.default_rng(0).normal(0, noise, levels.shape)
    markers = pd.DataFrame({"probe": [f"cg{n:08}" for n in range(150)]})
    return Atlas(MarkerTable(markers, tuple(f"r{n}" for n in range(len(labels))), levels.clip(0, 1)), tuple(labels))


def command(*arguments):
    parser = argparse.ArgumentParser()
    validate.add_arguments(parser)
    validate.run(parser.parse_args(map(str, arguments)))


def test_twins_are_confused_but_their_group_is_recovered():
    atlas = atlas_of(["A", "twin", "B", "C"] * 3)
    found = validate_atlas(atlas, {"both": ["A", "twin"]})
    types = found.types.set_index("cell_type")
    assert (types.loc[["B", "C", "both"], "recovered"] > 0.93).all()
    assert (types.loc[["B", "C", "both"], ["error", "false_signal"]] < 0.04).all(axis=None)
    assert (types.loc[["A", "twin"], ["error", "false_signal"]] > 0.1).all(axis=None)
    assert found.confusion.groupby("cell_type")["proportion"].sum().to_numpy() == pytest.approx(1)
    for pairs in (found.confusable, confusable_types(atlas)):
        assert pairs[["cell_type", "other", "distinct_markers"]].to_numpy().tolist() == [["A", "twin", 0]]
    assert "held-out A" in found.confusable["reason"][0]


@pytest.mark.parametrize("labels", ["ABC", "AABC", "AABBC"])
def test_no_error_is_claimed_for_a_type_with_one_replicate(labels):
    found = validate_atlas(atlas_of(labels))
    replicated = [labels.count(name) > 1 for name in "ABC"]
    for column in ("recovered", "error", "coverage"):
        assert list(found.types[column].notna()) == replicated
    assert list(found.confusion["cell_type"].unique()) == list("ABC")[: sum(replicated)]
    assert found.types["depth_for_1_percent"].notna().all()
    assert found.confusable.empty


def test_one_donor_s_replicates_are_not_held_out_from_each_other():
    named = replace(atlas_of("AABBCC"), donors=("ann", "ann", "ann", "bo", "", ""))
    assert list(validate_atlas(named).types["recovered"].notna()) == [False, True, True]
    assert validate_atlas(atlas_of("AABBCC", noise=0.001)).types["recovered"].isna().all()


def test_depth_follows_from_the_binomial():
    # 100 markers differ by 0.8, and a read at a level of 0.1 or 0.9 has variance 0.09.
    types = validate_atlas(atlas_of("AB", noise=0)).types
    expected = (3.29 / 0.01) ** 2 * 0.09 / (100 * 0.8**2)
    assert list(types["depth_for_1_percent"]) == [np.ceil(expected)] * 2
    assert types["depth_for_0.1_percent"][0] == pytest.approx(100 * expected, abs=1)


def test_no_depth_separates_identical_types():
    types = validate_atlas(atlas_of(["A", "twin", "B"], noise=0), {"both": ["A", "twin"]}).types
    assert list(np.isinf(types["depth_for_1_percent"])) == [True, True, False, False]


def test_a_misspelt_background_is_refused():
    with pytest.raises(InputError, match="background holds 'D'"):
        validate_atlas(atlas_of("ABC"), background=["D"])


def test_the_command_writes_its_tables_and_names_what_it_cannot_know(tmp_path, capsys):
    write_atlas(tmp_path / "atlas.tsv", atlas_of("AABBC"))
    command("--reference", tmp_path / "atlas.tsv", "--out", tmp_path / "out", "--cell-group", "AB=A,B")
    assert list(pd.read_csv(tmp_path / "out/types.tsv", sep="\t")["cell_type"]) == ["A", "B", "C", "AB"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"types.tsv", "confusion.tsv", "confusable.tsv"}
    assert "No donor can be held out for 'C'" in capsys.readouterr().out


def test_the_command_finds_the_project_s_atlas_and_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Give --reference"):
        command()
    (tmp_path / "config").mkdir()
    (tmp_path / "config/config.yaml").write_text("samples: s.tsv\nreferences: r.tsv\ncell_groups: {AB: [A, B]}\n")
    with pytest.raises(InputError, match="not built yet"):
        command()
    write_atlas("results/atlas.tsv", atlas_of("ABC"))
    command()
    assert list(pd.read_csv("results/validation/types.tsv", sep="\t")["cell_type"]) == ["A", "B", "C", "AB"]
