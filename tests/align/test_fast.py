import shutil
from dataclasses import replace

import numpy as np
import pysam
import pytest

from workflow_lib.align import index, minibwa
from workflow_lib.align.duplicates import merge_and_mark
from workflow_lib.align.index import open_minibwa_index
from workflow_lib.align.minibwa import align_fast
from workflow_lib.align.programs import pipeline
from workflow_lib.align.trim import cutadapt_commands
from workflow_lib.errors import InputError
from workflow_lib.fastq.kits import KITS, Kit
from workflow_lib.fastq.lanes import split_lane
from workflow_lib.fastq.parts import part_files

UNIQUE = [("chr1", 500, 28_000)]


@pytest.fixture
def aligned(genome, odd_folder):
    def run(files, kit=KITS["standard"], name="part", threads=1):
        bam = odd_folder / f"{name}.bam"
        return bam, align_fast(files, kit, "illumina", open_minibwa_index(genome), bam, threads)

    return run


def records(bam):
    with pysam.AlignmentFile(str(bam)) as handle:
        return [read for read in handle if not read.is_supplementary]


def placements(bam):
    return sorted(read.to_string().split("\t")[:11] for read in records(bam))


@pytest.mark.parametrize("paired", [True, False])
def test_reads_land_where_they_came_from_without_adapter_or_clips(fragments, lane, aligned, paired):
    library = fragments(300, regions=UNIQUE, mean_length=110, sd_length=12)
    bam, metrics = aligned(lane(library, paired=paired, error_rate=0), Kit(3, 5, 7, 9))
    assert metrics == {"trimmed": 300, "mapped": 300}
    for read in records(bam):
        row = int(read.query_name.split(".")[1])
        start, end, (five, three) = library.start[row], library.start[row] + library.length[row], (3, 7)
        if read.is_read2:
            five, three = 5, 9
        assert read.is_reverse == (library.top[row] == read.is_read2)
        assert (end - read.reference_end if read.is_reverse else read.reference_start - start) == five
        assert read.query_length <= min(end - start, 100) - five - three


def test_rrbs_loses_the_filled_in_bases(tmp_path):
    insert = b"CGGATTTAGTTGATTGGTTATTGATTTTG"
    files = [tmp_path / "1.fq", tmp_path / "2.fq"]
    for file in files:
        file.write_bytes(b"@r\n%bAGATCGGAAGAGCAC\n+\n%b\n" % (insert, b"I" * (len(insert) + 15)))
    with pipeline(cutadapt_commands(files, KITS["rrbs"], "illumina", tmp_path / "report", 1)) as output:
        assert output.read().split()[1::4] == [insert[:-2], insert[2:]]


@pytest.mark.parametrize("paired", [True, False])
def test_duplicates_span_lanes_but_not_strands(fragments, sequences, lane, aligned, odd_folder, paired):
    library = fragments(50, regions=UNIQUE)
    # The other strand of the very same fragments.
    plain = np.array([sequences["chr1"][start:][: library.bases.shape[1]] for start in library.start])
    converted, becomes = np.where(library.top, [[ord("G")], [ord("A")]], [[ord("C")], [ord("T")]])[:, :, None]
    other = replace(library, top=~library.top, bases=np.where(plain == converted, becomes, plain).astype(np.uint8))
    lanes = {"a": library, "b": other, "c": library[:25]}
    parts = [aligned(lane(part, name, paired, error_rate=0), name=name)[0] for name, part in lanes.items()]
    assert merge_and_mark(parts, odd_folder / "all.bam", deduplicate=True) == 25 / 125
    marked = {read.query_name for read in records(odd_folder / "all.bam") if read.is_duplicate}
    assert sorted(int(name[2:]) for name in marked if name[0] != "b") == list(range(25))
    assert merge_and_mark(parts, odd_folder / "all.bam", deduplicate=False) is None
    assert not any(read.is_duplicate for read in records(odd_folder / "all.bam"))


@pytest.mark.parametrize("paired", [True, False])
def test_threads_and_chunks_change_nothing(fragments, lane, aligned, odd_folder, paired):
    files, results = lane(fragments(4500, duplicates=0.2), paired=paired, error_rate=0.01), []
    for chunks, threads in ((1, 2), (2, 1)):
        split_lane(files, Kit(), chunks, folder := odd_folder / f"{chunks}")
        parts = [aligned(part_files(folder, f"{n}", paired), name=f"{n}", threads=threads)[0] for n in range(chunks)]
        merge_and_mark(parts, folder / "all.bam", True, threads)
        results.append(placements(folder / "all.bam"))
    assert results[0] == results[1]


def test_the_program_builds_the_index_that_the_package_does(need, genome, tmp_path, monkeypatch):
    need("minibwa")
    by_program = open_minibwa_index(genome)
    monkeypatch.setattr(index, "minibwa_program", lambda: None)
    monkeypatch.setenv("CYTOSIFT_CACHE", str(tmp_path))
    for file in open_minibwa_index(genome).parent.iterdir():
        assert file.read_bytes() == by_program.with_name(file.name).read_bytes()


def test_a_part_without_reads_gives_an_empty_bam(fragments, lane, aligned):
    bam, metrics = aligned(lane(fragments(1)[:0]))
    assert (records(bam), metrics) == ([], {"trimmed": 0, "mapped": 0})


def test_a_failing_program_leaves_no_bam(fragments, lane, aligned, odd_folder):
    files = lane(fragments(3000))
    files[1].write_bytes(files[1].read_bytes()[:-999])
    with pytest.raises(ChildProcessError, match="cutadapt"):
        aligned(files)
    assert not (odd_folder / "part.bam").exists()


def test_a_prebuilt_index_must_be_whole_and_of_this_genome(genome, sequences, save_genome, odd_folder):
    built = open_minibwa_index(genome)
    folder = shutil.copytree(built.parent, odd_folder / "index")
    for given in (folder, folder / "genome", folder / "genome.meth.mbw"):
        assert open_minibwa_index(genome, given) == folder / "genome.l2b"
    with pytest.raises(InputError, match="another genome: contig 'chr2'"):
        open_minibwa_index(save_genome({"chr1": sequences["chr1"]}), folder)
    (folder / "genome.meth.mbw").write_bytes(built.with_suffix(".meth.mbw").read_bytes()[:-2000])
    with pytest.raises(InputError, match="truncated"):
        open_minibwa_index(genome, folder)


def test_memory_allows_for_the_suffix_array_that_minibwa_allocates(monkeypatch):
    monkeypatch.setattr(index, "minibwa_program", lambda: None)
    # Four entries a base, each of a letter and a position; positions have 8 bytes from 2**31 entries on.
    assert 4 * 5 * 500e6 < index.index_memory(500_000_000, "fast") < 4 * 9 * 500e6
    assert index.index_memory(2**29, "fast") > 4 * 9 * 2**29


def test_a_long_alignment_shows_progress(genome, fragments, lane, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(minibwa, "_POLL_SECONDS", 0.001)
    monkeypatch.setattr(minibwa.Progress, "update", lambda _, done: seen.append(done))
    align_fast(lane(fragments(1000)), Kit(), "illumina", open_minibwa_index(genome), tmp_path / "a.bam")
    assert seen == sorted(seen) and seen[0] == 0 and 750 <= seen[-1] <= 1000


def test_too_little_memory_stops_a_build_but_not_a_cached_index(genome, sequences, save_genome, monkeypatch):
    cached = open_minibwa_index(genome)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    monkeypatch.setattr(index, "minibwa_program", lambda: None)
    assert open_minibwa_index(save_genome(sequences)) == cached
    with pytest.raises(InputError, match=r"there are 0\.1.*`index`.*minibwa program"):
        open_minibwa_index(save_genome({"chr2": sequences["chr2"]}))
