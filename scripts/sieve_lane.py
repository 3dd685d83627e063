from workflow_lib import logs
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.lanes import sieve_lane
from workflow_lib.fastq.parts import write_metrics
from workflow_lib.fastq.sieve import read_sieve

settings, output = snakemake.params.settings, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    kit, sieve = Kit(**settings["kit"]), read_sieve(snakemake.input.sieve)
    write_metrics(
        output.metrics,
        sieve_lane(
            snakemake.input.files, kit, sieve, output.reads, snakemake.threads, snakemake.params.for_trim_galore
        ),
    )
