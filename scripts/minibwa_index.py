from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.index import open_minibwa_index
from workflow_lib.genome.fasta import Genome

with logs.capture(snakemake.log[0]):
    genome = Genome(Path(snakemake.input.genome[0]).parent)
    index = open_minibwa_index(genome, snakemake.params.prebuilt, snakemake.threads)
    Path(snakemake.output.link).symlink_to(index)
