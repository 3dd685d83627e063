from pathlib import Path

from workflow_lib import logs
from workflow_lib.formats.genome import Genome
from workflow_lib.formats.marker_tables import read_regions
from workflow_lib.reads.sieve import build_sieve, write_sieve

with logs.capture(snakemake.log[0]):
    genome = Genome(Path(snakemake.input.genome[0]).parent)
    write_sieve(snakemake.output.sieve, build_sieve(genome, read_regions(snakemake.input.regions)))
