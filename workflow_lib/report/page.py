"""The report: one HTML file that needs no network, and its figures as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from workflow_lib.analysis.results import Results
from workflow_lib.files import StrPath, atomic
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.report import (
    atlas_figures,
    cohort_figures,
    course_figures,
    excess_figure,
    libraries,
    study_figures,
    summary,
    wording,
)
from workflow_lib.report.canvas import Plot, house_style, lay_out, page_figure
from workflow_lib.report.cohort import Cohort, arrange
from workflow_lib.report.excess_summary import opening
from workflow_lib.report.figure_files import saving_files
from workflow_lib.report.markers import telling_markers
from workflow_lib.report.methods_text import flattened, methods_paragraph
from workflow_lib.report.page_data import page_data
from workflow_lib.report.tables import page_tables
from workflow_lib.stats.findings import SIGNIFICANT, Findings


def write_report(
    folder: StrPath, results: Results, findings: Findings, provenance: Mapping[str, Any], *, own_process: bool = True
) -> None:
    """Write folder/report.html, folder/sample_summaries.tsv and folder/figures/*.{png,pdf}.

    `provenance` holds "settings" (nested), "inputs" (path: SHA-256), "versions" and "multiqc" (a link or None).
    The workflow adds the facts of `project.procedure`. Only a process of our own is forked to save the figures.
    """
    cohort, markers = arrange(results, findings), telling_markers(results)
    with house_style():
        sections = {
            "calls": excess_figure.call_plots(cohort),
            "courses": course_figures.course_plots(cohort),
            "composition": cohort_figures.composition_plots(cohort),
            "groups": study_figures.group_plots(cohort),
            "survival": study_figures.survival_plots(cohort),
            "markers": [atlas_figures.marker_plot(cohort, markers)],
            "unknowns": atlas_figures.unknown_plots(cohort),
            "quality": cohort_figures.quality_plots(cohort),
            "libraries": libraries.library_plots(cohort),
        }
        plots = {section: list(map(lay_out, own)) for section, own in sections.items()}
    with saving_files([plot for own in plots.values() for plot in own], Path(folder, "figures"), fork=own_process):
        page = _page(cohort, markers, plots, provenance)
    write_table(Path(folder, "sample_summaries.tsv"), summary.sample_summaries(cohort))
    with atomic(Path(folder, "report.html")) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _page(
    cohort: Cohort, markers: dict[str, Any], plots: Mapping[str, list[Plot]], provenance: Mapping[str, Any]
) -> str:
    with house_style():
        figures = {section: list(map(page_figure, own)) for section, own in plots.items()}
    hovers = {figure["name"]: figure["hovers"] for section in figures.values() for figure in section}
    paragraph, works = methods_paragraph(cohort, provenance)
    return _template(set(cohort.qc.index)).render(
        cohort=cohort,
        verdicts=cohort.qc["verdict"].value_counts().to_dict(),
        opening=opening(cohort),
        skipped=summary.notes_on_tests(cohort),
        topics=summary.topics(cohort),
        largest=summary.largest_shares(cohort),
        cautions=list(summary.cautions(cohort)),
        figures=figures,
        tables=page_tables(cohort) | {"libraries": libraries.library_table(cohort)},
        paragraph=paragraph,
        works=works,
        settings=list(flattened(provenance["settings"])),
        provenance=provenance,
        data=page_data(cohort, markers, provenance["settings"].get("cell_groups") or {}) | {"hovers": hovers},
    )


def _template(samples: set[str]) -> Template:
    """Only `samples` have a view to link to; controls from a table of their own have none."""
    templates = Environment(
        loader=PackageLoader("workflow_lib.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["counted"] = wording.count
    templates.globals.update(significant=SIGNIFICANT, samples=samples, long_name=wording.LONG_NAME)
    return templates.get_template("report.html")
