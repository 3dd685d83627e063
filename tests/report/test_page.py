import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.report import PROVENANCE, simulate
from workflow_lib import api
from workflow_lib.outputs import replacing_analysis
from workflow_lib.report import summary
from workflow_lib.report.cohort import arrange
from workflow_lib.report.markers import fitted_levels, telling_markers
from workflow_lib.report.packing import pack
from workflow_lib.report.page import write_report
from workflow_lib.stats.findings import StudySettings, analyse


def figure_names(folder):
    assert {path.stem for path in folder.glob("figures/*.png")} == {path.stem for path in folder.glob("figures/*.pdf")}
    return {path.stem for path in folder.glob("figures/*.png")}


def test_one_sample_without_a_sheet_then_failed(tmp_path):
    results, _ = simulate(["only"], ["A", "B", "C"], markers_per_type=5)
    results = replace(results, proportions=results.proportions.query("method == 'nnls'"), detection_limits=None)
    with replacing_analysis(tmp_path) as draft:
        write_report(draft, results, analyse(results, None, StudySettings()), PROVENANCE)
    assert figure_names(tmp_path) == {"composition", "estimates", "markers", "fit"}

    for suffix in ("png", "pdf"):
        (tmp_path / f"figures/mine.{suffix}").write_bytes((tmp_path / f"figures/estimates.{suffix}").read_bytes())
    failed = replace(results, qc=results.qc.assign(verdict="fail", reasons="the atlas does not fit"))
    with replacing_analysis(tmp_path) as draft:
        write_report(draft, failed, analyse(failed, None, StudySettings()), PROVENANCE)
    assert figure_names(tmp_path) == {"composition", "markers", "fit", "mine"}
    opening = (tmp_path / "report.html").read_text().split('id="composition"')[0].split("<main>")[1]
    assert "no sample gave a usable estimate" in opening
    assert "the atlas does not fit" in opening
    assert "%" not in opening


def test_placenta_leads_in_pregnancy(data):
    results = api.deconvolve(data / "celfie/pregnancy.txt", methods=["celfie"], celfie={"restarts": 1})
    sheet = pd.DataFrame({"sample": results.samples.names})
    sheet["status"] = [re.sub(r"\d", "", name) for name in sheet["sample"]]
    findings = analyse(results, sheet, StudySettings())
    leading = summary.topics(arrange(results, findings))[0].statements[0]
    assert leading.cell_type == "placenta"
    assert leading.text.startswith("is higher in preg than in nonpreg")
    assert 4.5e-6 < findings.group_tests["p"].min() < 4.5e-4  # Caggiano et al. give 4.5e-5


def test_each_type_gets_its_own_markers_and_colour():
    results, _ = simulate(["s"], [f"type {i}" for i in range(40)], markers_per_type=4)
    assert [sorted(rows) for rows in telling_markers(results).values()] == np.arange(160).reshape(40, 4).tolist()
    assert len(set(arrange(results, analyse(results, None, StudySettings())).colours.values())) == 40


def test_fitted_levels_include_the_tumour():
    results, _ = simulate(["s"], ["A", "B"], markers_per_type=2)
    proportions = results.proportions.head(2).assign(method="emeth", proportion=[0.1, 0.3])
    details = {"emeth": {"tumour_levels": results.samples.markers.assign(tumour=0.5)}}
    results = replace(results, proportions=proportions, details=details)
    fitted = fitted_levels(arrange(results, analyse(results, None, StudySettings())), np.arange(4))
    a, b = results.atlas.pooled.levels
    assert fitted[0] == pytest.approx(0.1 * a + 0.3 * b + 0.6 * 0.5)


@given(st.lists(st.floats(0, 1) | st.integers(0, 70_000) | st.floats(-1e9, 1e9) | st.just(np.nan), max_size=4))
def test_packed_numbers_come_back(values):
    packed = pack(values)
    back = np.frombuffer(b64decode(packed["bytes"]), "<u2" if "steps" in packed else "<f4")
    if "steps" in packed:
        back = np.where(back == 65535, np.nan, (back - 0.5 * (packed["steps"] > 1) * (back > 0)) / packed["steps"])
    np.testing.assert_allclose(back, values, rtol=1e-6, atol=1e-5)
