"""A large cohort with long names, read on paper, on a phone and with the keyboard, in real Chromium."""

import re
import subprocess
from dataclasses import replace

import pytest

from benchmarks.report import simulate
from tests.report.browsing import column, visit
from workflow_lib.report.packing import pack
from workflow_lib.report.page import write_report
from workflow_lib.report.wording import percent
from workflow_lib.stats.findings import StudySettings, analyse

NAMES = [f"2024_Leuven_cfDNA_plasma_WGBS_run7_L001_S{n:04}" for n in range(203)]
TYPES = [f"tissue_{letter}" for letter in "abcdefghijklmnopqrst"]
FAILED = NAMES[1]


@pytest.fixture(scope="module")
def results():
    results, sheet = simulate(NAMES, TYPES, markers_per_type=3)
    results.qc.loc[1, ["verdict", "reasons"]] = ["fail", "the atlas does not fit"]
    return replace(results, proportions=results.proportions.query("method == 'adaptive'")), sheet


@pytest.fixture(scope="module")
def opened(results, browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    findings = analyse(results[0], results[1][["sample", "concentration"]], StudySettings())
    provenance = {"settings": {"seed": 4711}, "inputs": {"counts.tsv": "c0ffee"}, "versions": {}, "multiqc": None}
    write_report(folder, results[0], findings, provenance)
    yield from visit(browser, folder)


@pytest.fixture
def page(opened):
    opened.set_viewport_size({"width": 1280, "height": 720})
    return opened


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def test_paper_has_every_row_and_column_under_its_heading(page, results, need, tmp_path):
    need("pdftotext")
    page.evaluate("window.print = () => {}")
    page.select_option("#sample-choice", label=NAMES[2])
    page.click("#print-report")
    page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    tables = text[text.index("Shares in numbers") : text.index("One sample at a time")]
    found = {}
    for sheet in tables.split("\f"):
        # Only what stands under a heading on its own page counts. A name may take two lines.
        for part in re.split(r"Sample +Verdict", sheet)[1:]:
            headings = part.splitlines()[0].split()
            names = [name for row in re.findall(r"(\d{4})\b", part) if (name := NAMES[int(row)]) != FAILED]
            for name, shares in zip(names, re.findall(r"\bok +(\d.*%)", part), strict=True):
                cells = zip(headings, shares.split(), strict=True)
                found |= {(name, cell_type): float(share[:-1]) for cell_type, share in cells}
    expected = 100 * results[0].proportions.set_index(["sample", "cell_type"])["proportion"].drop(FAILED)
    assert found == pytest.approx(expected.to_dict(), abs=0.051)
    assert "4711" in text and "c0ffee" in text
    assert page.locator(".paper, details[open]").count() == 0


@pytest.mark.parametrize("width", [1280, 360])
def test_no_name_is_cut_and_nothing_spills_over_the_side(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).map(cell => cell.textContent)"
    assert page.locator("td.text, th").evaluate_all(cut) == []
    assert column(page, "#shares", 1) == NAMES[:200]


def test_figures_can_be_read_on_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 720})
    sizes = page.locator(".plot text").evaluate_all("""texts => texts.map(text => {
        const {a, b} = text.getScreenCTM();
        return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
    })""")
    assert len(sizes) > 50 and min(sizes) >= 9


def test_the_keyboard_opens_a_sample_and_comes_back(page):
    page.click("nav a[href='#composition']")
    page.focus("#shares input")
    for key in ("Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    assert focused(page) == NAMES[2]
    page.keyboard.press("Enter")
    page.wait_for_url(f"**#sample={NAMES[2]}")
    assert focused(page) == "sample-name" and page.inner_text("#sample-name") == NAMES[2]
    assert page.title().startswith(NAMES[2])
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert focused(page) == "marker-heading"
    page.go_back()
    page.locator("#shares button:focus").wait_for()
    assert focused(page) == NAMES[2]
    page.keyboard.press("Tab")
    assert focused(page) == "sample-choice"


def test_tab_stops_do_not_grow_with_the_cohort(page):
    stops = page.locator("a, button, input, select, summary, [tabindex]").evaluate_all(
        "all => all.filter(one => one.tabIndex >= 0 && one.checkVisibility()).length"
    )
    assert stops < 50


def test_a_failed_samples_markers_name_it_and_its_failure(page):
    beside = page.locator("#marker-heading + p")
    page.select_option("#sample-choice", label=f"{FAILED} (failed)")
    assert page.inner_text("#marker-heading").endswith(FAILED)
    assert beside.inner_text() == "Failed, so these numbers are unusable: the atlas does not fit."
    assert set(column(page, "#sample-types", 6)) == {"no call"} and page.locator("#sample-detected").is_hidden()
    page.click("#next")
    assert page.inner_text("#marker-heading").endswith(NAMES[2]) and beside.is_hidden()


def test_a_share_is_rounded_one_way(page):
    cases = {0.0675: "6.8%", 0.067499: "6.7%", 0.00125: "0.13%", 0.00995: "1.0%", 0.00004: "0.0%", 1: "100.0%"}
    assert [percent(value) for value in cases] == list(cases.values()) and percent(-1e-6) == "0.0%"
    values = [*cases, *(n / 1e6 for n in range(0, 1_000_000, 25))]
    shown = "(p, at = unpack(p)) => Array.from({length: at.size}, (_, i) => percent(at(i))).join()"
    for exact in (False, True):
        assert page.evaluate(shown, pack(values, exact=exact)).split(",") == [percent(value) for value in values]


def test_concentrations_without_groups_are_drawn(page):
    assert "Genome equivalents per mL" in page.locator("[data-name=genome_equivalents] text").all_text_contents()
