from workflow_lib import logs
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import part_files, part_label, read_figures
from workflow_lib.fastq.trim import trim_galore

settings, part, output = snakemake.params.settings, snakemake.wildcards.part, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    trim_galore(
        part_files(snakemake.input.reads, part, settings["paired"]),
        Kit(**settings["kit"]),
        read_figures(snakemake.input.lane)["trim_galore_adapter"],
        part_files(output.reads, part, settings["paired"]),
        label=part_label(**snakemake.wildcards),
        reports=output.reports,
        threads=snakemake.threads,
    )
