from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.minibwa import align_fast
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import SUBSAMPLE, read_metrics, write_metrics
from workflow_lib.genome.fasta import Genome

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    genome, kit = Genome(Path(inputs.genome[0]).parent), Kit(**settings["kit"], **snakemake.params.calling)
    adapter = read_metrics(inputs.lane)["adapter"]
    metrics = align_fast(
        snakemake.params.reads, kit, adapter, Path(inputs.link).readlink(), output.bam, snakemake.threads
    )
    if snakemake.wildcards.part == SUBSAMPLE and metrics["mapped"]:
        from workflow_lib.caller.counts import alignment_notes

        notes = alignment_notes([output.bam], genome, kit, clipped=True)
        metrics |= {key: value for key, value in notes.items() if key.endswith("_methylation")}
    write_metrics(output.metrics, metrics)
