"""Call files as the samples of the command and the API, and the fragments that .pat files bring."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cytosift import InputError, build_atlas, compare_with_controls, deconvolve, read_atlas, read_calls
from cytosift import write_atlas as save_atlas
from tests.pat_files import MARKERS, REGIONS, TYPES, write_genome, write_pat, write_uxm_atlas
from tests.workflow.projects import write_project
from workflow_lib.atlas.evidence import with_fragments
from workflow_lib.atlas.marker_tables import write_marker_table
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.calls.pat import read_pat
from workflow_lib.cli.main import main
from workflow_lib.genome.fasta import open_genome
from workflow_lib.tables import Atlas, MarkerTable

CONTROLS = [f"c{number}.pat" for number in range(10)]
PEOPLE = {"sick.pat.gz": [0.87, 0.1, 0.03], "well.pat": [0.9, 0.1, 0]} | {name: [0.9, 0.1, 0] for name in CONTROLS}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pat")
    write_uxm_atlas(folder / "Atlas.l4.tsv")
    genome = open_genome(write_genome(folder / "genome.fa"))
    references = [write_pat(folder / f"{name}.pat", np.eye(3)[row], row) for row, name in enumerate(TYPES)]
    table = MarkerTable.from_counts(REGIONS, TYPES, *np.stack([sums for _, sums in references], axis=1))
    write_atlas(folder / "cpg_atlas.tsv", Atlas(table, TYPES))
    fragments = {name: read_pat(folder / f"{name}.pat", genome, REGIONS) for name in TYPES}
    write_atlas(folder / "atlas.tsv", Atlas(with_fragments(table, fragments), TYPES))
    sums = [write_pat(folder / name, shares, seed)[1] for seed, (name, shares) in enumerate(PEOPLE.items(), 10)]
    counts = MarkerTable.from_counts(REGIONS, [name.split(".")[0] for name in PEOPLE], *np.stack(sums, axis=1))
    write_marker_table(folder / "counts.tsv", counts.take_names(counts.names[:2]))
    write_marker_table(folder / "cpg_controls.tsv", counts.take_names(counts.names[2:]))
    rows = (f"chr1\t{at + 1}\t{at + 1}\t0\t{k}\t{n - k}\n" for at, k, n in zip(REGIONS["start"], *sums[0], strict=True))
    (folder / "sick.cov").write_text("".join(rows).replace("\t0\t", "\t{}\t").format(*100 * sums[0][0] / sums[0][1]))
    return folder


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def run(samples="sick.pat.gz", atlas="atlas.tsv", **options):
    return deconvolve(samples, atlas, **{"genome": "genome.fa", **options})


def lung(results):
    return results.excess.query("cell_type == 'lung'").set_index("sample")


def test_fragments_lower_the_detection_limit():
    by_pairs, by_cpgs = (run(["sick.pat.gz", "well.pat"], controls=CONTROLS, evidence=e) for e in ("auto", "cpgs"))
    assert (list(by_pairs.qc["evidence"]), list(by_cpgs.qc["evidence"])) == (["fragments"] * 2, ["CpGs"] * 2)
    assert lung(by_pairs)["call"].to_dict() == {"sick": "raised", "well": "normal"}
    assert lung(by_pairs)["excess"]["sick"] == pytest.approx(0.03, abs=0.012)
    assert lung(by_pairs)["detection_limit"]["well"] < 0.7 * lung(by_cpgs)["detection_limit"]["well"]


def test_scattered_unmethylated_cpgs_are_hardly_taken_for_a_cell_type(tmp_path):
    path, _ = write_pat(tmp_path / "noisy.pat", [1, 0, 0], 0, stray=0.14)
    by_pairs, by_cpgs = (run(path, evidence=e, unknowns=0).proportions["proportion"][0] for e in ("auto", "cpgs"))
    assert 1 - by_pairs < 0.03 and by_pairs > by_cpgs


def test_the_command_freezes_a_baseline(tmp_path):
    common = ["deconvolve", "--reference", "atlas.tsv", "--genome", "genome.fa", "--out"]
    main([*common, str(tmp_path / "a"), "--samples", "well.pat", "sick.pat.gz", "--controls", *CONTROLS])
    assert "pairs of CpGs" in (tmp_path / "a/report.html").read_text()
    frozen = ["--no-report", "--controls", str(tmp_path / "a/controls.tsv"), "--samples"]
    main([*common, str(tmp_path / "b"), *frozen, "sick.pat.gz"])
    main([*common, str(tmp_path / "c"), *frozen, str(tmp_path / "a/evidence.tsv")])
    for name in ("excess.tsv", "proportions.tsv"):
        first, *again = ([row for row in (tmp_path / out / name).open() if row.startswith("sick")] for out in "abc")
        assert first and again == [first, first]


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        ("sick.pat.gz", {"atlas": "cpg_atlas.tsv"}),
        ("sick.pat.gz", {"controls": "cpg_controls.tsv"}),
        ("counts.tsv", {"controls": CONTROLS}),
        ("sick.cov", {"genome": None, "format": "bismark-cov"}),
        (["sick.cov", "well.pat"], {}),
    ],
)
def test_all_are_counted_by_cpgs_if_any_lacks_fragments(samples, options):
    found, expected = run(samples, **options), run("counts.tsv", "cpg_atlas.tsv")
    assert set(found.qc["evidence"]) == {"CpGs"} and found.evidence is None
    pd.testing.assert_frame_equal(found.proportions[:3], expected.proportions[:3], atol=1e-6)


@pytest.fixture(scope="module")
def written(folder):
    """The tables that runs on .pat files write: of pairs, and of a UXM atlas's classes."""

    def table(files, atlas):
        return deconvolve([folder / name for name in files], folder / atlas, genome=folder / "genome.fa").evidence

    patients = ["sick.pat.gz", "well.pat"]
    return {
        "pairs": table(patients, "atlas.tsv"),
        "pair controls": table(CONTROLS, "atlas.tsv"),
        "classes": table(patients, "Atlas.l4.tsv"),
    }


def test_the_published_methods_and_the_verdict_stay_on_cpgs(written):
    expected = run("counts.tsv", methods=["nnls", "celfie"])
    for samples in (["sick.pat.gz", "well.pat"], written["pairs"]):
        found = run(samples, methods=["nnls", "celfie"])
        pd.testing.assert_frame_equal(found.proportions, expected.proportions)
        assert list(found.qc["fit"]) == list(expected.qc["fit"])
    assert list(run(written["pairs"]).qc["fit"]) == list(expected.qc["fit"])


@pytest.mark.parametrize(
    ("atlas", "methods", "evidence"),
    [
        ("atlas.tsv", ["nnls"], "CpGs"),
        ("atlas.tsv", ["nnls", "adaptive"], "fragments"),
        ("cpg_atlas.tsv", ["fragment"], "fragments"),
        ("Atlas.l4.tsv", ["nnls"], "fragments"),
    ],
)
def test_qc_names_the_evidence_that_the_methods_used(atlas, methods, evidence):
    assert run(atlas=atlas, methods=methods).qc["evidence"].item() == evidence


def test_tables_of_pairs_serve_as_single_cpgs_where_those_are_needed(written):
    expected = run("counts.tsv", "cpg_atlas.tsv", controls="cpg_controls.tsv").excess
    pairs, controls = written["pairs"], written["pair controls"]
    for samples, options in (
        (pairs, {"controls": controls, "evidence": "cpgs"}),
        (["sick.pat.gz", "well.pat"], {"controls": controls, "evidence": "cpgs"}),
        (pairs, {"controls": controls, "atlas": "cpg_atlas.tsv"}),
        (pairs, {"controls": "cpg_controls.tsv"}),
        ("counts.tsv", {"controls": controls}),
    ):
        pd.testing.assert_frame_equal(run(samples, **options).excess, expected)
    later = compare_with_controls(run(pairs), "cpg_controls.tsv")
    pd.testing.assert_frame_equal(later.excess, expected)


def test_no_loss_of_columns_makes_pairs_pass_for_cpgs(written):
    pairs = written["pairs"]
    cpgs = pairs.drop(columns=pairs.filter(like="_cpg_pairs").columns)
    alone = pairs.drop(columns=cpgs.columns[4:])
    for damaged, cause in (
        (pairs.drop(columns="evidence"), "no 'evidence' column"),
        (alone.drop(columns="evidence"), "no 'evidence' column"),
        (alone, "needs sick_meth"),
        (cpgs, "as well as sick_cpg_pairs_meth"),
    ):
        with pytest.raises(InputError, match=cause):
            run(damaged)
    pd.testing.assert_frame_equal(run(cpgs.drop(columns="evidence")).proportions, run("counts.tsv").proportions)


def test_other_evidence_is_refused_with_the_cause(written):
    pairs, classes = written["pair controls"], written["classes"]
    for samples, options, cause in (
        ("counts.tsv", {"atlas": "Atlas.l4.tsv"}, r"fragments \('U4'\) in the atlas.*its own classes"),
        (classes.drop(columns="evidence"), {"atlas": "Atlas.l4.tsv"}, "with its 'evidence' column"),
        (classes, {"atlas": "cpg_atlas.tsv"}, "samples were counted for a UXM atlas"),
        (classes, {"evidence": "cpgs"}, "samples were counted for a UXM atlas"),
        ("sick.pat.gz", {"controls": classes}, "controls were counted for a UXM atlas"),
        ("sick.pat.gz", {"controls": classes, "evidence": "cpgs"}, "controls were counted for a UXM atlas"),
        ("sick.pat.gz", {"atlas": "Atlas.l4.tsv", "controls": "cpg_controls.tsv"}, "single CpGs in the controls"),
        ("sick.pat.gz", {"atlas": "Atlas.l4.tsv", "controls": pairs}, "Give the controls as .pat files"),
        (written["pairs"].assign(evidence="M pairs"), {"controls": pairs}, "different atlases"),
        ("sick.cov", {"atlas": "Atlas.l4.tsv"}, "sick.cov has no fragments"),
    ):
        with pytest.raises(InputError, match=cause):
            run(samples, **options)


def test_check_refuses_controls_that_were_counted_for_another_atlas(written, folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for atlas, controls, cause in (
        ("Atlas.l4.tsv", "pair controls", "was not counted for a UXM atlas"),
        ("atlas.tsv", "classes", "was counted for a UXM atlas"),
        ("Atlas.l4.tsv", "classes", None),
    ):
        written[controls].to_csv("controls.tsv", sep="\t", index=False)
        files = {"genome": str(folder / "genome.fa"), "atlas": str(folder / atlas), "controls": "controls.tsv"}
        write_project(tmp_path, {"sample": ["a"], "file": [str(folder / "well.pat")]}, **files)
        assert main(["check"]) == bool(cause)
        assert (cause or "") in capsys.readouterr().err


def test_a_uxm_atlas_in_memory_counts_as_its_file_does(tmp_path):
    frame = pd.read_csv("Atlas.l4.tsv", sep="\t")
    save_atlas(read_atlas("Atlas.l4.tsv"), again := tmp_path / "again.l4.tsv")
    pd.testing.assert_frame_equal(*(table.drop(columns="name") for table in (pd.read_csv(again, sep="\t"), frame)))
    for options in ({"genome": None}, {"exclude_types": "lung"}):
        expected = run(atlas="Atlas.l4.tsv", methods="uxm", **options)
        for atlas in (frame.assign(min_cpgs=4, Remarks="checked"), read_atlas("Atlas.l4.tsv"), run(atlas=again).atlas):
            found = run(atlas=atlas, methods="uxm", **options)
            pd.testing.assert_frame_equal(found.proportions, expected.proportions)
    with pytest.raises(InputError, match=r"The reference: .* add a column 'min_cpgs'"):
        run(atlas=frame)


def test_an_atlas_is_built_from_pat_files_with_their_fragments(tmp_path):
    files, markers = {name: f"{name}.pat" for name in TYPES}, {"bed": REGIONS}
    save_atlas(build_atlas(files, genome="genome.fa", markers=markers), tmp_path / "atlas.tsv")
    pd.testing.assert_frame_equal(run(atlas=tmp_path / "atlas.tsv").proportions, run().proportions)
    chosen = build_atlas(files.values(), genome="genome.fa", markers={"method": "blocks", "per_type": 20})
    found = run({"patient": "sick.pat.gz"}, chosen, unknowns=0).to_frame()
    assert list(found.loc["patient", list(TYPES)]) == pytest.approx(PEOPLE["sick.pat.gz"], abs=0.03)


def test_calls_are_read_as_a_table_that_can_be_deconvolved():
    calls = read_calls("sick.pat.gz", genome="genome.fa")
    counts = pd.read_csv("counts.tsv", sep="\t")
    assert list(calls.iloc[1, :3]) == ["chr1", 980, 982] and calls["sick_meth"].sum() == counts["sick_meth"].sum()
    pd.testing.assert_frame_equal(run(calls).proportions, run("counts.tsv").proportions[:4])


@pytest.mark.parametrize(("atlas", "genome"), [("atlas.tsv", "genome.fa"), ("Atlas.l4.tsv", None)])
def test_the_fragment_methods_need_only_the_atlas(atlas, genome):
    found = run(atlas=atlas, genome=genome, methods=["uxm", "fragment", "adaptive"], unknowns=0, controls=CONTROLS)
    assert list(found.proportions["proportion"]) == pytest.approx(PEOPLE["sick.pat.gz"] * 3, abs=0.03)
    assert lung(found)["call"]["sick"] == "raised"


def test_cpg_numbers_cut_fragments_as_the_genome_does():
    numbered = REGIONS.assign(startCpG=6 * np.arange(MARKERS) + 2, endCpG=6 * np.arange(MARKERS) + 6)
    inner = REGIONS.eval("start = start + 4").eval("end = end - 4")
    by_number, by_place = read_pat("well.pat", None, numbered), read_pat("well.pat", open_genome("genome.fa"), inner)
    assert all(np.array_equal(values, getattr(by_place, name)) for name, values in vars(by_number).items())


def test_another_builds_numbers_are_refused_without_a_genome(tmp_path):
    markers = pd.DataFrame({"chrom": ["chr1", "chr2"], "startCpG": [100, 200], "endCpG": [110, 210]})
    (path := tmp_path / "a.pat").write_text("chr1\t150\tCC\t1\nchr2\t160\tCC\t1\nchr1\t205\tCC\t1\n")
    with pytest.raises(InputError, match=r"line 3.*different builds"):
        read_pat(path, None, markers)


def test_a_uxm_atlas_must_lie_on_the_genome_that_is_given(tmp_path):
    (moved := tmp_path / "moved.fa").write_text(Path("genome.fa").read_text().replace("\nA", "\nAA", 1))
    for atlas in ("Atlas.l4.tsv", read_atlas("Atlas.l4.tsv")):
        with pytest.raises(InputError, match="made for another build"):
            run(atlas=atlas, genome=moved)


def test_paths_may_begin_at_home_and_must_exist(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    assert read_calls("~/well.pat", genome="~/genome.fa").equals(read_calls("well.pat", genome="genome.fa"))
    for options in ({}, {"format": "bismark_cov"}):
        with pytest.raises(InputError, match=r"gone\.cov does not exist"):
            read_calls("gone.cov", **options)


def test_files_that_cannot_be_samples_are_named(tmp_path):
    twin = Path(shutil.copy("well.pat", tmp_path))
    (reads := tmp_path / "a.fastq").write_text("@a\nACGT\n+\nIIII\n")
    for samples, options, cause in (
        (["well.pat", twin], {}, "would each be the sample 'well'"),
        (["well.pat", "counts.tsv"], {}, "counts.tsv is a table"),
        (reads, {}, "cytosift run"),
        ("well.pat", {"genome": None}, "--genome"),
        ([], {}, "empty"),
        (["well.pat", "gone.pat"], {}, "gone.pat does not exist"),
        ({"a": read_calls("sick.cov", genome="genome.fa")}, {}, "dict of data frames"),
    ):
        with pytest.raises(InputError, match=cause):
            run(samples, **options)
