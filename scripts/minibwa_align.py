from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.minibwa import align_fast
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import read_metrics, write_metrics

params, inputs, output = snakemake.params, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], params.settings["name"]):
    kit, lane, index = Kit(**params.settings["kit"]), read_metrics(inputs.lane), Path(inputs.link).readlink()
    fragments = lane["passed"] if "passed" in lane else lane["reads"] // lane["chunks"]
    metrics = align_fast(params.reads, kit, lane["adapter"], index, output.bam, snakemake.threads, fragments)
    write_metrics(output.metrics, metrics)
