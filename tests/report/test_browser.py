"""The report in real headless Chromium, from a file, with names that look like markup, formulas and mathematics."""

from dataclasses import replace

import pandas as pd
import pytest

from benchmarks.report import simulate
from tests.report.browsing import column, printed, visit
from workflow_lib.report.page import write_report
from workflow_lib.stats.findings import StudySettings, analyse

SAMPLES = ["<b>case</b>", "=1+1", "$x^{$", "001", "患者 {{ 7 }}", *(f"s{i}" for i in range(15))]
TYPES = ["<i>liver</i>", "</script><b>", "_T $cell$"]


@pytest.fixture(scope="module")
def study():
    results, sheet = simulate(SAMPLES, TYPES, groups=("control", "<b>case</b>"), markers_per_type=10)
    results.qc.loc[1, ["verdict", "reasons"]] = ["fail", "the <b>atlas</b> does not fit"]
    sums = results.proportions.query("cell_type == '_T $cell$'").assign(cell_type="<b>sum</b>")
    levels = results.samples.markers.assign(unknown1=results.atlas.pooled.levels[:2].mean(axis=0))
    fit = pd.DataFrame({"warnings": ["unknown1 is mostly a blend, led by '<i>liver</i>'."]})
    return replace(results, grouped=sums, details={"nnls": {"levels": levels}, "celfie": {"fit": fit}}), sheet


@pytest.fixture(scope="module")
def page(study, browser, tmp_path_factory):
    results, sheet = study
    folder = tmp_path_factory.mktemp("report")
    provenance = {"settings": {"a": {"b": "<b>"}}, "inputs": {"<b>.tsv": "c0ffee"}, "versions": {"numpy": "2"}}
    findings = analyse(results, sheet, StudySettings(variables=["age"]))
    write_report(folder, results, findings, provenance | {"multiqc": "qc/multiqc.html"})
    yield from visit(browser, folder)


def test_it_opens_with_the_finding_and_the_failed_sample(page):
    assert (
        page.locator(".finding").first.inner_text().startswith("<i>liver</i> is higher in <b>case</b> than in control")
    )
    assert column(page, "#doubtful", 1) + column(page, "#doubtful", 3) == ["=1+1", "the <b>atlas</b> does not fit"]
    assert "unknown1 is mostly a blend" in page.inner_text("#summary")


def test_names_stay_text(page):
    assert page.locator("b, i").count() == 0
    drawn = page.locator("[data-name=composition] text").all_text_contents()
    assert {"<b>case</b>", "=1+1 (failed)", "$x^{$", "患者 {{ 7 }}", *TYPES} <= set(drawn)


def test_it_has_every_part(page):
    names = page.locator("figure").evaluate_all("figures => figures.map(figure => figure.dataset.name)")
    groups = ["proportions_by_group", "genome_equivalents", "proportions_by_age", "survival"]
    assert names == ["composition", *groups, "markers", "unknowns_nnls", "fit", "agreement"]
    assert page.get_attribute("#quality a", "href") == "qc/multiqc.html"
    assert "c0ffee" in page.text_content("#methods")
    assert "<b>sum</b>" in column(page, "#tests", 1)


def test_a_table_sorts_and_filters(page):
    for descending in (False, True):
        page.click("#shares th:nth-child(4)")
        *cells, failed = column(page, "#shares", 4)
        shares = [float(cell.rstrip("%")) for cell in cells]
        assert (shares, failed) == (sorted(shares, reverse=descending), "")
    page.fill("#shares input", "=1+")
    assert column(page, "#shares", 1) == ["=1+1"]
    page.fill("#shares input", "")


def test_a_sample_opens_with_its_estimates_and_markers(page, study):
    results, _ = study
    page.locator("#shares").get_by_role("button", name="001", exact=True).click()
    expected = results.proportions.query("sample == '001' and method == 'adaptive'").set_index("cell_type")
    for position, field in ((2, "proportion"), (4, "lower"), (5, "upper")):
        shown = dict(zip(column(page, "#sample-types", 1), column(page, "#sample-types", position), strict=True))
        assert [float(shown[name][:-1]) for name in TYPES] == pytest.approx(list(100 * expected[field]), abs=0.06)

    page.locator("#sample-types").get_by_role("button", name=TYPES[1]).click()
    rows = [int(name.split(":")[1].split("-")[0]) // 1000 for name in column(page, "#sample-markers", 1)]
    assert sorted(rows[:10]) == list(range(10, 20))
    assert [int(reads) for reads in column(page, "#sample-markers", 2)] == list(results.samples.depth[3, rows])
    observed = [float(cell[:-1]) for cell in column(page, "#sample-markers", 5)]
    assert observed == pytest.approx(100 * results.samples.levels[3, rows], abs=0.06)

    page.click("#doubtful button.sample")
    assert "unusable" in page.inner_text("#sample-verdict")


def test_values_show_on_hover(page, study):
    label = page.locator("[data-name=composition] text", has_text="$x^{$")
    label.scroll_into_view_if_needed()
    box = label.bounding_box()
    page.mouse.move(box["x"] + box["width"] + 12, box["y"] + box["height"] / 2)
    sample, cell_type, share = (line.split(": ")[1] for line in page.inner_text("#tooltip").splitlines())
    expected = study[0].proportions.set_index(["sample", "method", "cell_type"])["proportion"]
    assert sample == "$x^{$"
    assert float(share[:-1]) == pytest.approx(100 * expected[sample, "adaptive", cell_type], abs=0.06)


def test_without_controls_a_sample_prints_its_shares(page):
    page.select_option("#sample-choice", label="001")
    (text,) = printed(page, "#print-one")
    assert text.startswith("001") and "Share" in text and "For research use only" in text
