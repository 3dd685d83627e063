"""The report's summary as a few lines of plain text, with which a run ends."""

from collections.abc import Iterator

from workflow_lib.report import summary
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.excess_summary import opening
from workflow_lib.report.wording import count, several

LISTED = 6  # lines of one kind; the report has the rest


def summary_text(cohort: Cohort) -> str:
    return "".join(f"{line}\n" for part in (_found, _distrusted) for line in part(cohort))


def _found(cohort: Cohort) -> Iterator[str]:
    yield f"What was found in {count(len(cohort.qc), 'sample')}, by {cohort.headline} (for research use only):"
    if cohort.trusted.empty:
        yield "  Nothing: no sample gave a usable estimate."
        return
    if calls := opening(cohort):
        yield f"  {calls.headline}"
        yield from _some([f"    {rise.sample}: {rise.cell_type} {rise.text}" for rise in calls.rises])
        if calls.remark and not calls.rises:
            yield f"    {calls.remark}"
        yield from (f"    {note.heading}: {several(note.samples)}. {note.text}" for note in calls.notes)
    if courses := cohort.courses:
        yield from _some([f"  {subject}: {text}" for subject, text in courses.summaries.items()][: courses.changed])
    lines = []
    for topic in summary.topics(cohort):
        first = next((f"{statement.cell_type} {statement.text}" for statement in topic.statements), topic.remark)
        lines.append(f"  {topic.heading}: {topic.gist or first}")
    yield from _some(lines)
    shares = ", ".join(f"{name} {share}" for name, share in summary.largest_shares(cohort))
    yield f"  Largest shares{', on average' * (len(cohort.trusted) > 1)}: {shares}."


def _distrusted(cohort: Cohort) -> Iterator[str]:
    qc = cohort.qc
    if (qc["verdict"] == "ok").all():
        yield f"{'Every' if len(qc) > 1 else 'The'} sample passed the quality checks."
    for verdict, what in (("fail", "failed, and must not be used"), ("warn", "must be read with care")):
        if len(rows := qc[qc["verdict"] == verdict]):
            yield f"{count(len(rows), 'sample')} {what}:"
            alike = rows.groupby("reasons", sort=False).groups
            yield from _some([f"  {several(names)}: {reasons}" for reasons, names in alike.items()])


def _some(lines: list[str]) -> list[str]:
    return lines if len(lines) <= LISTED else [*lines[: LISTED - 1], "  The report lists the others."]
