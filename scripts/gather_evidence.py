from workflow_lib import logs
from workflow_lib.atlas.evidence import CPGS, count_cohort, has_classes
from workflow_lib.atlas.marker_tables import read_marker_table, write_marker_table
from workflow_lib.atlas.matching import evidence_for
from workflow_lib.atlas.stored import read_atlas
from workflow_lib.calls.fragments import read_fragments

inputs = snakemake.input
with logs.capture(snakemake.log[0]):
    table, atlas = read_marker_table(inputs.counts), read_atlas(inputs.atlas)
    if not has_classes(table.markers):
        kinds = evidence_for(atlas, read_marker_table(inputs.controls) if inputs.get("controls") else None)
        if (kinds != CPGS).any():
            table = count_cohort(table, map(read_fragments, inputs.fragments), kinds)
    write_marker_table(snakemake.output.evidence, table)
