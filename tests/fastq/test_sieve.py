import gzip

import numpy as np
import pandas as pd
import pytest

from tests.libraries import mutated
from workflow_lib.demo.reads import BASES, simulate_fragments
from workflow_lib.errors import InputError
from workflow_lib.fastq.blocks import LaneReader
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.lanes import sieve_lane
from workflow_lib.fastq.parts import SURVIVORS, part_file, sample_metrics
from workflow_lib.fastq.sieve import read_sieve, sieve_fragments, write_sieve
from workflow_lib.fastq.sieve_design import design_sieve

PLAIN, TWINNED, IN_REPEAT = ("chr1", 5_000, 5_500), ("chr1", 15_000, 15_500), ("chr1", 25_050, 25_250)


def bed(*regions):
    return pd.DataFrame(regions, columns=["chrom", "start", "end"])


@pytest.fixture(scope="module")
def sequences():
    """Half the genome is copies of the repeat that holds one marker; another marker has a twin and a distant copy."""
    rng = np.random.default_rng(2)
    first = rng.choice(BASES, 100_000)
    return {
        "chr1": first,
        "repeats": np.concatenate([np.append(first[25_000:25_300], rng.choice(BASES, 30)) for _ in range(300)]),
        "twin": mutated(first[14_000:16_500], 0.005, rng),
        "distant": mutated(first[14_000:16_500], 0.15, rng),
    }


@pytest.fixture(scope="module")
def genome(save_genome, sequences):
    return save_genome(sequences)


@pytest.fixture(scope="module")
def sieve(genome, tmp_path_factory):
    path = tmp_path_factory.mktemp("sieve") / "sieve.npz"
    write_sieve(path, design_sieve(genome, bed(TWINNED, IN_REPEAT, ("1", *PLAIN[1:]), PLAIN, ("absent", 1, 2))).sieve)
    return read_sieve(path)


@pytest.fixture
def passing(sieve, lane, tmp_path_factory):
    def run(library, direction="directional", threads=1, **options):
        folder = tmp_path_factory.mktemp("lane") / "sieved"
        sieve_lane(lane(library, direction=direction, **options), Kit(direction=direction), sieve, folder, threads)
        names = gzip.decompress(part_file(folder, SURVIVORS, 0).read_bytes()).split(b"\n")[:-1:4]
        return np.isin(np.arange(len(library)), [int(name.split()[0][6:]) for name in names])

    return run


@pytest.mark.parametrize("direction", ["directional", "pbat", "non_directional"])
@pytest.mark.parametrize(("paired", "length"), [(True, 170), (True, 70), (False, 110)])
def test_marker_reads_pass_despite_errors_variants_and_adapters(sequences, passing, rng, direction, paired, length):
    donor = {"chr1": np.delete(mutated(sequences["chr1"], 0.003, rng), [5_100, 5_300, 5_301])}
    library = simulate_fragments(
        donor, [{"chr1": 0.5}], [1], 2000, rng, regions=[PLAIN, TWINNED], mean_length=length, sd_length=10
    )
    assert passing(library, direction, threads=2, paired=paired, error_rate=0.01).mean() >= (
        0.999 if length == 170 else 0.993
    )


def test_the_sieve_is_blind_to_methylation(sequences, passing, rng):
    passed, state = [], rng.bit_generator.state
    for level in (0, 1):
        # The same fragments and qualities both times.
        levels, rng.bit_generator.state = [dict.fromkeys(sequences, level)], state
        passed.append(passing(simulate_fragments(sequences, levels, [1], 5000, rng, mean_length=120), error_rate=0))
    assert passed[0].any()
    assert (passed[0] == passed[1]).all()


def test_repeats_and_distant_copies_stay_out(fragments, passing):
    assert not passing(fragments(2000, regions=[("chr1", 30_000, 100_000)])).any()
    assert passing(fragments(2000, regions=[("repeats", 0, 99_000)])).mean() < 0.01
    assert passing(fragments(500, regions=[("distant", 0, 2500)])).mean() < 0.05


def test_a_mate_in_the_flank_vouches_for_a_read_in_a_repeat(fragments, passing):
    library = fragments(500, regions=[("chr1", 25_250, 25_400)], mean_length=400, sd_length=5)
    assert passing(library).all()


def sieved_reads(sieve, path, *reads):
    path.write_bytes(b"".join(b"@r\n%b\n+\n%b\n" % (read, b"I" * len(read)) for read in reads))
    return sieve_fragments(sieve, Kit(), "illumina", *LaneReader([path])).tolist()


def test_a_short_insert_passes_in_either_case(sieve, sequences, tmp_path):
    read = sequences["chr1"][5100:5140].tobytes().replace(b"C", b"T") + b"AGATCGGAAGAGC" + b"GA" * 48
    assert sieved_reads(sieve, tmp_path / "a.fq", read, read.lower(), b"", read[:10]) == [True, True, False, False]


def test_a_match_ends_with_the_sieves_text(genome, sequences, tmp_path):
    """The blank beyond its ends reads as T, and a long run of T or N would follow it out of the array."""
    sieve, start = design_sieve(genome, bed(("chr1", 0, 100))).sieve, sequences["chr1"][:30].tobytes()
    end = start[::-1].translate(bytes.maketrans(b"ACGT", b"TGCA"))
    reads = b"N" * 960 + start, end + b"T" * 960, sequences["chr1"][:1000].tobytes()
    assert sieved_reads(sieve, tmp_path / "a.fq", *reads) == [False, False, True]


def test_unusable_markers_are_refused(genome, monkeypatch):
    with pytest.raises(InputError, match="beyond the end"):
        design_sieve(genome, bed(("chr1", 10**7, 10**7 + 2)))
    monkeypatch.setattr("workflow_lib.fastq.sieve_design.MAX_PADDED_BASES", 1000)
    with pytest.raises(InputError, match="scope: genome"):
        design_sieve(genome, bed(PLAIN))


def test_sieved_metrics_weigh_lanes_and_leave_out_duplication():
    metrics = [
        {"reads": 900, "subsample": 100, "passed": 9, "mean_quality": 30},
        {"reads": 100, "subsample": 100, "passed": 1, "mean_quality": 40},
        {"trimmed": 100, "mapped": 100, "non_cpg_methylation": 0.01},
        {"trimmed": 100, "mapped": 0},
    ]
    expected = {"reads": 1000, "mean_quality": 31, "sieve_pass_rate": 0.01, "mapping_rate": 0.9}
    assert sample_metrics(metrics[:2], metrics[2:], 0.5) == pytest.approx(expected | {"non_cpg_methylation": 0.01})
