from workflow_lib import logs
from workflow_lib.analysis.atlas_doubts import log_doubts
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.cohort import gather_columns
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.matching import marker_regions
from workflow_lib.atlas.selection import MarkerSettings, select_from_table, write_markers
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.genome.bed import write_bed
from workflow_lib.tables import Atlas

with logs.capture(snakemake.log[0]):
    paths, names, labels = zip(*snakemake.params.references, strict=True)
    manifest = read_manifest(snakemake.input.manifest) if snakemake.input.get("manifest") else None
    references = Atlas(
        gather_columns(paths, names), labels, snakemake.params.build, donors=tuple(snakemake.params.donors)
    )
    check_references(references, at_markers=False)
    atlas, markers = select_from_table(references, MarkerSettings(**snakemake.params.settings), manifest)
    check_references(atlas)
    log_doubts(atlas)
    if snakemake.output.get("regions"):
        write_bed(snakemake.output.regions, marker_regions(atlas, manifest))
    write_markers(snakemake.output.markers, markers)
    write_atlas(snakemake.output.atlas, atlas)
