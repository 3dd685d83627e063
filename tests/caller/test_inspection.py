import gzip

import pytest

from tests.caller.alignments import SEQUENCES, call, library, make_genome, record, summed, write
from workflow_lib.caller import evidence
from workflow_lib.caller.inspection import inspect_alignments, is_alignment
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import KITS, Kit

BWA = "@PG\tID:bwa\tPN:bwa\tCL:bwa mem genome.fa a.fq b.fq\n"


def refused(path, genome, cause, kit="standard"):
    for action in (inspect_alignments, call):
        with pytest.raises(InputError, match=cause) as error:
            action(path, genome, KITS[kit])
        assert str(path) in str(error.value)


def test_alignments_are_recognised_by_content(tmp_path, genome):
    for name in ("a.bam", "a.cram", "a.sam"):
        path = write(tmp_path / name, library(3)[0], reference_filename=str(genome.fasta))
        assert is_alignment(path.rename(tmp_path / "renamed.txt"))
    for content in (b"", b"@r\nACGT\n+\nIIII\n", gzip.compress(b"chr1\t1\t2\n")):
        (tmp_path / "other.bam").write_bytes(content)
        assert not is_alignment(tmp_path / "other.bam")


@pytest.mark.parametrize("name", ["a.bam", "a.cram"])
@pytest.mark.parametrize("keep", [30, 2000, -28, -38])
def test_truncation(tmp_path, genome, name, keep):
    path = write(tmp_path / name, library()[0], reference_filename=str(genome.fasta))
    path.write_bytes(path.read_bytes()[:keep])
    refused(path, genome, "truncated")


def test_another_builds_lengths(tmp_path, genome):
    refused(write(tmp_path / "a.bam", library()[0], SEQUENCES | {"chr2": "A" * 2001}), genome, "chr2.*another build")


@pytest.mark.parametrize(("name", "cause"), [("a.bam", "another build"), ("a.cram", "genome that it was written with")])
def test_another_sequence_of_the_same_lengths(tmp_path, genome, name, cause):
    path = write(tmp_path / name, library()[0], reference_filename=str(genome.fasta))
    refused(path, make_genome(tmp_path, {name: bases[::-1] for name, bases in SEQUENCES.items()}), cause)


def test_another_mitochondrion_is_only_left_out(tmp_path, genome):
    lines, truth = library()
    path = write(tmp_path / "a.bam", lines, SEQUENCES | {"chrM": "A" * 402})
    assert call(path, genome) == summed(item for item in truth if item[0] != "chrM")


def test_foreign_contig_names(tmp_path, genome):
    sequences = {"NC_1": SEQUENCES["chr1"], "NC_2": SEQUENCES["chr2"], "chrM": SEQUENCES["chrM"]}
    refused(write(tmp_path / "a.bam", library(sequences=sequences)[0], sequences), genome, "contig names .NC_1")


@pytest.mark.parametrize(
    ("chemistry", "header", "kit", "cause"),
    [
        ("bisulfite", BWA, "standard", "bwa, which is not a bisulfite aligner"),
        ("none", BWA, "standard", "unconverted.*not a bisulfite aligner"),
        ("none", "", "standard", "unconverted"),
        ("none", BWA, "taps", "unconverted"),
        ("taps", BWA, "standard", "inverted.*kit: taps"),
        ("bisulfite", "", "taps", "as after bisulfite"),
    ],
)
def test_chemistry_and_aligner(tmp_path, genome, chemistry, header, kit, cause):
    lines, _ = library(tags=None, chemistry=chemistry)
    refused(write(tmp_path / "a.bam", lines, header=header), genome, cause, kit)


def test_the_whole_file_is_judged_and_not_only_its_start(tmp_path, genome, monkeypatch):
    monkeypatch.setattr(evidence, "EVIDENCE_BASES", 3000)
    path = write(tmp_path / "a.bam", library(50)[0] + library(seed=1, chemistry="none")[0], sort=False)
    with pytest.raises(InputError, match="unconverted"):
        call(path, genome)


def test_minibwa_is_a_bisulfite_aligner_only_with_meth(tmp_path, genome):
    lines, truth = library(tags=None)
    header = "@PG\tID:minibwa\tPN:minibwa\tCL:minibwa map --meth genome.fa a.fq\n"
    assert call(write(tmp_path / "a.bam", lines, header=header), genome) == summed(truth)
    refused(write(tmp_path / "b.bam", lines, header=header.replace("--meth", "")), genome, "not a bisulfite aligner")


@pytest.mark.parametrize(("original", "direction"), [(1, "directional"), (0.5, "non_directional"), (0, "pbat")])
def test_direction_against_the_kit(tmp_path, genome, original, direction):
    found = inspect_alignments(write(tmp_path / "a.bam", library(original=original)[0]), genome, KITS["standard"])
    assert found.direction == direction
    assert [f"is {direction}, but the kit" in text for text in found.warnings] == [True] * (original != 1)


def test_bismarks_single_pbat_reads_are_masked_at_their_true_start(tmp_path):
    sequences = {"chr1": "CGTTTTCG"}
    genome, kit = make_genome(tmp_path, sequences), Kit(mask_r1=2, direction="pbat")
    header = "@PG\tID:Bismark\tCL:bismark --pbat reads.fq\n"
    # Complementary to the top strand, so sequenced from the right, although flagged as forward.
    bam = write(tmp_path / "a.bam", [record("r", 0, "chr1", 0, "CGTTTTCG", "XG:Z:CT")], sequences, header)
    assert inspect_alignments(bam, genome, kit).direction == "pbat"
    assert call(bam, genome, kit) == {("chr1", 0): (1, 1)}


def test_files_with_nothing_to_call(tmp_path, genome):
    refused(write(tmp_path / "a.bam", []), genome, "no usable read")
    refused(write(tmp_path / "b.bam", [record("r", 0, "chr1", 0, "ACGT", mapq=0)]), genome, "1 low mapq")
    refused(write(tmp_path / "c.bam", [record("r", 4, "*", -1, "ACGT", cigar="*")], {}), genome, "unaligned")
    refused(tmp_path / "absent.bam", genome, "does not exist")


def test_one_empty_lane_is_harmless(tmp_path, genome):
    lines, truth = library()
    assert call([write(tmp_path / "a.bam", []), write(tmp_path / "b.bam", lines)], genome) == summed(truth)
