"""What the report's Methods need to know of a project, beyond its config."""

from dataclasses import asdict
from typing import Any

from workflow_lib.project.model import Project


def procedure(project: Project) -> dict[str, Any]:
    libraries = [
        {"sample": sample.name, "kind": sample.kind, "build": sample.build, "scope": sample.scope}
        | {"paired": sample.paired, **asdict(sample.kit)}
        for sample in project.cohort
        if sample.kind != "table"
    ]
    markers = project.config["markers"]
    selection = None if not project.references else "bed" if "bed" in markers else markers["method"]
    if selection in ("tim", "blocks") and project.references[0].kind == "table":
        selection = "table"
    return {"libraries": libraries, "reduced_genome": project.reduces_genome, "marker_selection": selection}
