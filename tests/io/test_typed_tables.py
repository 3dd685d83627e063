"""Tables as people type them: names spelled twice, totals, and samples that are named like something else."""

import os

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.workflow.projects import cytosift, table, write_calls_cohort, write_project
from workflow_lib.analysis.emeth_inputs import with_tables
from workflow_lib.atlas.cohort import gather_columns
from workflow_lib.atlas.marker_tables import read_marker_table, read_regions
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.atlas.uxm_atlas import read_uxm_atlas
from workflow_lib.errors import InputError
from workflow_lib.io.names import clashes, name_key, warn_of_typing_errors
from workflow_lib.io.sample_tables import read_sheet
from workflow_lib.stats.study import StudySettings, check_study

WIDE_LIVER = "".join(chr(ord(letter) + 0xFEE0) for letter in "liver")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "pair",
    [
        *(
            ("liver", other)
            for other in ("liver.", WIDE_LIVER, "Liver", "liver?", "<i>liver</i>", "'liver'", "liv\u0435r", "livér")
        ),
        *(("T cell", other) for other in ("t_cell", "T-cell", "Tcell", "T - cell")),
        ("P01", "p-1"),
        ("WT", "wt"),
    ],
)
def test_two_spellings_of_a_type_donor_group_or_subject_are_refused(saved, pair):
    with pytest.raises(InputError, match="is also spelled"):
        read_atlas(saved("probe,{},{}\ncg1,0.1,0.2\n".format(*pair)))
    with pytest.raises(InputError, match=r"The donor .* is also spelled"):
        read_atlas(saved("probe,x,y\ncg1,0.1,0.2\n"), donors=dict(zip("xy", pair, strict=True)))
    for column in ("group", "subject"):
        (problem,) = check_study(pd.DataFrame({"sample": ["a", "b"], column: pair}, [2, 3]), StudySettings())
        assert problem.startswith(f"line 3: {column} is '{pair[1]}' here but '{pair[0]}' above")


def test_names_that_differ_on_purpose_stay_apart():
    names = "CD4 CD4+ CD4- CD8+ P1.1 P11 P1.10 P1.01 1 -1 10 <5 >5 5 5% AA Aa aa MS M +/+ +/- -/- + - 肝 肺"
    assert list(clashes([*names.split(), "HER2-low", "HER2+low", "ER- PR+", "ER PR+", "day -1", "day 1"])) == []


@pytest.mark.parametrize("pair", [("T1", "T.1"), ("D-7", "D7"), ("day-1", "day 1"), ("c_-7", "c_7")])
def test_a_dot_or_a_minus_makes_another_group_but_not_another_person(pair):
    for column, problems in (("group", 0), ("subject", 1)):
        assert len(check_study(pd.DataFrame({"sample": ["a", "b"], column: pair}), StudySettings())) == problems


def test_numbers_keep_their_marks_and_people_have_no_plural():
    assert not list(clashes(["1.5", "15", "1-5", ".5", "5", "1.05", "1:10", "1.10", "stage I", "stage II"]))
    assert list(clashes(["1.5", "1,5", "T cell", "T  cells"])) == [("1.5", "1,5"), ("T cell", "T  cells")]
    assert not list(clashes(["Evans", "Evan"], identifiers=True))


@given(st.text("abcXYZ123", min_size=1), st.sampled_from([".", ",", " ", "\u200b", "*", "_"]))
def test_a_stray_mark_makes_no_new_name(name, mark):
    assume(not (mark == "." and name[0].isdecimal()))  # .5 is not 5
    assert name_key(name + mark) == name_key(mark + name.upper()) == name_key(name)


def test_a_stored_atlas_opens_whatever_its_spellings(saved, caplog):
    atlas = read_atlas(saved("# cytosift atlas format: 1\nprobe,liver,liver.\ncg1,0.1,0.2\n"))
    assert atlas.cell_types == ("liver", "liver.") and "also spelled" in caplog.text


def test_a_likely_typing_error_is_pointed_out(caplog):
    warn_of_typing_errors(["control", "contorl", "tumour", "tumor", "Blood-B", "Blood-T", "stageA", "stageB"], "group")
    assert [record.args[:2] for record in caplog.records] == [("control", "contorl"), ("tumour", "tumor")]
    warn_of_typing_errors(["T1", "T.1", "1.5", "15"], "group")
    assert [record.args[:2] for record in caplog.records[2:]] == [("T1", "T.1")]


@pytest.mark.parametrize(
    "row", ["Total,12,16", "Total", "Grand total:,,16", '"Mean",6,8.5', ",SUM,16", "Total (n=2),1,2"]
)
@pytest.mark.parametrize("header", ["", "chrom,start,end\n"])
def test_a_summary_row_is_no_region(saved, header, row):
    regions = read_regions(saved(f"{header}chr1,5,9\nmax_2,7,8\n{row}\n"))
    assert regions.to_numpy().tolist() == [["chr1", 5, 9], ["max_2", 7, 8]]


def test_summaries_are_skipped_but_their_namesakes_are_not(saved):
    levels = read_marker_table(
        saved("probe,a,b,Mean,Max\ncg1,0.2,0.4,0.3,0.1\ncg2,0.5,0.9,0.7,0.2\nAverage,.35,.65,.5,.15\n")
    )
    assert (levels.names, list(levels.markers["probe"])) == (("a", "b", "Max"), ["cg1", "cg2"])
    assert len(read_regions(saved("gene,chrom,start,end\nMAX,14,5,9\nTotal,,,9\n"))) == 1
    sheet = read_sheet(saved("sample,group,age\na,x,30\nTotal,y,40\nMean,,35\n"))
    assert list(sheet["sample"]) == ["a", "Total"]
    assert list(read_sheet(saved("sample,purity\na,0.1\nMax,0.4\n"))["sample"]) == ["a", "Max"]


@pytest.mark.parametrize("name", ["Gene", "Name", "NOTE", "strand", "width", "CpG", "evidence", "Start", "Index"])
@pytest.mark.parametrize(("heading", "key"), [("probe", "cg000{}"), ("chrom,start,end", "chr1,{},99")])
def test_a_sample_may_be_named_like_an_annotation(saved, name, heading, key):
    rows = [f"{key.format(n)},{level},0.5,TP53,1\n" for n, level in enumerate(["NA"] * 60 + ["0.25", "1"])]
    found = read_marker_table(saved(f"{heading},{name},b,remark,nCpGs\n" + "".join(rows)))
    assert (found.names, list(found.levels[0, -2:])) == ((name, "b"), [0.25, 1])


def test_tables_may_spell_contigs_differently(saved):
    one = saved("chrom,start,end,a\nchr1,1,9,0.1\nchrM,1,9,0.2\n", "one.csv")
    other = saved("chrom,start,end,b\nMT,1,9,0.4\n1,1,9,0.3\n", "other.csv")
    assert gather_columns([one, other], ["a", "b"]).levels.tolist() == [[0.1, 0.2], [0.3, 0.4]]


def test_accented_names_work_in_an_ascii_locale(tmp_path):
    write_calls_cohort(tmp_path, {"é.cov": 0.25})
    write_project(tmp_path, {"sample": ["José"], "file": ["é.cov"]}, atlas="atlas.tsv", genome="genome.fa")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "é.cov" in cytosift(tmp_path, "check", env=ascii_only)
    cytosift(tmp_path, "run", "results/counts.tsv", env=ascii_only)
    assert "José_meth" in table(tmp_path / "results/counts.tsv")


def test_a_uxm_atlas_may_have_remarks_and_misspelt_targets(saved):
    header = "chr,start,end,startCpG,endCpG,target,name,direction,Liver,Lung,Remarks\n"
    atlas = read_uxm_atlas(saved(header + "chr1,5,90,1,6,liver.,x,U,0.8,0.1,checked\n", "atlas.l4.csv"))
    assert (atlas.cell_types, list(atlas.markers["cell_type"])) == (("Liver", "Lung"), ["Liver"])


def test_emeths_weights_are_found_by_their_headings(saved):
    samples = read_marker_table(saved("chrom,start,end,a\n\x1b[32mchr1\x1b[0m,1,9,0.1\nchr2,1,9,0.2\n"))
    weights = saved("w,end,start,chr,notes\n3,9.0,1.0,2,checked\n2,9,1,1,\n", "weights.csv")
    assert list(with_tables({"weights": str(weights)}, samples)["weights"]) == [2, 3]
