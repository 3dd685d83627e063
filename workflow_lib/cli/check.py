"""Check the project in the current directory: everything that can be known before the first job."""

import argparse

from workflow_lib.cli.run import use_own_programs
from workflow_lib.errors import raise_problems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configfile", metavar="FILE", help="in place of config/config.yaml")
    parser.add_argument("--use-conda", action="store_true", help="the programs will come from conda environments")


def run(args: argparse.Namespace) -> None:
    from workflow_lib.project.check import PROGRAMS, check_project, missing_programs
    from workflow_lib.project.config import CONFIG_FILE, read_config
    from workflow_lib.project.loading import load_project
    from workflow_lib.project.needs import describe_needs, memory_problems

    use_own_programs()
    project = load_project(read_config(args.configfile or CONFIG_FILE))
    problems = check_project(project, say=print)
    reads = any(sample.kind == "fastq" for sample in project.samples.values())
    if reads and project.config["protocol"] == "bismark" and not args.use_conda:
        problems += missing_programs(PROGRAMS)
    describe_needs(project, say=print)
    on_a_node = [f"{problem} (A cluster profile does this on a node.)" for problem in memory_problems(project)]
    raise_problems([*problems, *on_a_node])
    print("No problem found.")
