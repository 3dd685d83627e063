from pathlib import Path

from workflow_lib import logs
from workflow_lib.atlas.marker_tables import read_regions
from workflow_lib.caller.fragments import alignment_fragments
from workflow_lib.calls.fragments import Fragments, write_fragments
from workflow_lib.calls.pat import read_pat
from workflow_lib.fastq.kits import Kit
from workflow_lib.genome.fasta import Genome

settings, inputs = snakemake.params.settings, snakemake.input
with logs.capture(snakemake.log[0], settings["name"]):
    genome, regions = Genome(Path(inputs.genome[0]).parent), read_regions(inputs.regions)
    if "kit" in settings:
        options = {"threads": snakemake.threads, **settings["options"]}
        fragments = alignment_fragments(inputs.files, genome, Kit(**settings["kit"]), regions, **options)
    else:
        fragments = Fragments.pool([read_pat(path, genome, regions) for path in inputs.files])
    write_fragments(snakemake.output.fragments, fragments)
