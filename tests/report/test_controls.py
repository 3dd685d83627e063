"""The report of a comparison with controls, on simulated plasma whose truth is known."""

import re
from dataclasses import replace
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

from benchmarks.report import PROVENANCE
from tests.plasma import Plasma, joined
from tests.report.browsing import column, printed, visit
from workflow_lib.analysis.results import read_results
from workflow_lib.api import deconvolve
from workflow_lib.report import summary
from workflow_lib.report.canvas import house_style
from workflow_lib.report.cohort import arrange
from workflow_lib.report.course_figures import MOST_PANELS, course_plots
from workflow_lib.report.excess_figure import call_plots
from workflow_lib.report.excess_summary import opening
from workflow_lib.report.methods_text import methods_paragraph
from workflow_lib.report.page import write_report
from workflow_lib.stats.findings import StudySettings, analyse

COURSE = [0.3, 0.1, 0.001, 0.001, 0.001, 0.001, 0.1, 0.2]
DRAWS = [f"draw{n}" for n in range(1, 9)]
ANN, GUT, WELL = "<i>Ann</i>", "<b>a&b=c #1 + 50%</b> 患者", "007"
GROUPS = {"<i>gut</i>": ["colon", "rectum"]}


def cohort_of(samples, reference, sheet=None, **settings):
    results = deconvolve(samples, reference, sheet=sheet, **settings)
    return arrange(results, analyse(results, None if sheet is None else sheet.astype(str), StudySettings()))


def grouped(table):
    names = [name.removesuffix("_meth") for name in table if name.endswith("_meth")]
    return pd.DataFrame({"sample": names, "group": ["control" if name[0] == "c" else "case" for name in names]})


def percents(cells):
    return [float(cell.rstrip("%")) for cell in cells]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The results, the controls' levels, and the folder of a report that was made from tables, as in the workflow."""
    plasma, folder = Plasma(2), tmp_path_factory.mktemp("report")
    measured = {name: plasma.draw(1, lung=share) for name, share in zip(DRAWS, COURSE, strict=True)}
    measured |= {GUT: plasma.draw(1, colon=0.15), WELL: plasma.draw(1), "thin": plasma.draw(1, depth=1)}
    measured |= {"odd": plasma.read(0.85 * plasma.levels(1)), "junk": plasma.read(plasma.rng.random((1, 300)))}
    healthy = plasma.draw(24)
    controls = joined(plasma.table([f"c{n}" for n in range(24)], healthy), plasma.cohort("<b>sick", 1, liver=0.3))
    sheet = pd.DataFrame({"sample": DRAWS, "subject": ANN, "day": range(10, 90, 10), "concentration": 3.3})
    samples = joined(*(plasma.table([name], values) for name, values in measured.items()))
    results = deconvolve(samples, plasma.reference, controls=controls, sheet=sheet, cell_groups=GROUPS)
    results.write_tables(folder)
    results = read_results(folder, folder.glob("*.tsv"), results.samples, results.atlas)
    provenance = PROVENANCE | {"settings": {"cell_groups": GROUPS}}
    write_report(folder, results, analyse(results, sheet.astype(str), StudySettings()), provenance)
    return results, healthy[0], folder


@pytest.fixture(scope="module")
def page(study, browser):
    yield from visit(browser, study[2])


def view(page, name):
    page.evaluate("hash => location.hash = hash", f"sample={quote(name, safe='')}")
    page.locator("#sample-name").get_by_text(name, exact=True).wait_for()
    return dict(zip(column(page, "#sample-calls", 1), column(page, "#sample-calls", 2), strict=True))


def test_it_opens_with_who_is_raised_even_without_javascript(browser, study):
    page = browser.new_page(java_script_enabled=False)
    page.goto((study[2] / "report.html").as_uri())
    assert page.locator("main h2").first.inner_text() == "Who is raised"
    assert page.inner_text("#opening .result").startswith(
        "5 of 10 patient samples are raised, compared with 24 controls. 3 more cannot be called."
    )
    rises = [
        re.match(r"(.*): (.*) is raised by (\S+%)", text)
        for text in page.locator("#opening .finding").all_inner_texts()
    ]
    found = {(rise[1], rise[2]): percents([rise[3]])[0] for rise in rises}
    truth = {(f"draw{n + 1} ({ANN}, day {10 * n + 10})", "lung"): 100 * COURSE[n] for n in (0, 1, 6, 7)}
    named = "colon" if (GUT, "colon") in found else "rectum"
    assert found == pytest.approx(truth | {(GUT, named): 15, (GUT, "<i>gut</i>"): 15}, abs=3)
    text = page.inner_text("#summary")
    for words in (
        "For research use only",
        f"It cannot be told from {'rectum' if named == 'colon' else 'colon'}",
        "Unlike the controls: odd.",
        "Failed: junk.",
        "Too few reads to tell: thin.",
        "Suspect controls: <b>sick1.",
    ):
        assert words in text
    assert re.search(r"lung went from \S+ \(day 10\) to normal \(day 30\) to \S+ \(day 80\)", text)
    assert "has risen since the previous draw, and has fallen since the first" in text
    assert page.locator("#draws").is_visible() and page.locator("[data-name=calls] svg").is_visible()
    assert "with 24 controls, after 1 more had been set aside" in page.inner_text("#methods")
    page.close()


def test_the_figures_are_files_and_names_stay_text(page, study):
    names = [f"{name}.{end}" for name in ("calls", "time_course", "time_course_genomes") for end in ("png", "pdf")]
    assert all((study[2] / "figures" / name).exists() for name in names)
    view(page, GUT), view(page, "draw1")
    assert page.locator("b, i").count() == 0


def test_each_type_is_called_in_words(page, study):
    assert sorted(view(page, WELL).values())[:2] == ["cannot tell", "normal"]  # no rise of neutrophils could be seen
    assert set(view(page, "thin").values()) == {"too few reads to tell"}
    assert set(view(page, "odd").values()) == {"no call: unlike the controls"}
    view(page, "junk")
    assert "No call: failed" in page.inner_text("#sample-result") and page.locator("#sample-calls").is_hidden()
    calls = view(page, GUT)
    assert calls["<i>gut</i> (sum)"] == "raised"
    assert {calls["colon"], calls["rectum"]} in ({"raised", f"cannot be told from {n}"} for n in ("colon", "rectum"))
    assert [name for name, call in view(page, "draw1").items() if call not in ("normal", "cannot tell")] == ["lung"]
    lung = study[0].excess.query("sample == 'draw1' and cell_type == 'lung'").iloc[0]
    healthy = study[0].control_range.set_index("cell_type").loc["lung"]
    shown = " to ".join(column(page, "#sample-calls", position)[0] for position in (3, 5, 6, 7)).split(" to ")
    expected = [*lung[["excess", "lower", "upper"]], *healthy[["lower", "upper"]], lung["detection_limit"]]
    assert percents(shown) == pytest.approx(100 * np.array(expected), abs=0.06)


@pytest.mark.parametrize(("name", "own"), [("draw1", range(200, 250)), (GUT, range(250, 300))])
def test_the_markers_behind_a_call_stand_beside_the_controls(page, study, name, own):
    results, healthy, _ = study
    view(page, name)
    if name == GUT:
        page.select_option("#type-choice", label="<i>gut</i> (sum)")
    rows = [int(marker.split(":")[1].split("-")[0]) // 1000 for marker in column(page, "#sample-markers", 1)]
    assert len(rows) >= 10 and set(rows) <= set(own)
    mean, observed = (percents(column(page, "#sample-markers", position)) for position in (4, 5))
    ranges = [percents(cell.split(" to ")) for cell in column(page, "#sample-markers", 6)]
    assert mean == pytest.approx(100 * healthy[:, rows].mean(axis=0), abs=0.06)  # without the sick control
    assert np.array(ranges) == pytest.approx(np.percentile(100 * healthy[:, rows], [2.5, 97.5], axis=0).T, abs=0.06)
    levels = results.samples.take_names([name]).levels[0, rows]
    assert observed == pytest.approx(100 * levels, abs=0.06)
    below = (levels < np.quantile(healthy[:, rows], 0.025, axis=0)).sum()
    assert f"{below} of {len(rows)} markers towards" in page.inner_text("#marker-tally")


def test_a_response_and_a_relapse_are_drawn_and_told(page):
    view(page, "draw3")
    for table, start in (("#draws", 9), ("#sample-course", 6)):
        first, previous = ([cell.split(" by ")[0] for cell in column(page, table, start + n)] for n in (0, 1))
        assert first == ["", *["fallen"] * 7]
        assert previous == ["", "fallen", "fallen", *["unchanged"] * 3, "risen", "risen"]
    shares = percents(column(page, "#sample-course", 3))
    assert shares == pytest.approx(100 * np.array(COURSE), abs=3)
    genomes = [float(cell.replace(",", "")) for cell in column(page, "#sample-course", 4)]
    assert genomes == pytest.approx(10 * np.array(shares), abs=1)  # 3.3 ng is 1,000 genomes
    assert page.locator("#sample-course svg").count() == 2
    chart = page.locator("#sample-course svg").first
    heights = chart.locator("circle").evaluate_all("dots => dots.map(dot => -dot.cy.baseVal.value)")
    assert list(np.argsort(heights)) == list(np.argsort(shares))
    for plot in chart, page.locator("[data-name=time_course]"):
        assert {"0%", "0.1%", "1%", "10%", "30%"} <= set(plot.locator("text").all_text_contents())


def test_the_address_the_menu_and_the_numbers_name_one_sample(page, study):
    lung = study[0].excess.query("cell_type == 'lung'").set_index("sample")["excess"]

    def shows(name):
        page.locator("#sample-name").get_by_text(name, exact=True).wait_for()
        assert page.locator("#sample-choice option:checked").text_content().removesuffix(" (raised)") == name
        excess = dict(zip(column(page, "#sample-calls", 1), percents(column(page, "#sample-calls", 3)), strict=True))
        assert excess["lung"] == pytest.approx(100 * lung[name], abs=0.06)

    view(page, "draw2")
    page.select_option("#sample-choice", label=f"{GUT} (raised)")
    link = page.url
    page.click("#next")
    shows(WELL)
    page.click("nav a[href='#atlas']")
    # The page hears of a new address a moment after the click.
    page.evaluate("async () => { while (!history.state) await new Promise(requestAnimationFrame); }")
    page.reload()
    shows(WELL)
    for name in (WELL, GUT, "draw2"):
        page.go_back()
        shows(name)
    page.go_forward()
    page.goto("data:text/plain,elsewhere")
    page.go_back()
    shows(GUT)
    page.goto(link.split("#")[0] + "#sample=nobody")
    page.locator("#no-sample").wait_for()
    assert page.locator("#sample-view").is_hidden() and page.locator("#print-one").is_disabled()
    page.goto(link)
    shows(GUT)


def test_each_patient_prints_on_one_page(page):
    view(page, "draw2")
    (alone,) = printed(page)
    assert alone.startswith(f"{ANN}: draw2")
    sheets = printed(page, "#print-all")
    assert [text.splitlines()[0] for text in sheets] == [f"{ANN}: draw8", GUT, WELL, "thin", "odd", "junk"]
    results = [
        "Raised: lung",
        "Raised: ",
        "Nothing is seen to be raised. Cannot tell for neutrophil.",
        "Too few reads to tell",
        "No call: unlike",
        "No call: failed",
    ]
    assert all(result in text and "For research use only" in text for result, text in zip(results, sheets, strict=True))
    assert ["Time course" in text for text in sheets] == [True, *[False] * 5]
    page.evaluate("data.reasons[shown] = 'a long reason '.repeat(600)")
    assert len(printed(page, "#print-one")) == 1


def test_one_patient_has_an_answer_though_no_group_can_be_tested():
    plasma = Plasma(3)
    table = joined(plasma.cohort("p", 1, liver=0.2), plasma.cohort("c", 12))
    cohort = cohort_of(table, plasma.reference, grouped(table))
    assert opening(cohort).headline.startswith("p1 is raised in liver, compared with")
    ((_, note),) = summary.notes_on_tests(cohort)
    assert "does not affect the calls" in note and "Not tested" not in note


def test_it_says_when_nobody_is_raised_and_when_controls_are_too_few():
    plasma = Plasma(3)
    arrays = cohort_of(plasma.cohort("p", 2, None), plasma.reference, controls=plasma.cohort("c", 12, None))
    found = opening(arrays)
    assert found.headline == "None of 2 patients is raised, compared with 12 controls."
    assert "detection limit" in found.remark

    table = joined(plasma.cohort("p", 1, liver=0.2), plasma.cohort("c", 3))
    cohort = cohort_of(table, plasma.reference, grouped(table))
    found = opening(cohort)
    assert "too few controls" in found.headline and "at least 6 controls, and there are 3" in found.remark
    assert not list(call_plots(cohort)) and "control" not in methods_paragraph(cohort, PROVENANCE)[0]


def test_a_failed_draw_is_passed_over_and_many_subjects_fit_one_figure():
    plasma, n = Plasma(3), MOST_PANELS + 2
    junk = plasma.table(["junk"], plasma.read(plasma.rng.random((1, 300))))
    table = joined(plasma.cohort("a", n), junk, plasma.cohort("b", n - 1), plasma.cohort("late", 1, liver=0.4))
    subjects = [f"s{i}" for i in range(n)]
    days = ["2024-01-15"] * n + ["2024-01-25"] + ["2024-02-14"] * n
    sheet = grouped(table)[["sample"]].assign(subject=[*subjects, subjects[-1], *subjects], day=days)
    cohort = cohort_of(table, plasma.reference, sheet)
    liver = cohort.courses.rows.head(3)
    assert liver[["subject", "cell_type"]].drop_duplicates().to_numpy().tolist() == [[subjects[-1], "liver"]]
    assert liver["x"].tolist() == [0, 10, 30] and liver["value"].isna().tolist() == [False, True, False]
    assert re.fullmatch(r"\|cannot be told\|risen by \S+ points since 2024-01-15", "|".join(liver["previous"]))
    with house_style():
        (plot,) = course_plots(cohort)
    assert len(plot.figure.axes) == MOST_PANELS and f"{MOST_PANELS} subjects of {n}" in plot.caption


def test_no_call_vanishes_from_the_map_of_a_thousand_samples(study):
    results, names = study[0], [f"s{i}" for i in range(1000)]
    source = ["draw1" if i == 500 else WELL for i in range(1000)]

    def copied(table):
        rows = table.set_index("sample").loc[source]
        return rows.set_axis(pd.Index(names, name="sample").repeat(len(rows) // 1000)).reset_index()

    tables = {name: copied(getattr(results, name)) for name in ("proportions", "qc", "excess", "comparison")}
    samples = replace(results.samples.take_names(source), names=tuple(names))
    many = replace(results, **tables, samples=samples, grouped=None, time_course=None)
    with house_style():
        (plot,) = call_plots(arrange(many, analyse(many, None, StudySettings())))
    raised, others = plot.figure.axes
    assert [label.get_text() for label in raised.get_yticklabels()] == ["s500"]
    assert others.images[0].get_array().shape[0] == 999 and plot.figure.get_figheight() < 11
