from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from workflow_lib.analysis.fragment_methods import shares_as_levels
from workflow_lib.api import deconvolve
from workflow_lib.atlas.stored import read_atlas, write_atlas
from workflow_lib.atlas.uxm_atlas import read_uxm_atlas
from workflow_lib.errors import InputError
from workflow_lib.io.sample_tables import read_cell_types

FORMAT_1 = Path(__file__).with_name("atlas_format_1.tsv")  # never changes: every release must open it
PLAIN = "probe,a1,a2,b1\ncg1,0.1,0.3,0.9\n"


def test_format_1_opens():
    atlas = read_atlas(FORMAT_1)
    assert (atlas.build, atlas.labels) == ("hg38", ("liver", "liver", "small_intestine"))
    assert (atlas.replicates.names, atlas.donors) == (("donor 1", "002", "small_intestine"), None)
    assert_allclose(atlas.pooled.meth, [[4, 9], [18.5, 2]])
    assert_allclose(atlas.pooled.depth, [[40, 10], [20, 8]])


def test_what_is_written_is_format_1(tmp_path):
    write_atlas(tmp_path / "atlas.tsv", read_atlas(FORMAT_1))
    assert (tmp_path / "atlas.tsv").read_text() == FORMAT_1.read_text()


def test_a_type_can_be_added_in_a_spreadsheet(saved):
    added = [",,,,,,,,,,", ",,,,,,,,,,", ",lung_meth,lung_depth", ",1,2", ",3,4"]
    lines = FORMAT_1.read_text().replace("\t", ",").splitlines()
    atlas = read_atlas(saved("\n".join(line + more for line, more in zip(lines, added, strict=True))))
    assert (atlas.build, atlas.cell_types) == ("hg38", ("liver", "small_intestine", "lung"))


def test_later_format_is_refused_before_its_columns_are_read(saved):
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        read_atlas(saved("# cytosift atlas format: 3\nsomething\tnew\n"))


def test_replicates_are_labelled_by_a_mapping(saved, caplog):
    atlas = read_atlas(saved(PLAIN), {"a1": "A", "a2": "A", "b1": "B", "c1": "C"})
    assert (atlas.build, atlas.cell_types) == (None, ("A", "B"))
    assert_allclose(atlas.pooled.levels, [[0.2], [0.9]])
    assert "'c1'" in caplog.text
    assert read_atlas(FORMAT_1, {"002": "tumour"}).labels == ("liver", "tumour", "small_intestine")


def test_misspelt_replicate_does_not_become_a_cell_type(saved):
    with pytest.raises(InputError, match=r"no row for 'a2'.*names 'A2'"):
        read_atlas(saved(PLAIN), {"a1": "A", "A2": "A", "b1": "B"})


def test_type_without_data_is_refused(saved):
    with pytest.raises(InputError, match="'b' has no data"):
        read_atlas(saved("probe,a,b\ncg1,0.5,\n"))


def labelled(folder, text):
    (folder / "types.csv").write_text(text)
    (folder / "plain.csv").write_text("probe,a1,a2,a3,a4,b1\ncg1,0.1,0.3,0.2,0.1,0.9\n")
    return read_atlas(folder / "plain.csv", *read_cell_types(folder / "types.csv"))


def test_a_missing_donor_is_a_donor_of_its_own(tmp_path):
    atlas = labelled(tmp_path, "Sample,Cell type,Donor\na1,A,a3\na2,A,NA\na3,A,\na4,A,NA\nb1,B,a3\n")
    assert pd.factorize(pd.Series(atlas.donors))[0].tolist() == [0, 1, 2, 3, 0]
    assert labelled(tmp_path, "sample,cell_type,donor\na1,A,\na2,A,\na3,A,\na4,A,\nb1,B,\n").donors is None


def test_donors_are_not_taken_for_cell_types(tmp_path):
    with pytest.raises(InputError, match="no 'cell_type' column"):
        labelled(tmp_path, "sample,donor\na1,x\na2,x\na3,y\na4,y\nb1,z\n")


@pytest.mark.parametrize("donor", ["001", 'Müller, "A": 5%20;', "=1+1"])
def test_donors_are_stored_and_outlive_a_spreadsheet(tmp_path, saved, donor):
    atlas = read_atlas(FORMAT_1, donors={"donor 1": donor, "small_intestine": donor})
    write_atlas(tmp_path / "atlas.tsv", atlas)
    lines = (tmp_path / "atlas.tsv").read_text().replace("\t", ",").splitlines()
    for path in tmp_path / "atlas.tsv", saved("\n".join(line + ",," for line in lines)):
        assert read_atlas(path).donors == (donor, "liver|002", donor)


def test_donors_outlast_marker_matching():
    levels = {"a1": [0.1, 0.9, 0.1, 0.8], "a2": [0.2, 0.8, 0.1, 0.9], "b": [0.9, 0.1, 0.8, 0.2]}
    reference = pd.DataFrame(levels, ["w", "x", "y", "z"])
    sample, types = reference.mean(axis=1).to_frame("s")[1:], {"a1": "A", "a2": "A", "b": "B"}
    found = deconvolve(sample, reference, cell_types=types, donors={"a1": 7, "a2": 7, "b": None}, methods="nnls")
    assert found.atlas.take_markers([0]).donors == ("7", "7", "B|b")
    with pytest.raises(InputError, match="Donors are given for 'A'"):
        deconvolve(sample, reference, cell_types=types, donors={"A": "x"})


def test_the_markers_that_a_uxm_atlas_loses_are_logged_and_stored(tmp_path, caplog):
    lines = ["chr\tstart\tend\tstartCpG\tendCpG\ttarget\tname\tdirection\tliver\tB cell"]
    for n in range(50):
        target, shares = ("liver", "0.9\t0") if n < 25 else ("B cell", "NA\t0.9" if n < 42 else "0\t0.9")
        lines.append(f"chr1\t{100 * n + 1}\t{100 * n + 50}\t{5 * n + 1}\t{5 * n + 5}\t{target}\tm{n}\tU\t{shares}")
    (tmp_path / "a.l4.tsv").write_text("\n".join(lines))
    write_atlas(tmp_path / "atlas.tsv", shares_as_levels(read_uxm_atlas(tmp_path / "a.l4.tsv")))
    assert "has no share there: B cell 17 of 25." in caplog.text
    assert read_atlas(tmp_path / "atlas.tsv").lost == {"B cell": 17}
