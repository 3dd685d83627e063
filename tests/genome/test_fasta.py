import gzip

import numpy as np
import pysam
import pytest

from tests.calls.callfiles import cpgs_of, random_sequences, write_fasta
from workflow_lib.errors import InputError
from workflow_lib.genome import fasta
from workflow_lib.genome.fasta import open_genome


@pytest.mark.parametrize(("width", "end", "start"), [(7, "\n", ""), (60, "\r\n", "\ufeff"), (10_000, "\n", "\n")])
def test_any_line_length_case_and_line_end(tmp_path, monkeypatch, width, end, start):
    sequences = random_sequences(1)
    monkeypatch.setattr(fasta, "_READ_BYTES", 100)
    text = start
    for name, bases in sequences.items():
        text += f">{name} a description{end}" + "".join(
            bases[at : at + width].lower() + end for at in range(0, len(bases), width)
        )
    (tmp_path / "genome").write_bytes(gzip.compress(text.encode()))
    genome = open_genome(tmp_path / "genome")
    for name, bases in sequences.items():
        assert genome.cpgs(name).tolist() == cpgs_of(bases)
        assert genome.sequence(name, 55, 130).tobytes().decode() == bases[55:130]
        assert genome.bases(name, np.array([0, 60, 1999])).tobytes().decode() == bases[0] + bases[60] + bases[1999]
        assert pysam.FastaFile(str(genome.fasta)).fetch(name) == bases


def test_either_naming(tmp_path):
    genome = open_genome(write_fasta(tmp_path / "genome.fa", {"1": "ACGT", "MT": "ACGT"}))
    assert [genome.resolve(name) for name in ("chr1", "Chr1", "chrM", "chr2")] == ["1", "1", "MT", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no FASTA"),
        (b"ACGT\n>a\nAC\n", "no FASTA"),
        (b">a\nAC\n>a\nGT\n", "repeated"),
        (b">a\n>b\nGT\n", "empty"),
        (gzip.compress(b">a\n" + b"ACGT" * 999)[:-9], "truncated"),
    ],
)
def test_bad_fasta(tmp_path, content, cause):
    (tmp_path / "genome").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_genome(tmp_path / "genome")
