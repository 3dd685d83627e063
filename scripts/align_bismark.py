from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.bismark import align_bismark
from workflow_lib.align.index import check_alignment_memory
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import part_files, part_label, write_figures
from workflow_lib.genome.fasta import Genome

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    genome, kit = Genome(Path(inputs.genome[0]).parent), Kit(**settings["kit"])
    check_alignment_memory(sum(genome.lengths.values()), "bismark", kit.direction)
    figures = align_bismark(
        part_files(inputs.reads, snakemake.wildcards.part, settings["paired"]),
        kit,
        genome.fasta,
        Path(inputs["index"]).readlink(),
        output.bam,
        label=part_label(**snakemake.wildcards),
        reports=output.reports,
        threads=snakemake.threads,
    )
    write_figures(output.figures, figures)
