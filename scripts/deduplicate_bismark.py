from workflow_lib import logs
from workflow_lib.align.bismark import deduplicate_and_sort
from workflow_lib.fastq.parts import sample_notes, write_figures

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    rate = deduplicate_and_sort(
        inputs.parts,
        output.bam,
        paired=settings["paired"],
        deduplicate=settings["kit"]["deduplicate"],
        label=snakemake.wildcards.unit,
        reports=output.reports,
        threads=snakemake.threads,
    )
    write_figures(output.notes, sample_notes(inputs.lanes, inputs.figures, rate))
