from dataclasses import replace
from pathlib import Path

import pandas as pd

from workflow_lib import logs
from workflow_lib.analysis.controls import read_controls
from workflow_lib.analysis.results import read_results
from workflow_lib.atlas.cohort import read_matched
from workflow_lib.io.spreadsheet import read_written_table, write_table
from workflow_lib.stats.against_controls import with_controls
from workflow_lib.stats.study import StudySettings, read_study

inputs, params = snakemake.input, snakemake.params
with logs.capture(snakemake.log[0]):
    folder, manifest = Path(snakemake.output[0]).parent, inputs.get("manifest")
    results = read_results(folder, inputs.tables, *read_matched(inputs.counts, inputs.atlas, manifest))
    if inputs.get("limits"):
        results = replace(results, detection_limits=read_written_table(inputs.limits))
    given = read_controls(inputs.controls, results.samples, inputs.atlas, manifest) if inputs.get("controls") else None
    study = read_study(pd.DataFrame(**params.sheet), StudySettings(**params.statistics))
    results = with_controls(results, params.cell_groups, study, given)
    for path in map(Path, snakemake.output):
        write_table(path, getattr(results, path.stem))
