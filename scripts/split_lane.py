from workflow_lib import logs
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.lanes import split_lane
from workflow_lib.fastq.parts import write_metrics

settings, output = snakemake.params.settings, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    kit, chunks = Kit(**settings["kit"]), snakemake.params.chunks
    write_metrics(
        output.metrics,
        split_lane(
            snakemake.input.files, kit, chunks, output.reads, snakemake.threads, snakemake.params.for_trim_galore
        ),
    )
