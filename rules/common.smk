"""Loads the project. Every other rule file sees `config`, `project` and the helpers here."""

import os
import sys
from dataclasses import asdict

from snakemake.exceptions import WorkflowError

# Scripts inherit this path, so they too find the library when the workflow is imported as a module.
sys.path.insert(0, str(workflow.current_basedir.join("..")))

from workflow_lib.errors import InputError
from workflow_lib.project.code import library_digest, module_digest
from workflow_lib.project.config import CONFIG_FILE
from workflow_lib.project.model import load_project

# A config given with `samples` stands alone, or the demo's settings would survive in it.
if os.path.exists(CONFIG_FILE) and not (workflow.overwrite_configfiles and "samples" in config):

    configfile: CONFIG_FILE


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
