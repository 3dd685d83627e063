"""Simulate a cohort with known truth and run the workflow on it; other options go to Snakemake."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

from workflow_lib.cli.run import become_snakemake
from workflow_lib.project.starter import start_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument("options", metavar="...", nargs=argparse.REMAINDER, help="such as --config protocol=bismark")


def run(args: argparse.Namespace) -> NoReturn:
    from workflow_lib.project.sources import DEMO_DATA

    if not (args.folder / DEMO_DATA).is_dir():
        start_project(args.folder, "config")
    os.chdir(args.folder)
    print(f"The demo's true proportions will be in {args.folder / 'truth.tsv'}, to compare with its results.")
    become_snakemake(args.options)
