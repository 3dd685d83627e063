"""The page's tables, as text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.analysis.likeness import held_out_confusion
from workflow_lib.analysis.validate import confusable_types
from workflow_lib.atlas.own_markers import own_markers
from workflow_lib.estimators.controls_terms import COMPARED
from workflow_lib.io.names import is_unknown
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess import RAISED, SUSPECT, signed
from workflow_lib.report.excess_summary import draw_label
from workflow_lib.report.summary import blend, contrast_titles, sample_summaries
from workflow_lib.report.wording import number, p_value, percent, points, sentence
from workflow_lib.stats.findings import SIGNIFICANT

MAX_SHARE_CELLS = 200_000  # beyond this the table of shares is left to proportions.tsv
_VERDICT_ORDER = {"fail": 0, "warn": 1, "ok": 2}
_QC_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "markers_covered": ("Markers covered", number),
    "depth": ("Median depth", number),
    "fit": ("Fit (r)", lambda r: "" if pd.isna(r) else f"{r:z.2f}"),
    "reads": ("Reads", number),
    "mapping_rate": ("Mapped", percent),
    "marker_yield": ("Yield at markers", percent),
    "duplication_rate": ("Duplicates", percent),
    "non_cpg_methylation": ("Non-CpG methylation", percent),
    "lambda_methylation": ("Lambda methylation", percent),
    "puc19_methylation": ("pUC19 methylation", percent),
}


@dataclass(frozen=True)
class Column:
    heading: str
    kind: str  # text, phrase, prose, number, sample, type or verdict
    cells: list[str]


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    strong: Sequence[bool] = ()  # the rows to stress

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0


def page_tables(cohort: Cohort) -> dict[str, Table]:
    findings = cohort.findings
    qc = cohort.qc.sort_values("verdict", key=lambda verdicts: verdicts.map(_VERDICT_ORDER), kind="stable")
    doubtful = qc[qc["verdict"] != "ok"]
    confusable = confusable_types(cohort.results.atlas, held_out_confusion(cohort.results.atlas))
    measured = [
        _numbers(heading, qc[column], form)
        for column, (heading, form) in _QC_COLUMNS.items()
        if column in qc and qc[column].notna().any()
    ]
    measured += [_words("Evidence", qc["evidence"])] if "evidence" in qc else []
    remarks = [_words("Remarks", qc["reasons"], "prose")] if qc["reasons"].any() else []
    return {
        "doubtful": Table([*_who(doubtful), _words("Why", doubtful["reasons"], "prose")]),
        "raised": _raised(cohort),
        "compared": _compared(cohort),
        "summaries": _summaries(cohort),
        "draws": _draws(cohort),
        "shares": _shares(cohort),
        "tests": _tests(cohort, findings.group_tests, "Effect (points)", points),
        "equivalent_tests": _tests(cohort, findings.genome_equivalent_tests, "Effect (genomes/mL)", number),
        "survival": _survival(cohort, findings.survival_tests),
        "left_out": Table(
            [_words("Sample", findings.left_out["sample"]), _words("Why", findings.left_out["reason"], "prose")]
        ),
        "confusable": Table(
            [
                _words("Cell type", confusable["cell_type"], "type"),
                _words("Confusable with", confusable["other"], "type"),
                _words("Why", confusable["reason"], "prose"),
            ]
        ),
        "own_markers": _own_markers(cohort),
        "unknowns": _unknowns(findings.unknowns),
        "qc": Table([*_who(qc), *measured, *remarks]),
        "agreement": _agreement(cohort),
    }


def _words(heading: str, values: Iterable[Any], kind: str = "text") -> Column:
    return Column(heading, kind, ["" if pd.isna(value) else str(value) for value in values])


def _numbers(heading: str, values: Iterable[float], form: Callable[[float], str] = number) -> Column:
    return Column(heading, "number", [form(value) for value in values])


def _who(qc: pd.DataFrame) -> list[Column]:
    return [_words("Sample", qc.index, "sample"), _words("Verdict", qc["verdict"], "verdict")]


def _group_heading(cohort: Cohort) -> str:
    column = str(cohort.findings.study.columns.group)
    return column[:1].upper() + column[1:]


def _what(tests: pd.DataFrame) -> list[Column]:
    return [_words("Cell type", tests["cell_type"], "type"), _words("Method", tests["method"])]


def _by_method(cohort: Cohort, tests: pd.DataFrame, p: str) -> pd.DataFrame:
    return tests.assign(rank=tests["method"].map(cohort.methods.index)).sort_values(["rank", p], kind="stable")


def _interval(heading: str, rows: pd.DataFrame) -> Column:
    """From the first column to the second."""
    return Column(heading, "number", ["" if pd.isna(a) else f"{percent(a)} to {percent(b)}" for a, b in rows.values])


def _raised(cohort: Cohort) -> Table:
    if cohort.excess is None:
        return Table([])
    rows = cohort.excess.raised
    columns = [_words("Patient", rows["sample"], "sample")]
    if (study := cohort.findings.study).draws is not None:
        columns.append(_words("Draw", (draw_label(study, name) for name in rows["sample"])))
    elif cohort.groups is not None:
        columns.append(_words(_group_heading(cohort), cohort.groups[rows["sample"]]))
    columns += [
        _words("Raised in", rows["cell_type"], "type"),
        _numbers("Excess", rows["excess"], signed),
        _interval("95% interval", rows[["lower", "upper"]]),
        _numbers("Controls' range ends at", cohort.excess.ranges["upper"][rows["cell_type"]], percent),
    ]
    return Table(columns + [_words("Cannot be told from", rows["rivals"])] * bool(rows["rivals"].any()))


def _compared(cohort: Cohort) -> Table:
    if cohort.excess is None or not cohort.excess.made:
        return Table([])
    people = cohort.excess.people
    # The result already tells of relatives and of too few reads.
    told = (people["status"] == COMPARED) & (people["role"] != SUSPECT)
    people = people.assign(reasons=people["reasons"].mask(told, ""))
    people = people[people.index.isin(cohort.qc.index) | (people["reasons"] != "")]
    people = people.iloc[np.lexsort((people["tone"] != RAISED, ~people.index.isin(cohort.excess.patients)))]
    columns = [_words("Sample", people.index, "sample"), _words("Role", people["role"])]
    findings = people["finding"].mask((people["status"] != COMPARED) & (people["reasons"] != ""), "No call.")
    findings = findings.where(people.index.isin(cohort.qc.index), "")
    results = (f"{finding} {sentence(why)}".strip() for finding, why in zip(findings, people["reasons"], strict=True))
    return Table([*columns, _words("Result", results, "prose")])


def _summaries(cohort: Cohort) -> Table:
    """With controls, the table of calls takes its place, and for one sample the summary does."""
    if len(cohort.qc) == 1 or (cohort.excess and cohort.excess.made):
        return Table([])
    return Table([*_who(cohort.qc), _words("Result", sample_summaries(cohort)["summary"], "prose")])


def _draws(cohort: Cohort) -> Table:
    if (courses := cohort.courses) is None:
        return Table([])
    rows = courses.rows
    columns = [
        _words("Subject", rows["subject"]),
        _words("Cell type", rows["cell_type"], "type"),
        _words("Day", rows["day"]),
        _words("Sample", rows["sample"], "sample"),
        _numbers(courses.measure, rows["value"], percent),
        _interval("95% interval", rows[["lower", "upper"]]),
        _numbers("Genomes per mL", rows["value"] * rows["genomes"]),
        _words("Call", rows["words"], "phrase"),
        _words("Against the first draw", rows["first"], "phrase"),
        _words("Against the previous draw", rows["previous"], "phrase"),
    ]
    return Table([column for column in columns if any(column.cells)])


def _shares(cohort: Cohort) -> Table:
    shares = cohort.estimates[cohort.headline].reindex(columns=[*cohort.shares, *cohort.sums])
    shares = shares.where(cohort.qc["verdict"] != "fail", axis=0)
    group = [] if cohort.groups is None else [_words(_group_heading(cohort), cohort.groups)]
    numbers = [_numbers(name, shares[name], percent) for name in shares if shares.size <= MAX_SHARE_CELLS]
    return Table([*_who(cohort.qc), *group, *numbers])


def _tests(cohort: Cohort, tests: pd.DataFrame, effect: str, form: Callable[[float], str]) -> Table:
    if tests.empty:
        return Table([])
    tests = _by_method(cohort, tests, "p")
    headings = {"effect": effect, "lower": "95% from", "upper": "to"}
    columns = [*_what(tests), _words("Comparison", tests["contrast"].map(contrast_titles(cohort)))]
    columns += [_numbers(heading, tests[column], form) for column, heading in headings.items()]
    columns += [_numbers(column, tests[column], p_value) for column in ("p", "q")]
    return Table(columns, list(tests["q"] < SIGNIFICANT))


def _survival(cohort: Cohort, tests: pd.DataFrame) -> Table:
    if tests.empty:
        return Table([])
    tests = _by_method(cohort, tests, "logrank_p")
    shown = {
        "subjects": ("Subjects", number),
        "events": ("Events", number),
        "median": ("Split at a share of", percent),
        "logrank_p": ("Log-rank p", p_value),
        "logrank_q": ("Log-rank q", p_value),
        "hazard_ratio": ("Hazard ratio", number),
        "lower": ("95% from", number),
        "upper": ("to", number),
        "sd": ("Per rise of (points)", points),
        "p": ("Cox p", p_value),
        "q": ("Cox q", p_value),
    }
    columns = [*_what(tests), *(_numbers(heading, tests[column], form) for column, (heading, form) in shown.items())]
    return Table(columns, list((tests[["q", "logrank_q"]] < SIGNIFICANT).any(axis=1)))


def _own_markers(cohort: Cohort) -> Table:
    atlas = cohort.results.atlas
    own = own_markers(atlas.pooled.levels).astype(float)
    covered = pd.DataFrame(np.isfinite(cohort.results.samples.levels) @ own.T)
    counts = {
        "Markers in use": pd.Series(own.sum(axis=1)),
        "Left out": pd.Series([atlas.lost.get(name, 0) for name in atlas.cell_types]),
        "Covered in the median sample": covered.median(),
        "In the least covered": covered.min(),
    }
    names = _words("Cell type", pd.Series(atlas.cell_types), "type")
    columns = [names, *(_numbers(heading, values, number) for heading, values in counts.items())]
    return Table(columns, list(counts["Left out"] > counts["Markers in use"]))


def _unknowns(unknowns: pd.DataFrame) -> Table:
    nearest = unknowns.drop_duplicates(["method", "unknown"])
    blends = [blend(rows) for _, rows in unknowns.groupby(["method", "unknown"], sort=False)]
    return Table(
        [
            _words("Unknown", nearest["unknown"], "type"),
            _words("Method", nearest["method"]),
            _words("Most like", nearest["cell_type"], "type"),
            _numbers("Correlation", nearest["correlation"]),
            _words("Nearest blend, led by", blends, "prose"),
            _numbers("Blend explains", nearest["blend_explains"], percent),
            _words("Mostly a blend", ["yes" if is_blend else "no" for is_blend in nearest["is_blend"]]),
        ]
    )


def _agreement(cohort: Cohort) -> Table:
    known = cohort.trusted[[name for name in cohort.shares if not is_unknown(name)]]
    rows = []
    for method in cohort.methods[1:]:
        other = cohort.estimates[method].reindex_like(known)
        if len(bias := (other - known).mean().dropna()):
            with np.errstate(invalid="ignore", divide="ignore"):
                correlation = known.stack().corr(other.stack(), min_periods=3)
            furthest = bias.abs().idxmax()
            rows.append((method, correlation, (other - known).abs().mean(axis=None), furthest, bias[furthest]))
    if not rows:
        return Table([])
    methods, correlations, gaps, types, biases = zip(*rows, strict=True)
    return Table(
        [
            _words("Method", methods),
            _numbers(f"Correlation with {cohort.headline}", correlations),
            _numbers("Mean gap (points)", gaps, points),
            _words("Differs most in", types, "type"),
            _numbers("by (points)", biases, points),
        ]
    )
