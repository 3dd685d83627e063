import json
from pathlib import Path

import pandas as pd

from workflow_lib import logs
from workflow_lib.analysis.results import read_results
from workflow_lib.atlas.cohort import read_matched
from workflow_lib.fastq.parts import read_metrics
from workflow_lib.files import content_key
from workflow_lib.io.addresses import settings_without_secrets
from workflow_lib.report.cohort import arrange
from workflow_lib.report.page import write_report
from workflow_lib.report.provenance import library_versions
from workflow_lib.report.summary_text import summary_text
from workflow_lib.stats.findings import StudySettings, analyse, write_findings

inputs, params = snakemake.input, snakemake.params
with logs.capture(snakemake.log[0]):
    folder = Path(snakemake.output.figures).parent
    tables = [*inputs.tables, *inputs.libraries]
    results = read_results(folder, tables, *read_matched(inputs.counts, inputs.atlas, inputs.get("manifest")))
    findings = analyse(results, pd.DataFrame(**params.sheet), StudySettings(**params.settings["statistics"]))
    write_findings(folder, findings)
    known = {path: sha for file in inputs.checksums for path, sha in json.loads(Path(file).read_bytes()).items()}
    for metrics, files in params.lanes.items():
        known |= zip(files, read_metrics(metrics)["sha256"], strict=True)
    tools = dict(line.split() for file in inputs.versions for line in Path(file).read_text().splitlines())
    used = {path: typed for path, typed in params.inputs.items() if Path(path).exists()}
    provenance = {
        "settings": settings_without_secrets(params.settings),
        "inputs": {typed: known.get(path) or content_key(path) for path, typed in used.items()},
        "versions": library_versions() | tools,
        "multiqc": params.multiqc,
    }
    write_report(folder, results, findings, provenance | params.procedure)
    (folder / "summary.txt").write_text(summary_text(arrange(results, findings)), "utf-8")
