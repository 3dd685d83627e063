from workflow_lib import logs
from workflow_lib.atlas.cohort import gather_columns
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.marker_tables import write_marker_table
from workflow_lib.atlas.matching import match_markers
from workflow_lib.atlas.stored import read_atlas

with logs.capture(snakemake.log[0]):
    manifest = read_manifest(snakemake.input.manifest) if snakemake.input.get("manifest") else None
    table = gather_columns(*zip(*snakemake.params.samples, strict=True))
    write_marker_table(snakemake.output.counts, match_markers(table, read_atlas(snakemake.input.atlas), manifest)[0])
