import shutil

import pandas as pd

from tests.plasma import Plasma, joined
from tests.workflow.projects import cytosift, planned, table, write_project

TARGET = "results/excess.tsv"


def test_a_patient_is_scored_against_the_baseline_group_and_later_against_a_copy(tmp_path):
    plasma = Plasma(7)
    draws = joined(plasma.cohort("before", 1, liver=0.3), plasma.cohort("after", 1))
    joined(plasma.cohort("c", 10), draws).to_csv(tmp_path / "counts.tsv", sep="\t", index=False)
    plasma.reference.to_csv(tmp_path / "atlas.tsv", sep="\t", index=False)
    controls = pd.DataFrame({"sample": [f"c{n + 1}" for n in range(10)], "group": "control"})
    patient = pd.DataFrame({"sample": ["after1", "before1"], "subject": "007", "day": ["2 Feb 2024", "3 Jan 2024"]})
    sheet = pd.concat([controls, patient.assign(group="patient")]).assign(file="counts.tsv")
    write_project(tmp_path, sheet, atlas="atlas.tsv", methods=["nnls"])
    cytosift(tmp_path, "run")
    together = table(tmp_path / TARGET).query("sample == 'before1'").reset_index(drop=True)
    assert together.query("call in ['raised', 'lowered']")[["cell_type", "call"]].to_numpy().tolist() == [
        ["liver", "raised"]
    ]
    changes = table(tmp_path / "results/monitoring.tsv").query("call != 'unchanged'")
    assert changes[["sample", "cell_type", "call"]].to_numpy().tolist() == [["after1", "liver", "fallen"]] * 2
    assert planned(tmp_path) == {}

    shutil.copy(tmp_path / "results/controls.tsv", tmp_path / "frozen.tsv")
    shutil.copy(tmp_path / "results/atlas.tsv", tmp_path / "frozen_atlas.tsv")
    alone = {"sample": ["before1"], "file": "counts.tsv"}
    write_project(tmp_path, alone, atlas="frozen_atlas.tsv", methods=["nnls"], controls="frozen.tsv")
    cytosift(tmp_path, "run", TARGET)
    pd.testing.assert_frame_equal(table(tmp_path / TARGET), together, check_exact=True)
    assert not (tmp_path / "results/monitoring.tsv").exists()

    table(tmp_path / "frozen.tsv").assign(chrom="chr2").to_csv(tmp_path / "frozen.tsv", sep="\t", index=False)
    assert "The controls do not fit the atlas's markers" in cytosift(tmp_path, "run", succeeds=False)
