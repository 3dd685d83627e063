import json
import pickle
from pathlib import Path

from workflow_lib import logs
from workflow_lib.analysis.deconvolution import collect
from workflow_lib.analysis.methods import Settings
from workflow_lib.atlas.cohort import read_matched

inputs, params = snakemake.input, snakemake.params
with logs.capture(snakemake.log[0]):
    samples, atlas = read_matched(inputs.counts, inputs.atlas, inputs.get("manifest"))
    estimates = {
        m: pickle.loads(Path(path).read_bytes()) for m, path in zip(params.methods, inputs.estimates, strict=True)
    }
    notes = json.loads(Path(inputs.notes).read_bytes()) if inputs.notes else {}
    results = collect(samples, atlas, estimates, Settings(cell_groups=params.cell_groups), notes)
    Path(snakemake.output.results).write_bytes(pickle.dumps(results))
    results.write(Path(snakemake.output.proportions).parent)
