"""Small tables with a row per sample: sheets, purities and cell-type labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.numbers import MISSING
from workflow_lib.io.spreadsheet import as_numbers, read_table
from workflow_lib.tables import Floats


def column_key(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def read_sheet(path: StrPath) -> pd.DataFrame:
    """Cells as typed, under headers in lower case with `_` for spaces; the index is the line number."""
    return read_table(path, of_samples=True).rename(columns=column_key)


def read_per_sample(path: StrPath, *columns: str) -> pd.DataFrame:
    """A row per sample. A table of just two columns needs no particular headers."""
    table = read_sheet(path)
    if table.shape[1] == 2 and "sample" not in table:
        table = table.rename(columns={table.columns[int(table.columns[0] in columns)]: "sample"})
    if table.shape[1] == 2 and len(columns) == 1 and "donor" not in table:
        table = table.rename(columns=lambda header: header if header == "sample" else columns[0])
    for column in ("sample", *columns):
        if column not in table:
            raise InputError(f"{path} has no '{column}' column, only {', '.join(table.columns)}. Add or rename one.")
    # A workflow's sheet has a row per lane.
    table = table.drop(columns=["file", "file2", "lane"], errors="ignore").drop_duplicates()
    for line, name in table["sample"][table["sample"].duplicated()].items():
        raise InputError(f"{path}, line {line}: sample '{name}' stands twice, with different values. Keep one row.")
    return table


def read_cell_types(path: StrPath) -> tuple[dict[str, str], dict[str, str]]:
    """Each replicate's cell type, and its donor where the table has that column."""
    table = read_per_sample(path, "cell_type").set_index("sample")
    return dict(table["cell_type"]), donor_names(table.get("donor", {}))


def donor_names(cells: Mapping[Any, Any] | pd.Series) -> dict[str, str]:
    """A missing donor becomes empty, so that all who are `NA` are not taken for one person."""
    return {str(name): "" if str(donor) in MISSING else str(donor) for name, donor in cells.items()}


def purities(path: StrPath, sheet: pd.DataFrame, names: Sequence[str]) -> Floats:
    """The sheet's `purity` for each name."""
    values = as_numbers(path, sheet[["purity"]]).ravel()
    by_name = dict(zip(sheet["sample"], zip(sheet.index, values, strict=True), strict=True))
    for name in names:
        if name not in by_name:
            raise InputError(f"{path} has no row for sample '{name}'. Give every sample a purity; 0 means no tumour.")
        line, value = by_name[name]
        if not 0 <= value < 1:
            raise InputError(
                f"{path}, line {line}: sample '{name}' has purity '{sheet['purity'][line]}'. "
                "Every sample needs a fraction from 0 to below 1, not a percentage; 0 means no tumour."
            )
    return np.array([by_name[name][1] for name in names])
