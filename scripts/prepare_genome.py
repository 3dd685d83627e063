from pathlib import Path

from workflow_lib import logs
from workflow_lib.genome.fasta import open_genome

with logs.capture(snakemake.log[0]):
    genome = open_genome(*snakemake.input.fastas)
    for link in map(Path, snakemake.output):
        link.symlink_to(genome.folder / link.name)
