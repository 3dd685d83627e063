import json
import random
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.caller.alignments import (
    SEQUENCES,
    UNCORRECTED,
    call,
    converted,
    cpgs,
    library,
    make_genome,
    record,
    summed,
    write,
)
from workflow_lib.caller import duplicates, molecules, source
from workflow_lib.caller.cytosines import LAST_CYCLE
from workflow_lib.caller.fragments import alignment_fragments
from workflow_lib.caller.masks import EndCalls, find_masks
from workflow_lib.caller.methyldackel import mask_options, prepare_extraction
from workflow_lib.demo.reads import BASES, simulate_fragments, write_bam
from workflow_lib.fastq.kits import KITS, Kit

BASES_OF = {"chr1": np.random.default_rng(0).choice(BASES, 40_000)}
STANDARD = KITS["standard"]


@pytest.fixture(scope="module")
def larger(tmp_path_factory, private_cache):
    return make_genome(tmp_path_factory.mktemp("larger"), {"chr1": BASES_OF["chr1"].tobytes().decode()})


@pytest.fixture
def sequence(tmp_path, larger):
    def run(n=4000, level=0.8, read_length=100, paired=True, change=lambda drawn: drawn, **options):
        rng = np.random.default_rng(1)
        drawn = change(simulate_fragments(BASES_OF, [{"chr1": level}], [1], n, rng, **options))
        write_bam(drawn, tmp_path / "a.bam", larger.lengths, rng, read_length=read_length, paired=paired)
        return tmp_path / "a.bam"

    return run


def measured(path, genome, kit=STANDARD, **options):
    """The mean level, the number of calls and the notes."""
    meth, depth = np.sum(list(call(path, genome, kit, notes := {}, **options).values()), axis=0)
    return meth / depth, depth, notes


@pytest.mark.parametrize(("read_length", "paired"), [(50, True), (150, True), (150, False)])
def test_jagged_ends_duplicates_and_unconverted_molecules_leave_the_true_level(sequence, larger, read_length, paired):
    path = sequence(6000, read_length=read_length, paired=paired, jagged=20, duplicates=0.3, unconverted=0.03)
    level, _, notes = measured(path, larger)
    assert level == pytest.approx(0.8, abs=0.012) and measured(path, larger, **UNCORRECTED)[0] < 0.775
    assert notes["duplication_rate"] == pytest.approx(0.3, abs=0.03)
    assert notes["unconverted_rate"] == pytest.approx(0.03, abs=0.008)
    assert notes["masked"][-1]["5p" if paired else "3p"]["source"] == "found"
    assert notes["masked_5p_r1"] == notes.get("masked_3p_r2", 0) == 0
    markers = pd.DataFrame({"chrom": ["chr1"], "start": [5000], "end": [9000]})
    inside = [pair for (_, at), pair in call(path, larger, STANDARD).items() if 5000 <= at < 9000]
    sums = alignment_fragments([path], larger, STANDARD, markers).sums(1)
    assert sums.ravel().tolist() == np.sum(inside, axis=0).tolist()


@pytest.mark.parametrize("kit", ["standard", "taps"])
@pytest.mark.parametrize(("mate", "end", "methylated"), [(1, "5p", False), (0, "5p", True), (0, "3p", False)])
def test_a_step_of_bias_is_masked_where_it_is(tmp_path, genome, kit, mate, end, methylated):
    chemistry = "taps" if kit == "taps" else "bisulfite"
    lines, _ = library(1200, chemistry=chemistry)
    for line in (line for line in lines if line[1] & 64 << mate):
        chrom, start, top = line[2], line[3] - 1, line[-1] == "XG:Z:CT"
        biased = converted(
            chrom, start, start + 60, top, set(cpgs(chrom, start - 1, start + 60) * methylated), chemistry
        )
        line[9] = biased[:12] + line[9][12:] if bool(line[1] & 16) == (end == "3p") else line[9][:48] + biased[48:]
    path = write(tmp_path / "a.bam", lines)
    level, _, notes = measured(path, genome, KITS[kit])
    assert level == pytest.approx(0.7, abs=0.02)
    found = [(m, e, own["cycles"]) for m in (0, 1) for e, own in notes["masked"][m].items() if own["source"] == "found"]
    assert found == [(mate, end, 12)] and notes[f"masked_{end}_r{mate + 1}"] == 12


@pytest.mark.parametrize(("cycles", "level", "methylated"), [(20, 0.3, True), (42, 0.8, False)])
def test_single_reads_lose_their_biased_part_and_not_their_sound_one(tmp_path, genome, cycles, level, methylated):
    lines = [line for line in library(3000, level=level)[0] if line[1] == 99]
    for line in lines:
        chrom, start = line[2], line[3] - 1
        biased = converted(chrom, start, start + cycles, True, set(cpgs(chrom, start, start + 60) * methylated))
        line[1], line[6], line[7], line[9] = 0, "*", 0, biased + line[9][cycles:]
    found, _, notes = measured(write(tmp_path / "a.bam", lines), genome, Kit())
    assert found == pytest.approx(level, abs=0.03) and (notes["masked_5p_r1"], notes["masked_3p_r1"]) == (cycles, 0)


def test_a_mask_does_not_leap_on_weak_evidence():
    # Beyond the 10 biased cycles, the next 40 are low by 3.3 standard errors, which chance gives now and then.
    cycle, rank = np.divmod(np.arange(10_000), 100)
    methylated = rank < np.select([cycle < 10, cycle < 50], [0, 77], 80)
    cycles, numbers = np.full((2, 2, 10_000), LAST_CYCLE, np.uint8), np.arange(10_000)
    cycles[0, 0] = cycle
    calls = EndCalls(numbers, numbers, methylated, np.zeros(10_000, np.uint8), cycles)
    assert find_masks(calls, np.zeros((2, 2), int), np.array([True, False]), False)[0].tolist() == [[10, 0], [0, 0]]


def test_the_order_of_lanes_does_not_decide_which_copy_is_kept(tmp_path, genome):
    reads = {"a": TOP, "b": converted("chr1", 100, 160, True, set(cpgs("chr1", 100, 160)[:1]))}
    paths = [write(tmp_path / f"{name}.bam", [record(name, 0, "chr1", 100, reads[name])]) for name in reads]
    assert call(paths[0], genome) != call(paths[1], genome)
    assert call(paths, genome) == call(paths[::-1], genome)


def test_masks_that_the_user_set_stand(sequence, larger):
    path, kit = sequence(jagged=20), Kit(mask_r1=1, mask_r2=3)
    assert call(path, larger, kit, set_masks=[True, True]) == call(path, larger, kit, mask_biased_ends=False)
    assert measured(path, larger, kit, set_masks=[False, True])[2]["masked"][1]["5p"] == {"cycles": 3, "source": "set"}


def test_cycles_that_see_other_cpgs_are_not_biased(sequence, larger):
    # Reads around short unmethylated markers: their first cycles lie in the methylated flanks.
    at = np.array(cpgs("chr1", sequences={"chr1": BASES_OF["chr1"].tobytes().decode()}))
    centres = [("chr1", start + 30, start + 50) for start in range(400, 39_000, 400)]
    path = sequence(level=np.where(at % 400 < 80, 0.1, 0.9), regions=centres, sd_length=10)
    notes = measured(path, larger, Kit())[2]
    (first, middle) = (np.divide(*notes["mbias"][0][cycle]) for cycle in (5, 85))
    assert first > middle + 0.5
    assert not any(end["cycles"] for mate in notes["masked"] for end in mate.values())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"non_cpg": {"A": 0.25, "T": 0.05, "C": 0.02}},
        {"conversion": 0.93},
        {"paired": False, "regions": [("chr1", 1000, 2500)]},  # so deep that most reads share their start
        {"paired": False, "regions": [("chr1", 1000, 1500)], "level": 0.99},  # and they seldom differ
        {"regions": [("chr1", at, at + 1) for at in (500, 900, 7000)], "sd_length": 0, "level": 1},  # amplicons
    ],
)
def test_a_clean_library_keeps_its_calls(sequence, larger, options):
    path = sequence(**options)
    assert measured(path, larger)[1] > 0.98 * measured(path, larger, **UNCORRECTED)[1]


def test_unconverted_molecules_go_with_both_mates_but_stay_on_a_spike_in(tmp_path):
    sequences = SEQUENCES | {"lambda": SEQUENCES["chr2"]}
    genome, (lines, truth) = make_genome(tmp_path, sequences), library()
    for chrom in ("chr2", "lambda"):
        lines.append(record(chrom, 99, chrom, 100, sequences[chrom][100:160], mate=200))
        lines.append(record(chrom, 147, chrom, 200, converted("chr2", 200, 260, True, set()), mate=100))
    path, notes = write(tmp_path / "a.bam", lines, sequences), {}
    counts = call(path, genome, notes=notes)
    assert {site: pair for site, pair in counts.items() if site[0] != "lambda"} == summed(truth)
    assert notes["removed_unconverted"] == 2 and notes["lambda_methylation"] > 0 and notes["non_cpg_methylation"] > 0
    assert call(path, genome, drop_unconverted=False) != counts


def copied(lines, copies, rng):
    """Each pair that many times, under new names."""
    pairs = [lines[at : at + 2] for at in range(0, len(lines), 2)]
    again = [
        [[f"{line[0]}.{n}", *line[1:]] for line in pair]
        for pair, own in zip(pairs, copies, strict=True)
        for n in range(own)
    ]
    return rng.sample(again, len(again))


@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), lanes=st.integers(1, 3))
def test_each_molecule_counts_once_over_lanes_in_any_contig_order(tmp_path_factory, genome, seed, lanes):
    rng, folder, (lines, truth) = random.Random(seed), tmp_path_factory.mktemp("lanes"), library()
    copies = [rng.choice([1, 1, 2, 9]) for _ in truth]
    pairs, notes = copied(lines, copies, rng), {}
    orders = [dict(rng.sample(list(SEQUENCES.items()), 3)) for _ in range(lanes)]
    paths = [write(folder / f"{n}.bam", [*chain(*pairs[n::lanes])], order) for n, order in enumerate(orders)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "BATCH_BYTES", 4000)
        patch.setattr(molecules, "MAX_MATE_DISTANCE", 100)
        assert call(paths, genome, notes=notes) == summed(truth)
    nuclear = Counter(own for own, (chrom, _) in zip(copies, truth, strict=True) if chrom != "chrM")
    assert notes["copies"] == [nuclear[n] for n in range(1, 10)]
    assert notes["removed_duplicate"] == 2 * (sum(copies) - len(copies))
    assert notes["unflagged_duplication_rate"] == pytest.approx(1 - nuclear.total() / sum(nuclear.elements()))
    sizes = Counter(b[3] + 60 - a[3] for a, b in zip(lines[::2], lines[1::2], strict=True) if a[2] != "chrM")
    assert {size: n for size, n in enumerate(notes["fragment_sizes"]) if n} == sizes


TOP, BOTTOM = (converted("chr1", 100, 160, top, set()) for top in (True, False))


@pytest.mark.parametrize(
    ("one", "other", "molecules_"),
    [
        (record("a", 0, "chr1", 100, TOP), record("b", 0, "chr1", 100, TOP[:50]), 1),
        (record("a", 0, "chr1", 100, TOP), record("b", 0, "chr1", 103, TOP, cigar="3S57M"), 1),
        (record("a", 16, "chr1", 100, BOTTOM), record("b", 16, "chr1", 110, BOTTOM[10:]), 1),
        (record("a", 16, "chr1", 100, BOTTOM), record("b", 16, "chr1", 100, BOTTOM[:50]), 2),
        (record("a", 0, "chr1", 100, TOP, "XG:Z:CT"), record("b", 0, "chr1", 100, BOTTOM, "XG:Z:GA"), 2),
        (record("a", 1024, "chr1", 100, TOP), record("b", 0, "chr1", 100, TOP), 1),
        (record("a", 0, "chr1", 100, TOP, "RX:Z:AAC"), record("b", 0, "chr1", 100, TOP, "RX:Z:AAC"), 1),
        (record("a", 0, "chr1", 100, TOP, "RX:Z:AAC"), record("b", 0, "chr1", 100, TOP, "RX:Z:ACA"), 2),
        *(
            (record(f"a{one}", 0, "chr1", 100, TOP), record(f"b{other}", 0, "chr1", 100, TOP), count)
            for one, other, count in [
                ("_ACGTAC", "_ACGTAC", 1),
                (":ACGT+TTGA", ":ACGA+TTGA", 2),
                ("_1:N:0:ACGTAC", "_1:N:0:ACGTAA", 1),
                (":GGGTAC_1:N:0:ACGTAC", ":GGGTAA_1:N:0:ACGTAC", 2),
            ]
        ),
    ],
)
def test_what_makes_two_reads_one_molecule(tmp_path, genome, one, other, molecules_):
    assert measured(write(tmp_path / "a.bam", [one, other]), genome)[2]["removed_duplicate"] == 2 - molecules_


def test_the_two_strands_of_a_fragment_are_two_molecules_and_rrbs_keeps_copies(tmp_path, genome):
    flags = {"a": (99, 147), "b": (99, 147), "c": (163, 83)}
    lines = [
        record(name, flag, "chr1", 100, BOTTOM if name == "c" else TOP, mate=100)
        for name in flags
        for flag in flags[name]
    ]
    path = write(tmp_path / "a.bam", lines)
    for kit, count in ((STANDARD, 2), (replace(STANDARD, deduplicate=False), 3)):
        assert sum(measured(path, genome, kit)[2]["fragment_sizes"]) == count


def test_copies_are_estimated_from_a_share_of_a_large_library(monkeypatch):
    monkeypatch.setattr(duplicates, "MAX_COUNTED", 20_000)
    rng, copies = np.random.default_rng(0), duplicates.Copies()
    signatures = rng.integers(1 << 60, size=100_000)
    for part in np.array_split(rng.permutation(np.append(signatures, signatures[:30_000])), 20):
        copies.add(part)
    assert copies.histogram() == pytest.approx([70_000, 30_000], rel=0.06)


@pytest.mark.parametrize(("direction", "original"), [("directional", 1), ("pbat", 0), ("non_directional", 0.5)])
def test_unmethylated_taps_reads_count_although_their_strand_is_unknown(tmp_path, genome, direction, original):
    lines, truth = library(tags=("YD:A:f", "YD:A:r"), chemistry="taps", original=original, level=0.2)
    for line in lines:
        if line[9] == SEQUENCES[line[2]][line[3] - 1 : line[3] + 59]:
            line[-1] = "YD:A:u"
    assert sum(line[-1] == "YD:A:u" for line in lines) > 30
    counts = call(write(tmp_path / "a.bam", lines), genome, Kit(inverted=True, direction=direction))
    # Without a direction, a CpG that a read covers by half may go to the wrong strand.
    halves = {(line[2], line[3] + shift) for line in lines for shift in (-2, 58) if line[-1] == "YD:A:u"}
    wrong = {site for site, pair in summed(truth).items() if counts.get(site) != pair}
    assert wrong <= halves if direction == "non_directional" else counts == summed(truth)


@pytest.mark.parametrize(
    ("direction", "paired", "expected"),
    [
        ("directional", True, "--nOT 1,7,0,30 --nOB 7,1,30,0"),
        ("pbat", True, "--nOT 30,0,7,1 --nOB 0,30,1,7"),
        ("pbat", False, "--nOT 7,1,0,0 --nOB 1,7,0,0"),
        ("non_directional", True, "--nOT 2,7,0,30 --nOB 7,2,30,0"),
    ],
)
def test_masks_as_methyldackel_takes_them(direction, paired, expected):
    assert mask_options(Kit(mask_r1=1, mask_r2=2, direction=direction), paired, np.array([[0, 7], [30, 0]])) == expected


def test_a_library_that_the_caller_refuses_is_left_to_methyldackel(sequence, larger, tmp_path, caplog):
    files = [tmp_path / name for name in ("notes", "masks", "names")]
    prepare_extraction(sequence(300, unconverted=1), larger, STANDARD, True, *files)
    assert json.loads(files[0].read_text()) == {} and not files[2].read_text() and "unconverted" in caplog.text
    assert files[1].read_text() == "--nOT 0,0,0,2 --nOB 0,0,2,0\n"
