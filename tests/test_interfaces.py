"""The commands that need no workflow, and the Python API."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.workflow.projects import ROOT, table, write_calls_cohort
from workflow_lib.api import InputError, deconvolve
from workflow_lib.atlas.marker_tables import read_joined, write_marker_table
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.calls.reader import inspect_call_file
from workflow_lib.cli.main import main
from workflow_lib.demo.cohort import simulate_demo

TABLE_METHODS = ["adaptive", "celfie", "emeth", "nnls", "ls", "projection", "rls", "svr", "qp"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return main(["deconvolve", "--out", "out", "--no-report", *map(str, arguments)])


def test_celfie_gives_the_published_placenta(data):
    assert command("--samples", data / "celfie/pregnancy.txt", "--method", "celfie", "--unknowns", 1) == 0
    found = table("out/proportions.tsv").query("cell_type == 'placenta'")["proportion"]
    published = pd.read_csv(data / "celfie/pregnancy_published_proportions.txt", sep="\t")["placenta"]
    assert found.to_numpy() == pytest.approx(published.to_numpy(), abs=0.01)
    assert table("out/celfie/fit.tsv")["unknowns"].item() == 1


def test_a_pregnant_woman_alone_keeps_her_placenta(data):
    samples, _ = read_joined(data / "celfie/pregnancy.txt")
    for name in samples.names[8:]:
        write_marker_table("one.tsv", samples.take_names([name]))
        found = deconvolve("one.tsv", data / "celfie/tim_matrix.txt", methods=["adaptive", "celfie"]).proportions
        assert found.query("cell_type == 'placenta'")["proportion"].min() > 0.03


def test_every_method_finds_neutrophils_in_whole_blood(data):
    blood, atlas = (data / f"arrays/EpiDISH_{name}.tsv.gz" for name in ("LiuDataSub", "centDHSbloodDMC"))
    means = (
        deconvolve(blood, atlas, methods=TABLE_METHODS)
        .proportions.groupby(["method", "cell_type"])["proportion"]
        .mean()
    )
    assert means.unstack().idxmax(axis=1).to_dict() == dict.fromkeys(TABLE_METHODS, "Neutro")


def test_the_documented_example_runs():
    *_, example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert names["shares"].loc["plasma_1", ["liver", "blood"]].tolist() == pytest.approx([0.1, 0.9], abs=0.02)


@pytest.fixture
def mixture():
    rng = np.random.default_rng(0)
    reference = pd.DataFrame(rng.random((200, 3)), [f"cg{n:08}" for n in range(200)], ["a", "b", "c"])
    return (reference @ pd.DataFrame({"s": [0.2, 0.3, 0.5]}, reference.columns)) + rng.normal(
        0, 0.02, (200, 1)
    ), reference


def test_frames_arrays_and_files_agree(mixture):
    samples, reference = mixture
    samples.to_csv("samples.csv", index_label="probe")
    for given in (samples, samples[::-1], samples.to_numpy(), "samples.csv", pd.read_csv("samples.csv")):
        found = deconvolve(given, reference, methods="nnls").proportions
        assert found["proportion"].tolist() == pytest.approx([0.2, 0.3, 0.5], abs=0.01)


@pytest.mark.parametrize("method", TABLE_METHODS)
def test_groups_have_their_own_sums_and_intervals(mixture, method):
    results = deconvolve(*mixture, methods=method, unknowns=0, cell_groups={"a+b": ["a", "b"]})
    (group,), rest = results.grouped.itertuples(), results.proportions.iloc[2]
    assert group.proportion == pytest.approx(1 - rest.proportion, abs=1e-3)
    assert (group.lower, group.upper) == pytest.approx((1 - rest.upper, 1 - rest.lower), abs=2e-3, nan_ok=True)
    assert np.isnan([group.lower, group.upper]).all() == (method != "adaptive")


def test_absent_rows_count_against_the_verdict_as_empty_ones_do(mixture):
    samples, reference = mixture
    for few in (samples[:20], samples[:20].reindex(samples.index)):
        assert deconvolve(few, reference).qc["reasons"].item().startswith("only 20 of 200 markers are covered")


def test_bad_calls_say_what_to_do(mixture):
    samples, reference = mixture
    with pytest.raises(InputError, match="divide by 100"):
        deconvolve(100 * samples, reference)
    with pytest.raises(InputError, match="a row per marker"):
        deconvolve(samples.to_numpy().T, reference.to_numpy())
    with pytest.raises(InputError, match="'empty' has no value"):
        deconvolve(samples.assign(empty=np.nan), reference)
    with pytest.raises(InputError, match="Only the method emeth"):
        deconvolve(samples, reference, purity=[0.5])


def test_slips_in_names_are_refused(mixture, capsys):
    samples, reference = mixture
    with pytest.raises(InputError, match="'Liver' is also spelled 'liver'"):
        deconvolve(samples, reference, cell_types={"a": "Liver", "b": "liver", "c": "blood"})
    samples.to_csv("samples.csv", index_label="probe")
    reference.to_csv("reference.csv", index_label="probe")
    Path("sheet.csv").write_text("sample,group\nS,case\n")
    assert command("--samples", "samples.csv", "--reference", "reference.csv", "--sheet", "sheet.csv") == 1
    assert "The sheet has 'S', but the sample is named 's'" in capsys.readouterr().err


def test_types_without_markers_lower_the_verdict(mixture):
    _, reference = mixture
    qc = deconvolve(reference[["a"]], reference.assign(twin=0.99 * reference["a"])).qc
    assert qc["verdict"].item() == "warn" and "a (0), twin (0)" in qc["reasons"].item()


def test_stored_calls_keep_their_build():
    one = np.ones(1, int)
    write_calls("calls.parquet", [CpGCounts("chr1", one, one, one)], {"build": "hg19"})
    assert inspect_call_file("calls.parquet", genome=None, build="GRCh37").format == "parquet"
    with pytest.raises(InputError, match="called on hg19, not hg38"):
        inspect_call_file("calls.parquet", genome=None, build="hg38")


def test_results_never_overwrite_an_input_or_outlive_their_run(mixture, capsys):
    Path("out").mkdir()
    for frame, name in zip(mixture, ("out/qc.tsv", "reference.tsv"), strict=True):
        frame.to_csv(name, sep="\t", index_label="probe")
    assert command("--samples", "out/qc.tsv", "--reference", "reference.tsv") == 1
    assert "would be overwritten" in capsys.readouterr().err
    Path("out/qc.tsv").rename("samples.tsv")
    for method in ("emeth", "nnls"):
        assert command("--samples", "samples.tsv", "--reference", "reference.tsv", "--method", method) == 0
        assert Path("out/emeth/fit.tsv").exists() == (method == "emeth")


def test_a_users_own_files_are_neither_removed_nor_replaced(mixture, capsys):
    for frame, name in zip(mixture, ("samples.tsv", "reference.tsv"), strict=True):
        frame.to_csv(name, sep="\t", index_label="probe")
    mine = [Path("out", name) for name in ("report.html", "grouped.tsv", "emeth/fit.tsv", "figures/fit.png")]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    options = ["deconvolve", "--samples", "samples.tsv", "--reference", "reference.tsv", "--out", "out"]
    assert main([*options, "--no-report"]) == 0
    assert main(options) == main([*options, "--no-report", "--method", "emeth"]) == 1
    assert "report.html was not written by cytosift" in capsys.readouterr().err
    assert {path.read_text() for path in mine} == {"mine"}
    assert set(pd.read_csv("out/proportions.tsv", sep="\t")["method"]) == {"adaptive"}


def test_validate_replaces_its_own_tables_and_no_others(mixture):
    mixture[1].to_csv("reference.tsv", sep="\t", index_label="probe")
    options = ["validate", "--reference", "reference.tsv", "--out", "."]
    assert main(options) == main(options) == 0
    Path("types.tsv").write_text("sample\tcell_type\n")
    assert main(options) == 1
    assert Path("types.tsv").read_text() == "sample\tcell_type\n"


def test_the_demo_keeps_a_users_truth():
    Path("truth.tsv").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        simulate_demo(Path("demo-data"), Path("truth.tsv"), pairs=10)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("truth.tsv", "mine")]


def test_convert_writes_merged_counts(tmp_path):
    write_calls_cohort(tmp_path, {"a.cov": 0.25}, n_markers=2)
    Path("genome.fa").write_text(Path("genome.fa").read_text().replace("chr1", "1"))
    assert main(["convert", "a.cov", "--out", "a.bedGraph", "--genome", "genome.fa"]) == 0
    rows = pd.read_csv("a.bedGraph", sep="\t", header=None).to_numpy().tolist()
    assert rows == [[1, 100, 102, 70, 700, 300], [1, 1100, 1102, 30, 300, 700]]


def test_init_keeps_what_the_user_wrote(capsys):
    assert main(["init", "study"]) == 0
    Path("study/config/samples.tsv").write_text("mine")
    assert main(["init", "study"]) == main(["demo", "study"]) == 1
    assert Path("study/config/samples.tsv").read_text() == "mine"
