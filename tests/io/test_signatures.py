import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pytest

from workflow_lib.atlas.marker_tables import read_marker_table
from workflow_lib.calls.cpgs import CpGCounts, write_calls
from workflow_lib.calls.reader import inspect_call_file
from workflow_lib.errors import InputError
from workflow_lib.genome.chain import Chain
from workflow_lib.genome.fasta import open_genome
from workflow_lib.io.sample_tables import read_sheet


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "text")
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.cov"))
    return buffer.getvalue()


FILES = {
    "IDAT": b"IDAT\3\0\0\0\0\0\0\0\x13\0\0\0",
    "BAM": b"BAM\1\0\0\0\0",
    "SAM": b"@HD\tVN:1.6\n",
    "FASTQ": b"@r1\nACGT\n+\nIIII\n",
    "VCF": b"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\n1\t5\t.\tC\tT\t30\n",
    "HDF5": b"\x89HDF\r\n\x1a\n\0\0",
    "RDS": b"X\n\0\0\0\3\0\4\3\1",
    "each read's calls": b"Bismark methylation extractor version v0.24.2\nSRR1.1/1\t+\tchr1\t10469\tZ\n",
    "wiggle": b"track type=wiggle_0\nvariableStep chrom=chr1\n5\t0.5\n",
    "PDF": b"%PDF-1.7\n",
    "web page": b"\n<!DOCTYPE html>\n<title>404, 1, 2</title>",
    "LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "index": b"CSI\1\x0e\0",
    "pickle": pickle.dumps({"a": 1}),
    "ZIP": zipped("a.cov"),
    "Zarr": zipped("num_mc/.zarray"),
    "workbook": zipped("[Content_Types].xml"),
    "tar": tarred(),
    "a Parquet file, not": pd.DataFrame({"a": [1]}).to_parquet(),
}
READERS = [read_marker_table, read_sheet, lambda path: inspect_call_file(path, genome=None), open_genome, Chain]


@pytest.mark.parametrize("kind", FILES)
def test_every_reader_names_a_file_of_another_kind(tmp_path, kind):
    for pack in (bytes,) if "Parquet" in kind else (bytes, gzip.compress):
        (path := tmp_path / "a.txt").write_bytes(pack(FILES[kind]))
        for reader in READERS:
            with pytest.raises(InputError, match=f"a.txt is .*{kind}"):
                reader(path)


def test_one_samples_file_is_no_table(tmp_path):
    (tmp_path / "a.pat").write_text("chr1\t5\tCCCC\t2\n")
    (tmp_path / "a.beta").write_bytes(b"\1\2\0\0")
    (tmp_path / "a.xlsx").write_bytes(FILES["web page"])
    write_calls(tmp_path / "calls", [CpGCounts("chr1", *np.array([[5], [1], [2]]))], {})
    for name, kind in [
        ("a.pat", "fragments"),
        ("a.beta", "beta file"),
        ("calls", "calls from"),
        ("a.xlsx", "web page"),
    ]:
        with pytest.raises(InputError, match=f"{kind}.* not a table"):
            read_marker_table(tmp_path / name)


def test_a_damaged_zstandard_file_is_called_damaged(tmp_path):
    (tmp_path / "a").write_bytes(b"\x28\xb5\x2f\xfd" + b"\xff" * 99)
    for reader in READERS:
        with pytest.raises(InputError, match="damaged"):
            reader(tmp_path / "a")
