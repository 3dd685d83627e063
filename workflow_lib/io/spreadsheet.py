"""Sheets as people save them, and tables that are safe to open in a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath, atomic
from workflow_lib.io.delimited import FORMULA_START, Table
from workflow_lib.io.names import plain_name
from workflow_lib.io.numbers import NUMBER, NumberParser
from workflow_lib.tables import Floats

WRITE_CELLS = 1 << 21
PATH_COLUMNS = ("file", "file2")  # file systems tell apart names that look alike


def read_table(path: StrPath, *, of_samples: bool = False) -> pd.DataFrame:
    """Every cell as stripped text, "" if empty, indexed by line number. Headings keep their letter case."""
    table = Table(path)
    table.rows_are_samples = of_samples
    if "" in table.header[1:]:
        raise InputError(
            f"{path}, line {table.header_line}: column {table.header.index('', 1) + 1} has values but no heading. "
            "Name the column or remove it."
        )
    refuse_repeats(table, (name.lower() for name in table.header))
    lines: list[int] = []
    columns: dict[str, list[str]] = {name: [] for name in table.header}
    for batch in table.batches():
        lines += batch.lines.tolist()
        for column, (name, cells) in enumerate(columns.items()):
            text = batch.text(column).to_pylist()
            cells += text if name.lower() in PATH_COLUMNS else map(plain_name, text)
    return pd.DataFrame(columns, index=pd.Index(lines, dtype=int), dtype=str)


def refuse_repeats(table: Table, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table.path}, line {table.header_line}: more than one column is named {listing(repeated)}. "
            "Rename or remove the duplicates."
        )


def listing(names: Iterable[object], most: int = 5) -> str:
    """A few names for a message."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def as_numbers(path: StrPath, frame: pd.DataFrame | pd.Series) -> Floats:
    """Columns from `read_table` as numbers, in the same shape, with NaN where a value is missing."""
    names = [str(name) for name in pd.DataFrame(frame).columns]
    cells = pa.array(frame.to_numpy(dtype=object).ravel(), pa.string())
    return NumberParser(path, names).parse(cells, frame.index).reshape(frame.shape)


def write_table(path: StrPath, frame: pd.DataFrame, *, comments: Sequence[str] = (), header_prefix: str = "") -> None:
    """Write tab-separated text, without the index. Numbers keep every digit."""
    header = header_prefix + "\t".join(_as_text(frame.columns.to_series()).to_pylist())
    columns = [_as_arrow(column) for _, column in frame.items()]
    step = max(1, WRITE_CELLS // max(1, len(columns)))
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as out:
        out.writelines(f"# {comment}\n" for comment in comments)
        out.write(header + "\n")
        for first in range(0, len(frame), step):
            cells = [column.slice(first, step).cast(pa.string()) for column in columns]
            rows = pc.binary_join_element_wise(*cells, "\t", null_handling="replace")
            out.write("\n".join(rows.to_pylist()) + "\n")


def read_written_table(path: StrPath) -> pd.DataFrame:
    """What `write_table` wrote, to the last digit. Names stay text even where they look like numbers."""
    text = dict.fromkeys(
        (
            "sample",
            "method",
            "cell_type",
            "subject",
            "day",
            "earlier",
            "other",
            "chrom",
            "probe",
            "reasons",
            "same_library_as",
            "missing_chromosomes",
        ),
        str,
    )
    table = pd.read_csv(path, sep="\t", dtype=text, keep_default_na=False, na_values=[""])
    guard = f"^'(?='*{FORMULA_START})"
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].fillna("").astype(str).str.replace(guard, "", regex=True)
    return table.rename(columns=lambda name: re.sub(guard, "", name))


def _as_arrow(column: pd.Series) -> pa.Array:
    return pa.array(column, from_pandas=True) if column.dtype.kind in "iuf" else _as_text(column)


def _as_text(column: pd.Series) -> pa.Array:
    text = pa.array(np.where(column.isna(), "", column.astype(str).to_numpy(dtype=object)), pa.string())
    guarded = pc.replace_substring_regex(text, rf"^\s*('*{FORMULA_START})", r"'\1")
    text = pc.if_else(pc.match_substring_regex(text, NUMBER), text, guarded)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'["\t\r\n]'), quoted, text)
