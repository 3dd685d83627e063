from pathlib import Path

from workflow_lib import logs
from workflow_lib.align.coordinates import restore_coordinates
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.fastq.parts import write_metrics
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.spreadsheet import read_written_table

inputs, output = snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], snakemake.params.name):
    markers = read_regions(inputs.regions)
    genome, left_out = Genome(Path(inputs.genome[0]).parent), read_written_table(inputs.left_out)
    write_metrics(output.metrics, restore_coordinates(inputs.bam, output.bam, genome, markers, left_out))
