from workflow_lib import logs
from workflow_lib.fastq.fastqc import run_fastqc
from workflow_lib.fastq.parts import part_files, part_label

settings = snakemake.params.settings
with logs.capture(snakemake.log[0], settings["name"]):
    files = part_files(snakemake.input.reads, snakemake.wildcards.part, settings["paired"])
    run_fastqc(files, part_label(**snakemake.wildcards), snakemake.output.reports)
