import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.manual import reader
from tests.manual.pages import PAGES
from tests.workflow.projects import BISMARK, ROOT, cytosift, largest_error, planned, table

COHORT_STEPS = {"gather_counts", "estimate_proportions", "collect_results", "compare_with_controls", "write_report"}
PUBLISHING = {
    "clear_results",
    "publish_atlas",
    "publish_counts",
    "publish_proportions",
    "publish_controls",
    "publish_report",
}
if shutil.which("multiqc"):
    COHORT_STEPS |= {"multiqc_inputs", "multiqc"}
    PUBLISHING |= {"publish_multiqc"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "it's my $demo"
    (folder.parent / "said.txt").write_text(cytosift(folder.parent, "demo", folder.name))
    return folder


def test_a_run_says_little_and_ends_with_the_findings(demo):
    said = (demo.parent / "said.txt").read_text()
    assert len(said.splitlines()) < 30 and "\r" not in said and "\033" not in said
    assert "Aligning reads" in said and "pregnant_1: placenta is raised" in said
    assert said.endswith(f"The report is {demo / 'results/report.html'}\n")
    assert "rule minibwa_align:" in min((demo / ".snakemake/log").iterdir()).read_text()


def test_plain_snakemake_ends_with_the_findings_when_there_is_nothing_to_do(demo):
    command = [sys.executable, "-m", "snakemake", "--cores", "1", "--snakefile", ROOT / "Snakefile"]
    said = subprocess.run(command, cwd=demo, capture_output=True, text=True, check=True).stderr
    assert said.endswith(f"{(demo / 'results/summary.txt').read_text()}The report is {demo / 'results/report.html'}\n")


def test_recovers_every_true_proportion(demo):
    errors = largest_error(demo)
    assert list(errors.index) == ["adaptive", "celfie"]
    assert errors.max() < 0.03
    assert set(table(demo / "results/qc.tsv")["verdict"]) == {"ok"}


def test_the_libraries_are_measured_and_drawn(demo):
    qc = table(demo / "results/qc.tsv")
    assert qc["q30_bases"].between(0.92, 0.94).all()  # 93% of the simulated bases are Q37
    assert qc["gain_if_doubled"].between(0.9, 0.97).all()  # 3% are duplicates
    assert all((demo / f"results/figures/{name}.png").exists() for name in ("mbias", "read_quality"))


def test_placenta_is_the_finding(demo):
    tests = table(demo / "results/group_tests.tsv").set_index(["method", "cell_type"])
    assert tests.loc[("adaptive", "placenta"), "p"] < 0.05
    assert tests.loc[("adaptive", "placenta"), "effect"] > 0.05


def test_placenta_is_raised_in_the_pregnant_women_alone(demo):
    raised = table(demo / "results/excess.tsv").query("call == 'raised' and cell_type == 'placenta'")
    assert sorted(raised["sample"]) == [f"pregnant_{n}" for n in (1, 2, 3, 4)]


def test_intervals_hold_the_truth_although_windows_overlap(demo):
    both = table(demo / "results/proportions.tsv").merge(table(demo / "truth.tsv"), on=["sample", "cell_type"])
    inside = (both["lower"] - 1e-3 <= both["proportion_y"]) & (both["proportion_y"] <= both["upper"] + 1e-3)
    coverage = inside.groupby(both["method"]).mean()
    assert coverage["adaptive"] >= 0.85
    assert both.loc[both["method"] == "celfie", ["lower", "upper"]].isna().all(axis=None)


def test_a_reference_on_another_build_loses_nothing(demo):
    qc = table(demo / "results/reference_qc.tsv").set_index("sample")
    assert qc.loc["placenta_b", "cpgs"] >= qc.loc["placenta_a", "cpgs"] - 3  # a CpG may straddle each break


def test_the_report_names_the_aligners_version(demo):
    assert re.search(rf"minibwa\D+{re.escape(version('minibwa'))}", (demo / "results/report.html").read_text())


def test_the_methods_say_how_the_reads_were_treated(demo):
    page = (demo / "results/report.html").read_text()
    assert "Duplicates were found with samtools markdup" in page and "Bowtie" not in page
    assert re.search(r"no calls were taken from [^.]*bases of read 2", page)


def test_check_describes_every_file(demo):
    output = cytosift(demo, "check")
    assert "control_1_L2_R1.fastq.gz: FASTQ, paired, 100 bases, directional" in output
    assert "placenta_b.cov.gz: bismark-cov, 1-based" in output
    assert output.endswith("No problem found.\n")


def test_only_what_depends_on_a_setting_is_rerun(demo):
    assert planned(demo) == {}
    assert planned(demo, "--config", "methods=[adaptive,celfie,nnls]") == {
        "estimate_proportions": 1,
        "collect_results": 1,
        "compare_with_controls": 1,
        "write_report": 1,
    } | dict.fromkeys(PUBLISHING | (COHORT_STEPS & {"multiqc_inputs", "multiqc"}), 1)
    new_markers = planned(demo, "--config", "markers={per_type: 50}")
    assert set(new_markers) == {"select_markers", "sum_markers", "assemble_atlas", *COHORT_STEPS, *PUBLISHING}
    assert "minibwa_align" not in planned(demo, "--config", "calling={min_mapq: 20}")
    assert planned(demo, "--config", "kit=truseq")["minibwa_align"] == 12


def test_a_new_sample_leaves_the_others_alone(demo):
    row = "new\tdemo-data/control_2_L1_R1.fastq.gz\tdemo-data/control_2_L1_R2.fastq.gz\tcontrol\n"
    (demo / "more.tsv").write_text((demo / "config/samples.tsv").read_text() + row)
    jobs = planned(demo, "--config", "samples=more.tsv")
    assert {count for rule, count in jobs.items() if rule not in COHORT_STEPS} == {1}


@pytest.mark.parametrize("page", [page for page in PAGES if reader.runnable(page)])
def test_the_manuals_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reader.follow(page, demo)


@pytest.mark.slow
def test_recovers_every_true_proportion_with_bismark(tmp_path, need):
    need(*BISMARK)
    cytosift(tmp_path, "demo", "demo", "--config", "protocol=bismark")
    assert largest_error(tmp_path / "demo").max() < 0.03
    assert (tmp_path / "demo/results/multiqc.html").stat().st_size
