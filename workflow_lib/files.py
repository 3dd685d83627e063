"""Files that are whole or absent, and the cache that projects share."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from workflow_lib.errors import InputError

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


def cached_folder(key: StrPath, build: Callable[[Path], None], *, resume: bool = False) -> Path:
    """Return the cache's folder `key`, which `build` fills once however many runs ask at the same time.

    With `resume`, `build` is given what an earlier attempt left.
    """
    folder = cache_root() / key
    try:
        if not folder.is_dir():
            _fill(folder, build, resume)
        if closed := [path for path in folder.iterdir() if not os.access(path, os.R_OK)]:
            raise PermissionError(errno.EACCES, "", str(closed[0]))
    except PermissionError as error:
        if not str(error.filename).startswith((str(cache_root()), str(folder.parent))):
            raise
        raise InputError(
            f"The cache does not let you use {error.filename}. Ask its owner to share it with your group "
            "(`chmod -R g+rwX`, and `umask 002` from then on), or set `cache` to a folder of your own."
        ) from None
    return folder


def _fill(folder: Path, build: Callable[[Path], None], resume: bool) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.is_dir():
            return
        # A fixed name, so that the next run finds what a killed one left behind.
        partial = Path(f"{folder}.partial")
        if not resume and partial.exists():
            shutil.rmtree(partial)
        partial.mkdir(exist_ok=True)
        try:
            build(partial)
            partial.rename(folder)
        finally:
            if not resume:
                shutil.rmtree(partial, ignore_errors=True)
            with suppress(OSError):
                partial.rmdir()


def sha256(path: StrPath) -> str:
    with Path(path).open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def content_key(path: StrPath) -> str:
    """The file's SHA-256, remembered until the file changes, since a genome takes seconds to read."""
    stat = Path(path).stat()
    identity = f"{Path(path).resolve()} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    note = cache_root() / "checksums" / hashlib.sha256(os.fsencode(identity)).hexdigest()
    with suppress(OSError):
        return note.read_text()
    key = sha256(path)
    # Whoever may only read the cache does without the note.
    with suppress(OSError), atomic(note) as partial:
        partial.write_text(key)
    return key
