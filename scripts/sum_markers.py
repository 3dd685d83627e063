from workflow_lib import logs
from workflow_lib.formats.cpgs import Calls
from workflow_lib.formats.marker_tables import read_regions
from workflow_lib.reference.cohort import write_sums
from workflow_lib.reference.partial import refuse_other_regions
from workflow_lib.reference.sums import sum_calls

inputs = snakemake.input
with logs.capture(snakemake.log[0], snakemake.params.name):
    regions, notes = read_regions(inputs.regions), Calls(inputs.calls).notes
    refuse_other_regions(notes, regions)
    if inputs.get("fragments"):
        from workflow_lib.analysis.fragment_methods import classes_as_counts, distinct_markers
        from workflow_lib.formats.fragments import read_fragments
        from workflow_lib.formats.uxm_atlas import read_uxm_atlas

        meth, depth = classes_as_counts(
            read_fragments(inputs.fragments), distinct_markers(read_uxm_atlas(inputs.atlas))
        )
    else:
        meth, depth = sum_calls(inputs.calls, regions)
    write_sums(snakemake.output.sums, meth, depth, notes)
