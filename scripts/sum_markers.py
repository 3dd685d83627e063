from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.cohort import write_sums
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.atlas.partial import refuse_other_regions
from workflow_lib.atlas.stored import read_cut_from
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.cpgs import Calls
from workflow_lib.genome.fasta import Genome
from workflow_lib.qc.chromosomes import missing_at_markers
from workflow_lib.qc.summary import summarised

inputs = snakemake.input
with logs.capture(snakemake.log[0], snakemake.params.name):
    regions, notes = read_regions(inputs.regions), Calls(inputs.calls).notes
    refuse_other_regions(notes, regions, read_cut_from(inputs.levels) if inputs.get("levels") else ())
    genome = Genome(Path(inputs.genome[0]).parent) if inputs.genome else None
    for _ in summarised(Calls(inputs.calls), genome, regions["chrom"].unique(), notes):
        pass
    if inputs.get("fragments"):
        from workflow_lib.analysis.fragment_methods import classes_as_counts, distinct_markers
        from workflow_lib.atlas.type_choice import TypeChoice
        from workflow_lib.atlas.uxm_atlas import read_uxm_atlas
        from workflow_lib.calls.fragments import read_fragments

        atlas = distinct_markers(read_uxm_atlas(inputs.atlas, types=TypeChoice(**snakemake.params.types)))
        meth, depth = classes_as_counts(read_fragments(inputs.fragments), atlas)
    else:
        meth, depth = sum_calls(inputs.calls, regions)
    if notes.get("scope") == "markers":
        notes |= missing_at_markers(regions["chrom"], depth)
    write_sums(snakemake.output.sums, meth, depth, notes)
