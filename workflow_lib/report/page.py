"""The report: one HTML file that needs no network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from workflow_lib.analysis.results import Results
from workflow_lib.analysis.statistics import Findings
from workflow_lib.files import StrPath, atomic


def write_report(folder: StrPath, results: Results, findings: Findings, provenance: Mapping[str, Any]) -> None:
    """Write folder/report.html."""
    templates = Environment(loader=PackageLoader("workflow_lib.report"), autoescape=True)
    tables = {"Quality": results.qc, "Tests": findings.group_tests, "Proportions": results.proportions}
    page = templates.get_template("report.html").render(tables=tables, provenance=provenance)
    Path(folder, "figures").mkdir(parents=True, exist_ok=True)
    with atomic(Path(folder, "report.html")) as partial:
        partial.write_text(page, encoding="utf-8")
