"""What the report says: detection, findings, labels, and Methods that match what was done."""

from dataclasses import asdict, replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.report import PROVENANCE, simulate
from tests.plasma import Plasma
from workflow_lib.analysis.detection import detection_calls
from workflow_lib.api import deconvolve
from workflow_lib.fastq.kits import KITS
from workflow_lib.report import summary
from workflow_lib.report.canvas import Plot, house_style, lay_out, page_figure, panels
from workflow_lib.report.cohort import arrange
from workflow_lib.report.cohort_figures import composition_plots
from workflow_lib.report.labels import shortened
from workflow_lib.report.methods_text import methods_paragraph
from workflow_lib.report.summary_text import summary_text
from workflow_lib.report.tables import page_tables
from workflow_lib.stats.findings import StudySettings, analyse

SETTINGS = {"build": "hg38", "calling": {"min_mapq": 10, "min_base_quality": 5, "find_duplicates": True}, "extra": {}}


def cohort_of(n, columns=("group",), settings=None, **added):
    names = [f"s{i:02}" for i in range(n)] if isinstance(n, int) else n
    results, sheet = simulate(names, ["liver", "lung", "blood"], markers_per_type=2)
    sheet = sheet[["sample", *columns]].assign(**added).astype(str)
    return arrange(results, analyse(results, sheet, StudySettings(**settings or {})))


def methods(cohort, **provenance):
    return methods_paragraph(cohort, PROVENANCE | provenance)[0]


def test_a_share_below_its_detection_limit_can_be_detected():
    rows = [(0.095, 0.02, 0.17, "ok"), (0.095, 0, 0.21, "warn"), (0.01, 0, 0.1, "ok"), (0.5, 0.4, 0.6, "fail")]
    calls = detection_calls(pd.DataFrame(rows, columns=["proportion", "lower", "upper", "verdict"]))
    assert list(calls) == ["detected", "uncertain", "not detected", "no call"]


def test_a_spiked_type_is_detected_in_the_table_the_summary_and_the_sentence():
    plasma = Plasma(3)
    results = deconvolve(plasma.cohort("p", 1, lung=0.2), plasma.reference)
    calls = results.detection_limits.set_index("cell_type")["call"]
    assert calls["lung"] == "detected" and calls["colon"] != "detected"
    cohort = arrange(results, analyse(results, None, StudySettings()))
    (topic,) = summary.topics(cohort)
    assert {statement.cell_type for statement in topic.statements} == set(calls.index[calls == "detected"])
    assert "lung" in summary.sample_summaries(cohort)["summary"][0].split("Uncertain")[0]


def test_against_controls_placenta_is_detected_in_every_pregnancy(data):
    names = [*(f"nonpreg{n}" for n in range(1, 9)), *(f"preg{n}" for n in range(1, 8))]
    sheet = pd.DataFrame({"sample": names, "group": [name[:-1] for name in names]})
    results = deconvolve(data / "celfie/pregnancy.txt", sheet=sheet)
    told = summary.sample_summaries(arrange(results, analyse(results, None, StudySettings())))
    detected = told["summary"].str.split("Uncertain|Against").str[0].str.contains("placenta")
    assert list(told["sample"][detected]) == names[8:]
    rows = results.detection_limits.query("cell_type == 'placenta'")
    assert list(rows["sample"][rows["call"].str.startswith("detected")]) == names[8:]
    # Wherever the sample's own interval reaches zero, both say that it took the controls.
    helped = list(rows["sample"].isin(names[8:]) & (rows["lower"] == 0))
    assert list(rows["call"] == "detected against the controls") == helped
    assert list(told["summary"].str.contains("Detected against the controls: placenta")) == helped


def test_the_summaries_name_every_detected_type_and_count_the_uncertain():
    cohort = cohort_of(3, ())
    calls = {"liver": ["detected"] * 3, "lung": ["detected", "uncertain", "not detected"], "blood": ["detected"] * 3}
    rows = cohort.detections.sort_values("sample")
    rows = pd.concat(rows[rows["cell_type"] == name].assign(call=own) for name, own in calls.items())
    cohort = replace(cohort, detections=rows)
    (topic,) = summary.topics(cohort)
    assert [statement.text for statement in topic.statements] == [
        "is detected in 1 of 3 samples, and uncertain in 1 more."
    ]
    assert "In all 3 usable samples: liver and blood. In some of them: lung (in 1).\n" in summary_text(cohort)
    assert "detected: liver, lung and blood.\n" in summary_text(
        replace(cohort, detections=rows.query("sample == 's00'"))
    )


@pytest.mark.parametrize("levels", [("no", "yes"), ("0", "1"), ("FALSE", "TRUE"), ("negative", "positive")])
def test_a_finding_names_a_column_of_bare_answers(levels):
    leading = summary.topics(cohort_of(12, (), smoker=levels * 6))[0]
    assert leading.heading == f"smoker: {levels[1]} vs {levels[0]}"
    assert leading.statements[0].text.startswith(f"is higher where smoker is {levels[1]} than where it is {levels[0]}")


def test_tests_that_were_not_made_for_one_reason_share_a_note():
    cohort = cohort_of(4, ())
    skipped = pd.DataFrame({"analysis": ["a", "b", "c"], "reason": ["Too few.", "Confounded.", "Too few."]})
    notes = summary.notes_on_tests(replace(cohort, findings=replace(cohort.findings, not_tested=skipped)))
    assert notes == [("a and c", "Too few."), ("b", "Confounded.")]


def test_no_table_has_two_columns_of_one_name():
    tables = page_tables(cohort_of(20, ("group", "time", "event", "concentration")))
    assert len(tables["survival"])
    for table in tables.values():
        headings = [column.heading for column in table.columns]
        assert len(set(headings)) == len(headings) and "Median" not in headings


@given(st.sets(st.lists(st.sampled_from(["plasma_run_", "1", "2", "\n", "…"]), max_size=12).map("".join), max_size=8))
def test_labels_are_never_alike(names):
    assert len(set(shortened(names, 20).values())) == len(names)


@pytest.mark.parametrize("place", [0, 18, 30, 44])
def test_a_figure_keeps_the_letter_that_tells_long_names_apart(place):
    stem = "x" * 44
    with house_style():
        plot = next(composition_plots(cohort_of([stem[:place] + letter + stem[place:] for letter in "AB"], ())))
    labels = [label.get_text() for label in plot.figure.axes[0].get_yticklabels()]
    assert [label.strip("x…") for label in labels] == ["A", "B"] and max(map(len, labels)) <= 28


def test_a_tall_figure_is_cut_between_its_panels():
    with house_style():
        figure, grid = panels(3, 5.5, most_columns=1)
        start, cut, end = page_figure(lay_out(Plot("tall", "", "", figure)))["cuts"]
    assert (start, end) == (0, 1) and grid[2].get_position().y1 < 1 - cut < grid[1].get_position().y0


def test_methods_give_the_test_that_was_made():
    few = methods(cohort_of(6))
    assert "permutation" not in few and "intervals are from the t distribution" in few and "all 20 labellings" in few
    assert "from all 252 permutations" in methods(cohort_of(10))  # 10 choose 5
    assert "20,000 random permutations" in methods(cohort_of(20))
    adjusted = methods(cohort_of(12, ("group", "age"), {"covariates": ["age"], "variables": ["age"]}))
    assert adjusted.count("adjusted for age") == 1 and "a trend with age (12 samples)" in adjusted


@pytest.mark.parametrize(
    ("subjects", "said"),
    [
        ("abcdefghijkl", []),
        ("aabbccddeeff", ["paired"]),
        ("ababcdcdefef", ["averaged"]),
        ("aabcdefghijk", ["themselves"]),
    ],
)
def test_methods_claim_pairing_and_averaging_only_where_there_was_some(subjects, said):
    text = methods(cohort_of(12, subject=list(subjects)))
    assert [word for word in ("paired", "averaged", "themselves") if word in text] == said


def test_survival_uses_each_subjects_earliest_sample_and_says_so():
    subjects = [f"p{i // 2}" for i in range(32)]
    assert "counted once" not in methods(cohort_of(16, ("time", "event")))
    assert "by its first sample in the sheet" in methods(cohort_of(32, ("time", "event"), subject=subjects))
    dated = cohort_of(32, ("time", "event"), subject=subjects, day=[30, 0] * 16)
    assert "by its earliest sample" in methods(dated) and "(16 subjects" in methods(dated)
    assert dated.findings.study.first_samples == {f"s{i:02}" for i in range(1, 32, 2)}


@pytest.mark.parametrize(
    ("protocol", "kind", "kit", "scope", "said"),
    [
        ("fast", "fastq", "standard", "genome", ["minibwa", "markdup"]),
        ("fast", "fastq", "taps", "markers", ["minibwa", "markdup", "resembled a marker", "TAPS"]),
        ("bismark", "fastq", "pbat", "genome", ["Bowtie 2", "deduplicate_bismark", "PBAT", "9 bases from"]),
        ("bismark", "fastq", "rrbs", "genome", ["Bowtie 2", "Duplicates were kept"]),
        ("fast", "alignment", "standard", "genome", ["Unflagged", "85.0%"]),
        ("fast", "alignment", "rrbs", "genome", ["Duplicates were kept"]),
        ("bismark", "calls", "standard", "genome", []),
    ],
)
def test_methods_name_the_steps_that_the_reads_went_through(protocol, kind, kit, scope, said):
    library = {"sample": "s00", "kind": kind, "build": "hg38", "scope": scope, "paired": True, **asdict(KITS[kit])}
    settings = SETTINGS | {"protocol": protocol}
    cohort = cohort_of(1, ())
    if kind == "alignment" and KITS[kit].deduplicate:
        cohort = replace(cohort, qc=cohort.qc.assign(unflagged_duplication_rate=0.85))
    text = methods(cohort, settings=settings, libraries=[library], reduced_genome=scope == "markers")
    words = ["minibwa", "Bowtie 2", "markdup", "deduplicate_bismark", "Duplicates were kept", "resembled a marker"]
    assert [word for word in (*words, "TAPS", "PBAT", "9 bases from", "Unflagged", "85.0%") if word in text] == said


def test_methods_give_the_corrections_and_the_choice_of_types():
    cohort = cohort_of(2, ())
    assert not any(word in methods(cohort) for word in ("bias", "not converted", "restricted"))
    qc = cohort.qc.assign(masked_5p_r1=0, masked_5p_r2=[2, 24], unconverted_rate=[0, 0.031])
    text = methods(replace(cohort, qc=qc), settings={"include_types": ["liver", "lung", "blood"]})
    assert "from the first 2 to 24 bases of read 2." in text and "dropped (up to 3.1%" in text
    assert "restricted to liver, lung and blood" in text
