"""Under conda a script also sees Snakemake's own packages, so a missing one would go unnoticed until it clashed."""

import ast
import re
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import packages_distributions

import pytest
import yaml

from tests.workflow.projects import CYTOSIFT, ROOT
from workflow_lib.align.versions import PROGRAMS

DISTRIBUTIONS = packages_distributions()
PINS = set(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements.txt").read_text(), re.M))


RULES = [
    rule
    for path in sorted(ROOT.glob("rules/*.smk"))
    for rule in re.split(r"^ *rule\b(?= \w+:|:)", path.read_text(), flags=re.M)[1:]
    if "script:" in rule or "shell:" in rule
]


def scripts_and_environments():
    found = (re.search(r'"\.\./(envs/\S+)".*"\.\./(scripts/\S+)"', rule, re.S) for rule in RULES)
    return sorted({(pair[2], pair[1]) for pair in found if pair})


def with_imports(*paths):
    """These files, and the library's modules that they import, directly or not."""
    found, waiting = set(), list(paths)
    while waiting:
        if (path := waiting.pop()) not in found and path.is_file():
            found.add(path)
            for node in ast.walk(parsed(path)):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("workflow_lib"):
                    module = ROOT.joinpath(*node.module.split("."))
                    waiting += [module.with_suffix(".py"), *(module / f"{alias.name}.py" for alias in node.names)]
    return found


@cache
def parsed(path):
    """Without what is imported only for its types."""
    tree = ast.parse(path.read_text())
    tree.body = [
        node for node in tree.body if not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test))
    ]
    return tree


def third_party(path):
    for node in ast.walk(parsed(path)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                if (top := name.partition(".")[0]) not in {*sys.stdlib_module_names, "workflow_lib"}:
                    yield DISTRIBUTIONS[top][0].lower().replace("_", "-")


def pip_pins(environment):
    dependencies = yaml.safe_load((ROOT / environment).read_text())["dependencies"]
    return dict(pin.lower().split("==") for item in dependencies if isinstance(item, dict) for pin in item["pip"])


@pytest.mark.parametrize(("script", "environment"), list(scripts_and_environments()))
def test_the_environment_lists_all_that_its_script_imports(script, environment):
    files = with_imports(ROOT / script)
    assert {package for file in files for package in third_party(file)} <= pip_pins(environment).keys()


@pytest.mark.parametrize("environment", sorted(path.name for path in ROOT.glob("envs/*.yaml")))
def test_environments_pin_the_versions_that_are_tested(environment):
    assert pip_pins(f"envs/{environment}").items() <= PINS


@pytest.mark.parametrize("environment", [*PROGRAMS, "multiqc"])
def test_an_outside_tools_environment_holds_nothing_of_ours(environment):
    assert "pip" not in (ROOT / f"envs/{environment}.yaml").read_text()


def test_every_job_has_a_log_an_environment_and_the_run_mark():
    assert [
        rule.split(":")[0] for rule in RULES if not all(word in rule for word in ("log:", "conda:", "RUN_MARK,"))
    ] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("envs/*.yaml")), ids=lambda path: path.name)
def test_no_environment_draws_on_a_users_default_channels(path):
    assert yaml.safe_load(path.read_text())["channels"][-1] == "nodefaults"


@pytest.mark.parametrize("settings", [["protocol=fast"], ["protocol=bismark", "scope=markers"]])
def test_snakemakes_lint_finds_nothing_but_helpers_beside_their_rules(tmp_path, settings):
    shutil.copytree(ROOT / "config", tmp_path / "config")
    done = subprocess.run(
        [CYTOSIFT, "run", "--lint", "--config", *settings], cwd=tmp_path, capture_output=True, text=True
    )
    titles = set(re.findall(r"^ +\* (.*):$", done.stdout + done.stderr, re.M))
    # As a param, the path of tool_job.sh would realign every sample when the installation moves.
    assert titles - {"Shell command directly uses variable TOOL_JOB from outside of the rule"} == {
        "Mixed rules and functions in same snakefile."
    }
