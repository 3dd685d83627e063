"""Estimate proportions from a table of counts or levels, or from call files."""

import argparse
import logging
from pathlib import Path
from typing import Any

from workflow_lib.cli.options import add_cell_groups, add_type_choice, cell_groups, refuse_overwriting
from workflow_lib.errors import InputError
from workflow_lib.outputs import own_files, refuse_users_files

log = logging.getLogger(__name__)

OPTIONS: dict[str, dict[str, tuple[Any, str]]] = {
    "celfie": {
        "restarts": (int, "random starts, of which the most likely is kept"),
        "max_iterations": (int, "of each start"),
        "tolerance": (float, "the change in an iteration at which to stop"),
    },
    "emeth": {
        "errors": (str, "normal or laplace"),
        "penalty": (float, "the ridge penalty, chosen by cross-validation if not given"),
        "folds": (int, "of the cross-validation"),
        "weights": (str, "constant, binomial or a table"),
        "tumour_levels": (str, "a table, if they are not to be learned"),
    },
    "statistics": {
        **{
            role: (str, f"the sheet's column, if it is not named {role}")
            for role in ("group", "subject", "time", "event", "concentration")
        },
        "baseline": (str, "the group that the others are compared with"),
        "variables": (lambda text: text.split(","), "further columns to test, with commas between"),
        "covariates": (lambda text: text.split(","), "columns to adjust for, with commas between"),
    },
}
INPUTS = ("reference", "genome", "cell_types", "manifest", "purity", "sheet", "weights", "tumour_levels")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    files: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "FILE"}
    add("--samples", required=True, **files, help="counts, levels or CelFiE's joined layout; or a call file per sample")
    add("--reference", metavar="TABLE", help="the atlas, or a public one's name; none for the joined layout")
    add("--out", required=True, metavar="DIR", type=Path)
    add("--controls", **files, help="healthy samples to compare with; by default the sheet's baseline group")
    add("--genome", metavar="FASTA", help="or hg38 or hg19; for call files that need one, such as .pat")
    add("--format", metavar="F", type=str.lower, help="of the call files, if their content cannot decide")
    add("--evidence", default="auto", choices=("auto", "cpgs"), type=str.lower, help="cpgs leaves fragments unused")
    add("--cell-types", metavar="TABLE", help="sample, cell_type and donor (optional), where columns are replicates")
    add("--manifest", metavar="TABLE", help="probes' positions, to join arrays with sequencing")
    add("--method", action="extend", nargs="+", metavar="M", help="one or more; adaptive by default")
    add(
        "--unknowns",
        default="auto",
        metavar="N",
        type=unknowns,
        help="cell types that the atlas lacks; auto by default",
    )
    add("--purity", metavar="TABLE", help="sample and purity, for emeth")
    add("--seed", default=0, metavar="N", type=whole_number)
    add("--sheet", metavar="TABLE", help="sample, group and other columns, for statistics")
    add("--no-report", action="store_true", help="write only the tables")
    add_type_choice(parser)
    add_cell_groups(parser)
    for section, options in OPTIONS.items():
        group = parser.add_argument_group(section)
        for name, (kind, meaning) in options.items():
            group.add_argument(f"--{name.replace('_', '-')}", type=kind, help=meaning)


def whole_number(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def unknowns(text: str) -> int | str:
    return text if text == "auto" else whole_number(text)


def run(args: argparse.Namespace) -> None:
    from workflow_lib.api import deconvolve
    from workflow_lib.io.sample_tables import read_per_sample
    from workflow_lib.io.spreadsheet import listing
    from workflow_lib.project.origin import write_analysis

    methods = list(dict.fromkeys(name.lower() for text in args.method or ["adaptive"] for name in text.split(",")))
    given = {
        s: {n: getattr(args, n) for n in options if getattr(args, n) is not None} for s, options in OPTIONS.items()
    }
    for section, in_use in ("celfie", "celfie" in methods), ("emeth", "emeth" in methods), ("statistics", args.sheet):
        for name in given[section] if not in_use else ():
            needed = "--sheet" if section == "statistics" else f"--method {section}"
            raise InputError(f"--{name.replace('_', '-')} has no effect without {needed}. Add that, or remove it.")
    named = [*args.samples, *(getattr(args, name) for name in INPUTS), *(args.controls or ())]
    inputs = [path for path in named if path and Path(path).is_file()]
    refuse_overwriting(inputs, own_files(args.out))
    refuse_users_files(args.out, ["proportions.tsv", "qc.tsv", *["report.html"] * (not args.no_report)])
    sheet_has_purity = "emeth" in methods and args.sheet and "purity" in read_per_sample(args.sheet)
    same = ("cell_types", "include_types", "exclude_types", "unknowns", "manifest", "seed", "controls", "sheet")
    results = deconvolve(
        args.samples,
        args.reference,
        methods=methods,
        purity=args.purity or (args.sheet if sheet_has_purity else None),
        cell_groups=cell_groups(args),
        genome=args.genome,
        format=args.format,
        evidence=args.evidence,
        celfie=given["celfie"],
        emeth=given["emeth"],
        statistics=given["statistics"],
        **{name: getattr(args, name) for name in same},
    )
    write_analysis(results, args.out, report=not args.no_report, own_process=True)
    if doubted := results.qc.loc[results.qc["verdict"] == "warn", "sample"].tolist():
        log.warning("Read the proportions of %s with care. qc.tsv says why.", listing(doubted))
    log.info("Wrote %s", args.out / ("proportions.tsv" if args.no_report else "report.html"))
