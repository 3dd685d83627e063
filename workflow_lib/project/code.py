"""Digests of the library's code. Snakemake does not look inside imports, so rules carry these as params."""

import hashlib
import re
from functools import cache
from pathlib import Path

from workflow_lib.project.home import PACKAGE, WORKFLOW

# These cannot change a result.
_PLUMBING = {"errors", "files", "logs"}
_IMPORT = re.compile(r"^\s*from workflow_lib\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def module_path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split(".")).with_suffix(".py")


@cache
def imported_by(path: Path) -> frozenset[str]:
    """The library's modules that a file imports directly, named as in `formats.calls`."""
    candidates = set()
    for parent, names in _IMPORT.findall(path.read_text(encoding="utf-8")):
        candidates |= {parent, *(f"{parent}.{name}".lstrip(".") for name in re.findall(r"\w+", names))}
    return frozenset(module for module in candidates if module and module_path(module).is_file())


def with_imports(*modules: str) -> set[str]:
    found, waiting = set(), list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += imported_by(module_path(module))
    return found


@cache
def module_digest(*modules: str) -> str:
    """Changes with these modules' own code alone: for steps that are too costly to repeat on a chance."""
    lines = (line for module in sorted(modules) for line in module_path(module).read_bytes().splitlines())
    code = (line for line in lines if line.strip() and not line.lstrip().startswith(b"#"))
    return hashlib.sha256(b"\n".join(code)).hexdigest()[:12]


@cache
def library_digest(*modules: str) -> str:
    """Changes with these modules' code, and with that of all they import."""
    return module_digest(*sorted(with_imports(*modules) - _PLUMBING))


def script_digest(script: str) -> str:
    """Changes with all the library code that a script of the workflow imports."""
    return library_digest(*sorted(imported_by(WORKFLOW / "scripts" / f"{script}.py")))
