import json
from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.cohort import gather_sums, mbias_table
from workflow_lib.atlas.marker_tables import read_marker_table, read_regions, write_marker_table
from workflow_lib.io.spreadsheet import write_table

with logs.capture(snakemake.log[0]):
    levels = snakemake.input.get("uxm_levels")  # whose markers say which class of fragments was counted
    markers = read_marker_table(levels).markers if levels else read_regions(snakemake.input.regions)
    table, notes = gather_sums(snakemake.input.sums, snakemake.params.names, markers)
    write_marker_table(snakemake.output.counts, table)
    write_table(snakemake.output.mbias, mbias_table(notes))
    Path(snakemake.output.notes).write_text(json.dumps(notes))
