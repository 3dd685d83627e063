from workflow_lib import logs
from workflow_lib.align.duplicates import merge_and_mark
from workflow_lib.fastq.parts import read_metrics, sample_metrics, write_metrics

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    rate = merge_and_mark(inputs.parts, output.bam, settings["kit"]["deduplicate"], snakemake.threads)
    lanes, parts = [*map(read_metrics, inputs.lanes)], [*map(read_metrics, inputs.part_metrics)]
    write_metrics(output.metrics, sample_metrics(lanes, parts, rate, [*map(read_metrics, inputs.restored)]))
