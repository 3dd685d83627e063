from pathlib import Path

from workflow_lib import logs
from workflow_lib.calls.cpgs import Calls, write_calls
from workflow_lib.calls.liftover import lift
from workflow_lib.genome.fasta import Genome
from workflow_lib.project.results import write_calls_key

settings, inputs = snakemake.params.settings, snakemake.input
with logs.capture(snakemake.log[0], settings["name"]):
    calls, genome = Calls(inputs.calls), Genome(Path(inputs.genome[0]).parent)
    notes = calls.notes | {"build": snakemake.params.build}
    write_calls(snakemake.output.calls, lift(calls, inputs.chain, genome, notes, source=settings["lanes"][0][0]), notes)
    write_calls_key(snakemake.output.key, settings["key"], snakemake.output.calls)
