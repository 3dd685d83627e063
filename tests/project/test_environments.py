"""Under conda a script also sees Snakemake's own packages, so a missing one would go unnoticed until it clashed."""

import ast
import re
import sys
from importlib.metadata import packages_distributions

import pytest
import yaml

from tests.workflow.projects import ROOT
from workflow_lib.align.versions import PACKAGES, PROGRAMS
from workflow_lib.project.code import imported_by, module_path, with_imports

DISTRIBUTIONS = packages_distributions()
PINS = set(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements.txt").read_text(), re.M))


def scripts_and_environments():
    for rules in sorted(ROOT.glob("rules/*.smk")):
        for rule in re.split(r"^ *rule ", rules.read_text(), flags=re.M)[1:]:
            (script,) = re.findall(r'"\.\./(scripts/\S+)"', rule)
            environments = re.findall(r'"\.\./(envs/\S+)"', rule)
            assert environments and "log:" in rule, rule
            names = [*PROGRAMS, *PACKAGES]
            yield from sorted({(script, path.format(environment=name)) for path in environments for name in names})


def third_party(path):
    """Without those that are imported only for their types."""
    tree = ast.parse(path.read_text())
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name in [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]:
                if (top := name.partition(".")[0]) not in {*sys.stdlib_module_names, "workflow_lib"}:
                    yield DISTRIBUTIONS[top][0].lower().replace("_", "-")


def pip_pins(environment):
    dependencies = yaml.safe_load((ROOT / environment).read_text())["dependencies"]
    return dict(pin.lower().split("==") for item in dependencies if isinstance(item, dict) for pin in item["pip"])


@pytest.mark.parametrize(("script", "environment"), list(scripts_and_environments()))
def test_the_environment_lists_all_that_its_script_imports(script, environment):
    files = [ROOT / script, *map(module_path, with_imports(*imported_by(ROOT / script)))]
    assert {package for file in files for package in third_party(file)} <= pip_pins(environment).keys()


@pytest.mark.parametrize("environment", sorted(path.name for path in ROOT.glob("envs/*.yaml")))
def test_environments_pin_the_versions_that_are_tested(environment):
    assert pip_pins(f"envs/{environment}").items() <= PINS
