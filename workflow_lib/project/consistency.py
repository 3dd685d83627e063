"""Settings and samples that are each valid, but cannot go together."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from workflow_lib.errors import InputError
from workflow_lib.formats.sample_tables import purities
from workflow_lib.project.config import Config
from workflow_lib.project.sheets import Sample


def conflicts(
    config: Config,
    cohort: Sequence[Sample],
    references: Sequence[Sample],
    sheet: pd.DataFrame | None,
    cell_types: Mapping[str, str],
) -> Iterator[str]:
    if ("references" in config) == ("atlas" in config):
        yield "config: give either 'references', a sheet to build an atlas from, or 'atlas', a finished one."
    if len(set(cell_types.values())) == 1:
        yield f"{config['references']} has only one cell type. Add references of at least one more."
    for setting, samples in (("samples", cohort), ("references", references)):
        if len({sample.kind == "table" for sample in samples}) > 1:
            yield f"{config[setting]} mixes marker tables with reads or calls. Make a project for each."
    yield from _sample_conflicts(config, [*cohort, *references])
    if sheet is not None and "purity" in sheet and "emeth" in config["methods"] and (sheet["purity"] != "").any():
        try:
            purities(config["samples"], sheet, sheet["sample"])
        except InputError as error:
            yield str(error)


def _sample_conflicts(config: Config, samples: Sequence[Sample]) -> Iterator[str]:
    needs_genome = [s for s in samples if s.kind in ("fastq", "alignment") or s.build != config["build"]]
    if needs_genome and "genome" not in config:
        yield f"config: sample '{needs_genome[0].name}' needs a 'genome'. Give a FASTA file, or hg38 or hg19 to download."
    for sample in samples:
        if sample.build != config["build"] and sample.kind != "calls":
            yield (
                f"sample '{sample.name}' is on build {sample.build}, but only call files can be lifted over. "
                "Empty its `build` if it is FASTQ; otherwise make calls with `cytosift convert` on its own genome."
            )
