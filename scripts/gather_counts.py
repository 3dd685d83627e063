import json
from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.cohort import gather_sums, mbias_table
from workflow_lib.atlas.marker_tables import read_regions, write_marker_table
from workflow_lib.io.spreadsheet import write_table

with logs.capture(snakemake.log[0]):
    table, notes = gather_sums(snakemake.input.sums, snakemake.params.names, read_regions(snakemake.input.regions))
    write_marker_table(snakemake.output.counts, table)
    write_table(snakemake.output.mbias, mbias_table(notes))
    Path(snakemake.output.notes).write_text(json.dumps(notes))
