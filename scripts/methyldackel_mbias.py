from workflow_lib import logs
from workflow_lib.align.methyldackel import plot_mbias

inputs = snakemake.input
with logs.capture(snakemake.log[0], snakemake.params.settings["name"]):
    plot_mbias(inputs.bam, inputs.genome[0], snakemake.output.plots, snakemake.params.filters, snakemake.threads)
