"""Chosen columns of a genome-sized text table, as arrays.

General CSV readers take several times as long as unpacking the file, and none splits on tabs and spaces at once.
"""

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.formats.streams import line_chunks, open_bytes

# What to make of a column. A WORD is its first 6 bytes as a number (see `word`); a SPAN says where the field lies.
SKIP, CONTIG, NUMBER, WORD, SPAN = range(5)
MAX_CONTIGS = 1_000_000
MAX_HEADER_BYTES = 1 << 20
_SPAN_BASE = 1 << 24
_TEXT, _GAP, _BREAK = range(3)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Head:
    """The start of a table."""

    path: StrPath
    header: str  # all that stands above the first row
    offset: int  # of the first row, in bytes
    separators: str
    fields: list[str]  # of the first row


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive rows. A NUMBER that cannot be read is NaN."""

    path: StrPath
    text: bytes
    first_line: int
    offsets: NDArray[np.int32]  # of each row in `text`
    columns: dict[int, NDArray[np.float64]]
    contigs: list[tuple[str, slice | NDArray[np.intp]]]  # each with its rows
    unterminated: bool  # the last row has no line break

    def refuse(self, bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise _row_error(self.path, self.text, self.first_line, int(self.offsets[bad.argmax()]), problem)

    def spans(self, column: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Offsets in `text`, and lengths."""
        return np.divmod(self.columns[column].astype(np.int64), _SPAN_BASE)


def word(text: str) -> int:
    return int.from_bytes(text.encode().ljust(6, b"\0")[:6])


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def read_head(path: StrPath) -> Head:
    with open_bytes(path) as handle:
        text = handle.read(MAX_HEADER_BYTES)
    if min(text[:4096], default=9) < 9 or b"\0" in text:
        raise InputError(f"{path} is binary or UTF-16, and no known call file. Give UTF-8 text, plain or gzipped.")
    offset = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    for raw in text[offset:].splitlines(keepends=True):
        line = raw.decode(errors="replace")
        # Commas also stand inside the fields of tab-separated formats.
        separators = ' \t"' + next((mark for mark in "\t;," if mark in line), "")
        separators = separators.removesuffix(",") if len(line.split()) > line.count(",") + 1 else separators
        fields = re.findall(f"[^{separators}\r\n]+", line)
        if len(fields) > 2 and sum(map(is_number, fields[1:])) > 1 and not fields[0].startswith(("#", "track")):
            return Head(path, text[:offset].decode(errors="replace"), offset, separators, fields)
        offset += len(raw)
    found = f"it starts with {text[:80].decode(errors='replace')!r}" if text.strip() else "it is empty"
    raise InputError(f"{path} has no rows of methylation calls: {found}. Check the step that wrote it.")


def read_chunks(head: Head, kinds: Mapping[int, int], *, ragged: bool = False) -> Iterator[Chunk]:
    """Read the columns that `kinds` names, one of them the CONTIG. Only `ragged` rows may have further columns."""
    width = max(kinds) + 1 if ragged else len(head.fields)
    plan = np.array([kinds.get(column, SKIP) for column in range(width)], np.uint8)
    classes = np.full(256, _TEXT, np.uint8)
    classes[list(head.separators.encode())] = _GAP
    classes[list(b"\r\n")] = _BREAK
    names: dict[int, str] = {}
    line, skip = 1, head.offset
    for text in line_chunks(head.path):
        line += text.count(b"\n", 0, skip)
        text, skip = text[skip:], max(skip - len(text), 0)
        unterminated = not text.endswith((b"\n", b"\r"))
        text += b"\n" * unterminated
        room = len(text) // (2 * width) + 1
        values, offsets, hashes = np.empty((width, room)), np.empty(room, np.int32), np.empty(room, np.uint64)
        rows, lines, found = _split(np.frombuffer(text, np.uint8), classes, plan, ragged, values, offsets, hashes)
        if found:
            problem = f"has {found} columns, not {width}. The file is cut short or damaged: copy or write it again."
            raise _row_error(head.path, text, line, int(offsets[rows]), problem)
        if rows:
            columns = {column: values[column, :rows] for column in kinds}
            contigs = []
            for first, members in _groups(hashes[:rows]):
                if (key := int(hashes[first])) not in names:
                    at, length = divmod(int(values[list(plan).index(CONTIG), first]), _SPAN_BASE)
                    names[key] = text[at : at + length].decode(errors="replace")
                contigs.append((names[key], members))
            if len(names) > MAX_CONTIGS:
                raise InputError(f"{head.path} names over {MAX_CONTIGS:,} contigs. Check its first column.")
            yield Chunk(head.path, text, line, offsets[:rows], columns, contigs, unterminated)
        line += lines


def _groups(keys: NDArray[np.uint64]) -> list[tuple[int, slice | NDArray[np.intp]]]:
    """The first row and all rows of each key, in order of appearance."""
    if (keys == keys[0]).all():
        return [(0, slice(None))]
    order = np.argsort(keys, kind="stable")
    return sorted((int(rows[0]), rows) for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))


def _row_error(path: StrPath, text: bytes, first_line: int, offset: int, problem: str) -> InputError:
    row = " ".join(text[offset : offset + 160].splitlines()[0].decode(errors="replace").split())
    line = first_line + text.count(b"\n", 0, offset)
    return InputError(f"{path}, line {line}: {row!r} {problem}")


@njit(cache=True)
def _split(
    text: NDArray, classes: NDArray, plan: NDArray, ragged: bool, values: NDArray, offsets: NDArray, hashes: NDArray
) -> tuple[int, int, int]:
    """Fill the last three arrays. Returns rows, lines, and the width of a row that does not fit, or 0.

    `text` ends with a line break, which stops every inner loop. Unsigned indices spare a test for negative ones.
    """
    one, size, width = np.uint64(1), np.uint64(len(text)), np.uint64(len(plan))
    at, row, lines = np.uint64(0), np.uint64(0), 0
    while at < size:
        while classes[text[at]] == _GAP:
            at += one
        offsets[row] = at
        column = np.uint64(0)
        if text[at] == 35 or (text[at] == 116 and _is_track(text, at)):  # "#" and "t"
            while classes[text[at]] != _BREAK:
                at += one
        while classes[text[at]] != _BREAK:
            start, kind = at, plan[column] if column < width else SKIP
            if kind == NUMBER:
                whole = np.uint64(0)
                while 48 <= text[at] <= 57:
                    whole = whole * np.uint64(10) + np.uint64(text[at] & 15)
                    at += one
                if classes[text[at]] != _TEXT and at - start < np.uint64(16):
                    values[column, row] = np.int64(whole)
                else:
                    while classes[text[at]] == _TEXT:
                        at += one
                    values[column, row] = _decimal(text, start, at)
            elif kind == SKIP:
                while classes[text[at]] == _TEXT:
                    at += one
            elif kind == WORD:
                packed, shift = np.int64(0), 40
                while classes[text[at]] == _TEXT:
                    packed |= np.int64(text[at]) << shift if shift >= 0 else 0
                    shift -= 8
                    at += one
                values[column, row] = packed
            else:
                digest = np.uint64(14695981039346656037)  # FNV-1a
                while classes[text[at]] == _TEXT:
                    digest = (digest ^ np.uint64(text[at])) * np.uint64(1099511628211)
                    at += one
                values[column, row] = np.int64(start) * _SPAN_BASE + np.int64(at - start)
                if kind == CONTIG:
                    hashes[row] = digest
            column += one
            while classes[text[at]] == _GAP:
                at += one
        if column == width or (ragged and column > width):
            row += one
        elif column:
            return int(row), lines, int(column)
        lines += text[at] == 10
        at += one
    return int(row), lines, 0


@njit(cache=True, inline="always")
def _is_track(text: NDArray, at: np.uint64) -> bool:
    for step, letter in enumerate((116, 114, 97, 99, 107)):
        if text[at + np.uint64(step)] != letter:
            return False
    return text[at + np.uint64(5)] <= 32


@njit(cache=True, inline="always")
def _decimal(text: NDArray, at: np.uint64, end: np.uint64) -> float:
    """An unsigned number such as 12.5 or 1e+05, as R writes round positions; NaN for all else."""
    one, digits, scale, seen, point = np.uint64(1), 0.0, 1.0, False, False
    while at < end:
        if 48 <= text[at] <= 57:
            digits, seen = digits * 10 + (text[at] - 48), True
            scale *= 10 if point else 1
        elif text[at] == 46 and not point:
            point = True
        else:
            break
        at += one
    if at == end or not seen:
        return digits / scale if seen else np.nan
    if text[at] | 32 != 101:
        return np.nan
    at += one
    negative, exponent = text[at] == 45, 0.0
    if negative or text[at] == 43:
        at += one
    if at == end:
        return np.nan
    while at < end:
        if not 48 <= text[at] <= 57:
            return np.nan
        exponent = exponent * 10 + (text[at] - 48)
        at += one
    return digits / scale / 10.0**exponent if negative else digits * 10.0**exponent / scale
