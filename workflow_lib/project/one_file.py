"""One file of calls or alignments as CpG counts, for `cytosift convert` and the API."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.calls.cpgs import CpGCounts, joined
from workflow_lib.calls.reader import read_call_file
from workflow_lib.errors import InputError, suggest
from workflow_lib.fastq.kits import KITS, Kit
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.io.streams import require_file
from workflow_lib.project.kinds import file_kind


def read_sample(
    path: StrPath,
    path2: StrPath | None,
    genome: Genome | None,
    format: str | None,
    chain: StrPath | None,
    kit: str | None,
    *,
    notes: dict[str, Any],
    threads: int = 1,
    corrected: bool = True,
) -> Iterator[CpGCounts]:
    for given in filter(None, (path, path2)):
        require_file(given, allow_pipe=True)
    kind = file_kind(os.fspath(path), format)
    if kind == "fastq":
        raise InputError(f"{path} is a FASTQ file. List it in a project's sheet, and use `cytosift run`.")
    if kind == "table":
        raise InputError(
            f"{path} is a table of samples at markers. Use `cytosift deconvolve`. If it has one sample's counts "
            "at each CpG instead, name its columns, as in --format 'chrom=1 pos=2 meth=3 depth=4'."
        )
    if kind == "calls":
        if kit:
            raise InputError(f"{path} holds calls, which a kit no longer changes. Leave --kit out.")
        return read_call_file(path, path2, genome=genome, format=format, chain=chain, notes=notes)
    if genome is None or chain or path2:
        raise InputError(f"{path} holds alignments. Give it alone, with the --genome that it was aligned to.")
    if kit and kit.lower() not in KITS:
        raise InputError(f"There is no kit '{kit}'. {suggest(kit, KITS)}")
    from workflow_lib.caller.counts import call_alignments
    from workflow_lib.caller.usable import CORRECTIONS

    options: dict[str, Any] = {"threads": threads, **dict.fromkeys(CORRECTIONS, corrected)}
    return call_alignments([path], genome, KITS[kit.lower()] if kit else Kit(), notes=notes, **options)


def calls_frame(calls: Iterable[CpGCounts], name: str) -> pd.DataFrame:
    """A count table with a row per CpG. Categories keep a whole genome's names of contigs small."""
    blocks = list(calls) or [CpGCounts("", *np.zeros((3, 0), np.int32))]
    codes, chroms = pd.factorize(pd.Index([block.chrom for block in blocks]))
    chrom = pd.Categorical.from_codes(codes.astype(np.int32).repeat([len(block.pos) for block in blocks]), chroms)
    start, meth, depth = joined(blocks)
    return pd.DataFrame(
        {"chrom": chrom, "start": start, "end": start + 2, f"{name}_meth": meth, f"{name}_depth": depth}
    )
