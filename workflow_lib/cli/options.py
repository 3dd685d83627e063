"""What several subcommands share."""

import argparse
from collections.abc import Iterable
from itertools import product
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath


def add_cell_groups(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cell-group", action="append", default=[], metavar="NAME=A,B", help="a named sum of cell types; repeatable"
    )


def add_type_choice(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--include-types", action="extend", nargs="+", metavar="TYPE", help="use only these types, and their markers")
    add("--exclude-types", action="extend", nargs="+", metavar="TYPE", help="leave out these types, and their markers")


def cell_groups(args: argparse.Namespace) -> dict[str, list[str]]:
    groups = {}
    for text in args.cell_group:
        name, _, members = (part.strip() for part in text.partition("="))
        if not name or not members or name in groups:
            raise InputError(f"--cell-group '{text}' needs a new name and its types, as in lymphoid=b_cell,t_cell.")
        groups[name] = [member.strip() for member in members.split(",")]
    return groups


def refuse_overwriting(inputs: Iterable[StrPath | None], outputs: Iterable[Path]) -> None:
    for given, output in product(filter(None, inputs), filter(Path.exists, outputs)):
        if Path(given).exists() and output.samefile(given):
            raise InputError(f"{given} is an input, and would be overwritten. Choose another --out.")
