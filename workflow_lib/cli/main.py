"""The entry point. Each subcommand is a module with a docstring, `add_arguments` and `run`."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence

from workflow_lib import __version__
from workflow_lib.cli import check, convert, deconvolve, demo, extend, init, panel, run, validate
from workflow_lib.errors import InputError

COMMANDS = (demo, init, check, run, convert, deconvolve, validate, extend, panel)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Names with accents become file names, whose encoding Python fixes as it starts. Jobs inherit the setting.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="cytosift", description="From bisulfite sequencing to cell-type proportions.")
    parser.add_argument("--version", action="version", version=f"cytosift {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        command.set_defaults(module=module, parser=command)
        module.add_arguments(command)
    args, args_left = parser.parse_known_args(argv)
    if args_left and args.module is not run:
        args.parser.error(f"unrecognized arguments: {' '.join(args_left)}")
    args.snakemake_options = args_left

    logging.basicConfig(format="%(message)s")
    logging.getLogger("workflow_lib").setLevel(logging.INFO)
    if args.module is deconvolve:
        # Collecting during the imports, and again at exit, would take a fifth of a small run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    try:
        return args.module.run(args) or 0
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
