"""References from call files, with no genome."""

import numpy as np
import pandas as pd
import pytest

from tests.atlas.made_up import block_atlas
from tests.workflow.projects import cytosift, planned, table, write_project
from workflow_lib.api import deconvolve
from workflow_lib.atlas.marker_tables import write_marker_table
from workflow_lib.atlas.stored import read_atlas


def test_a_reference_on_another_build_stops_the_run_and_donors_reach_the_atlas(tmp_path):
    rng = np.random.default_rng(0)
    pos = 100 + np.cumsum(rng.integers(2, 200, 3000))
    blood = rng.choice([0.05, 0.9], 1000)[pos // 500]
    liver = np.where(rng.random(1000)[pos // 500] < 0.2, 0.95 - blood, blood)
    files = {"b1": blood, "b2": blood, "l1": liver, "l2": liver, "old": liver, "plasma": 0.8 * blood + 0.2 * liver}
    for name, levels in files.items():
        meth, start = rng.binomial(40, levels), pos + 7777 * (name == "old")
        rows = pd.DataFrame(dict(enumerate(["chr1", start, start + 2, 100 * meth // 40, meth, 40 - meth])))
        rows.to_csv(tmp_path / f"{name}.bedGraph", sep="\t", header=False, index=False)
    names = ["b1", "b2", "l1", "l2", "old"]
    references = {"sample": names, "file": [f"{name}.bedGraph" for name in names]}
    references |= {"cell_type": ["blood"] * 2 + ["liver"] * 3, "donor": ["anna", "anna", "", "anna", ""]}
    write_project(tmp_path, {"sample": ["plasma"], "file": ["plasma.bedGraph"]}, references, methods=["adaptive"])

    output = cytosift(tmp_path, "run", "results/proportions.tsv", succeeds=False)
    assert "The CpGs of reference 'old' are not where those of" in output
    assert not (tmp_path / "results/atlas.tsv").exists()

    cytosift(tmp_path, "run", "results/proportions.tsv", "--config", "exclude_samples=old")
    found = table(tmp_path / "results/proportions.tsv")
    assert found.query("cell_type == 'liver'")["proportion"].item() == pytest.approx(0.2, abs=0.02)
    assert read_atlas(tmp_path / "results/atlas.tsv").donors == ("anna", "anna", "liver|l1", "anna")
    again = deconvolve(tmp_path / "results/counts.tsv", tmp_path / "results/atlas.tsv").proportions
    assert again["upper"].tolist() == pytest.approx(found["upper"].tolist(), abs=1e-6)


def test_an_atlas_is_built_with_no_cohort_from_the_chosen_types(tmp_path):
    atlas, owners = block_atlas()
    write_marker_table(tmp_path / "cells.tsv", atlas.replicates)
    references = {"sample": atlas.replicates.names, "file": "cells.tsv", "cell_type": atlas.labels}
    write_project(tmp_path, None, references, markers={"per_type": 30}, exclude_types=["skin"])
    cytosift(tmp_path, "run")
    assert sorted(path.name for path in (tmp_path / "results").iterdir()) == ["atlas.tsv", "markers.bed"]
    built = read_atlas(tmp_path / "results/atlas.tsv")
    assert built.cell_types == ("liver", "lung", "blood", "colon")
    assert built.replicates.markers["start"].tolist() == atlas.replicates.markers["start"][owners != "skin"].tolist()
    assert "select_from_tables" in planned(tmp_path, "--config", "exclude_types=lung")
