"""Files that are whole or absent, and the cache that projects share."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path with the same file name, which replaces `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        partial = Path(folder, path.name)
        yield partial
        partial.replace(path)


def cache_root() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("CYTOSIFT_CACHE") or user_cache_path("cytosift")).absolute()


def cached_folder(key: StrPath, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `key`, which `build` fills once however many runs ask at the same time."""
    from filelock import FileLock

    folder = cache_root() / key
    if not folder.is_dir():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.is_dir():
                # A fixed name, so that what a killed run left behind is cleared by the next.
                partial = Path(f"{folder}.partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                try:
                    build(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def sha256(path: StrPath) -> str:
    with Path(path).open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_key(path: StrPath) -> str:
    """The file's SHA-256, remembered until the file changes, since a genome takes seconds to read."""
    stat = Path(path).stat()
    identity = f"{Path(path).resolve()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    note = cache_root() / "checksums" / hashlib.sha256(os.fsencode(identity)).hexdigest()
    if not note.exists():
        with atomic(note) as partial:
            partial.write_text(sha256(path))
    return note.read_text()
