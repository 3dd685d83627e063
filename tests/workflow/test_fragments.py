"""Projects of .pat files."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.pat_files import REGIONS, TYPES, write_genome, write_pat, write_uxm_atlas
from tests.workflow.projects import cytosift, table, write_project
from workflow_lib.analysis.methods import METHODS as ALL_METHODS
from workflow_lib.api import deconvolve

METHODS = ["adaptive", "uxm", "fragment"]
SHARES = [0.75, 0.2, 0.05]


def run(folder, sheet, *targets, **config):
    """Returns the patient's calls at each marker."""
    write_genome(folder / "genome.fa")
    _, sums = write_pat(folder / "patient.pat", SHARES, 0)
    write_project(folder, sheet, genome="genome.fa", unknowns=0, methods=METHODS, **config)
    cytosift(folder, "run", *targets)
    assert list(of_patient(folder, "proportions")["proportion"]) == pytest.approx(SHARES * 3, abs=0.03)
    assert set(table(folder / "results/qc.tsv")["evidence"]) == {"fragments"}
    return sums


def of_patient(folder, name):
    return table(folder / f"results/{name}.tsv").query("sample == 'patient'").reset_index(drop=True)


def test_a_uxm_atlas_serves_every_method(tmp_path):
    atlas = write_uxm_atlas(tmp_path / "Atlas.l4.tsv")
    run(tmp_path, {"sample": ["patient"], "file": ["patient.pat"]}, "results/proportions.tsv", atlas=atlas.name)
    own, expected = tmp_path / "results", of_patient(tmp_path, "proportions")["proportion"]
    every = [*METHODS, *(method for method in ALL_METHODS if method not in METHODS)]
    again = deconvolve(own / "counts.tsv", own / "atlas.tsv", methods=every, unknowns=0).proportions
    # svr has an intercept, which leaves it undetermined where the types' levels have one sum at every marker, as here.
    shares = again.query("method != 'svr'")["proportion"]
    assert list(shares) == pytest.approx(SHARES * (len(every) - 1), abs=0.04) and again["proportion"].notna().all()
    assert list(again["proportion"][:9]) == list(expected)

    (second := tmp_path / "second").mkdir()
    (second / "config").mkdir()
    config = {"samples": str(own / "counts.tsv"), "atlas": str(own / "atlas.tsv"), "methods": ["uxm"]}
    (second / "config/config.yaml").write_text(json.dumps(config))
    cytosift(second, "run", "results/proportions.tsv")
    assert list(of_patient(second, "proportions")["proportion"]) == list(expected[3:6])

    cytosift(tmp_path, "run", "results/proportions.tsv", "--config", "exclude_types=lung", "methods=uxm")
    assert (len(table(own / "counts.tsv")), "lung" in (own / "atlas.tsv").read_text()) == (60, False)
    assert list(of_patient(tmp_path, "proportions")["proportion"]) == pytest.approx([75 / 95, 20 / 95], abs=0.03)


def test_copies_of_the_atlas_and_the_controls_give_another_project_the_same_digits(tmp_path):
    (first := tmp_path / "first").mkdir()
    for row, name in enumerate(TYPES):
        write_pat(first / f"{name}.pat", np.eye(3)[row], 1 + row)
    references = {"sample": TYPES, "cell_type": TYPES, "file": [f"{name}.pat" for name in TYPES]}
    names = [write_pat(first / f"c{seed}.pat", [0.8, 0.2, 0], seed)[0].stem for seed in range(4, 10)] + ["patient"]
    sheet = {"sample": names, "file": [f"{name}.pat" for name in names], "group": ["control"] * 6 + ["case"]}
    REGIONS.to_csv(first / "markers.bed", sep="\t", header=False, index=False)
    sums = run(first, sheet, references=references, markers={"method": "bed", "bed": "markers.bed"})
    counts = table(first / "results/counts.tsv")
    assert np.array_equal(counts[["patient_meth", "patient_depth"]].T, sums) and "evidence" not in counts
    assert of_patient(first, "excess").set_index("cell_type")["call"]["lung"] == "raised"
    assert "pairs of CpGs" in (first / "results/report.html").read_text()

    (second := tmp_path / "second").mkdir()
    copies = {name: shutil.copy(first / f"results/{name}.tsv", second) for name in ("atlas", "controls")}
    run(second, {"sample": ["patient"], "file": ["patient.pat"]}, "results/excess.tsv", **copies)
    options = {"controls": copies["controls"], "genome": first / "genome.fa", "methods": METHODS, "unknowns": 0}
    deconvolve(first / "patient.pat", copies["atlas"], **options).write(tmp_path / "results")
    for folder in (second, tmp_path):
        for name in ("proportions", "excess"):
            pd.testing.assert_frame_equal(of_patient(folder, name), of_patient(first, name), check_exact=True)
