from workflow_lib import logs
from workflow_lib.align.bismark import alignment_metrics, duplication_rate
from workflow_lib.fastq.parts import read_metrics, sample_metrics, write_metrics

inputs = snakemake.input
with logs.capture(snakemake.log[0], snakemake.params.name):
    lanes, parts = [*map(read_metrics, inputs.lanes)], [*map(alignment_metrics, inputs.parts)]
    rate = duplication_rate(inputs.duplicates[0]) if inputs.duplicates else None
    write_metrics(snakemake.output.metrics, sample_metrics(lanes, parts, rate, [*map(read_metrics, inputs.restored)]))
