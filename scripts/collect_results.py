import json
from dataclasses import replace
from pathlib import Path

from workflow_lib import logs
from workflow_lib.analysis.deconvolution import collect
from workflow_lib.analysis.estimate_tables import read_estimate
from workflow_lib.analysis.methods import Settings
from workflow_lib.atlas.cohort import read_matched
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.qc.review import with_sheet_sex

inputs, params = snakemake.input, snakemake.params
with logs.capture(snakemake.log[0]):
    samples, atlas = read_matched(inputs.counts, inputs.atlas, inputs.get("manifest"))
    folders = dict(zip(params.methods, inputs.estimates, strict=True))
    estimates = {method: read_estimate(folder, len(samples.names)) for method, folder in folders.items()}
    notes = json.loads(Path(inputs.notes).read_bytes()) if inputs.get("notes") else {}
    notes = with_sheet_sex(notes, params.sexes)
    results = collect(samples, atlas, estimates, Settings(cell_groups=params.cell_groups), notes)
    if limits := snakemake.output.get("limits"):
        write_table(limits, results.detection_limits)
        results = replace(results, detection_limits=None)
    results.write_tables(Path(snakemake.output.tables[0]).parent)
