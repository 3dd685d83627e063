"""Run the workflow in the current directory; any option goes to Snakemake."""

import argparse
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from typing import NoReturn

from workflow_lib.project.home import WORKFLOW


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [snakemake options]"


def run(args: argparse.Namespace) -> NoReturn:
    become_snakemake(args.snakemake_options)


def use_own_programs() -> None:
    """Let programs that were installed with cytosift be found when its environment is not activated."""
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


def become_snakemake(options: Sequence[str]) -> NoReturn:
    use_own_programs()
    sized = "SNAKEMAKE_PROFILE" in os.environ or any(
        re.match(r"-[a-z]*[cje]|--(cores|jobs|profile|executor)", option) for option in options
    )
    command = [sys.executable, "-m", "snakemake", *([] if sized else ["--cores", "all"])]
    sys.stdout.flush()
    os.execv(sys.executable, [*command, "--snakefile", str(WORKFLOW / "Snakefile"), *options])
