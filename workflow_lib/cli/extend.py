"""Add a cell type to a finished atlas, and write the result as a new one."""

import argparse
import logging
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "FILE"}
    add("--reference", required=True, metavar="TABLE", help="the atlas, or a public one's name")
    add("--name", required=True, metavar="TYPE", help="of the new cell type")
    add("--samples", required=True, **files, help="its replicates: a call file each, or one table")
    add("--out", required=True, metavar="FILE", type=Path, help="the new atlas")
    add("--others", **files, help="the atlas's own types, as call files or one table; needed to choose new markers")
    add("--cell-types", metavar="TABLE", help="sample, cell_type and donor (optional), where names do not tell them")
    add("--per-type", type=int, metavar="N", help="new markers wanted; by default the atlas's average for a type")
    add("--min-depth", type=float, metavar="N", help="of a new marker, as in the config")
    add("--exclude", metavar="FILE", help="a BED or VCF file of places for new markers to avoid")
    add("--genome", metavar="FASTA", help="or hg38 or hg19; for call files that need one, such as .pat")
    add("--format", metavar="F", type=str.lower, help="of the call files, if their content cannot decide")
    add("--manifest", metavar="TABLE", help="probes' positions, to join arrays with sequencing")


def run(args: argparse.Namespace) -> None:
    from workflow_lib.api import extend_atlas
    from workflow_lib.project.extending import check_target

    check_target(args.out)
    given = vars(args)
    markers = {name: given[name] for name in ("per_type", "min_depth", "exclude") if given[name] is not None}
    options = {name: given[name] for name in ("others", "cell_types", "genome", "format", "manifest")}
    extend_atlas(args.reference, args.name, args.samples, markers=markers, **options).write(args.out)
    log.info("Wrote %s", args.out)
