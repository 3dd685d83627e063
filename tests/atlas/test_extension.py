"""Adding a cell type to a finished atlas."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests import pat_files
from tests.atlas.made_up import block_atlas
from workflow_lib.api import build_atlas, deconvolve, extend_atlas, read_atlas, write_atlas
from workflow_lib.atlas.extension import in_columns
from workflow_lib.atlas.marker_tables import marker_frame
from workflow_lib.atlas.type_choice import TypeChoice
from workflow_lib.cli.main import main
from workflow_lib.errors import InputError

TYPES = ("blood", "liver", "lung", "kidney")
POS = 100 + 20 * np.arange(4000)
OWNER = np.where(POS % 1000 < 200, POS // 1000 % 4, -1)


def levels_of(name):
    return np.where(TYPES.index(name) == OWNER, 0.05, 0.9)


def write_calls(path, levels, rng):
    meth = rng.binomial(40, levels)
    columns = ["chr1", POS, POS + 2, 100 * meth // 40, meth, 40 - meth]
    pd.DataFrame(dict(enumerate(columns))).to_csv(path, sep="\t", header=False, index=False)
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two replicates of each type, a sample with 20% kidney, and an atlas that lacks kidney."""
    folder, rng = tmp_path_factory.mktemp("calls"), np.random.default_rng(0)
    levels = {f"{name}{n}": levels_of(name) for name in TYPES for n in (1, 2)}
    levels["plasma"] = 0.8 * levels_of("blood") + 0.2 * levels_of("kidney")
    files = {name: write_calls(folder / f"{name}.bedGraph", own, rng) for name, own in levels.items()}
    old = {name: name[:-1] for name in list(files)[:6]}
    atlas = build_atlas([files[name] for name in old], old, markers={"method": "blocks", "per_type": 15})
    write_atlas(atlas, folder / "atlas.tsv")
    return files | {"atlas": folder / "atlas.tsv", "others": [files[name] for name in [*old, "plasma"]]}


def test_with_the_other_types_methylomes_it_gets_markers_of_its_own(files, tmp_path, capsys):
    before = files["atlas"].read_bytes()
    command = ["extend", "--reference", files["atlas"], "--name", "kidney", "--samples", files["kidney1"]]
    command = list(map(str, [*command, files["kidney2"], "--others", *files["others"], "--out"]))
    assert main([*command, str(files["atlas"])]) == 1
    assert "never overwritten" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "new.tsv")]) == 0
    assert files["atlas"].read_bytes() == before

    old, new = (marker_frame(read_atlas(path).replicates) for path in (files["atlas"], tmp_path / "new.tsv"))
    pd.testing.assert_frame_equal(new.iloc[:45][list(old)], old)
    assert (new["start"][45:] // 1000 % 4).tolist() == [3] * 15
    assert (new.filter(like="_depth") > 0).all(axis=None)
    found = deconvolve(files["plasma"], tmp_path / "new.tsv").proportions["proportion"]
    assert found.tolist() == pytest.approx([0.8, 0, 0, 0.2, 0], abs=0.02)


@pytest.mark.parametrize(("given", "lacking"), [(0, "its other cell types"), (4, "'lung'")])
def test_without_them_it_says_that_no_marker_could_be_added(files, given, lacking, caplog):
    extended = extend_atlas(files["atlas"], "kidney", files["kidney1"], others=files["others"][:given] or None)
    assert (len(extended.new_markers), extended.own_markers) == (0, 0)
    assert extended.atlas.pooled.levels[3] == pytest.approx(0.9, abs=0.07)
    assert f"No marker could be added, because the atlas knows {lacking} only at its present markers" in caplog.text


def test_a_type_that_the_atlas_has_under_another_name_gets_no_markers_by_chance(files, tmp_path):
    twin = write_calls(tmp_path / "twin.bedGraph", levels_of("lung"), np.random.default_rng(1))
    extended = extend_atlas(files["atlas"], "airway", twin, others=files["others"])
    assert extended.own_markers == 0
    assert "hard to tell from 'lung'" in extended.summary


def test_one_table_may_hold_the_new_type_and_the_others():
    whole, owners = block_atlas()
    old = TypeChoice(exclude="skin").apply(whole)
    extended = extend_atlas(old, "skin", marker_frame(whole.replicates), donors={"skin_a": "anna"})
    assert extended.new_markers["start"].tolist() == whole.replicates.markers["start"][owners == "skin"].tolist()
    assert extended.atlas.donors[-3:] == ("ben", "anna", "skin|skin_b")
    order = np.argsort(extended.atlas.replicates.markers["start"])
    assert (extended.atlas.replicates.take_markers(order).levels == whole.replicates.levels).all()


def test_data_under_other_names_are_pooled_into_their_type_with_their_fragments():
    atlas = block_atlas(1)[0]
    table = replace(atlas.replicates.take_names(["lung_a", "lung_b"]), names=("x", "y"))
    data = replace(
        atlas, replicates=replace(table, fragments=np.full((2, 5), "1x2C0T", object)), labels=("lung",) * 2, donors=None
    )
    placed = in_columns(atlas, data)
    assert placed.depth[:, 0].tolist() == [0, 0, 800, *[0] * 7]
    assert placed.fragments[:4, 0].tolist() == ["", "", "1x2C0T 1x2C0T", ""]


def test_an_atlas_of_format_1_is_extended_as_format_1(tmp_path):
    stored = Path(__file__).with_name("atlas_format_1.tsv")
    old = read_atlas(stored)
    extend_atlas(stored, "new", old.replicates.markers.assign(one_meth=3, one_depth=30)).write(tmp_path / "new.tsv")
    assert (tmp_path / "new.tsv").read_text().startswith("# cytosift atlas format: 1\n")
    new = read_atlas(tmp_path / "new.tsv")
    assert (new.cell_types, new.build) == ((*old.cell_types, "new"), old.build)
    np.testing.assert_array_equal(new.replicates.levels[:-1], old.replicates.levels)


@pytest.mark.parametrize(
    ("name", "sample", "cell_types", "message"),
    [
        ("Liver", "kidney1", None, "has 'liver' already"),
        ("livers_", "kidney1", None, "has 'liver' already"),
        ("unknown1", "kidney1", None, "meaning of its own"),
        ("Target", "kidney1", None, "meaning of its own"),
        ("kidney", "liver1", None, "'liver1' belongs to another cell type .'liver'"),
        ("kidney", "liver1", {"liver1": "kidney"}, "hold the same data"),
        ("kidney", "kidney1", {"plasma": "lung"}, "'plasma' is given as lung, but .* looks like blood"),
    ],
)
def test_data_that_cannot_be_meant_are_refused(files, name, sample, cell_types, message):
    with pytest.raises(InputError, match=message):
        extend_atlas(files["atlas"], name, files[sample], others=files["others"], cell_types=cell_types)


def test_an_atlas_is_not_written_under_a_name_that_could_not_be_read(files, tmp_path):
    with pytest.raises(InputError, match="named as a workbook"):
        extend_atlas(files["atlas"], "kidney", files["kidney1"]).write(tmp_path / "atlas.XLSX")


def test_fragments_are_kept_and_a_uxm_atlas_gets_the_new_types_shares(tmp_path):
    genome = pat_files.write_genome(tmp_path / "genome.fa")
    pats = [pat_files.write_pat(tmp_path / f"{name}.pat", np.eye(3)[k], k)[0] for k, name in enumerate(pat_files.TYPES)]
    mixture, _ = pat_files.write_pat(tmp_path / "plasma.pat", [0.7, 0, 0.3], 9)
    known = pat_files.REGIONS[pat_files.REGIONS.index % 3 < 2]
    old = build_atlas(pats[:2], markers={"bed": known}, genome=genome)
    extend_atlas(old, "airway", {"a": pats[2]}, others=pats[:2], genome=genome).write(tmp_path / "ours.tsv")
    shares = pd.read_csv(pat_files.write_uxm_atlas(tmp_path / "a.l4.tsv"), sep="\t").drop(columns="lung")
    extended = extend_atlas(shares.assign(min_cpgs=4), "lung", pats[2])
    extended.write(tmp_path / "uxm.tsv")
    assert extended.own_markers == 30
    for name in "ours.tsv", "uxm.tsv":
        results = deconvolve(mixture, tmp_path / name, genome=genome)
        assert results.qc["evidence"].item() == "fragments"
        assert results.proportions["proportion"].tolist() == pytest.approx([0.7, 0, 0.3, 0], abs=0.04)
    assert len(read_atlas(tmp_path / "ours.tsv").replicates.markers) == 60 + 30
