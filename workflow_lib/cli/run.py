"""Run the workflow in the current directory; any option goes to Snakemake."""

import argparse
import os
import re
import sys
import sysconfig
from collections.abc import Sequence
from typing import NoReturn

from workflow_lib.project.home import PACKAGE, WORKFLOW


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [snakemake options]"


def run(args: argparse.Namespace) -> NoReturn:
    become_snakemake(args.snakemake_options)


def use_own_programs() -> None:
    """Let programs that were installed with cytosift be found when its environment is not activated.

    They come last, or they would hide those of a job's conda environment, its Python among them.
    """
    os.environ["PATH"] = os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def _is_as_installed() -> bool:
    """Whether the workflow came in a wheel, and none of its rules or scripts has been edited since."""
    records = list(PACKAGE.parent.glob("cytosift-*.dist-info/RECORD"))
    files = [*WORKFLOW.glob("rules/*.smk"), *WORKFLOW.glob("scripts/*.*")]
    return len(records) == 1 and max(file.stat().st_mtime for file in files) <= records[0].stat().st_mtime


def become_snakemake(options: Sequence[str]) -> NoReturn:
    use_own_programs()
    sized = "SNAKEMAKE_PROFILE" in os.environ or any(
        re.match(r"-[a-z]*[cje]|--(cores|jobs|profile|executor)", option) for option in options
    )
    command = [sys.executable, "-m", "snakemake", *([] if sized else ["--cores", "all"])]
    if _is_as_installed():
        # Snakemake takes a script that was merely installed again for new code, and would realign every sample.
        command += ["--rerun-triggers", "mtime", "params", "input", "software-env"]
    sys.stdout.flush()
    os.execv(sys.executable, [*command, "--logger", "cytosift", "--snakefile", str(WORKFLOW / "Snakefile"), *options])
