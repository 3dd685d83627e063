import json
import pickle
from pathlib import Path

import pandas as pd

from workflow_lib import logs
from workflow_lib.files import content_key
from workflow_lib.report.page import write_report
from workflow_lib.report.provenance import library_versions
from workflow_lib.stats.findings import StudySettings, analyse, write_findings

inputs, params = snakemake.input, snakemake.params
with logs.capture(snakemake.log[0]):
    folder = Path(snakemake.output.report).parent
    results = pickle.loads(Path(inputs.results).read_bytes())
    findings = analyse(results, pd.DataFrame(**params.sheet), StudySettings(**params.settings["statistics"]))
    write_findings(folder, findings)
    known, tools = (
        {key: value for file in files for key, value in json.loads(Path(file).read_bytes()).items()}
        for files in (inputs.checksums, inputs.versions)
    )
    used = {path: typed for path, typed in params.inputs.items() if Path(path).exists()}
    provenance = {
        "settings": params.settings,
        "inputs": {typed: known.get(path) or content_key(path) for path, typed in used.items()},
        "versions": library_versions() | tools,
        "multiqc": Path(inputs.multiqc[0]).name if inputs.multiqc else None,
    }
    write_report(folder, results, findings, provenance)
