"""Imports point one way, along the data. Those inside functions count too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[1] / "workflow_lib"
SHARED = ["__init__", "errors", "files", "outputs", "logs", "tables"]
STAGES = [
    "io",
    "genome",
    "calls",
    "fastq",
    "align",
    "caller",
    "qc",
    "atlas",
    "estimators",
    "analysis",
    "stats",
    "report",
]
ORDER = [*SHARED, *STAGES, "project", "demo", "api", "cli"]
MODULES = {".".join(path.relative_to(LIBRARY).with_suffix("").parts): path for path in sorted(LIBRARY.rglob("*.py"))}


def imported_by(module):
    names = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return {name.removeprefix("workflow_lib.") for name in names if name.startswith("workflow_lib.")} & MODULES.keys()


def package_of(module):
    return module.partition(".")[0]


@pytest.mark.parametrize("package", sorted(set(map(package_of, MODULES))))
def test_no_package_imports_a_later_one(package):
    allowed = ORDER[: ORDER.index(package) + 1]
    imports = [(module, other) for module in MODULES if package_of(module) == package for other in imported_by(module)]
    backward = {(module, other) for module, other in imports if package_of(other) not in allowed}
    assert not backward


def test_modules_form_no_cycle():
    order = TopologicalSorter({module: imported_by(module) for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()
