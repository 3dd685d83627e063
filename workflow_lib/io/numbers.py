"""Cells as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.tables import Floats

MISSING = ("", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "null", "NULL", "None", ".")
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"


class NumberParser:
    """Reads some columns of one file, batch after batch, and holds them to one decimal mark."""

    def __init__(self, path: StrPath, columns: Sequence[str]) -> None:
        self._path, self._columns = path, columns
        self._decimal_comma = False

    def parse(self, cells: pa.Array, lines: ArrayLike) -> Floats:
        """`cells` come row after row. Returns shape (n_rows, n_columns), NaN where a value is missing."""

        def refuse(bad: ArrayLike, problem: str) -> None:
            for at in np.flatnonzero(bad)[:1]:
                row, column = divmod(at, len(self._columns))
                raise InputError(
                    f"{self._path}, line {np.asarray(lines)[row]}, column '{self._columns[column]}': "
                    f"'{cells[at].as_py()[:60]}' {problem}"
                )

        def matches(pattern: str) -> np.ndarray:
            return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))

        text = pc.if_else(pc.is_in(cells, pa.array(MISSING, cells.type)), None, cells)
        if not self._decimal_comma and pc.any(pc.match_substring(text, ",")).as_py():
            self._decimal_comma = bool((matches(",") & ~matches(_THOUSANDS)).any())
            if not self._decimal_comma:
                refuse(matches(","), "may have a decimal comma or a thousands separator. Write it without the comma.")
        if self._decimal_comma:
            if matches(r"^[^,]*\d\.\d[^,]*$").any() or matches(r"\d\.\d+,|,\d+\.\d").any():
                refuse(
                    matches(","),
                    "has a comma, while other numbers have a point. Use one decimal mark and no thousands separator.",
                )
            text = pc.replace_substring(text, ",", ".")
        try:
            numbers = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        except pa.ArrowInvalid:
            refuse(
                ~matches(NUMBER) & np.asarray(text.is_valid()),
                "is not a number. Write a plain number, or leave the cell empty if the value is missing.",
            )
            raise
        refuse(np.isinf(numbers), "is not a finite number. Leave the cell empty if the value is missing.")
        return numbers.reshape(len(np.asarray(lines)), len(self._columns))
