import gzip

import numpy as np
import pysam
import pytest

from tests.calls.callfiles import cpgs_of, random_sequences, write_fasta
from workflow_lib.errors import InputError
from workflow_lib.genome import fasta
from workflow_lib.genome.contigs import ContigNames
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


LAMBDA = "lambda chrL Lambda_NEB phage_lambda J02459.1 NC_001416.1 gi|215104|gb|J02459.1|LAMCG ENA|J02459|J02459.1"
PUC19 = "pUC19 chrPUC19 pUC-19 plasmid_puc19c M77789.2 L09137.2 gi|20141090|gb|L09137.2|SYNPUC19CV"


def test_control_dnas_are_known_under_their_public_names():
    names = ContigNames(["chr1", "chr2L", "phage_lambda", "pUC19c"])
    assert {names.resolve(name) for name in [*LAMBDA.split(), "gi|9626243|ref|NC_001416.1|"]} == {"phage_lambda"}
    assert {names.resolve(name) for name in PUC19.split()} == {"pUC19c"}
    assert {names.resolve(name) for name in ("chr3L", "chrEBV", "pUC18", "phage_T4", "GL000194.1")} == {None}


def test_spike_ins_follow_the_genome_and_no_control_is_there_twice(tmp_path):
    files = {"genome": ">1\nACGT\n>chrL\nCCGG", "own": ">M77789.2\nCGCG\n>T4\nAT", "none": ""}
    files["named"] = ">phage_lambda\nCCGG\n>plasmid_puc19c\nGCGC\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    genome = open_genome(*(tmp_path / name for name in files))
    assert genome.lengths == {"1": 4, "chrL": 4, "M77789.2": 4, "T4": 2}
    assert genome.cpgs("M77789.2").tolist() == [0, 2]
    alone = open_genome(tmp_path / "genome")
    assert list(alone.lengths) == ["1", "chrL"]
    assert open_genome(tmp_path / "genome", tmp_path / "none").key == alone.key
