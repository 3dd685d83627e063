import bz2
import errno
import gzip
import lzma
import os

import pysam
import pytest

from workflow_lib.errors import InputError
from workflow_lib.fastq.blocks import LaneReader
from workflow_lib.io.columns import read_head
from workflow_lib.io.delimited import Table
from workflow_lib.io.streams import open_bytes

READS = b"".join(b"@%d\nACGT\n+\nIIII\n" % number for number in range(500))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_content_decides_and_not_the_name(tmp_path, compress):
    (tmp_path / "a.gz").write_bytes(compress(READS))
    with open_bytes(tmp_path / "a.gz") as handle:
        assert handle.read() == READS


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("tail", [b"", bytes(99)])
def test_the_corrupt_mate_is_named(tmp_path, compress, tail):
    (tmp_path / "first").write_bytes(compress(READS)[:-99] + tail)
    (tmp_path / "second").write_bytes(compress(READS))
    with pytest.raises(InputError, match="first is truncated or damaged"):
        list(LaneReader([tmp_path / "first", tmp_path / "second"]))


def test_table_cut_between_bgzip_blocks(tmp_path):
    (tmp_path / "plain").write_text("sample\tgroup\na\tb\n")
    pysam.tabix_compress(str(tmp_path / "plain"), str(tmp_path / "whole"))
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-28])
    with pytest.raises(InputError, match="truncated"):
        Table(tmp_path / "cut")


def test_a_pipe_serves_a_table_but_no_file_that_is_read_twice():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(b"sample\tgroup\na\tb\n"))
    os.close(writing)
    with pytest.raises(InputError, match="no regular file"):
        read_head(f"/dev/fd/{reading}")
    assert Table(f"/dev/fd/{reading}").header == ["sample", "group"]
    os.close(reading)


def test_full_disk_is_not_blamed_on_the_input(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(READS))
    with pytest.raises(OSError, match="No space"), open_bytes(tmp_path / "a"):
        raise OSError(errno.ENOSPC, "No space left on device")
