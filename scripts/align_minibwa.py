from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.index import check_alignment_memory
from workflow_lib.align.minibwa import align_fast
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import SUBSAMPLE, part_files, read_figures, write_figures
from workflow_lib.genome.fasta import Genome

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    genome, kit = Genome(Path(inputs.genome[0]).parent), Kit(**settings["kit"], **snakemake.params.calling)
    check_alignment_memory(sum(genome.lengths.values()), "fast")
    files = part_files(inputs.reads, snakemake.wildcards.part, settings["paired"])
    adapter = read_figures(inputs.lane)["adapter"]
    figures = align_fast(files, kit, adapter, Path(inputs["index"]).readlink(), output.bam, snakemake.threads)
    if snakemake.wildcards.part == SUBSAMPLE and figures["mapped"]:
        from workflow_lib.caller.counts import alignment_notes

        notes = alignment_notes([output.bam], genome, kit, clipped=True)
        figures |= {key: value for key, value in notes.items() if key.endswith("_methylation")}
    write_figures(output.figures, figures)
