from workflow_lib import logs
from workflow_lib.analysis.reference_calls import check_reference_calls
from workflow_lib.atlas.selection import MarkerSettings, select_markers, write_markers
from workflow_lib.genome.bed import write_bed
from workflow_lib.tables import REGION

with logs.capture(snakemake.log[0]):
    settings = MarkerSettings(**snakemake.params.settings)
    check_reference_calls(snakemake.input.calls, snakemake.params.references, snakemake.params.labels)
    markers = select_markers(snakemake.input.calls, snakemake.params.labels, settings)
    write_markers(snakemake.output.markers, markers)
    write_bed(snakemake.output.regions, markers[REGION].drop_duplicates())
