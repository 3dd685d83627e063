"""What was found, in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from workflow_lib.analysis.detection import DETECTED, UNCERTAIN
from workflow_lib.io.names import is_unknown
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.detections import DOUBTED, NOTHING, SEEN, by_method, detection_sentences, judged
from workflow_lib.report.wording import count, number, p_value, percent, points, series, several
from workflow_lib.stats.comparisons import Contrast, contrasts
from workflow_lib.stats.findings import SIGNIFICANT

LISTED = 3  # findings under one heading
LISTED_TYPES = 8  # that were detected
LARGE_UNKNOWN = 0.1


@dataclass(frozen=True)
class Statement:
    cell_type: str  # the subject of `text`
    text: str
    evidence: str


@dataclass(frozen=True)
class Topic:
    heading: str
    statements: list[Statement] = field(default_factory=list)
    remark: str = ""
    p: float = 1.0
    gist: str = ""  # all of it in a line, where the first statement does not lead the others


def topics(cohort: Cohort) -> list[Topic]:
    """A topic per comparison, the strongest first, and then the types that were detected."""
    tests = cohort.findings.group_tests
    made = set(tests["contrast"][tests["method"] == cohort.headline])
    found = [_comparison(cohort, contrast) for contrast in contrasts(cohort.findings.study) if contrast.name in made]
    return [*sorted([*found, *_survival(cohort)], key=lambda topic: topic.p), *_detected(cohort)]


def sample_summaries(cohort: Cohort) -> pd.DataFrame:
    """sample, verdict and summary: what was found in each, and why it may not be trusted."""
    detected, rows = detection_sentences(cohort.detections, cohort.headline), []
    for sample, verdict, reasons in cohort.qc[["verdict", "reasons"]].itertuples():
        if verdict == "fail":
            parts = [f"Failed, so its numbers are unusable: {reasons}."]
        else:
            parts = [detected.get(sample) or _largest(cohort.shares.loc[sample])]
            if cohort.excess and cohort.excess.made:
                finding = cohort.excess.people["finding"][sample]
                parts.append(f"Against the controls, {finding[:1].lower()}{finding[1:]}")
            parts += [f"Read with care: {reasons}."] * (verdict == "warn")
        rows.append((sample, verdict, " ".join(parts)))
    return pd.DataFrame(rows, columns=["sample", "verdict", "summary"])


def largest_shares(cohort: Cohort) -> list[tuple[str, str]]:
    means = cohort.trusted.mean().dropna().nlargest(5)
    return [(name, percent(share)) for name, share in means.items() if share > 0]


def cautions(cohort: Cohort) -> Iterator[str]:
    unknown = cohort.trusted[[name for name in cohort.shares if is_unknown(name)]].sum(axis=1).mean()
    if unknown >= LARGE_UNKNOWN:
        yield f"On average {percent(unknown)} of the DNA is unknown: {cohort.headline} gave it to no type in the atlas."
    fit = cohort.results.details.get("celfie", {}).get("fit", pd.DataFrame())
    yield from (text for text in fit.get("warnings", ()) if isinstance(text, str) and text)
    tests = cohort.findings.group_tests
    if (tests["q"][tests["method"] == cohort.headline] < SIGNIFICANT).sum() > 1:
        yield "Shares add up to 100%, so when one type rises the others fall. " + (
            "The genome equivalents under Groups show which changed in amount."
            if len(cohort.findings.genome_equivalent_tests)
            else "For cell-free DNA, a concentration column (ng/mL) in the sheet would show which changed in amount."
        )


def notes_on_tests(cohort: Cohort) -> list[tuple[str, str]]:
    """A lone patient cannot be tested as a group, but has an answer from the controls."""
    titles = contrast_titles(cohort)
    by_reason = cohort.findings.not_tested.groupby("reason", sort=False)["analysis"]
    notes = [(several(titles.get(analysis, analysis) for analysis in own), reason) for reason, own in by_reason]
    if cohort.excess is None or not cohort.excess.made:
        return notes
    aside = "Averages were not compared, which does not affect the calls above."
    return [(analysis, reason.replace("Not tested: too few samples.", aside)) for analysis, reason in notes]


def contrast_titles(cohort: Cohort) -> dict[str, str]:
    return {contrast.name: contrast.title for contrast in contrasts(cohort.findings.study)}


def blend(rows: pd.DataFrame) -> str:
    parts = rows[rows["blend_weight"] >= 0.005].nlargest(3, "blend_weight")
    return series(f"{row.cell_type} ({row.blend_weight:.0%})" for row in parts.itertuples())


def _largest(shares: pd.Series) -> str:
    leading = shares[shares > 0].nlargest(LISTED)
    return f"Largest shares: {series(f'{name} {percent(share)}' for name, share in leading.items()) or 'none'}."


def _detected(cohort: Cohort) -> Iterator[Topic]:
    rows = judged(cohort.detections)
    if not (n := rows["sample"].nunique()):
        return
    seen, doubted = rows[rows["call"].isin(SEEN)], rows[rows["call"] == UNCERTAIN]
    compared = bool(cohort.excess and cohort.excess.made)
    remarks = [NOTHING] if seen.empty else []
    if n == 1:
        statements = [
            Statement(row.cell_type, f"is detected: {percent(row.proportion)} of the DNA.", _interval(row))
            for row in seen.itertuples()
        ]
        gist = f"{several(seen['cell_type'], most=LISTED_TYPES)}." if len(seen) else NOTHING
        if len(doubted):
            named = (f"{row.cell_type} {percent(row.proportion)}" for row in doubted.itertuples())
            remarks.append(f"{DOUBTED}: {several(named)}.")
    else:
        by_type, doubts = dict(list(seen.groupby("cell_type", sort=False))), doubted["cell_type"].value_counts()
        if everywhere := [name for name, own in by_type.items() if len(own) == n]:
            remarks.append(f"In all {n:,} usable samples: {several(everywhere, most=LISTED_TYPES)}.")
        some = {name: own for name, own in by_type.items() if len(own) < n}
        statements = [
            Statement(name, _how_often(len(own), doubts.get(name, 0), n), _holders(own)) for name, own in some.items()
        ]
        counted = several((f"{name} (in {len(own):,})" for name, own in some.items()), most=LISTED_TYPES)
        in_some = [f"In some of {'them' if everywhere else f'the {n:,} samples'}: {counted}."] * bool(some)
        gist = " ".join(remarks + in_some)
        if compared:  # the calls say more, so these get one line
            statements, remarks = [], [gist]
    if rest := statements[LISTED_TYPES:]:
        remarks.insert(0, f"Also detected: {several(statement.cell_type for statement in rest)}.")
    if len(doubted) and cohort.excess is None:
        remarks.append("A comparison with healthy controls can often decide an uncertain type.")
    heading = f"Cell types detected{by_method(rows, cohort.headline)}"
    yield Topic(heading, statements[:LISTED_TYPES], " ".join(remarks), gist=gist)


def _how_often(seen: int, doubted: int, n: int) -> str:
    return f"is detected in {seen:,} of {n:,} samples{f', and uncertain in {doubted:,} more' if doubted else ''}."


def _interval(row: Any) -> str:
    interval = f"95% interval {percent(row.lower)} to {percent(row.upper)}."
    return interval if row.call == DETECTED else "It shows only against the controls."


def _holders(rows: pd.DataFrame) -> str:
    return f"In {several(f'{row.sample} ({percent(row.proportion)})' for row in rows.itertuples())}."


def _comparison(cohort: Cohort, contrast: Contrast) -> Topic:
    tests = cohort.findings.group_tests
    tests = tests[tests["contrast"] == contrast.name]
    own = tests[tests["method"] == cohort.headline]
    own = own.loc[own["effect"].abs().sort_values(ascending=False).index].sort_values("p", kind="stable")
    hits, best = own[own["q"] < SIGNIFICANT], own.iloc[0]
    hits = hits.sort_values("cell_type", key=lambda names: names.map(is_unknown), kind="stable")
    if hits.empty:
        remark = f"No clear difference. The nearest is {best['cell_type']} ({_p_and_q(best['p'], best['q'])})."
        return Topic(contrast.title, remark=remark)
    statements = [_difference(cohort, contrast, test, tests) for test in hits.head(LISTED).itertuples()]
    return Topic(contrast.title, statements, _more(hits["cell_type"]), best["p"])


def _difference(cohort: Cohort, contrast: Contrast, test: Any, tests: pd.DataFrame) -> Statement:
    effect, lower, upper = map(points, (test.effect, test.lower, test.upper))
    evidence = f"{effect} percentage points (95% interval {lower} to {upper}), {_p_and_q(test.p, test.q)}."
    if contrast.level is None:
        text = f"{'rises' if test.effect > 0 else 'falls'} with {contrast.column}."
        evidence = f"Per unit, {evidence}"
    else:
        text = f"is {'higher' if test.effect > 0 else 'lower'} {_sides(contrast)}"
        study, shares = cohort.findings.study, cohort.findings.outcomes[cohort.headline, test.cell_type]
        if covariates := study.covariates_for(contrast.column):  # plain means may even point the other way
            text += f", after allowing for {series(covariates)}."
        elif study.columns.subject:
            text += "."
        else:
            means = shares.groupby(contrast.x).mean()
            text += f": {percent(means[1])} against {percent(means[0])} on average."
        evidence = f"Difference {evidence}"
        limit = cohort.detection_limits.reindex(index=cohort.trusted.index, columns=[test.cell_type]).median().item()
        if shares.reindex(contrast.x.index).max() < limit:
            evidence += f" All lie below the detection limit (about {percent(limit)}): it may be another type's signal."
    others = tests[(tests["cell_type"] == test.cell_type) & (tests["method"] != cohort.headline)]
    agrees = (others["p"] < SIGNIFICANT) & (others["effect"] * test.effect > 0)
    for words, rows in (("Also seen by", others[agrees]), ("Not seen by", others[~agrees])):
        if len(rows) and not is_unknown(test.cell_type):  # each method's unknown is its own
            evidence += f" {words} {series(f'{row.method} (p = {p_value(row.p)})' for row in rows.itertuples())}."
    if is_unknown(test.cell_type):
        text = f"(the DNA that no type in the atlas explains) {text}"
    return Statement(test.cell_type, text, evidence)


def _sides(contrast: Contrast) -> str:
    if contrast.needs_column and contrast.column == "group":
        return f"in group {contrast.level} than in group {contrast.baseline}"
    if contrast.needs_column:
        return f"where {contrast.column} is {contrast.level} than where it is {contrast.baseline}"
    return f"in {contrast.level} than in {contrast.baseline}"


def _survival(cohort: Cohort) -> Iterator[Topic]:
    tests = cohort.findings.survival_tests
    if tests.empty or (tests := tests[tests["method"] == cohort.headline]).empty:
        return
    # One outlying subject can carry a Cox fit but not a split at the median; only Cox allows for covariates.
    supported = (tests[["p", "logrank_p"]] < SIGNIFICANT).all(axis=1)
    hits = tests[supported & (tests[["q", "logrank_q"]] < SIGNIFICANT).any(axis=1)].sort_values("p")
    if hits.empty:
        best = tests.sort_values("logrank_p").iloc[0]
        nearest = f"{best['cell_type']} ({_p_and_q(best['logrank_p'], best['logrank_q'])})"
        yield Topic("Survival", remark=f"No link on which log-rank and Cox tests agree. By log-rank, {nearest} leads.")
        return
    statements = [
        Statement(
            test.cell_type,
            f"goes with {'shorter' if test.hazard_ratio > 1 else 'longer'} survival.",
            f"Hazard ratio {number(test.hazard_ratio)} (95% interval {number(test.lower)} to {number(test.upper)}) per "
            f"{points(test.sd)} percentage points, {_p_and_q(test.p, test.q)}; "
            f"log-rank p = {p_value(test.logrank_p)}; {count(test.events, 'event')}.",
        )
        for test in hits.head(LISTED).itertuples()
    ]
    yield Topic("Survival", statements, _more(hits["cell_type"]), hits["p"].iloc[0])


def _more(cell_types: pd.Series) -> str:
    rest = cell_types.iloc[LISTED:]
    return "" if rest.empty else f"Also {series(rest) if len(rest) <= 8 else count(len(rest), 'other type')}."


def _p_and_q(p: float, q: float) -> str:
    return f"p = {p_value(p)}, q = {p_value(q)}"
