from workflow_lib import logs
from workflow_lib.atlas.cohort import gather_columns
from workflow_lib.atlas.evidence import as_compared
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import read_marker_table, write_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas

with logs.capture(snakemake.log[0]):
    manifest = read_manifest(snakemake.input.manifest) if snakemake.input.get("manifest") else None
    table = gather_columns(*zip(*snakemake.params.samples, strict=True))
    controls = read_marker_table(snakemake.input.controls) if snakemake.input.get("controls") else None
    table = as_compared(table, controls, snakemake.params.evidence)
    write_marker_table(snakemake.output.counts, match_markers(table, read_atlas(snakemake.input.atlas), manifest)[0])
