from pathlib import Path

from workflow_lib import logs
from workflow_lib.analysis.fragment_methods import distinct_markers, shares_as_levels
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.atlas.type_choice import TypeChoice
from workflow_lib.atlas.uxm_atlas import CPG_NUMBERS, copy_uxm_atlas, read_uxm_atlas, write_uxm_atlas
from workflow_lib.genome.bed import write_bed
from workflow_lib.genome.fasta import Genome
from workflow_lib.tables import REGION

with logs.capture(snakemake.log[0]):
    genome = Genome(Path(snakemake.input.genome[0]).parent) if snakemake.input.get("genome") else None
    types = snakemake.params.types
    atlas = distinct_markers(read_uxm_atlas(snakemake.input.atlas, genome, TypeChoice(**types)))
    write_bed(snakemake.output.regions, atlas.markers[REGION])
    write_bed(snakemake.output.markers, atlas.markers.drop(columns=CPG_NUMBERS))
    write_atlas(snakemake.output.atlas, shares_as_levels(atlas))
    if any(types.values()):
        write_uxm_atlas(snakemake.output.original, atlas)
    else:
        copy_uxm_atlas(snakemake.input.atlas, snakemake.output.original)
