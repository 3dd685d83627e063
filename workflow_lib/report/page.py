"""The report: one HTML file that needs no network, and its figures as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from numpy.typing import NDArray

from workflow_lib.analysis.results import Results
from workflow_lib.files import StrPath, atomic
from workflow_lib.report import atlas_figures, cohort_figures, study_figures, summary, wording
from workflow_lib.report.canvas import house_style, save_plot
from workflow_lib.report.cohort import Cohort, arrange
from workflow_lib.report.markers import fitted_levels, marker_names, model_levels, telling_markers
from workflow_lib.report.methods_text import flattened, methods_paragraph
from workflow_lib.report.packing import pack
from workflow_lib.report.tables import page_tables
from workflow_lib.stats.findings import GENOMES_PER_NG, SIGNIFICANT, Findings


def write_report(folder: StrPath, results: Results, findings: Findings, provenance: Mapping[str, Any]) -> None:
    """Write folder/report.html and folder/figures/*.{png,pdf}.

    `provenance` holds "settings" (nested), "inputs" (path: SHA-256), "versions" and "multiqc" (a link or None).
    """
    cohort, markers = arrange(results, findings), telling_markers(results)
    figure_folder = Path(folder, "figures")
    with house_style():
        sections = {
            "composition": cohort_figures.composition_plots(cohort),
            "groups": study_figures.group_plots(cohort),
            "survival": study_figures.survival_plots(cohort),
            "markers": [atlas_figures.marker_plot(cohort, markers)],
            "unknowns": atlas_figures.unknown_plots(cohort),
            "quality": cohort_figures.quality_plots(cohort),
        }
        figures = {section: [save_plot(plot, figure_folder) for plot in plots] for section, plots in sections.items()}
    hovers = {figure["name"]: figure["hovers"] for section in figures.values() for figure in section}
    paragraph, works = methods_paragraph(cohort, provenance)
    page = _template().render(
        cohort=cohort,
        verdicts=cohort.qc["verdict"].value_counts().to_dict(),
        topics=summary.topics(cohort),
        largest=summary.largest_shares(cohort),
        cautions=list(summary.cautions(cohort)),
        figures=figures,
        tables=page_tables(cohort),
        paragraph=paragraph,
        works=works,
        settings=list(flattened(provenance["settings"])),
        provenance=provenance,
        data=_sample_data(cohort) | {"markers": _marker_data(cohort, markers), "hovers": hovers},
    )
    with atomic(Path(folder, "report.html")) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("workflow_lib.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["counted"] = wording.count
    return templates.get_template("report.html", globals={"significant": SIGNIFICANT})


def _sample_data(cohort: Cohort) -> dict[str, Any]:
    """Arrays are samples x types, flattened."""
    types, samples = [*cohort.shares, *cohort.sums], cohort.shares.index
    tables = {name: cohort.headline_column(name) for name in ("lower", "upper")} | {"limit": cohort.detection_limits}
    study = cohort.findings.study
    described = study.table.reindex(samples).astype(object).fillna("")
    described = described.map(lambda value: f"{value:g}" if isinstance(value, float) else value)
    concentration = study.columns.concentration
    return {
        "samples": list(samples),
        "verdicts": list(cohort.qc["verdict"]),
        "reasons": list(cohort.qc["reasons"].fillna("")),
        "sheet": [(column, list(values)) for column, values in described.items()],
        "genomes": pack(study.table[concentration].reindex(samples) * GENOMES_PER_NG) if concentration else None,
        "types": types,
        "firstSum": cohort.shares.shape[1],
        "colours": [cohort.colours[name] for name in types],
        "methods": cohort.methods,
        "estimates": [pack(cohort.estimates[method].reindex(columns=types)) for method in cohort.methods],
    } | {name: pack(table.reindex(columns=types)) for name, table in tables.items()}


def _marker_data(cohort: Cohort, markers: Mapping[str, NDArray[np.intp]]) -> dict[str, Any]:
    """Arrays are samples x markers, flattened; `own` and `others` run parallel to `rows`."""
    rows = np.unique(np.concatenate(list(markers.values())))
    samples = cohort.results.samples.take_markers(rows).take_names(list(cohort.shares.index))
    levels = model_levels(cohort, rows)
    places = [np.searchsorted(rows, markers.get(name, [])) for name in cohort.shares]
    return {
        "names": list(marker_names(samples.markers)),
        "byType": [
            {
                "rows": own.tolist(),
                "own": pack(levels.loc[name, own]),
                "others": pack(levels[own].drop(name).median()),
            }
            for name, own in zip(cohort.shares, places, strict=True)
        ],
        "observed": pack(samples.levels),
        "fitted": pack(fitted_levels(cohort, rows)),
        "depth": None if samples.depth is None else pack(samples.depth.round()),
    }
