"""The reduced genome, against reads whose true places are known."""

import numpy as np
import pandas as pd
import pysam
import pytest

from tests.libraries import mutated
from workflow_lib.align.coordinates import restore_coordinates
from workflow_lib.align.index import open_minibwa_index
from workflow_lib.align.minibwa import align_fast
from workflow_lib.align.reduced import reduce_genome, unsafe_markers
from workflow_lib.analysis.verdict import LIMITS
from workflow_lib.demo.reads import BASES, simulate_fragments
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.lanes import sieve_lane
from workflow_lib.fastq.parts import SURVIVORS, part_files, sample_metrics
from workflow_lib.fastq.sieve import read_sieve
from workflow_lib.fastq.sieve_design import design_sieve
from workflow_lib.files import sha256
from workflow_lib.genome.fasta import open_genome

# Unique; with a 97% twin; around an old repeat of 400 copies; and inside one of 400 identical copies.
MARKERS = pd.DataFrame(
    {"chrom": "chr1", "start": [5000, 15_000, 25_000, 35_100], "end": [5500, 15_500, 25_500, 35_400]}
)


@pytest.fixture(scope="module")
def sequences():
    rng = np.random.default_rng(3)
    first = rng.choice(BASES, 200_000)

    def copies(unit, rates):
        return np.concatenate([np.append(mutated(unit, rate, rng), rng.choice(BASES, 200)) for rate in rates])

    return {
        "twin": mutated(first[14_000:16_500], 0.03, rng),
        "chr1": first,
        "old": copies(first[25_100:25_400], rng.uniform(0.04, 0.15, 400)),
        "young": copies(first[35_000:35_500], np.zeros(400)),
    }


@pytest.fixture(scope="module")
def genome(save_genome, sequences):
    return save_genome(sequences)


@pytest.fixture
def aligned(genome, lane, tmp_path):
    def run(library):
        folder, files = reduce_genome(genome, MARKERS, 500, 0), lane(library, error_rate=0.01, read_length=150)
        found = sieve_lane(files, Kit(), read_sieve(folder / "sieve.npz"), tmp_path / "sieved", threads=3)
        assert found["sha256"] == list(map(sha256, files))
        index, reads = (
            open_minibwa_index(open_genome(folder / "reduced.fa")),
            part_files(tmp_path / "sieved", SURVIVORS, True),
        )
        part = align_fast(reads, Kit(), "illumina", index, tmp_path / "reduced.bam")
        unsafe = unsafe_markers(folder, genome, MARKERS)
        restored = restore_coordinates(tmp_path / "reduced.bam", tmp_path / "a.bam", genome, MARKERS, unsafe)
        return tmp_path / "a.bam", files, sample_metrics([found], [part], None, [restored])

    return run


def test_a_marker_in_a_young_repeat_is_left_out_and_little_of_the_genome_is_kept(genome, caplog):
    folder = reduce_genome(genome, MARKERS, 500, 0)
    assert unsafe_markers(folder, genome, MARKERS)["start"].tolist() == [35_100]
    assert "chr1:35100-35400" in caplog.text
    kept = pd.Series(open_genome(folder / "reduced.fa").lengths).groupby(lambda name: name.partition("_")[0]).sum()
    # Of chr1 the padded markers alone, and of the young repeat a few copies.
    assert kept["c1"] < 4 * 2000 and kept["c3"] < 20 * 700
    assert (
        reduce_genome(genome, MARKERS[::-1].assign(chrom="1"), 500, 0)
        == folder
        != reduce_genome(genome, MARKERS[:2], 500, 0)
    )


def test_markers_that_are_all_left_out_are_refused_before_any_read_is_sieved(genome):
    markers = pd.concat([MARKERS[3:], MARKERS[:1].assign(chrom="absent")])
    with pytest.raises(InputError, match="every marker is too repetitive"):
        unsafe_markers(reduce_genome(genome, markers, 500, 0), genome, markers)


def test_a_marker_deep_in_a_tandem_repeat_is_named(save_genome):
    rng = np.random.default_rng(1)
    tandem = np.tile(np.frombuffer(b"ACGGT", np.uint8), 400)
    genome = save_genome({"chr1": np.concatenate([rng.choice(BASES, 3000), tandem, rng.choice(BASES, 3000)])})
    markers = pd.DataFrame({"chrom": "chr1", "start": [1000, 3900], "end": [1300, 4100]})
    assert unsafe_markers(reduce_genome(genome, markers, 500, 0), genome, markers)["start"].tolist() == [3900]


def at_markers(bam):
    """The place of each read that a caller would count, by its fragment's row and its mate."""
    with pysam.AlignmentFile(str(bam)) as alignments:
        reads = [
            read for read in alignments if read.mapping_quality >= 10 and read.is_proper_pair and not read.is_qcfail
        ]
    return {
        (int(read.query_name.split(".")[1]), read.is_read2): read.reference_start
        for read in reads
        if read.reference_name == "chr1" and any(read.get_overlap(*span) for span in MARKERS.iloc[:, 1:].to_numpy())
    }


def test_markers_get_the_reads_that_the_whole_genome_gives_them(genome, sequences, aligned, rng, tmp_path):
    donor = {name: mutated(bases, 0.001, rng) for name, bases in sequences.items()}
    donor["old"] = np.delete(donor["old"], rng.integers(len(donor["old"]), size=100))
    regions = [("chr1", 4000, 36_000), ("twin", 0, 2500), ("old", 0, 199_000)]
    library = simulate_fragments(donor, [dict.fromkeys(donor, 0.7)], [1], 25_000, rng, regions=regions)
    bam, files, metrics = aligned(library)
    align_fast(files, Kit(), "illumina", open_minibwa_index(genome), tmp_path / "whole.bam")
    found, whole = at_markers(bam), at_markers(tmp_path / "whole.bam")
    safe = {read: place for read, place in whole.items() if place < 30_000}
    assert found.items() <= safe.items() and len(found) > 0.97 * len(safe) > 300
    with pysam.AlignmentFile(str(bam)) as alignments:
        assert dict(zip(alignments.references, alignments.lengths, strict=True)) == genome.lengths
    assert "mapping_rate" not in metrics and LIMITS["marker_yield"].verdict(metrics["marker_yield"]) == "ok"


def test_mates_get_their_true_places_and_the_yield_ignores_markers_left_out(genome, tmp_path):
    records = {
        "a 73 c1_4000 1101 60 4M = 1101": "a 73 chr1 5101 60 4M = 5101",
        "a 133 c1_4000 1101 0 * = 1101": "a 133 chr1 5101 0 * = 5101",
        "b 97 c1_4000 1 60 4M c1_35000 5": "b 97 chr1 4001 60 4M = 35005",
        "c 97 c1_35000 201 60 4M c2_10 1": "c 609 chr1 35201 60 4M old 11",
        "d 77 * 0 0 * * 0": "d 77 * 0 0 * * 0",
    }
    lines = [f"@SQ SN:{name} LN:2000" for name in ("c1_4000", "c1_35000", "c2_10")]
    lines += [f"{record} 0 ACGT IIII" for record in records]
    (tmp_path / "a.sam").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    metrics = restore_coordinates(tmp_path / "a.sam", tmp_path / "a.bam", genome, MARKERS, MARKERS[3:])
    assert metrics == {"at_markers": 1, "markers_share": 1500 / sum(genome.lengths.values())}
    with pysam.AlignmentFile(str(tmp_path / "a.bam")) as restored:
        assert [" ".join(read.to_string().split()[:8]) for read in restored] == list(records.values())


def test_another_species_is_caught(sequences, aligned, rng):
    other = {name: mutated(bases, 0.3, rng) for name, bases in sequences.items()}
    other["chr1"][5200:5300] = sequences["chr1"][5200:5300]  # conserved
    *_, metrics = aligned(simulate_fragments(other, [dict.fromkeys(other, 0.7)], [1], 30_000, rng))
    assert LIMITS["marker_yield"].verdict(metrics["marker_yield"]) != "ok", metrics


def test_threads_do_not_change_the_decoys(genome):
    one, three = (design_sieve(genome, MARKERS, threads) for threads in (1, 3))
    assert np.array_equal(one.decoys, three.decoys) and np.array_equal(one.sieve.hashes, three.sieve.hashes)
