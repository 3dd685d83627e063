"""Design a targeted panel: the regions of an atlas that best measure your cell types within a budget."""

import argparse
from pathlib import Path
from typing import Any

from workflow_lib.cli.deconvolve import whole_number
from workflow_lib.cli.options import add_cell_groups, add_type_choice, cell_groups, refuse_overwriting

PASSED_ON = "types background padding depth cell_types include_types exclude_types genome manifest seed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    names: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "TYPE"}
    add("--reference", required=True, metavar="TABLE", help="the atlas, or a public one's name")
    add("--budget", required=True, metavar="BASES", help="the most that the panel may cover, such as 100kb")
    add("--out", required=True, metavar="DIR", type=Path)
    add("--types", **names, help="the types or groups that matter most; by default, all")
    add("--background", **names, help="the types or groups that make up most of a sample")
    add("--padding", type=whole_number, metavar="BASES", help="on either side of a marker; 60 by default")
    add("--depth", type=float, metavar="N", help="a sample's planned median depth at the markers; 500 by default")
    add("--cell-types", metavar="TABLE", help="sample, cell_type and donor (optional), where columns are replicates")
    add("--genome", metavar="BUILD", help="hg38, hg19 or a FASTA file, for a public atlas that comes on several builds")
    add("--manifest", metavar="TABLE", help="probes' positions, for an atlas of arrays")
    add("--seed", type=whole_number, metavar="N")
    add_type_choice(parser)
    add_cell_groups(parser)


def run(args: argparse.Namespace) -> None:
    from workflow_lib.api import design_panel
    from workflow_lib.outputs import PANEL
    from workflow_lib.project.panels import earlier_panel

    refuse_overwriting([args.reference, args.cell_types, args.manifest], [args.out / name for name in PANEL])
    earlier_panel(args.out)
    options = {name: value for name in PASSED_ON.split() if (value := vars(args)[name]) is not None}
    panel = design_panel(args.reference, args.budget, cell_groups=cell_groups(args), **options)
    panel.write(args.out)
    for table in panel.types, panel.curve:
        print(table.to_string(index=False, na_rep="", float_format="{:.1%}".format), end="\n\n")
    if (panel.types["tested_on"] != "held-out donors").any():
        print("Simulated donors stand in for a type that has only one. Real donors usually give larger errors.")
    markers = len(panel.atlas.replicates.markers)
    print(f"The panel has {markers:,} markers in {len(panel.regions):,} regions, and covers {panel.bases:,} bases.")
    print(f"Order {args.out / 'panel.bed'}, and use {args.out / 'atlas.tsv'} as the atlas for its samples.")
