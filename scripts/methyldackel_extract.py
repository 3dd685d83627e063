from workflow_lib import logs
from workflow_lib.align.methyldackel import extract
from workflow_lib.fastq.kits import Kit

settings, inputs = snakemake.params.settings, snakemake.input
with logs.capture(snakemake.log[0], settings["name"]):
    kit, filters = Kit(**settings["kit"]), snakemake.params.filters
    extract(inputs.bam, inputs.genome[0], kit, settings["paired"], snakemake.output[0], filters, snakemake.threads)
