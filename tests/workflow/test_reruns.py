"""After any run, results/ is what a clean run would give, and the user's own files are still there."""

import os
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from tests.workflow.projects import cytosift, planned, table, write_calls_cohort

LONG_AGO = (1e9, 1e9)
MINE = ("results/notes.txt", "results/figures/mine.png", "results/calls/mine.parquet", "results/celfie/mine.tsv")
MINE += ("results/multiqc.html",)


class Study:
    """A project of call files, and the edits that users make to one."""

    def __init__(self, folder, seed=0):
        self.folder, self.random = folder, random.Random(seed)
        self.samples = {name: f"{name}.cov" for name in ("007", "010", "8")}
        self.excluded, self.groups, self.added = [], False, 0
        self.config = {"samples": "samples.tsv", "atlas": "atlas.tsv", "genome": "genome.fa", "methods": ["nnls"]}
        write_calls_cohort(folder, dict(zip(self.samples.values(), (0.2, 0.4, 0.6), strict=True)))
        (folder / "config").mkdir()
        self.save()

    def save(self):
        sheet = pd.DataFrame({"sample": list(self.samples), "file": list(self.samples.values())})
        sheet = sheet.assign(group=["ab"[row % 2] for row in sheet.index]) if self.groups else sheet
        sheet.to_csv(self.folder / "samples.tsv", sep="\t", index=False)
        # Unquoted, as people type them.
        excluded = f"exclude_samples: [{', '.join(name for name in self.excluded if name in self.samples)}]\n"
        (self.folder / "config/config.yaml").write_text(yaml.safe_dump(self.config) + excluded)

    def put_back(self, name, text):
        (self.folder / name).write_text(text)
        os.utime(self.folder / name, LONG_AGO)

    def swap_files(self):
        first, second = (self.folder / file for file in self.random.sample(sorted(self.samples.values()), 2))
        first.rename(self.folder / "aside")
        second.rename(first)
        (self.folder / "aside").rename(second)

    def restore_an_older_atlas(self):
        atlas = pd.read_csv(self.folder / "atlas.tsv", sep="\t")
        self.put_back("atlas.tsv", atlas.assign(liver=atlas["liver"] * 0.9).iloc[1:].to_csv(sep="\t", index=False))

    def restore_an_older_genome(self):
        # It lacks one of the markers' CpGs.
        stretches = (self.folder / "genome.fa").read_text().split("CG")
        at = 2 * self.random.randrange(10, 30)
        self.put_back("genome.fa", "CG".join(stretches[: at + 1]) + "TG" + "CG".join(stretches[at + 1 :]))

    def lose_snakemakes_records(self):
        shutil.rmtree(self.folder / ".snakemake", ignore_errors=True)

    def deconvolve_into_results(self):
        options = ["--method", "emeth", "--cell-group", "all=liver,blood", "--no-report", "--out", "results"]
        cytosift(self.folder, "deconvolve", "--samples", "atlas.tsv", "--reference", "atlas.tsv", *options)

    def exclude_a_sample(self):
        self.excluded = [self.random.choice(sorted(self.samples))]

    def rename_a_sample(self):
        name = self.random.choice(sorted(self.samples))
        self.samples[f"{name}x"] = self.samples.pop(name)

    def remove_a_sample(self):
        if len(self.samples) > 2:
            del self.samples[self.random.choice(sorted(self.samples))]

    def add_a_sample(self):
        self.added += 1
        write_calls_cohort(self.folder / "more", {f"{self.added}.cov": self.random.random()})
        self.samples[f"new{self.added}"] = f"more/{self.added}.cov"

    def change_methods(self):
        self.config["methods"] = self.random.choice([["celfie", "nnls"], ["adaptive"], ["nnls", "qp"]])

    def change_groups(self):
        self.groups = not self.groups
        self.config["cell_groups"] = {} if self.config.get("cell_groups") else {"both": ["liver", "blood"]}

    def overwrite_calls(self):
        if len(calls := sorted(set(self.folder.glob("results/calls/*")) - {self.folder / name for name in MINE})) > 1:
            shutil.copyfile(*self.random.sample(calls, 2))

    def delete_a_result(self):
        files = sorted(set(contents(self.folder)) - set(MINE))
        (self.folder / self.random.choice(files)).unlink()

    def fail_a_run(self):
        """Every method fails, with the atlas and the counts already made anew."""
        atlas = (self.folder / "atlas.tsv").read_text()
        self.put_back("atlas.tsv", atlas.replace("liver", "unknown1"))
        self.config["cell_groups"] = {}
        self.save()
        assert "unknown1" in cytosift(self.folder, "run", succeeds=False)
        assert not {"results/proportions.tsv", "results/report.html"} & set(contents(self.folder))
        self.put_back("atlas.tsv", atlas)

    def run_a_part(self):
        self.save()
        cytosift(self.folder, "run", self.random.choice(["results/counts.tsv", "work/genome/genome.fa"]))


EDITS = [edit for name, edit in vars(Study).items() if name not in ("save", "put_back") and name[0] != "_"]


def contents(folder, under="results"):
    return {str(path.relative_to(folder)): path.read_bytes() for path in (folder / under).rglob("*") if path.is_file()}


def clean_run(folder, copy):
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("results", "work", "logs", ".snakemake"))
    cytosift(copy, "run")
    return contents(copy)


@pytest.mark.parametrize(
    ("seed", "at_once"), [(0, 4), *(pytest.param(seed, 1 + seed % 3, marks=pytest.mark.slow) for seed in range(1, 7))]
)
def test_any_edits_end_as_a_clean_run_would(tmp_path, seed, at_once):
    study = Study(tmp_path / "study", seed)
    cytosift(study.folder, "run")
    for name in MINE:
        (study.folder / name).parent.mkdir(exist_ok=True)
        (study.folder / name).write_text("MultiQC")
    edits = study.random.sample(EDITS, len(EDITS))
    for first in range(0, len(edits), at_once):
        for edit in (chosen := edits[first : first + at_once]):
            edit(study)
        study.save()
        cytosift(study.folder, "run")
        found, expected = contents(study.folder), clean_run(study.folder, tmp_path / str(first))
        expected |= dict.fromkeys(MINE, b"MultiQC")
        wrong = {name for name in {*found, *expected} if found.get(name) != expected.get(name)}
        assert not wrong, [edit.__name__ for edit in chosen]
    assert planned(study.folder) == {}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("finished") / "study")
    study.config["methods"] = ["adaptive"]
    study.save()
    cytosift(study.folder, "run")
    return study.folder


@pytest.fixture
def study(finished, tmp_path):
    """A copy with its times, as `cp -a` makes."""
    study = Study(tmp_path / "study")
    study.config["methods"] = ["adaptive"]
    shutil.copytree(finished, study.folder, symlinks=True, dirs_exist_ok=True)
    return study


def test_adding_a_sample_processes_that_sample_alone(study):
    study.add_a_sample()
    study.save()
    jobs = planned(study.folder)
    assert (jobs["count_cpgs"], jobs["sum_markers"]) == (1, 1)
    assert not {"prepare_genome", "import_atlas"} & set(jobs)


@pytest.mark.parametrize("edit", [Study.swap_files, Study.restore_an_older_genome, Study.lose_snakemakes_records])
def test_an_edit_that_makes_no_file_newer_is_seen_whatever_the_target(study, edit):
    edit(study)
    assert planned(study.folder, "--", "results/proportions.tsv")["count_cpgs"] >= 2


def test_a_deleted_result_can_be_asked_for_and_costs_no_other(study):
    before = contents(study.folder)
    names = ["results/detection_limits.tsv", "results/left_out.tsv", "results/figures/estimates.png"]
    for name in names:
        (study.folder / name).unlink()
    cytosift(study.folder, "run", *names)
    assert contents(study.folder) == before
    shutil.rmtree(study.folder / "results/figures")
    cytosift(study.folder, "run", "results/figures")
    assert contents(study.folder) == before


@pytest.mark.parametrize("name", ["grouped.tsv", "unknowns.tsv", "calls/new1.parquet"])
def test_a_users_file_in_a_results_place_stops_the_run(study, name):
    (study.folder / "results" / name).write_text("mine")
    study.change_groups()
    study.add_a_sample()
    study.save()
    assert f"results/{name} was not written by cytosift" in cytosift(study.folder, "run", succeeds=False)
    assert (study.folder / "results" / name).read_text() == "mine"


def test_results_are_still_known_once_the_intermediates_are_gone(study):
    for name in ("work", "logs"):
        shutil.rmtree(study.folder / name)
    del study.samples["8"]
    study.swap_files()
    study.save()
    cytosift(study.folder, "run", "results/counts.tsv")
    assert sorted(path.stem for path in study.folder.glob("results/calls/*")) == ["007", "010"]
    assert table(study.folder / "results/counts.tsv").loc[0, ["007_meth", "010_meth"]].tolist() == [580, 740]


def test_a_users_own_counts_stop_a_first_run(tmp_path):
    study = Study(tmp_path)
    (tmp_path / "results").mkdir()
    shutil.copy(tmp_path / "atlas.tsv", tmp_path / "results/counts.tsv")
    assert "counts.tsv was not written by cytosift" in cytosift(study.folder, "run", succeeds=False)


def test_a_run_that_fails_its_opening_checks_leaves_no_old_answer(study):
    (study.folder / "8.cov").write_text("chr1\t101\n")
    cytosift(study.folder, "run", succeeds=False)
    assert sorted(contents(study.folder)) == ["results/calls/007.parquet", "results/calls/010.parquet"]


def test_a_dry_run_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path / "cache"))
    study = Study(tmp_path / "study")
    (study.folder / "007.cov").rename(study.folder / "{a}.cov")
    study.samples["007"] = "{a}.cov"
    study.save()
    shutil.copytree(Path(__file__).parents[2] / "config", tmp_path / "demo/config")
    before = set(tmp_path.rglob("*"))
    assert planned(study.folder)["count_cpgs"] == 3
    assert planned(tmp_path / "demo")["simulate_demo"] == 1
    assert {path for path in tmp_path.rglob("*") if ".snakemake" not in path.parts} == before
