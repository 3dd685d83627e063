"""Turn any call file, bigWig pair, BAM or CRAM into a bedGraph of merged CpG counts."""

import argparse
import logging
from pathlib import Path
from typing import Any

from workflow_lib.cli.options import refuse_overwriting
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
    add("--uncorrected", action="store_true", help="for alignments: do not look for biased ends and reads to drop")
    add("--threads", default=1, type=int, metavar="N")


def run(args: argparse.Namespace) -> None:
    from workflow_lib.calls.bedgraph import write_bedgraph
    from workflow_lib.calls.cpgs import write_calls
    from workflow_lib.project.counting import open_fasta
    from workflow_lib.project.one_file import read_sample

    refuse_overwriting([args.file, args.file2, args.genome, args.chain], [args.out])
    notes: dict[str, Any] = {}
    options = args.format, args.chain, args.kit
    blocks = read_sample(
        args.file,
        args.file2,
        open_fasta(args.genome),
        *options,
        notes=notes,
        threads=args.threads,
        corrected=not args.uncorrected,
    )
    if args.out.suffix == ".parquet":
        write_calls(args.out, blocks, notes)
    else:
        write_bedgraph(args.out, blocks)
    for key, value in notes.items():
        if value and not isinstance(value, list | dict):
            log.info("%s: %s", key.replace("_", " "), round(value, 4) if isinstance(value, float) else value)
