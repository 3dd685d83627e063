"""An atlas from references, outside the workflow and by the same steps."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from workflow_lib.analysis.reference_calls import check_reference_calls
from workflow_lib.analysis.reference_checks import check_references
from workflow_lib.atlas.evidence import with_fragments
from workflow_lib.atlas.selection import MarkerSettings, select_from_table, select_markers
from workflow_lib.atlas.stored import donors_of
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.pat import read_pat
from workflow_lib.files import StrPath
from workflow_lib.genome.fasta import Genome
from workflow_lib.project.arguments import labels_of
from workflow_lib.project.sample_files import store_calls, without_fragments
from workflow_lib.tables import REGION, Atlas, MarkerTable


def atlas_from_table(references: Atlas, settings: MarkerSettings, manifest: pd.DataFrame | None) -> Atlas:
    check_references(references := references.on_cpgs, at_markers=False)
    check_references(atlas := select_from_table(references, settings, manifest)[0])
    return atlas


def atlas_from_files(
    files: Mapping[str, StrPath],
    cell_types: Mapping[str, str] | None,
    donors: Mapping[str, str],
    settings: MarkerSettings,
    genome: Genome | None,
    format: str | None,
) -> Atlas:
    """`files`, `cell_types` and `donors` go by the references' names."""
    names = list(files)
    labels, persons = labels_of(names, cell_types), donors_of(donors, names, names)
    with tempfile.TemporaryDirectory(prefix="cytosift-") as folder:
        calls = [Path(folder, f"{number}.parquet") for number in range(len(names))]
        notes = store_calls(files, calls, genome, format, None)
        check_reference_calls(calls, names, labels)
        regions = select_markers(calls, labels, settings)[REGION].drop_duplicates(ignore_index=True)
        meth, depth = zip(*(sum_calls(stored, regions) for stored in calls), strict=True)
    lacking = without_fragments(list(files.values()))
    fragments = {name: read_pat(path, genome, regions) for name, path in files.items() if path not in lacking}
    table = with_fragments(MarkerTable.from_counts(regions, names, meth, depth), fragments)
    check_references(atlas := Atlas(table, labels, donors=persons))
    return replace(atlas, build=next((own["build"] for own in notes.values() if own.get("build")), None))
