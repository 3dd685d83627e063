from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.minibwa import align_fast
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import read_metrics, write_metrics

params, inputs, output = snakemake.params, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], params.settings["name"]):
    kit, adapter, index = Kit(**params.settings["kit"]), read_metrics(inputs.lane)["adapter"], Path(inputs.link)
    write_metrics(
        output.metrics, align_fast(params.reads, kit, adapter, index.readlink(), output.bam, snakemake.threads)
    )
