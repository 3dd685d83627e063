"""The report's opening when there are controls: who is raised, in which type and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from workflow_lib.estimators.controls_terms import (
    COMPARED,
    CONVERSION,
    FAILED,
    FALSE_ALARMS,
    TOO_FEW_CONTROLS,
    TOO_FEW_READS,
    UNLIKE,
)
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess import FAILED_CONTROL, LOWERED, NORMAL, RAISED, SUSPECT, UNSEEN, Excess
from workflow_lib.report.wording import count, percent, sentence, several, when
from workflow_lib.stats.study import Study

SPELLED_OUT = 6  # raised calls; more go in a table


@dataclass(frozen=True)
class Rise:
    sample: str
    draw: str  # whose it is, and when
    cell_type: str
    text: str
    evidence: str


@dataclass(frozen=True)
class Note:
    heading: str
    text: str
    samples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Opening:
    headline: str
    tone: str
    remark: str
    rises: list[Rise] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def opening(cohort: Cohort) -> Opening | None:
    if (excess := cohort.excess) is None:
        return None
    study = cohort.findings.study
    people, patients = excess.people, excess.people.loc[excess.patients]
    if not excess.made:
        reason = next(iter(people["reasons"][people["status"] == TOO_FEW_CONTROLS]), "none of them passed the checks")
        headline = "Nobody can be called raised or normal: there are too few controls."
        return Opening(headline, "doubtful", sentence(reason))
    noun = "patient sample" if study.subjects.reindex(patients.index).dropna().duplicated().any() else "patient"
    states = excess.wide("state").loc[patients.index]
    judged = int(((patients["status"] == COMPARED) & ~states.isin(UNSEEN).all(axis=1)).sum())
    notes = list(_notes(excess, states, cohort.qc["verdict"]))
    raised, controls = excess.raised, count(len(excess.controls), "control")
    n = raised["sample"].nunique()
    if not judged:
        why = "can be called raised or normal" if len(patients) else "is among the samples"
        return Opening(f"No patient {why}.", "doubtful", "", [], notes)
    if len(patients) == 1:
        found = f"is raised in {several(raised['cell_type'])}" if n else "has no raised cell type"
        if not n and (states == CONVERSION).any(axis=None):
            found = "is either raised or poorly converted"
        headline = f"{patients.index[0]} {found}, compared with {controls}."
    else:
        headline = (
            f"{n or 'None'} of {count(judged, noun)} {'are' if n > 1 else 'is'} raised, compared with {controls}."
        )
        if judged < len(patients):
            headline += f" {len(patients) - judged:,} more cannot be called."
    rises = list(_rises(excess, study)) if len(raised) <= SPELLED_OUT else []
    tone = RAISED if n else "doubtful" if (states == CONVERSION).any(axis=None) else NORMAL
    return Opening(headline, tone, _remark(excess, judged), rises, notes)


def draw_label(study: Study, sample: str) -> str:
    if study.draws is None or sample not in study.draws.index:
        return ""
    return f"{study.draws['subject'][sample]}, {when(study.draws['day'][sample])}"


def _remark(excess: Excess, judged: int) -> str:
    raised = excess.raised
    if raised.empty:
        limits = excess.wide("detection_limit").loc[excess.patients].median().dropna()
        return (
            f"An excess below the detection limit may be missed. That is about {percent(limits.min())} of the DNA "
            f"for the type that is easiest to see, and {percent(limits.median())} for a typical one."
        )
    remark = "A healthy person has a 5% chance of being called raised in some type"
    if judged * FALSE_ALARMS >= 1:
        remark += f", so about {judged * FALSE_ALARMS:.0f} of {judged:,} healthy people would be"
    remark += "."
    controls = excess.people.loc[excess.controls.intersection(excess.samples)]
    if len(controls):
        remark += f" Among the controls, it happened to {(controls['tone'] == RAISED).sum():,} of {len(controls):,}"
        remark += ", without those set aside." if (excess.people["role"] == SUSPECT).any() else "."
    if len(raised) <= SPELLED_OUT:
        return remark
    by_type = (f"{name} ({n:,})" for name, n in raised["cell_type"].value_counts().items())
    return f"By type: {several(by_type, most=8)}. {remark}"


def _rises(excess: Excess, study: Study) -> Iterator[Rise]:
    for row in excess.raised.itertuples():
        evidence = (
            f"95% interval {percent(row.lower)} to {percent(row.upper)}; the controls' range ends at "
            f"{percent(excess.ranges['upper'][row.cell_type])}."
        )
        rival = f" It cannot be told from {row.rivals}, which may be the source instead." if row.rivals else ""
        text = f"is raised by {percent(row.excess)} of the sample's DNA.{rival}"
        yield Rise(row.sample, draw_label(study, row.sample), row.cell_type, text, evidence)


def _notes(excess: Excess, states: pd.DataFrame, verdicts: pd.Series) -> Iterator[Note]:
    people = excess.people
    patient = people.index.isin(states.index)

    def having(state: str) -> pd.Index:
        return states.index[(states == state).any(axis=1)]

    doubled = excess.raised.query("rivals != ''")["sample"].unique() if len(excess.raised) > SPELLED_OUT else []
    unread = states.columns[(states == TOO_FEW_READS).any()]
    notes = {
        "Raised, but with a warning": (
            [name for name in having(RAISED) if verdicts[name] == "warn"],
            "Read the quality warning below before trusting the call.",
        ),
        "Unlike the controls": (
            people.index[patient & (people["status"] == UNLIKE)],
            "No cell type explains the difference, so no call is made. Suspect another kit, batch or tube, or a tissue "
            "that the atlas lacks.",
        ),
        "Raised, or poorly converted": (
            having(CONVERSION),
            "Unconverted cytosines would explain the rise as well. Compare the conversion with the controls'.",
        ),
        "Failed": (people.index[patient & (people["status"] == FAILED)], "No call is made. The reasons are below."),
        "Too few reads to tell": (having(TOO_FEW_READS), f"Even a large rise could be missed, in {several(unread)}."),
        "Relatives cannot be told apart": (doubled, "The rise may come from a similar type, which its result names."),
        "Lowered": (having(LOWERED), "A cell type is lower than in the controls."),
        "Suspect controls": (
            people.index[people["role"] == SUSPECT],
            "Unlike the other controls, and so set aside. Check the label, and that the person is healthy.",
        ),
        "Failed controls": (people.index[people["role"] == FAILED_CONTROL], "Not used."),
    }
    yield from (Note(heading, text, list(names)) for heading, (names, text) in notes.items() if len(names))
