"""The header and cells of a table, however it was saved. Cells stay in Arrow arrays, a batch of rows at a time."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.names import plain_name
from workflow_lib.io.signatures import refuse_other_kind
from workflow_lib.io.streams import open_bytes
from workflow_lib.io.summaries import SUMMARY, is_summary_row

log = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1 << 24
MAX_WORKBOOK_BYTES = 100_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
HEAD_ROWS = 50  # the delimiter and the header are found from this many rows
BATCH_CHARACTERS = 1 << 23
# A row that holds one of these is the header, whatever stands above it.
HEADER_WORDS = {"sample", "chrom", "chr", "chromosome", "probe", "probe_id", "probeid", "id_ref", "targetid", "ilmnid"}
GEO_BEGIN, GEO_END = "!series_matrix_table_begin", "!series_matrix_table_end"
PROFILE = "[Sample Methylation Profile]"
# Spreadsheets run text that starts with one of these as a formula; a leading apostrophe prevents that.
FORMULA_START = r"(?:[=+\-@]|# )"
_SEPARATOR = "\x1f"

Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True, eq=False)
class Batch:
    lines: NDArray[np.int64]  # each row's line in the file
    cells: pa.Array  # stripped text, row after row

    def take(self, columns: Sequence[int]) -> pa.Array:
        """These columns' cells, row after row."""
        row_starts = np.arange(0, len(self.cells), len(self.cells) // len(self.lines))
        return self.cells.take((row_starts[:, None] + np.asarray(columns)).ravel())

    def text(self, column: int) -> pa.Array:
        return pc.replace_substring_regex(self.take([column]), f"^'('*{FORMULA_START})", r"\1")


class Table:
    """A table that is read once, from top to bottom."""

    def __init__(self, path: StrPath, *accepted: str) -> None:
        """`accepted` are the kinds of `signatures.KINDS` that may stand in for a table here."""
        self.path = path
        refuse_other_kind(path, "a table", *accepted, *["office", "archive"] * (Path(path).suffix.lower() in WORKBOOKS))
        self._lines = _workbook_lines(path) if Path(path).suffix.lower() in WORKBOOKS else _text_lines(path)
        self._lines = _profile_section(path, self._lines)
        self.rows_are_samples = False  # a sample may be called Total, but no contig or probe is
        self.preamble: list[str] = []  # the comments and titles above the header
        head = self._read_head()
        self._delimiter = _find_delimiter([line for _, line in head if line.strip()])
        rows = [self._split(line) if not _is_comment(line) else [] for _, line in head]
        at = _find_header(rows)
        self.preamble += [line for _, line in head[:at]]
        self.header_line = head[at][0]
        self._lines = chain(head[at + 1 :], self._lines)
        names = self._split(head[at][1], self._lines)
        body = [row for row in rows[at + 1 :] if any(row)]
        if body and names[-1] and all(_reach(row) == len(names) + 1 for row in body) and _has_decimals(body[0]):
            names.insert(0, "")  # R writes no heading over row names
        self._width = len(names)
        filled = {column for row in body for column, cell in enumerate(row) if cell}
        self._kept = [column for column, name in enumerate(names) if name or column in filled]
        self._spare = sorted(set(range(self._width)) - set(self._kept))
        self.header = [re.sub(f"^'(?='*{FORMULA_START})", "", plain_name(names[column])) for column in self._kept]
        self._header_row, self._first_row = names, body[0] if body else []

    def header_is_data(self) -> None:
        """Read the row that was taken for the header as the first row of data."""
        self._lines = chain([(self.header_line, _join(self._header_row, self._delimiter))], self._lines)

    def batches(self) -> Iterator[Batch]:
        first, rest = self._start
        return chain(first, rest)

    def first_cells(self, column: int) -> pa.Array:
        """A column's cells in the first batch of rows, to tell what it holds."""
        return next((batch.take([column]) for batch in self._start[0]), pa.array([], pa.string()))

    @cached_property
    def _start(self) -> tuple[list[Batch], Iterator[Batch]]:
        batches = self._batches()
        return list(islice(batches, 1)), batches

    def _batches(self) -> Iterator[Batch]:
        numbers, rows, size = [], [], 0
        for number, row in self._rows():
            numbers.append(number)
            rows.append(row)
            size += len(row) + 50  # what a short row costs is mostly its Python object
            if size > BATCH_CHARACTERS:
                yield _batch(numbers, rows)
                numbers, rows, size = [], [], 0
        if rows:
            yield _batch(numbers, rows)

    def _read_head(self) -> list[tuple[int, str]]:
        head: list[tuple[int, str]] = []
        last_comment = 0
        for number, line in self._lines:
            if not head and line.lstrip('" ').startswith(("#", "!", "track ", "browser ")):
                self.preamble.append(line)
                last_comment = number
            elif head or line.strip(' \t;,"'):
                head.append((number, line))
            if len(head) == HEAD_ROWS:
                break
        if self.preamble and not any(_has_header_word(line) for _, line in head):
            uncommented = re.sub(r'^("?)#+ *', r"\1", self.preamble[-1])
            if _has_header_word(uncommented):  # as in VCF, and some BED
                self.preamble.pop()
                head.insert(0, (last_comment, uncommented))
        if not head:
            raise InputError(f"{self.path} is empty: it has no header and no rows. Check that it was saved whole.")
        return head

    def _rows(self) -> Lines:
        """Rows with _SEPARATOR between their cells, for Arrow to split. Only irregular ones are split here.

        Arrow's CSV reader would lose the line numbers, and takes three times as long on thousands of columns.
        """
        delimiter, gaps = self._delimiter, self._width - 1
        regular = not self._spare and delimiter != " "
        blank = f" \t\xa0{delimiter}"
        padding = f'{blank}"'
        # A whole cell in quotes that it does not need, as R and GEO write names.
        quoted_cell = re.compile(f'"(?<![^{delimiter}]")[^"{delimiter}]+"(?![^{delimiter}])')
        for number, line in self._lines:
            if not line.strip(blank) or (line[0] == "#" and (line[1:2] in " #" or delimiter not in line)):
                continue
            if line.startswith(GEO_END):
                return
            if SUMMARY.match(line.lstrip(padding)) and self._is_summary(number, line):
                continue
            if regular and '"' in line and '"' not in quoted_cell.sub("", line):
                line = line.replace('"', "")
            if regular and '"' not in line and line.count(delimiter) == gaps and line.strip(blank):
                yield number, line.replace(delimiter, _SEPARATOR)
            elif any(cells := self._split(line, self._lines)):
                yield number, _SEPARATOR.join(self._fit(number, cells))
        if any(line.startswith(GEO_BEGIN) for line in self.preamble):
            raise InputError(f"{self.path} is truncated: it ends before {GEO_END}. Download it again.")

    def _is_summary(self, number: int, line: str) -> bool:
        key = next((column for column, name in enumerate(self._header_row) if name.lower() in HEADER_WORDS), None)
        if found := is_summary_row(self._split(line), key, self._first_row if self.rows_are_samples else None):
            log.info("%s, line %d: this row sums up the others, and is skipped.", self.path, number)
        return found

    def _split(self, line: str, more: Lines | None = None) -> list[str]:
        """A quoted cell may hold line breaks, and then draws on `more`."""

        def continued() -> Iterator[str]:
            yield line.strip(" ") + "\n"
            if more is not None:
                yield from (text + "\n" for _, text in more)
                raise csv.Error

        try:
            cells = next(csv.reader(continued(), delimiter=self._delimiter, skipinitialspace=True))
        except csv.Error:
            raise InputError(
                f"{self.path}: the row that starts {line[:60]!r} has an unclosed quote or an overlong cell. "
                "Close the quote, or check that the file is whole."
            ) from None
        return [cell.strip() for cell in cells]

    def _fit(self, number: int, cells: list[str]) -> list[str]:
        if len(cells) <= self._kept[-1] or any(cells[self._width :]):
            raise InputError(
                f"{self.path}, line {number}: {len(cells)} cells, but line {self.header_line} has {self._width}. "
                "Give every row a cell for each column, even if it is empty. "
                "A short last row means that the file is truncated."
            )
        if not self._spare:
            return cells[: self._width]
        for column in self._spare:
            if column < len(cells) and cells[column]:
                raise InputError(
                    f"{self.path}, line {number}: '{cells[column]}' stands in column {column + 1}, "
                    "which has no heading. Name the column or remove it."
                )
        return [cells[column] for column in self._kept]


def _batch(numbers: list[int], rows: list[str]) -> Batch:
    cells = pc.split_pattern(pa.array(rows, pa.string()), _SEPARATOR).flatten()
    return Batch(np.array(numbers), pc.utf8_trim_whitespace(cells))


def _text_lines(path: StrPath) -> Lines:
    try:
        with open_bytes(path, allow_pipe=True) as raw, io.TextIOWrapper(raw, encoding="utf-8-sig") as handle:
            for number, line in enumerate(iter(lambda: handle.readline(MAX_LINE_CHARACTERS), ""), 1):
                if "\0" in line or _SEPARATOR in line:
                    raise UnicodeError
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(f"{path}, line {number}: over {MAX_LINE_CHARACTERS:,} characters, the limit.")
                # Text that was copied from a terminal may bring its colours.
                yield number, (re.sub(r"\x1b\[[\d;]*[mK]", "", line) if "\x1b" in line else line).rstrip("\n")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. If it is a table, save it as 'CSV UTF-8' or as .xlsx.") from None


def _profile_section(path: StrPath, lines: Lines) -> Lines:
    """GenomeStudio's final report has several tables, each under a title in brackets. Other files pass whole."""

    def title(line: str) -> str:
        return line.strip(' \t;,"').lower()

    first = list(islice(lines, 1))
    if not first or title(first[0][1]) not in ("[header]", PROFILE.lower()):
        return chain(first, lines)
    if not any(title(line) == PROFILE.lower() for _, line in chain(first, lines)):
        raise InputError(
            f"{path} is an Illumina sample sheet, or a GenomeStudio report without a {PROFILE}. For levels, "
            "export that table; for a sheet, keep only the rows under [Data]."
        )
    return takewhile(lambda numbered: not numbered[1].startswith(("[", '"[')), lines)


def _workbook_lines(path: StrPath) -> Lines:
    """The first visible sheet that holds anything, as tab-separated lines."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if Path(path).stat().st_size > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path} is over {MAX_WORKBOOK_BYTES:,} bytes, the limit for workbooks. Save it as text.")
        with CalamineWorkbook.from_path(path) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            sheets = (book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names)
            rows = next(filter(None, sheets), [])
    except (CalamineError, OSError) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}. Save it again, or as text.") from None
    for number, row in enumerate(rows, 1):
        # A workbook keeps the 1 that was typed as 1.0.
        cells = [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]
        yield number, _join(cells, "\t")


def _join(cells: list[str], delimiter: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _find_delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines alike. Commas lose ties, since they may be decimal marks."""
    bare = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines if not _is_comment(line)]

    def lines_cut_alike(delimiter: str) -> int:
        cuts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        return max(cuts.values(), default=0) + cuts.total()

    best = max("\t;,", key=lines_cut_alike)
    return " " if not lines_cut_alike(best) and all(" " in line for line in bare) else best


def _find_header(rows: list[list[str]]) -> int:
    """Titles are narrower than the table below them."""
    for at, row in enumerate(rows):
        if HEADER_WORDS & {cell.lower() for cell in row} and _reach(row) > 1:
            return at
    filled = [(at, row) for at, row in enumerate(rows) if any(row)]
    if not filled:
        return 0
    typical = median_high([_reach(row) for _, row in filled if _reach(row) > 1] or [1])
    for (at, row), (_, below) in zip(filled, [*filled[1:], (0, [])], strict=True):
        is_interval = len(row) > 2 and row[1].isdecimal() and row[2].isdecimal()
        if _reach(row) >= typical or is_interval or (_reach(row) == typical - 1 and _has_decimals(below)):
            return at
    return 0


def _has_header_word(line: str) -> bool:
    cells = re.split("[\t;,]", line.lower())
    return len(cells) > 1 and any(cell.strip(' "') in HEADER_WORDS for cell in cells)


def _reach(row: list[str]) -> int:
    return next((column for column in range(len(row), 0, -1) if row[column - 1]), 0)


def _has_decimals(row: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in row)


def _is_comment(line: str) -> bool:
    return line.startswith(("# ", "##"))
