"""The bytes of a large file, plain or gzipped, with damage reported as bad input."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip, isal_zlib

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
PROGRESS_SECONDS = 15
MAX_VERIFIED_BYTES = 1 << 26
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_DAMAGE: Any = (EOFError, isal_zlib.error, igzip.BadGzipFile)

log = logging.getLogger(__name__)


@contextmanager
def open_bytes(path: StrPath) -> Iterator[BinaryIO]:
    """Open by content, since downloads are often unpacked without being renamed."""
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist or is no regular file. Check the path.")
    with Path(path).open("rb") as raw:
        magic = raw.read(16)
        try:
            if magic[:4] == _BGZF_END[:4] and magic[12:14] == b"BC":
                # Cut between two blocks, a bgzip file is still valid gzip.
                raw.seek(max(Path(path).stat().st_size - len(_BGZF_END), 0))
                if raw.read() != _BGZF_END:
                    raise EOFError("bgzip's end-of-file block is missing")
            raw.seek(0)
            yield igzip.open(raw) if magic[:2] == _BGZF_END[:2] else raw
        except _DAMAGE as error:
            raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None


def verify_if_small(path: StrPath) -> None:
    """Only unpacking to the end shows that plain gzip is whole, so do that where it takes under a second."""
    if Path(path).stat().st_size <= MAX_VERIFIED_BYTES:
        with open_bytes(path) as handle:
            while handle.read(CHUNK_BYTES):
                pass


def line_chunks(path: StrPath) -> Iterator[bytes]:
    """The file in pieces that end with a line; only the last can lack its line break."""
    size, reported = Path(path).stat().st_size, time.monotonic()
    with open_bytes(path) as handle:
        while chunk := handle.read(CHUNK_BYTES):
            rest = handle.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise InputError(f"{path} has a line of over {MAX_LINE_BYTES:,} bytes. Check that it is a text table.")
            yield chunk + rest
            if time.monotonic() - reported > PROGRESS_SECONDS:
                log.info("%s: %.0f%% read", path, 100 * os.lseek(handle.fileno(), 0, os.SEEK_CUR) / size)
                reported = time.monotonic()
