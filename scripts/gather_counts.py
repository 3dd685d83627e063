import json
from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.cohort import gather_sums
from workflow_lib.atlas.marker_tables import read_marker_table, read_regions, write_marker_table
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.qc.review import review_libraries
from workflow_lib.qc.tables import library_tables

with logs.capture(snakemake.log[0]):
    levels = snakemake.input.get("uxm_levels")  # whose markers say which class of fragments was counted
    markers = read_marker_table(levels).markers if levels else read_regions(snakemake.input.regions)
    table, notes = gather_sums(snakemake.input.sums, snakemake.params.names, markers)
    write_marker_table(snakemake.output.counts, table)
    notes = review_libraries(notes)
    for name, curves in library_tables(notes).items():
        write_table(snakemake.output[name], curves)
    Path(snakemake.output.notes).write_text(json.dumps(notes))
