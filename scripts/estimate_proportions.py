import json
from dataclasses import replace
from pathlib import Path

from workflow_lib import logs
from workflow_lib.analysis.deconvolution import estimate
from workflow_lib.analysis.emeth_inputs import with_tables
from workflow_lib.analysis.estimate_tables import write_estimate
from workflow_lib.analysis.methods import Settings, type_names
from workflow_lib.analysis.reference_checks import check_cohort
from workflow_lib.atlas.cohort import read_matched

inputs = snakemake.input
with logs.capture(snakemake.log[0]):
    samples, atlas = read_matched(inputs.counts, inputs.atlas, inputs.get("manifest"))
    check_cohort(samples.on_cpgs, atlas.on_cpgs)
    settings = Settings(**snakemake.params.settings)
    settings = replace(settings, emeth=with_tables(settings.emeth, samples))
    if inputs.get("fragments"):
        from workflow_lib.calls.fragments import read_fragments

        settings = replace(settings, fragments=[read_fragments(path) for path in inputs.fragments])
    notes = json.loads(Path(inputs.notes).read_bytes()) if inputs.get("notes") else {}
    found = estimate(snakemake.wildcards.method, samples, atlas, settings, notes)
    types = type_names(atlas, found.values.shape[2])
    write_estimate(snakemake.output.tables, found, list(samples.names), types, list(settings.cell_groups))
