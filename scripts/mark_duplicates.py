from workflow_lib import logs
from workflow_lib.align.duplicates import merge_and_mark
from workflow_lib.fastq.parts import sample_notes, write_figures

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    rate = merge_and_mark(inputs.parts, output.bam, settings["kit"]["deduplicate"], snakemake.threads)
    write_figures(output.notes, sample_notes(inputs.lanes, inputs.figures, rate))
