# Loads the project. Every other rule file sees `config`, `project` and the helpers here.

import os
import sys
from dataclasses import asdict
from pathlib import Path

# Scripts inherit this path, so they too find the library when the workflow is imported as a module.
sys.path.insert(0, str(workflow.current_basedir.join("..")))

from workflow_lib.errors import InputError
from workflow_lib.project.code import library_digest, module_digest, script_digest
from workflow_lib.project.config import CONFIG_FILE
from workflow_lib.project.loading import load_project
from workflow_lib.project.starter import DEMO_DATA

# A config given with `samples` stands alone, or the demo's settings would survive in it.
if os.path.exists(CONFIG_FILE) and not (workflow.overwrite_configfiles and "samples" in config):

    configfile: CONFIG_FILE


if config.get("genome") == f"{DEMO_DATA}/genome.fa.gz" and not os.path.exists(DEMO_DATA):
    from workflow_lib.demo.cohort import simulate_demo

    simulate_demo(Path(DEMO_DATA), Path("truth.tsv"))

try:
    project = load_project(config)
except InputError as error:
    sys.exit(f"Error: {error}")
config = project.config


wildcard_constraints:
    unit="[A-Za-z0-9_-]+",
    sample="[^/]+",


def lane_files(sample, lane):
    return sample.lanes[int(lane)].files


def input_mb(paths):
    """The size of the project's own files, which unlike a job's input is known before anything has run."""
    return sum(os.path.getsize(path) for path in paths if os.path.exists(path)) / 1e6


def grown(base, per_input_mb=0):
    """A resource that follows the job's input, and grows each time the job is retried."""
    return lambda wildcards, input, attempt: int(attempt * (base + per_input_mb * input_mb(input)))


def literal(value):
    """A param that holds users' text, in which Snakemake would otherwise take braces for wildcards."""
    return lambda wildcards: value


onstart:
    from snakemake.settings.types import DeploymentMethod
    from workflow_lib.errors import raise_problems
    from workflow_lib.project.check import check_project

    try:
        raise_problems(
            check_project(project, conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method)
        )
    except InputError as error:
        sys.exit(f"Error: {error}")


onerror:
    from workflow_lib.project.check import GO_ON

    print(f"Each failed job's cause is above and in its log. Mend it and run again.\n{GO_ON}", file=sys.stderr)
