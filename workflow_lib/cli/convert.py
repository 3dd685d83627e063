"""Turn any call file, bigWig pair, BAM or CRAM into a bedGraph of merged CpG counts."""

import argparse
import logging
from pathlib import Path
from typing import Any

from workflow_lib.cli.options import refuse_overwriting
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import KITS

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    add("file2", metavar="FILE2", nargs="?", help="the other bigWig of a pair")
    add("--out", required=True, metavar="X.bedGraph", type=Path, help="may end in .gz, or in .parquet for stored calls")
    add("--genome", metavar="FASTA", help="or hg38 or hg19; for alignments, liftover, .pat, .beta and look-alikes")
    add("--format", metavar="F", type=str.lower, help="if content cannot decide; or 'chrom=1 pos=2 meth=3 depth=4'")
    add("--chain", metavar="C", help="from the file's build to the genome's")
    add("--kit", choices=KITS, type=str.lower, help="for alignments: the bases to mask, and the chemistry")
    add("--threads", default=1, type=int, metavar="N")


def run(args: argparse.Namespace) -> None:
    from workflow_lib.atlas.public import fetch_genome
    from workflow_lib.calls.bedgraph import write_bedgraph
    from workflow_lib.calls.cpgs import write_calls
    from workflow_lib.calls.reader import read_call_file
    from workflow_lib.genome.fasta import open_genome
    from workflow_lib.project.counting import named_build
    from workflow_lib.project.kinds import file_kind

    refuse_overwriting([args.file, args.file2, args.genome, args.chain], [args.out])
    kind = file_kind(args.file, args.format)
    if kind == "fastq":
        raise InputError(f"{args.file} is a FASTQ file. List it in a project's sheet, and use `cytosift run`.")
    if kind == "table":
        raise InputError(
            f"{args.file} is a table of samples at markers. Use `cytosift deconvolve`. If it has one sample's counts "
            "at each CpG instead, name its columns, as in --format 'chrom=1 pos=2 meth=3 depth=4'."
        )
    fasta = fetch_genome(args.genome) if named_build(args.genome) else args.genome
    genome = open_genome(fasta) if fasta else None
    notes: dict[str, Any] = {}
    if kind == "calls":
        if args.kit:
            raise InputError(f"{args.file} holds calls, which a kit no longer changes. Leave --kit out.")
        blocks = read_call_file(args.file, args.file2, genome=genome, format=args.format, chain=args.chain, notes=notes)
    elif genome is None or args.chain or args.file2:
        raise InputError(f"{args.file} holds alignments. Give it alone, with the --genome that it was aligned to.")
    else:
        from workflow_lib.caller.counts import call_alignments
        from workflow_lib.fastq.kits import Kit

        kit = KITS[args.kit] if args.kit else Kit()
        blocks = call_alignments([args.file], genome, kit, threads=args.threads, notes=notes)
    if args.out.suffix == ".parquet":
        write_calls(args.out, blocks, notes)
    else:
        write_bedgraph(args.out, blocks)
    for key, value in notes.items():
        if value and not isinstance(value, list):
            log.info("%s: %s", key.replace("_", " "), round(value, 4) if isinstance(value, float) else value)
