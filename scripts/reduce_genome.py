from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.reduced import reduce_genome, unsafe_markers
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.genome.fasta import Genome, open_genome
from workflow_lib.io.spreadsheet import write_table

params, output = snakemake.params, snakemake.output
with logs.capture(snakemake.log[0]):
    genome, markers = Genome(Path(snakemake.input.genome[0]).parent), read_regions(snakemake.input.regions)
    folder = reduce_genome(genome, markers, params.max_insert, params.version, snakemake.threads)
    Path(output.sieve).symlink_to(folder / "sieve.npz")
    if output.genome:
        reduced = open_genome(folder / "reduced.fa")
        for link in map(Path, output.genome):
            link.symlink_to(reduced.folder / link.name)
        write_table(output.left_out, unsafe_markers(folder, genome, markers))
