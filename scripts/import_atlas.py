from dataclasses import replace

from workflow_lib import logs
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.manifest import read_manifest
from workflow_lib.atlas.matching import drop_repeats, marker_regions
from workflow_lib.atlas.stored import read_atlas, write_atlas
from workflow_lib.atlas.type_choice import TypeChoice
from workflow_lib.genome.bed import write_bed

with logs.capture(snakemake.log[0]):
    atlas = read_atlas(snakemake.input.atlas, build=snakemake.params.build)
    atlas = replace(atlas, replicates=drop_repeats(atlas.replicates, "atlas"))
    atlas = TypeChoice(**snakemake.params.types).apply(atlas)
    check_references(atlas)
    manifest = read_manifest(snakemake.input.manifest) if snakemake.input.get("manifest") else None
    markers = atlas.replicates.markers
    if manifest is not None or snakemake.output.get("regions"):
        markers = marker_regions(atlas, manifest)
    if snakemake.output.get("regions"):
        write_bed(snakemake.output.regions, markers)
    write_bed(snakemake.output.markers, markers)
    write_atlas(snakemake.output.atlas, atlas)
