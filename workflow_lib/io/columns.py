"""Chosen columns of a genome-sized text table, as arrays.

General CSV readers take several times as long as unpacking the file, and none splits on tabs and spaces at once.
"""

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.io.streams import line_chunks, open_bytes

# What to make of a column. A WORD is its first 6 bytes as a number (see `word`); a SPAN says where the field lies.
SKIP, CONTIG, NUMBER, WORD, SPAN = range(5)
MAX_CONTIGS = 1_000_000
MAX_HEADER_BYTES = 1 << 20
SPAN_BASE = 1 << 24
TEXT, GAP, BREAK = range(3)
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
        return np.divmod(self.columns[column].astype(np.int64), SPAN_BASE)


def word(text: str) -> int:
    return int.from_bytes(text.encode().ljust(6, b"\0")[:6])


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def split_fields(line: str, separators: str) -> list[str]:
    return re.findall(f"[^{separators}\r\n]+", line)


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
    if min(text[:4096], default=9) < 9 or b"\0" in text:
        raise InputError(f"{path} is binary or UTF-16, and no known call file. Give UTF-8 text, plain or gzipped.")
    offset = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    for raw in text[offset:].splitlines(keepends=True):
        line = raw.decode(errors="replace")
        fields = split_fields(line, separators := _separators(line))
        if len(fields) > 2 and sum(map(is_number, fields[1:])) > 1 and not fields[0].startswith(("#", "track")):
            return Head(path, text[:offset].decode(errors="replace"), offset, separators, fields)
        offset += len(raw)
    found = f"it starts with {text[:80].decode(errors='replace')!r}" if text.strip() else "it is empty"
    raise InputError(f"{path} has no rows of methylation calls: {found}. Check the step that wrote it.")


def read_chunks(head: Head, kinds: Mapping[int, int], *, ragged: bool = False) -> Iterator[Chunk]:
    """Read the columns that `kinds` names, one of them the CONTIG. Only `ragged` rows may have further columns."""
    from workflow_lib.io.tokens import split

    width = max(kinds) + 1 if ragged else len(head.fields)
    plan = np.array([kinds.get(column, SKIP) for column in range(width)], np.uint8)
    classes = np.full(256, TEXT, np.uint8)
    classes[list(head.separators.encode())] = GAP
    classes[list(b"\r\n")] = BREAK
    names: dict[int, str] = {}
    line, skip = 1, head.offset
    for text in line_chunks(head.path):
        line += text.count(b"\n", 0, skip)
        text, skip = text[skip:], max(skip - len(text), 0)
        unterminated = not text.endswith((b"\n", b"\r"))
        text += b"\n" * unterminated
        room = len(text) // (2 * width) + 1
        values, offsets, hashes = np.empty((width, room)), np.empty(room, np.int32), np.empty(room, np.uint64)
        rows, lines, found = split(np.frombuffer(text, np.uint8), classes, plan, ragged, values, offsets, hashes)
        if found:
            problem = f"has {found} columns, not {width}. The file is cut short or damaged: copy or write it again."
            raise _row_error(head.path, text, line, int(offsets[rows]), problem)
        if rows:
            columns = {column: values[column, :rows] for column in kinds}
            contigs = []
            for first, members in _groups(hashes[:rows]):
                if (key := int(hashes[first])) not in names:
                    at, length = divmod(int(values[list(plan).index(CONTIG), first]), SPAN_BASE)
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
