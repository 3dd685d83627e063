"""Which road a sample's file takes."""

import re
from typing import Literal

from workflow_lib.atlas.marker_tables import is_marker_table
from workflow_lib.caller.inspection import is_alignment
from workflow_lib.calls.named_columns import names_columns, parse_roles
from workflow_lib.calls.reader import FORMATS
from workflow_lib.errors import InputError, suggest
from workflow_lib.fastq.inspection import is_fastq

Kind = Literal["fastq", "alignment", "calls", "table"]
_DECLARED: dict[str, Kind] = {"fastq": "fastq", "bam": "alignment", "cram": "alignment", "table": "table"}


def file_kind(path: str, declared: str | None = None, *, remote: bool = False) -> Kind:
    """By the declared format, or else by content; a file not yet downloaded has only its name to go by."""
    if declared and names_columns(declared) and parse_roles(declared):
        return "calls"
    if declared:
        kinds = _DECLARED | dict.fromkeys(FORMATS, "calls")
        if declared not in kinds:
            raise InputError(f"'{declared}' is not a format. {suggest(declared, kinds)}")
        return kinds[declared]  # type: ignore[return-value]
    if remote:
        if re.search(r"\.f(ast)?q(\.gz)?$", path):
            return "fastq"
        if path.endswith((".bam", ".cram")):
            return "alignment"
        return "table" if "series_matrix" in path else "calls"
    if is_alignment(path):
        return "alignment"
    if is_fastq(path):
        return "fastq"
    return "table" if is_marker_table(path) else "calls"
