# Loads the project. Every other rule file sees `config`, `project` and the helpers here.

import os
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

# Scripts inherit this path, so they too find the library when the workflow is imported as a module.
sys.path.insert(0, str(workflow.current_basedir.join("..")))

from workflow_lib.errors import InputError, raise_problems
from workflow_lib.project.config import CONFIG_FILE, as_typed
from workflow_lib.project.ending import Ending
from workflow_lib.project.loading import load_project
from workflow_lib.project.provenance import VERSIONS, code_digest, program_fingerprints, touch_run_mark
from workflow_lib.project.conda import allow_nodefaults

# A config given with `samples` stands alone, or the demo's settings would survive in it.
if os.path.exists(CONFIG_FILE) and not (workflow.overwrite_configfiles and "samples" in config):

    configfile: CONFIG_FILE


try:
    project = load_project(as_typed(config, workflow.configfiles))
except InputError as error:
    sys.exit(f"Error: {error}")
config = project.config

PROTOCOL = config["protocol"]
FASTQ_SAMPLES = [sample for sample in project.samples.values() if sample.kind == "fastq"]
USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
if USE_CONDA and workflow.is_main_process:
    allow_nodefaults()

# An input of every rule. It is newer than any output but never changes, so Snakemake reruns just the jobs of which
# it has no record: after a failure, or when .snakemake/ is gone. Without it, their old outputs would be trusted.
RUN_MARK = touch_run_mark(workflow.is_main_process)
# Sourced by each command of an outside tool.
TOOL_JOB = str(workflow.current_basedir.join("../scripts/tool_job.sh"))


wildcard_constraints:
    unit="[A-Za-z0-9_-]+",  # a sample's id, which any tool can take
    sample="[^/]+",  # its name in results/
    lane=r"\d+",
    part=r"\d+|markers|subsample",


def sample_of(wildcards):
    return project.samples[wildcards.unit]


def input_mb(paths):
    """The size of those files that exist already."""
    return sum(os.path.getsize(path) for path in paths if os.path.exists(path)) / 1e6


def per_attempt(base, per_input_mb=0):
    """A resource that follows the job's input, and is multiplied each time the job is retried."""
    return lambda wildcards, input, attempt: int(attempt * (base + per_input_mb * input_mb(input)))


def literal(value):
    """A param that holds users' text, in which Snakemake would otherwise take braces for wildcards."""
    return lambda wildcards: value


def rerun_if(condition):
    """An input that reruns its job only if the condition holds: a folder that is newer than any output.

    Never mark a job's output as ancient. While that job is due, Snakemake overlooks all changes to those that use it.
    """
    folder = os.path.dirname(RUN_MARK)
    return lambda wildcards: folder if condition(wildcards) else ancient(folder)


def setting_contents(*settings):
    return lambda wildcards: project.contents_of(*settings)


def unless_given(extra, rivals, words):
    """Our options, unless the user's `extra` has one of their rivals: the newer tools refuse an option twice."""
    given = {word.partition("=")[0].lower() for word in extra}
    return [] if given.intersection(rivals.lower().split()) else words


def tool_contents(tool, *programs):
    """The files that a tool's `extra` options name and, without conda, its programs."""
    return project.extra_contents(tool) + ([] if USE_CONDA else program_fingerprints(programs))


onstart:
    from workflow_lib.project.check import check_project, missing_programs
    from workflow_lib.project.needs import memory_problems
    from workflow_lib.project.results import check_results, clear_results, was_cleared_for

    planned = {job.name for job in workflow.dag.needrun_jobs()}
    try:
        # These take no time, unlike the checks of the files.
        aligns_here = workflow.local_exec and planned & {"bismark_align", "minibwa_align"}
        raise_problems(
            (memory_problems(project) if aligns_here else []) + ([] if USE_CONDA else missing_programs(planned))
        )
        check_results(RESULTS, project.calls_keys)
        # Here too, since a check may fail, or only a sample's own files be asked for.
        if not was_cleared_for(project.key):
            clear_results(RESULTS, project.calls_keys, project.key)
        raise_problems(check_project(project))
    except InputError as error:
        sys.exit(f"Error: {error}")


ENDING = Ending(lambda: project.key)
if workflow.is_main_process and not workflow.output_settings.dryrun:
    logger.addFilter(ENDING)


onsuccess:
    ENDING.succeeded()


onerror:
    ENDING.failed()
