import json
from collections import ChainMap
from pathlib import Path

from workflow_lib import logs
from workflow_lib.calls.cpgs import write_calls
from workflow_lib.genome.fasta import Genome
from workflow_lib.project.results import write_calls_key

settings, inputs = snakemake.params.settings, snakemake.input
with logs.capture(snakemake.log[0], settings["name"]):
    genome = Genome(Path(inputs.genome[0]).parent) if inputs.genome else None
    notes, regions = {}, None
    if inputs.get("regions"):
        import pandas as pd

        from workflow_lib.atlas.marker_tables import read_regions
        from workflow_lib.atlas.partial import keep_inside, regions_key, with_spike_ins
        from workflow_lib.fastq.sex_windows import sex_windows
        from workflow_lib.project.provenance import VERSIONS
        from workflow_lib.qc.sex import with_window_depths

        regions, windows = read_regions(inputs.regions), sex_windows(genome, VERSIONS["sieve"], snakemake.threads)

    if "kit" in settings:
        from workflow_lib.caller.counts import call_alignments
        from workflow_lib.fastq.kits import Kit

        called = None if regions is None else with_spike_ins(pd.concat([regions, windows]), genome)
        options = {"regions": called, "threads": snakemake.threads, **settings["options"]}
        blocks = call_alignments(inputs.files, genome, Kit(**settings["kit"]), notes=notes, **options)
    else:
        from workflow_lib.calls.lanes import read_call_lanes

        options = {"genome": genome, "format": settings["format"], "chain": inputs.get("chain")}
        blocks = read_call_lanes(settings["lanes"], build=settings["build"], lifted=False, notes=notes, **options)

    # What the earlier steps measured saw every read, so it overrides what the last step makes of the survivors.
    final = json.loads(Path(inputs.metrics).read_bytes()) if inputs.get("metrics") else {}
    final["build"] = settings["build"]
    if regions is not None:
        blocks = keep_inside(with_window_depths(blocks, windows, genome, notes), regions)
        final |= {"scope": "markers", "regions_key": regions_key(regions)}
    library = json.loads(Path(inputs.library).read_bytes()) if inputs.get("library") else {}
    write_calls(snakemake.output.calls, blocks, ChainMap(final, notes, library))
    if snakemake.output.get("key"):
        write_calls_key(snakemake.output.key, settings["key"], snakemake.output.calls)
