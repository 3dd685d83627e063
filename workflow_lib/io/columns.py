"""Chosen columns of a genome-sized text table, as arrays. Arrow parses it, a chunk of lines at a time."""

import codecs
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.signatures import is_binary
from workflow_lib.io.streams import line_chunks, open_bytes

MAX_CONTIGS = 1_000_000
MAX_HEADER_BYTES = 1 << 20
_TAB, _NEWLINE = b"\t\n"
_UNSIGNED = re.compile(rb"(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Head:
    """The start of a table."""

    path: StrPath
    header: str  # all that stands above the first row
    offset: int  # of the first row, in bytes
    separators: str
    fields: list[str]  # of the first row
    line: str = ""  # that row
    delimiter: str | None = None  # if set, only this separates fields, and they may be empty

    def by_delimiter(self) -> "Head":
        """For tables whose cells may be empty or hold spaces."""
        delimiter = next((mark for mark in "\t;," if mark in self.line), None)
        exact = replace(self, delimiter=delimiter)
        return replace(exact, fields=exact._split(self.line))

    @property
    def headings(self) -> list[str]:
        """One for each field, in lower case; none if no line above the rows has that many."""
        lines = reversed(self.header.removeprefix("\ufeff").lower().splitlines())
        rows = (self._split(line.lstrip("# ")) for line in lines)
        # R writes no heading over row names, and a row of units has fewer words than the headings.
        fitting = (row for row in rows if any(row) and len(self.fields) - len(row) in (0, 1))
        names = max(fitting, key=lambda row: sum(name[:1].isalpha() for name in row), default=[])
        return [""] * (len(self.fields) - len(names)) + names if names else []

    def _split(self, line: str) -> list[str]:
        if self.delimiter is None or self.delimiter not in line:  # a typed header may have spaces above tabs
            return _fields(line, self.separators)
        return [field.strip(' "\r\n') for field in line.split(self.delimiter)]


@dataclass(frozen=True, eq=False)
class Words:
    """A column of text."""

    distinct: list[bytes]  # in order of appearance
    codes: NDArray  # each row's place in `distinct`

    def map(self, function: Callable[[bytes], Any]) -> NDArray:
        return np.array([function(word) for word in self.distinct]).take(self.codes)

    def groups(self) -> list[tuple[str, slice | NDArray[np.intp]]]:
        """Each word with its rows."""
        names = [word.decode(errors="replace") for word in self.distinct]
        if len(names) == 1:
            return [(names[0], slice(None))]
        if (self.codes[1:] >= self.codes[:-1]).all():
            edges = np.searchsorted(self.codes, np.arange(len(names) + 1)).tolist()
            return list(zip(names, starmap(slice, pairwise(edges)), strict=True))
        rows = np.split(np.argsort(self.codes, kind="stable"), np.cumsum(np.bincount(self.codes))[:-1])
        return list(zip(names, rows, strict=True))


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows."""

    path: StrPath
    text: bytes  # with one tab between fields; lines that are no rows are empty
    first_line: int
    numbers: dict[int, NDArray[np.float64]]  # NaN for what is negative or no number
    words: dict[int, Words]
    contigs: list[tuple[str, slice | NDArray[np.intp]]]  # each with its rows

    def refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            rows = [row for row in enumerate(self.text.split(b"\n"), self.first_line) if row[1]]
            raise _row_error(self.path, *rows[bad.argmax()], problem)


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def _separators(line: str) -> str:
    """What stands between fields. Quotes count as such, which strips those that R writes."""
    if re.match(r"([^\t]+\t){3}[^\t]*\S \S[^\t]*(\t[^\t]+){7}", line):
        return '\t"'  # a bedMethyl whose name has spaces
    if "\t" in line or len(line.split()) > line.count(",") + line.count(";") + 1:
        return '\t" '
    return '\t" ' + (";" if ";" in line else ",")


def read_head(path: StrPath) -> Head:
    with open_bytes(path) as handle:
        text = handle.read(MAX_HEADER_BYTES)
    if is_binary(path) or b"\0" in text:
        raise InputError(f"{path} is binary or UTF-16, and no known call file. Give UTF-8 text, plain or gzipped.")
    offset = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    lines = text[offset:].splitlines(keepends=True)
    for number, raw in enumerate(lines):
        line = raw.decode(errors="replace")
        separators = _separators(line)
        fields = _fields(line, separators)
        if len(fields) > 2 and sum(map(is_number, fields[1:])) > 1 and not _is_comment(fields):
            _refuse_broken_row(path, lines[: number + 2], number, separators)
            return Head(path, text[:offset].decode(errors="replace"), offset, separators, fields, line)
        offset += len(raw)
    found = f"it starts with {text[:80].decode(errors='replace')!r}" if text.strip() else "it is empty"
    raise InputError(f"{path} has no rows of methylation calls: {found}. Check the step that wrote it.")


def _fields(line: str, separators: str) -> list[str]:
    return re.findall(f"[^{separators}\r\n]+", line)


def _is_comment(fields: list[str]) -> bool:
    return fields[0].startswith(("#", "track"))


def _refuse_broken_row(path: StrPath, lines: list[bytes], first: int, separators: str) -> None:
    """The pieces of a row that a line break has cut would pass for titles. `first` is the line that looks whole."""
    split = [_fields(line.decode(errors="replace"), separators) for line in lines]
    row, below = split[first], split[-1]
    position = next(column for column in range(1, len(row)) if is_number(row[column]))
    titles = [at for at in range(first) if split[at] and not _is_comment(split[at])]
    for at, after in pairwise([*titles, first]):
        left, right = split[at], split[after]
        glued = [*left[:-1], left[-1] + right[0], *right[1:]]
        if after == first:
            mended = glued[:1] == below[:1] != row[:1] and len(left) == 1
        else:
            mended = list(map(is_number, row)) in (list(map(is_number, whole)) for whole in (left + right, glued))
        if mended or (left[0] in (row[0], *below[:1]) and any(map(is_number, left[position : position + 1]))):
            raise _row_error(path, at + 1, lines[at], "is only part of a row. Join it with the rest, or complete it.")


def read_chunks(
    head: Head, *, contig: int, numbers: Collection[int], words: Collection[int] = (), ragged: bool = False
) -> Iterator[Chunk]:
    """Read these columns. Only `ragged` rows may go on, after the last of them, in any way."""
    words = [contig, *words]
    types = dict.fromkeys(numbers, pa.float64()) | dict.fromkeys(words, pa.dictionary(pa.int32(), pa.binary()))
    width = max(types) + 1 if ragged else len(head.fields)
    names: set[str] = set()
    for line, text in _tab_separated(head):
        try:
            table = _parse(text, len(head.fields), types)
        except pa.ArrowInvalid:
            text = re.sub(rb"(?m)^track([\t ].*)?$", b"", text)
            table = _parse(b"".join(_checked_rows(head.path, text, line, width, numbers, ragged)) + b"\n", width, types)
        if not table.num_rows:
            continue
        columns = {int(name): table[name].chunk(0) for name in table.column_names}
        texts = {at: Words(columns[at].dictionary.to_pylist(), np.from_dlpack(columns[at].indices)) for at in words}
        contigs = texts[contig].groups()
        names.update(name for name, _ in contigs)
        if len(names) > MAX_CONTIGS:
            raise InputError(f"{head.path} names over {MAX_CONTIGS:,} contigs. Check its first column.")
        yield Chunk(head.path, text, line, {at: _unsigned(columns[at]) for at in numbers}, texts, contigs)


def _tab_separated(head: Head) -> Iterator[tuple[int, bytes]]:
    """The rows in chunks, each with the number of its first line. Arrow takes one delimiter, and only one at a time."""
    line, skip = 1, head.offset
    for text in line_chunks(head.path):
        line += text.count(b"\n", 0, skip)
        text, skip = text[skip:], max(skip - len(text), 0)
        if not text:
            continue
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if head.delimiter:
            text = text.replace(b'"', b"").replace(head.delimiter.encode(), b"\t")
            if b" " in text or text.startswith(b"\t") or b"\n\t" in text:
                text = re.sub(rb"(?m)^[\t ]+$|(?<![^\t\n]) +| +(?![^\t\n])", b"", text)
        else:
            for separator in head.separators.replace("\t", ""):
                text = text.replace(separator.encode(), b"\t")
            text = _single_tabs(text)
        yield line, re.sub(rb"(?m)^#.*", b"", text) if b"#" in text else text
        line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == _NEWLINE))


def _single_tabs(text: bytes) -> bytes:
    """Without tabs that follow another, or that start or end a line."""
    codes = np.frombuffer(text, np.uint8)
    gap = codes <= _NEWLINE
    if not (gap[0] or codes[-1] == _TAB or (gap[:-1] & gap[1:]).any()):
        return text
    spare = (codes == _TAB) & np.append(True, gap[:-1])
    return codes[~spare].tobytes().replace(b"\t\n", b"\n").removesuffix(b"\t")


def _parse(text: bytes, width: int, types: dict[int, pa.DataType]) -> pa.Table:
    named = {str(column): kind for column, kind in types.items()}
    table = csv.read_csv(
        pa.py_buffer(text),
        csv.ReadOptions(column_names=list(map(str, range(width))), block_size=len(text) + 1, use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=named, include_columns=list(named), null_values=["NA", ".", ""]),
    )
    return table.combine_chunks()


def _checked_rows(
    path: StrPath, text: bytes, first_line: int, width: int, numbers: Collection[int], ragged: bool
) -> Iterator[bytes]:
    """For a chunk that Arrow refused: raise at a row of the wrong width, and write NA for what is no number."""
    for line, row in enumerate(text.split(b"\n"), first_line):
        if not row:
            continue
        fields = row.split(b"\t")[: width if ragged else None]
        if len(fields) != width:
            problem = "The file is cut short or damaged: copy or write it again."
            raise _row_error(path, line, row, f"has {len(fields)} columns, not {width}. {problem}")
        for column in numbers:
            if not _UNSIGNED.fullmatch(fields[column]):
                fields[column] = b"NA"
        yield b"\t".join(fields) + b"\n"


def _unsigned(column: pa.Array) -> NDArray[np.float64]:
    # `to_numpy` imports pandas, which takes longer than a small job.
    values: NDArray = column.to_numpy(zero_copy_only=False) if column.null_count else np.from_dlpack(column)
    return values if values.min() >= 0 else np.where(values >= 0, values, np.nan)


def _row_error(path: StrPath, line: int, row: bytes, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {' '.join(row[:160].decode(errors='replace').split())!r} {problem}")
