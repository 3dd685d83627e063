from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.fastq.sieve import build_sieve, write_sieve
from workflow_lib.genome.fasta import Genome

with logs.capture(snakemake.log[0]):
    genome = Genome(Path(snakemake.input.genome[0]).parent)
    write_sieve(snakemake.output.sieve, build_sieve(genome, read_regions(snakemake.input.regions)))
