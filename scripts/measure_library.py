from pathlib import Path

from workflow_lib import logs
from workflow_lib.caller.methyldackel import prepare_extraction
from workflow_lib.fastq.kits import Kit
from workflow_lib.genome.fasta import Genome

settings, inputs, output = snakemake.params.settings, snakemake.input, snakemake.output
with logs.capture(snakemake.log[0], settings["name"]):
    genome = Genome(Path(inputs.genome[0]).parent)
    options = {"threads": snakemake.threads, **settings["options"]}
    if inputs.get("regions"):
        from workflow_lib.atlas.marker_tables import read_regions
        from workflow_lib.atlas.partial import with_spike_ins

        options["regions"] = with_spike_ins(read_regions(inputs.regions), genome)
    files = output.notes, output.masks, output.unconverted
    prepare_extraction(inputs.bam, genome, Kit(**settings["kit"]), settings["paired"], *files, **options)
