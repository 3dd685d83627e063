"""A cache that several users share."""

import os
import stat
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from workflow_lib.errors import InputError
from workflow_lib.files import atomic, cached_folder
from workflow_lib.genome.fasta import open_genome

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")


@pytest.fixture
def shared(monkeypatch):
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:  # other users cannot enter pytest's own folders
        folder = Path(name)
        folder.chmod(0o755)
        for letter in "CT":
            (folder / f"{letter}.fa").write_text(f">chr1\nA{letter}GCG\n")
        monkeypatch.setenv("CYTOSIFT_CACHE", str(folder / "cache"))
        yield folder
    os.umask(before)


@contextmanager
def second_user():
    """In the same group."""
    os.setresuid(54321, 54321, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize("umask", [0o002, 0o027, 0o077])
def test_all_that_is_written_follows_the_umask(shared, umask):
    os.umask(umask)
    open_genome(shared / "C.fa")
    with atomic(shared / "cache/results/table.tsv") as partial:
        partial.write_text("x")
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (shared / "cache").rglob("*")}
    assert modes == {(True, 0o777 & ~umask), (False, 0o666 & ~umask)}


@needs_root
def test_second_user_reads_a_cache_and_is_told_why_it_cannot_grow(shared):
    open_genome(shared / "C.fa")
    (shared / "copy.fa").write_bytes((shared / "C.fa").read_bytes())
    with second_user():
        assert open_genome(shared / "copy.fa").cpgs("chr1").tolist() == [1, 3]
        with pytest.raises(InputError, match="umask 002"):
            open_genome(shared / "T.fa")


@needs_root
def test_second_user_adds_to_a_group_writable_cache_and_finishes_what_the_first_began(shared):
    def begin(folder):
        (folder / "file").write_text("first")
        raise KeyboardInterrupt

    def finish(folder):
        with (folder / "file").open("a") as file:
            file.write(", second")

    os.umask(0o007)
    open_genome(shared / "C.fa")
    with pytest.raises(KeyboardInterrupt):
        cached_folder("downloads/a", begin, resume=True)
    with second_user():
        assert open_genome(shared / "T.fa").cpgs("chr1").tolist() == [3]
        assert (cached_folder("downloads/a", finish, resume=True) / "file").read_text() == "first, second"


@needs_root
def test_file_that_another_user_keeps_private_is_named(shared):
    open_genome(shared / "C.fa").fasta.chmod(0o600)
    with second_user(), pytest.raises(InputError, match=r"does not let you use .*genome\.fa"):
        open_genome(shared / "C.fa")
