"""The files that a new project starts with."""

from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import atomic
from workflow_lib.project.home import WORKFLOW


def start_project(folder: Path, source: str) -> None:
    """Copy a config and its sheets from the workflow's folder `source`, with their manual and the profiles."""
    originals = {f"config/{name}": f"{source}/{name}" for name in ("config.yaml", "samples.tsv", "references.tsv")}
    for name in ("config/README.md", "profiles/workstation/config.yaml", "profiles/slurm/config.yaml"):
        originals[name] = name
    contents = {folder / name: (WORKFLOW / original).read_bytes() for name, original in originals.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists, and would be overwritten. Choose another folder.")
    for path, content in contents.items():
        with atomic(path) as partial:
            partial.write_bytes(content)
