import numpy as np
import pandas as pd
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.library_checks import SOUND_SIZES, SPOILED_SIZES, World, copies, flags, sizes, trial, window_trial
from workflow_lib.api import deconvolve
from workflow_lib.caller.counts import call_alignments
from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.calls.reader import read_call_file
from workflow_lib.fastq.cycles import count_cycles, read_quality
from workflow_lib.fastq.kits import Kit
from workflow_lib.genome.fasta import open_genome
from workflow_lib.qc.chromosomes import missing_at_markers
from workflow_lib.qc.molecules import gain_from_duplication, gain_if_doubled
from workflow_lib.qc.review import library_warnings, review_libraries
from workflow_lib.qc.sex import sex_at_windows, stated_sexes
from workflow_lib.qc.summary import summarised
from workflow_lib.qc.tables import library_tables


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"), np.random.default_rng(0))


@pytest.fixture
def world(built):
    built.rng = np.random.default_rng(1)
    return built


def notes_of(blocks):
    notes = {}
    assert list(summarised(blocks, None, [], notes)) == blocks
    return notes


@pytest.mark.parametrize(("depth", "with_genome"), [(2, True), (20, True), (20, False)])
def test_each_fault_raises_its_own_flag_and_no_other(world, depth, with_genome):
    for fault, case, raised in trial(world, depth, "genome", with_genome):
        assert raised == {fault} - {None}, case


def test_a_panel_is_neither_one_library_nor_short_of_a_chromosome(world):
    for fault, case, raised in trial(world, 50, "panel", True):
        assert raised <= {fault} and (fault != "same library" or raised), case


def test_a_woman_who_lost_an_x_is_not_called_a_man_nor_a_man_without_y_a_woman(world):
    man = world.molecules(10, male=1)
    notes = world.notes(man[man.chrom != 5])
    assert notes["chrx_coverage"] == pytest.approx(0.5, abs=0.05)
    assert not {"inferred_sex", "missing_chromosomes"} & notes.keys()


def test_counts_without_sampling_noise_are_not_one_library():
    rng, pos = np.random.default_rng(0), 300 * np.arange(2000)
    level = rng.random(len(pos))
    for depths in (np.full((2, len(pos)), 30), rng.poisson(30, (2, len(pos)))):
        blocks = [CpGCounts("chr1", pos, np.rint(level * depth).astype(int), depth) for depth in depths]
        assert flags({"a": notes_of(blocks[:1]), "b": notes_of(blocks[1:])}) == {"a": set(), "b": set()}


@given(st.integers(1, 19_999))
def test_the_sketch_depends_neither_on_blocks_nor_on_the_spelling_of_contigs(cut):
    rng = np.random.default_rng(0)
    depth = 1 + rng.poisson(3, 60_000)
    whole = CpGCounts("chr1", 7 * np.arange(len(depth)), rng.binomial(depth, 0.7), depth)
    renamed = CpGCounts("1", whole.pos, whole.meth, whole.depth)
    control = CpGCounts("lambda", np.array([5]), np.array([0]), np.array([10**6]))
    notes = notes_of([renamed[: 3 * cut], renamed[3 * cut :], control])
    assert notes["sketch"] == notes_of([whole])["sketch"]
    assert notes["cpg_methylation"] == whole.meth.sum() / depth.sum()


def test_at_the_markers_a_chromosome_is_missed_only_if_the_others_are_well_covered():
    chroms, rng = np.repeat(["chr1", "chr2", "chr3", "chrY"], [100, 20, 2, 20]), np.random.default_rng(0)
    assert missing_at_markers(chroms, 30 * (chroms == "chr1")) == {"missing_chromosomes": "chr2"}
    assert missing_at_markers(chroms, (chroms == "chr1") * (rng.random(len(chroms)) < 0.5)) == {}


@pytest.mark.parametrize("case", [*SOUND_SIZES, *SPOILED_SIZES])
def test_long_fragments_are_flagged_only_beside_plasmas_peak(case):
    notes = {"fragment_sizes": sizes((SOUND_SIZES | SPOILED_SIZES)[case], 5000, np.random.default_rng(0))}
    assert flags({"a": notes})["a"] == ({"white cells"} if case in SPOILED_SIZES else set())


def test_amplicons_of_two_sizes_are_not_plasma():
    assert flags({"a": {"fragment_sizes": np.bincount([160] * 600 + [300] * 400).tolist()}}) == {"a": set()}


@pytest.mark.parametrize("reads_each", [0.1, 1, 3, 10])
def test_the_gain_is_what_more_sequencing_then_gives(reads_each):
    seen, gain = copies(reads_each, 200_000, np.random.default_rng(0))
    assert gain_if_doubled(seen) == pytest.approx(gain, abs=0.03)
    assert flags({"a": {"copies": seen}})["a"] == ({"exhausted"} if gain < 0.1 else set())


def test_the_gain_from_the_share_of_duplicates_alone():
    reads = np.random.default_rng(0).integers(100_000, size=300_000)
    once, twice = len(set(reads[:150_000])), len(set(reads))
    assert gain_from_duplication(1 - once / 150_000) == pytest.approx(twice / once - 1, abs=0.01)
    assert gain_if_doubled([1000]) == 1


def test_only_words_state_a_sex_and_the_others_are_named(caplog):
    typed = ["F", " Female.", "MALE", "xy", "\uff2d", "46,XX", "\u2642", "1", "", "N/A", "weiblich"]
    stated = stated_sexes({text: text for text in typed})
    assert list(stated.values()) == ["female", "female", "male", "male", "male", "female", "male"]
    assert "'1'" in caplog.text and "'weiblich'" in caplog.text and "N/A" not in caplog.text
    assert stated_sexes({"hombre": "H", "mujer": "M"}) == {}


@pytest.mark.parametrize(("depth", "assay"), [(0.05, "genome"), (3, "genome"), (50, "genome"), (100, "panel")])
def test_the_windows_show_the_sex_or_nothing(world, depth, assay):
    for fault, case, raised in window_trial(world, depth, assay):
        assert raised == {fault} - {None} or (not raised and (depth < 1 or assay == "panel")), case


@pytest.mark.parametrize(("x", "y", "sex"), [(0.5, 0.5, "male"), (0.5, 0, None), (0.9, 0.1, "female")])
def test_windows_on_a_panels_targets_do_not_change_the_sex(x, y, sex):
    rng = np.random.default_rng(0)
    for enriched in ("autosome", "x", "y"):
        rates = {kind: np.full(100, 20.0 * dose) for kind, dose in (("autosome", 1), ("x", x), ("y", y))}
        rates[enriched][:15] *= 200
        assert sex_at_windows({kind: rng.poisson(rate) for kind, rate in rates.items()}).get("inferred_sex") == sex


@pytest.mark.parametrize("fault", ["only methylated CpGs are listed", "depths are capped"])
def test_files_that_hide_sampling_noise_are_not_one_library(world, fault):
    def written(block):
        if "capped" in fault:
            depth = block.depth.clip(max=6)
            return CpGCounts(block.chrom, block.pos, np.rint(block.meth / block.depth * depth).astype(int), depth)
        return block[block.meth > 0]

    depth = 10 if "capped" in fault else 3
    notes = {name: notes_of([*map(written, world.counts(world.molecules(depth)))]) for name in "ab"}
    assert flags(notes) == {"a": set(), "b": set()}


def test_read_quality_weighs_lanes_by_their_reads():
    good, poor = b"@a\nTTAGATCGGAAGAGC\n+\nIIIIIIIIIIIIIII\n", b"@b\nCN\n+\n++\n"
    lanes = [
        {"reads": n, "subsample": 1, "cycles": count_cycles([[record]], "illumina")}
        for n, record in ((30, good), (10, poor))
    ]
    notes = read_quality(lanes)
    assert (notes["q30_bases"], notes["adapter_bases"]) == (450 / 470, 390 / 470)
    table = library_tables({"a": notes})["read_quality"]
    assert table[["reads", "quality", "C", "N", "adapter"]][:3].to_numpy().tolist() == [
        [40, 32.5, 0.25, 0, 0],
        [40, 32.5, 0, 0.25, 0],
        [30, 40, 0, 0, 1],
    ]


def test_the_mbias_table_says_what_was_masked():
    notes = {"mbias": [[[1, 2]] * 4, [[0, 2]] * 4], "masked_3p_r1": 1, "masked_5p_r2": 2}
    assert library_tables({"a": notes})["mbias"]["masked"].tolist() == [0, 0, 0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize("header", ["Sex", "Gender"])
def test_call_files_are_checked_against_the_sheet_and_each_other(world, tmp_path, header):
    files, man = [tmp_path / f"{name}.cov" for name in ("woman", "man", "copy")], world.molecules(8, male=1)
    for file, molecules in zip(files, (world.molecules(8), man, man), strict=True):
        rows = (
            (b.chrom, *row) for b in world.counts(molecules) for row in zip(b.pos + 1, b.meth, b.depth, strict=True)
        )
        file.write_text("".join(f"{c}\t{p}\t{p}\t{100 * m / d}\t{m}\t{d - m}\n" for c, p, m, d in rows))
    start, level = world.genome.cpgs("chr1"), world.levels["chr1"]
    atlas = pd.DataFrame({"chrom": "chr1", "start": start, "end": start + 2, "a": level, "b": level[::-1]})
    sheet = pd.DataFrame({"sample": ["woman", "man", "copy"], header: ["F", "F", "M"]})
    qc = deconvolve(files, atlas, methods=["nnls"], genome=world.genome.fasta, sheet=sheet).qc.fillna("")
    assert list(qc["verdict"]) == ["ok", "warn", "warn"]
    assert list(qc["same_library_as"]) == ["", "copy", "man"]
    assert list(qc["reasons"].str.contains("the sheet says")) == [False, True, False]


def test_duplicates_that_the_kit_keeps_do_not_exhaust_a_library():
    notes = {name: {"duplication_rate": 0.9, "format": form} for name, form in (("rrbs", "bam"), ("wgbs", "bedgraph"))}
    assert flags(notes) == {"rrbs": set(), "wgbs": {"exhausted"}}


def test_real_runs_of_one_library_are_found_but_not_different_molecules_of_one_person(data, tmp_path):
    """The two public runs have 3,697 of their 42,000 pairs in common, base for base."""
    genome, whole = open_genome(data / "reads/genome.fa.gz"), data / "reads/SRR14580504_bismark.bam"
    halves = [tmp_path / f"{name}.bam" for name in ("half", "rest")]
    pysam.view("-s", "1.5", "-b", "-o", str(halves[0]), "-U", str(halves[1]), str(whole), catch_stdout=False)
    notes = {}
    for path in (*halves, *sorted(data.glob("reads/*_expected.bedGraph.gz"))):
        own = notes[path.name.split(".")[0].split("_")[0]] = {}
        if path in halves:
            blocks = call_alignments([path], genome, Kit(), notes=own)
        else:
            blocks = read_call_file(path, genome=genome, notes=own)
        list(summarised(blocks, genome, [], own))
    reviewed = review_libraries(notes)
    twins = {name: own["twins"] for name, own in reviewed.items() if "twins" in own}
    assert twins["SRR14580504"] == ["half", "rest", "SRR14580505"]
    assert "rest" not in twins["half"]
    assert all(len(list(library_warnings(own))) == 1 for own in reviewed.values())
    assert reviewed["half"]["sized_fragments"] > 10_000
