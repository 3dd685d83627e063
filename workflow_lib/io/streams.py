"""The bytes of a file, plain or compressed. A corrupt file is reported as bad input."""

import hashlib
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from isal import isal_zlib
from xopen import xopen

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath
from workflow_lib.logs import Progress

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
PROGRESS_SECONDS = 15
MAX_VERIFIED_BYTES = 1 << 26
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_DECOMPRESSION_ERRORS: Any = (EOFError, OSError, isal_zlib.error, zlib.error, lzma.LZMAError)


def corrupt(path: StrPath, cause: object) -> InputError:
    return InputError(f"{path} is truncated or damaged ({cause}). Copy or download it again.")


@contextmanager
def decompressing(path: StrPath) -> Iterator[None]:
    """Blame `path` for what a decompressor raises in this block."""
    try:
        yield
    except Exception as error:
        # Which module has ZstdError depends on the versions of Python and xopen.
        damaged = isinstance(error, _DECOMPRESSION_ERRORS) or type(error).__name__ == "ZstdError"
        if not damaged or getattr(error, "errno", None):  # the system's own, such as a full disk
            raise
        raise corrupt(path, error) from None


class Checksum(io.RawIOBase):
    """Given to `open_bytes`, it hashes the file as that is read, which saves reading a large one twice."""

    source: io.BufferedReader

    def __init__(self) -> None:
        self.sha256, self.size = hashlib.sha256(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.source.readinto(buffer)
        self.sha256.update(memoryview(buffer)[:count])
        self.size += count
        return count


def require_file(path: StrPath, *, allow_pipe: bool = False) -> None:
    if not (Path(path).is_file() or (allow_pipe and Path(path).is_fifo())):
        raise InputError(f"{path} does not exist or is no regular file. Check the path.")


@contextmanager
def open_bytes(path: StrPath, *, allow_pipe: bool = False, checksum: Checksum | None = None) -> Iterator[BinaryIO]:
    """Open by content, since downloads are often unpacked without being renamed. A pipe can be read only once."""
    require_file(path, allow_pipe=allow_pipe)
    try:
        descriptor = os.open(path, os.O_RDONLY)  # it has no name for xopen to go by
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    with os.fdopen(descriptor, "rb") as raw, decompressing(path):
        magic = raw.peek(16)
        if raw.seekable() and magic[:4] == _BGZF_END[:4] and magic[12:14] == b"BC":
            # Cut between two blocks, a bgzip file is still valid gzip.
            raw.seek(max(Path(path).stat().st_size - len(_BGZF_END), 0))
            if raw.read() != _BGZF_END:
                raise corrupt(path, "bgzip's end-of-file block is missing")
            raw.seek(0)
        if checksum is not None:
            checksum.source = raw
        with xopen(raw if checksum is None else io.BufferedReader(checksum), "rb", threads=0) as handle:
            yield handle


def verify_if_small(path: StrPath) -> None:
    """Only unpacking to the end shows that plain gzip is whole, so do that where it takes under a second."""
    if Path(path).stat().st_size <= MAX_VERIFIED_BYTES:
        with open_bytes(path) as handle:
            while handle.read(CHUNK_BYTES):
                pass


def line_chunks(path: StrPath) -> Iterator[bytes]:
    """The file in pieces that end with a line; only the last can lack its line break."""
    progress = Progress(f"Reading {path}", Path(path).stat().st_size, PROGRESS_SECONDS)
    with open_bytes(path) as handle:
        while chunk := handle.read(CHUNK_BYTES):
            rest = handle.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                raise InputError(f"{path} has a line of over {MAX_LINE_BYTES:,} bytes. Check that it is a text table.")
            yield chunk + rest
            progress.update(os.lseek(handle.fileno(), 0, os.SEEK_CUR))
