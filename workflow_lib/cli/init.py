"""Start a project: a commented config, empty sheets and profiles to edit."""

import argparse
from pathlib import Path

from workflow_lib.project.starter import start_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path)


def run(args: argparse.Namespace) -> None:
    start_project(args.folder, "config/template")
    print(f"Fill in the config and the sheets in {args.folder / 'config'}. Then, in {args.folder}: cytosift run")
