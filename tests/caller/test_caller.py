import os
import random
import subprocess
from collections import Counter

import pandas as pd
import pysam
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
    pileup,
    record,
    summed,
    write,
)
from workflow_lib.atlas.partial import with_spike_ins
from workflow_lib.caller import cytosines, lane, molecules, source
from workflow_lib.caller.counts import alignment_notes, call_alignments
from workflow_lib.caller.fragments import alignment_fragments
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import KITS, Kit
from workflow_lib.genome.fasta import open_genome


def tagged_top(read):
    return read.get_tag("XG") == "CT"


def test_counts_equal_methyldackels_on_real_reads(data):
    notes = {}
    counts = call(
        data / "reads/SRR14580504_bismark.bam", open_genome(data / "reads/genome.fa.gz"), notes=notes, **UNCORRECTED
    )
    expected = pd.read_csv(data / "reads/SRR14580504_expected.bedGraph.gz", sep="\t", skiprows=1, header=None)
    assert counts == {(chrom, at): (m, m + u) for chrom, at, _, _, m, u in expected.to_numpy()}
    assert notes["non_cpg_methylation"] == pytest.approx(0.07, abs=0.005)
    assert "mapping_rate" not in notes and "duplication_rate" not in notes


@pytest.mark.parametrize("name", ["dragen-pe-namesort-xg-xm", "bsmap-pe-namesort-zs", "bwameth-pe-namesort-yd"])
def test_other_aligners_files(data, name):
    folder = data / "formats/aligners_with_ref"
    genome = open_genome(folder / "reference.fasta.gz")
    # The three files hold the same non-directional reads. bwa-meth's tags assume a directional library.
    with pysam.AlignmentFile(str(folder / "dragen-pe-namesort-xg-xm.bam")) as dragen:
        top = {read.query_name: tagged_top(read) for read in dragen}
    sequences = {chrom: genome.sequence(chrom).tobytes().decode() for chrom in genome.lengths}
    expected = summed(pileup(folder / f"{name}.bam", sequences, lambda read: top[read.query_name]))
    assert len(expected) > 100
    assert call(folder / f"{name}.bam", genome) == expected


@pytest.mark.parametrize("original", [1.0, 0.5, 0.0])
@pytest.mark.parametrize(
    "tags",
    [
        ("XG:Z:CT", "XG:Z:GA"),
        ("YD:Z:f", "YD:Z:r"),
        ("YD:A:f", "YD:A:r"),
        ("ZS:Z:+-", "ZS:Z:-+"),
        ("YZ:A:+", "YZ:A:-"),
        ("XG:i:0", "ZS:i:45"),
        ("XG:Z:GA_TT_CC", "XG:Z:CT_TT_CC"),
        None,
    ],
)
def test_every_strand_convention_and_direction(tmp_path, genome, tags, original):
    lines, truth = library(tags=tags, original=original)
    assert call(write(tmp_path / "a.bam", lines), genome) == summed(truth)


def test_reads_whose_aligner_could_not_tell_the_strand_are_dropped(tmp_path, genome):
    (lines, truth), (unknown, _) = library(), library(5, seed=1, tags=("YD:A:u", "YD:A:u"))
    notes = {}
    assert call(write(tmp_path / "a.bam", lines + unknown), genome, notes=notes) == summed(truth)
    assert notes["removed_no_strand"] == 10


@pytest.mark.parametrize(("kit", "original"), [(KITS["taps"], 1), (Kit(inverted=True, direction="pbat"), 0)])
def test_inverted_chemistry(tmp_path, genome, kit, original):
    lines, truth = library(tags=None, chemistry="taps", original=original)
    notes = {}
    assert call(write(tmp_path / "a.bam", lines, header="@PG\tID:bwa\tPN:bwa\n"), genome, kit, notes) == summed(truth)
    assert notes["non_cpg_methylation"] == 0


def noisy_read(rng, name, flag, start, mate, top):
    bases, cigar, at = "", "", start
    for operation in "HS" + "".join(rng.choice("M=X") + rng.choice("IDNP") for _ in range(3)) + "MSH":
        length = rng.randint(1, 25) if operation in "M=X" else rng.randint(0, 3)
        cigar += f"{length}{operation}" * (length > 0)
        if operation in "M=X":
            bases += converted("chr1", at, at + length, top, {p for p in cpgs("chr1", 0, 300) if rng.random() < 0.5})
        bases += "".join(rng.choices("ACGT", k=length)) * (operation in "IS")
        at += length * (operation in "M=XDN")
    bases = "".join(rng.choice("ACGTN") if rng.random() < 0.08 else base for base in bases)
    qualities = "".join(chr(33 + rng.choice([2, 4, 5, 8, 12, 30, 33, 40])) for _ in bases)
    tag = f"XG:Z:{'CT' if top else 'GA'}"
    return record(name, flag, "chr1", start, bases, tag, cigar=cigar, mate=mate, qualities=qualities)


def noisy_pairs(seed):
    rng, lines = random.Random(seed), []
    for number in range(60):
        top, left = rng.random() < 0.5, rng.randint(0, 60)
        right, flags = left + rng.randint(0, 50), (99, 147) if top else (163, 83)
        lines.append(noisy_read(rng, f"r{number}", flags[0], left, right, top))
        lines.append(noisy_read(rng, f"r{number}", flags[1], right, left, top))
    return lines


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6))
def test_every_cigar_operation_and_disagreeing_mates(tmp_path_factory, genome, seed):
    path = write(tmp_path_factory.mktemp("noisy") / "a.bam", noisy_pairs(seed))
    assert call(path, genome, **UNCORRECTED) == summed(pileup(path, SEQUENCES, tagged_top))


def test_disagreeing_mates_as_in_methyldackel(tmp_path, genome, need):
    need("MethylDackel")
    path = write(tmp_path / "a.bam", [line for line in noisy_pairs(1) if "P" not in line[5]])
    pysam.index(str(path))
    subprocess.run(["MethylDackel", "extract", "--mergeContext", genome.fasta, path], check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "a_CpG.bedGraph", sep="\t", skiprows=1, header=None).to_numpy()
    assert call(path, genome, **UNCORRECTED) == {(chrom, at): (m, m + u) for chrom, at, _, _, m, u in expected}


def test_each_filter_is_counted(tmp_path, genome):
    bases = converted("chr1", 100, 160, True, set())
    lines = [record(str(flag), flag, "chr1", 100, bases, mate=100) for flag in (0, 4, 256, 2048, 512, 1024, 65, 75)]
    lines += [
        record("mapq", 0, "chr1", 100, bases, mapq=9),
        record("hits", 0, "chr1", 100, bases, "NH:i:2"),
        record("empty", 0, "chr1", 100, "*", cigar="60M", qualities="*"),
        record("decoy", 0, "decoy", 10, bases),
    ]
    path, notes = write(tmp_path / "a.bam", lines, SEQUENCES | {"decoy": "A" * 100}), {}
    assert call(path, genome, notes=notes) == {("chr1", at): (0, 1) for at in cpgs("chr1", 100, 160)}
    removed = {key.removeprefix("removed_"): count for key, count in notes.items() if "removed" in key and count}
    once = ["unmapped", "failed_qc", "duplicate", "low_mapq", "multimapped", "other_contig", "no_bases"]
    assert removed == {"secondary": 2, "improper_pair": 2} | dict.fromkeys(once, 1)
    assert (notes["reads"], notes["mapping_rate"], notes["duplication_rate"]) == (10, 0.9, 1 / 9)
    assert set(call(path, genome, Kit(deduplicate=False)).values()) == {(0, 2)}


@pytest.mark.parametrize(
    ("flag", "cigar", "kit", "clipped", "first", "last"),
    [
        (99, "20M", Kit(mask_r1=4, mask_r2=8), False, 4, 18),
        (147, "20M", Kit(mask_r1=4, mask_r2=8), False, 0, 10),
        (99, "2H20M", Kit(mask_r1=4), False, 2, 18),
        (99, "2S16M2S", Kit(clip_5p_r1=4, clip_3p_r1=4), False, 2, 10),
        (147, "2S16M2S", Kit(clip_5p_r2=4, clip_3p_r2=6), False, 6, 12),
        (99, "20M", Kit(clip_5p_r1=4, clip_3p_r1=4, mask_r1=2), False, 6, 14),
        (99, "20M", Kit(clip_5p_r1=4, clip_3p_r1=4, mask_r1=2), True, 2, 18),
        (99, "20M", KITS["rrbs"], False, 0, 16),
        (147, "20M", KITS["rrbs"], False, 0, 16),
    ],
)
def test_masks_follow_the_sequencing_cycles(tmp_path, flag, cigar, kit, clipped, first, last):
    sequences = {"c": "CG" * 20}
    path = write(tmp_path / "a.bam", [record("r", flag, "c", 0, "CG" * 10, cigar=cigar, mate=0)], sequences)
    counts = call(path, make_genome(tmp_path, sequences), kit, clipped=clipped)
    assert [at for _, at in counts] == list(range(first, last + 1, 2))


def test_bismarks_swapped_pbat_mates_get_their_own_mask(tmp_path):
    sequences, header = {"c": "CG" * 20}, '@PG\tID:Bismark\tCL:"bismark --pbat -1 a -2 b"\n'
    path = write(tmp_path / "a.bam", [record("r", 147, "c", 0, "CG" * 3, "XG:Z:CT", mate=0)], sequences, header)
    assert list(call(path, make_genome(tmp_path, sequences), Kit(mask_r1=4, direction="pbat"))) == [("c", 0)]


def test_mbias_is_by_cycle_and_before_masking(tmp_path):
    sequences = {"c": "CGACGA"}
    lines = [record("r", 99, "c", 0, "CGATGA", mate=0), record("r", 147, "c", 0, "CGATGA", mate=0)]
    notes = alignment_notes([write(tmp_path / "a.bam", lines, sequences)], make_genome(tmp_path, sequences), Kit(9, 9))
    none = [0, 0]
    assert notes["mbias"] == [[[1, 1], none, none, [0, 1]], [none, none, [0, 1], none, none, [1, 1]]]


def test_spike_ins(tmp_path):
    sequences = {"chr1": SEQUENCES["chr1"], "phage_lambda": ("ACGT" * 12126)[:48502], "pUC19": ("ACGT" * 672)[:2686]}
    lines = [record("a", 0, "phage_lambda", 0, "ACGTATGTATGTATGT"), record("b", 0, "pUC19", 0, "ACGTACGT")]
    notes = alignment_notes([write(tmp_path / "a.bam", lines, sequences)], make_genome(tmp_path, sequences), Kit())
    assert (notes["lambda_methylation"], notes["puc19_methylation"]) == (0.25, 1.0)


def test_beside_markers_a_spike_in_gives_its_own_metric_and_no_other(tmp_path):
    sequences, notes = {"c": "CGACA" * 4, "lambda": "ACGTCA" * 4, "d": "CGACA" * 4}, {}
    lines = [record(name, 0, name, 0, "CGATA") for name in "cd"]
    lines[1:1] = [record("a", flag, "lambda", 0, "ACGTCAATGTCA") for flag in (0, 1024)]
    path, genome = write(tmp_path / "a.bam", lines, sequences), make_genome(tmp_path, sequences)
    regions = with_spike_ins(pd.DataFrame({"chrom": ["c", "d"], "start": 0, "end": 5}), genome)
    list(call_alignments([path], genome, Kit(), regions=regions, notes=notes))
    assert (notes["lambda_methylation"], notes["non_cpg_methylation"], notes["mbias"]) == (0.5, 0, [[[2, 2]], []])
    assert "duplication_rate" not in notes


@pytest.mark.parametrize("threads", [1, 3])
def test_batches_windows_and_threads_change_nothing(tmp_path, genome, monkeypatch, threads):
    lines, truth = library(1500)
    path, notes = write(tmp_path / "a.bam", lines), {}
    expected_notes = alignment_notes([path], genome, Kit(), **UNCORRECTED)
    monkeypatch.setattr(source, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(cytosines, "WINDOW", 64)
    monkeypatch.setattr(molecules, "MAX_MATE_DISTANCE", 100)
    monkeypatch.setattr("workflow_lib.caller.counts.BLOCK_ROWS", 20)
    monkeypatch.setattr("workflow_lib.calls.summing.STRETCH", 700)
    assert call(path, genome, notes=notes, threads=threads, **UNCORRECTED) == summed(truth)
    assert notes == expected_notes


def test_a_pile_beyond_the_limit_is_refused(tmp_path, genome, monkeypatch):
    monkeypatch.setattr(lane, "MAX_WAITING_CALLS", 50)
    bases = converted("chr1", 100, 160, True, set())
    path = write(tmp_path / "a.bam", [record(f"r{n}", 99, "chr1", 100, bases, mate=150) for n in range(60)])
    with pytest.raises(InputError, match="chr1:101 hold over 50"):
        call(path, genome)


def test_lanes_in_any_order_naming_and_format(tmp_path, genome):
    ensembl = {"2": SEQUENCES["chr2"], "MT": SEQUENCES["chrM"], "1": SEQUENCES["chr1"]}
    (first, truth), (second, more), (third, most) = library(), library(seed=1, sequences=ensembl), library(seed=2)
    folder = tmp_path / "it's a $folder {x}"
    folder.mkdir()
    (folder / "e.fa").write_text("".join(f">{name}\n{bases}\n" for name, bases in ensembl.items()))
    random.Random(0).shuffle(first)
    paths = [
        write(folder / "unsorted.bam", first, sort=False),
        write(folder / "b.cram", second, ensembl, sort=False, reference_filename=str(folder / "e.fa")),
        write(folder / "c.sam", third),
    ]
    (folder / "e.fa").unlink()
    more = [({"1": "chr1", "2": "chr2", "MT": "chrM"}[chrom], calls) for chrom, calls in more]
    before = set(folder.iterdir())
    assert call(paths, genome) == summed(truth + more + most)
    assert set(folder.iterdir()) == before


def test_reads_that_share_a_name_stay_apart(tmp_path, genome):
    bases = converted("chr1", 100, 160, True, set())
    path = write(tmp_path / "a.bam", [record("read", 0, "chr1", 100, bases)] * 3)
    assert set(call(path, genome, **UNCORRECTED).values()) == {(0, 3)}


def expected_at(truth, rows):
    inside, fragments = {}, Counter()
    for marker, (name, start, end) in enumerate(rows):
        chrom = "chr" + name.removeprefix("chr")
        cut = [(c, {at: s for at, s in calls.items() if start <= at < end}) for c, calls in truth if c == chrom]
        inside |= summed(cut)
        fragments.update((marker, len(calls), sum(calls.values())) for _, calls in cut if calls)
    return inside, fragments


def found_at(path, genome, rows):
    regions = pd.DataFrame(rows, columns=["chrom", "start", "end"], index=range(len(rows), 0, -1))
    found = alignment_fragments([path], genome, Kit(), regions)
    keys = zip(found.marker, found.called, found.methylated, strict=True)
    return call(path, genome, regions=regions), dict(zip(keys, found.count, strict=True))


@pytest.fixture(scope="module")
def unindexed(tmp_path_factory):
    lines, truth = library(600)
    return write(tmp_path_factory.mktemp("regions") / "a.bam", lines), truth


@given(st.lists(st.tuples(st.sampled_from(["chr1", "1", "2"]), st.integers(0, 3100), st.integers(1, 400)), min_size=1))
def test_regions_give_the_whole_genomes_counts_and_fragments(genome, unindexed, intervals):
    rows = [(name, start, start + length) for name, start, length in intervals]
    assert found_at(unindexed[0], genome, rows) == expected_at(unindexed[1], rows)


@pytest.mark.parametrize("kind", ["bam", "cram", "unsorted"])
def test_regions_through_an_index_or_a_sort(tmp_path, genome, kind):
    lines, truth = library(2000)
    path = tmp_path / ("a.cram" if kind == "cram" else "a.bam")
    write(path, lines, sort=kind != "unsorted", reference_filename=str(genome.fasta))
    if kind != "unsorted":
        pysam.index(str(path))
    rows = [("2", 500, 900), ("chr2", 700, 1000), ("chr9", 0, 10), *(("chr1", at, at + 1) for at in cpgs("chr1")[::20])]
    assert found_at(path, genome, rows) == expected_at(truth, rows)


def test_an_index_spares_the_rest_of_the_file(tmp_path, genome, monkeypatch):
    lines, truth = library(8000)
    path, notes = write(tmp_path / "a.bam", lines), {}
    path.write_bytes(intact := path.read_bytes())
    pysam.index(str(path))
    path.write_bytes(intact[:-5000] + bytes(100) + intact[-4900:])
    os.utime(path, (0, 0))
    monkeypatch.setattr(source, "BATCH_BYTES", 50_000)
    regions = pd.DataFrame({"chrom": ["chr1"], "start": [100], "end": [300]})
    assert (
        call(path, genome, regions=regions, notes=notes, **UNCORRECTED) == expected_at(truth, [("chr1", 100, 300)])[0]
    )
    assert (
        not {"reads", "mapping_rate", "removed_low_mapq"} & set(notes)
        and "mbias" in notes
        and notes["scope"] == "markers"
    )
    with pytest.raises(InputError, match="damaged"):
        call(path, genome)


def test_a_stale_index_is_not_trusted(tmp_path, genome):
    path = write(tmp_path / "a.bam", [line for line in library()[0] if line[2] == "chr1"])
    pysam.index(str(path))
    os.utime(tmp_path / "a.bam.bai", (0, 0))
    lines, truth = library(seed=1)
    assert found_at(write(path, lines), genome, [("chr2", 0, 900)]) == expected_at(truth, [("chr2", 0, 900)])
