from workflow_lib import logs
from workflow_lib.fastq.fastqc import run_multiqc

with logs.capture(snakemake.log[0]):
    run_multiqc(snakemake.input, snakemake.output.page)
