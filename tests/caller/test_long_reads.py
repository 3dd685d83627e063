import random

import pysam
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.caller.alignments import SEQUENCES, call, cpgs, library, make_genome, record, summed, write
from workflow_lib.errors import InputError

SHORT = {"c": "ACGTCGACGTCG"}


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), layout=st.sampled_from(["m", "h;m", "hm"]))
def test_calls_follow_htslibs_reading_of_the_tags(tmp_path_factory, genome, seed, layout):
    rng, lines = random.Random(seed), []
    for number in range(8):
        start, reverse = rng.randint(0, 500), rng.random() < 0.5
        bases = "CCGG" + SEQUENCES["chr1"][start : start + 300] + "CG" + SEQUENCES["chr1"][start + 303 : start + 900]
        skips = [rng.randint(0, 1) for _ in range(bases.count("G" if reverse else "C") // 2)]
        listed = "".join(f",{skip}" for skip in skips)
        mm = "A+a?,1;" + "".join(f"C+{codes}?{listed};" for codes in layout.split(";"))
        ml = [255, *rng.choices([0, 20, 100, 127], k=len(skips) * len(layout.replace(";", "")))]
        if layout == "m":
            ml = [2 * value for value in [100, *ml[1:]]]
        tags = f"MM:Z:{mm}", f"ML:B:C,{','.join(map(str, ml))}"
        lines.append(record(f"r{number}", 16 * reverse, "chr1", start, bases, *tags, cigar="4S300M2I3D597M"))
    path, truth, sites = write(tmp_path_factory.mktemp("long") / "a.bam", lines), [], set(cpgs("chr1"))
    with pysam.AlignmentFile(str(path)) as reads:
        for read in reads:
            where, chance = dict(read.get_aligned_pairs(matches_only=True)), {}
            for (base, _, _), values in read.modified_bases.items():
                for index, value in values * (base == "C"):
                    if (at := where.get(index, -9) - read.is_reverse) in sites:
                        chance[at] = chance.get(at, 0) + value / 256
            truth.append(("chr1", {at: p > 0.5 for at, p in chance.items() if not 1 / 3 < p < 2 / 3}))
    assert call(path, genome) == summed(truth)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["MM:Z:C+m?,1,1;", "ML:B:C,250,3"], {4: 1, 10: 0}),
        (["MM:Z:C+m.,1;", "ML:B:C,250"], {1: 0, 4: 1, 7: 0, 10: 0}),
        (["Mm:Z:C+m,1,0;", "Ml:B:C,250,128"], {1: 0, 4: 1, 10: 0}),
        (["MM:Z:C+m;"], {1: 0, 4: 0, 7: 0, 10: 0}),
        (["MM:Z:C+21839?,0;C+C?,2;", "ML:B:C,255,255"], {7: 1}),
    ],
)
def test_bases_left_out_of_the_tag(tmp_path, tags, expected):
    path = write(tmp_path / "a.bam", [record("r", 0, "c", 0, SHORT["c"], *tags)], SHORT)
    assert call(path, make_genome(tmp_path, SHORT)) == {("c", at): (state, 1) for at, state in expected.items()}


def test_tags_that_do_not_fit_their_read_are_not_guessed_at(tmp_path):
    good, notes = ["MM:Z:C+m?,0;", "ML:B:C,255"], {}
    lines = [
        record("good", 0, "c", 0, SHORT["c"], *good),
        record("clipped", 0, "c", 0, SHORT["c"], *good, cigar="5H12M"),
        record("trimmed", 0, "c", 0, SHORT["c"], *good, "MN:i:20"),
        record("beyond", 0, "c", 0, SHORT["c"], "MM:Z:C+m?,9;", "ML:B:C,255"),
        record("short", 0, "c", 0, SHORT["c"], "MM:Z:C+m?,0,0;", "ML:B:C,255"),
        record("adenine", 0, "c", 0, SHORT["c"], "MM:Z:A+a,0;", "ML:B:C,255"),
        record("bare", 0, "c", 0, SHORT["c"]),
    ]
    counts = call(write(tmp_path / "a.bam", lines, SHORT), make_genome(tmp_path, SHORT), notes=notes)
    assert counts == {("c", 1): (1, 1)}
    assert notes["removed_no_modification_tags"] == 6 and "non_cpg_methylation" not in notes


def test_a_cigar_too_long_for_its_field(tmp_path):
    sequences = {"c": "CGA" * 40_000}
    line = record("r", 0, "c", 0, "CG" * 40_000, "MM:Z:C+m.,39999;", "ML:B:C,255", cigar="2M1D" * 39_999 + "2M")
    counts = call(write(tmp_path / "a.bam", [line], sequences), make_genome(tmp_path, sequences))
    assert counts == {("c", at): (at == 119_997, 1) for at in range(0, 120_000, 3)}


def test_converted_reads_are_called_by_their_bases_even_with_tags(tmp_path, genome):
    lines, truth = library()
    assert call(write(tmp_path / "a.bam", [[*line, "MM:Z:C+m;"] for line in lines]), genome) == summed(truth)


def test_long_reads_that_lost_their_tags_are_refused(tmp_path, genome):
    path = write(tmp_path / "a.bam", [record("r", 0, "chr1", 0, SEQUENCES["chr1"])], header="@PG\tID:minimap2\n")
    with pytest.raises(InputError, match="no MM/ML tags"):
        call(path, genome)
