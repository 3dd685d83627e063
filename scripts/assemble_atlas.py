from workflow_lib import logs
from workflow_lib.analysis.atlas_doubts import log_doubts
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.analysis.verdict import check_libraries
from workflow_lib.atlas.cohort import gather_sums, metrics_table
from workflow_lib.atlas.evidence import with_fragments
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.atlas.stored import write_atlas
from workflow_lib.calls.fragments import read_fragments
from workflow_lib.io.spreadsheet import write_table
from workflow_lib.tables import Atlas

settings = snakemake.params.settings
with logs.capture(snakemake.log[0]):
    table, notes = gather_sums(snakemake.input.sums, settings["names"], read_regions(snakemake.input.regions))
    paths = zip(snakemake.params.with_fragments, snakemake.input.fragments, strict=True)
    table = with_fragments(table, {name: read_fragments(path) for name, path in paths})
    atlas = Atlas(table, tuple(settings["labels"]), snakemake.params.build, donors=tuple(snakemake.params.donors))
    check_libraries(notes)
    check_references(atlas)
    log_doubts(atlas)
    write_atlas(snakemake.output.atlas, atlas)
    write_table(snakemake.output.qc, metrics_table(notes))
