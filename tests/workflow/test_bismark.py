"""The default protocol with the real programs, in a folder whose name none of them could take."""

import gzip
import json
import re
import shutil
from base64 import b64decode

import numpy as np
import pandas as pd
import pysam
import pytest

from tests.workflow.projects import BISMARK, cytosift, planned, write_project
from workflow_lib.calls.cpgs import Calls
from workflow_lib.demo.reads import find_cpgs

TO_BAM = [program for program in BISMARK if program != "MethylDackel"]
CASES = [("standard", True), ("pbat", True), ("pbat", False), ("single-cell", False), ("rrbs", False)]
OVERRIDES = {"clip_5p_r1": 2, "clip_5p_r2": 0, "clip_3p_r1": 0, "clip_3p_r2": 0, "mask_r1": 20, "mask_r2": 8}


def write_reads_project(folder, genome, samples, **config):
    atlas = pd.DataFrame({"chrom": "chr1", "start": [2000, 9000], "end": [2500, 9500], "a": [0, 1], "b": [1, 0]})
    atlas.to_csv(folder / "atlas.tsv", sep="\t", index=False)
    write_project(folder, samples, genome=str(genome.fasta), atlas="atlas.tsv", build="test", **config)


def test_each_kit_is_aligned_deduplicated_and_called(need, genome, sequences, fragments, lane, odd_folder):
    need(*TO_BAM)
    # Inserts shorter than the reads, each with one duplicate.
    distinct = fragments(60, level=1, regions=[("chr1", 500, 28_000)], mean_length=80, sd_length=0, conversion=1)
    samples = []
    for kit, paired in CASES:
        name, strands = f"{kit}-{1 + paired}", "pbat" if kit in ("pbat", "single-cell") else "directional"
        files = lane(distinct[np.arange(120) // 2], name, paired, error_rate=0, direction=strands)
        samples.append({"sample": name, "kit": kit, **dict(zip(("file", "file2"), files, strict=False))})
    write_reads_project(odd_folder, genome, samples, kit_overrides=OVERRIDES)
    made = [f"work/bam/{sample['sample']}.{end}" for sample in samples for end in ("bam", "json")]
    cytosift(odd_folder, "run", *made)
    for (kit, paired), sample in zip(CASES, samples, strict=True):
        metrics = json.loads((odd_folder / f"work/bam/{sample['sample']}.json").read_bytes())
        assert (metrics["reads"], metrics["mapping_rate"], metrics["non_cpg_methylation"]) == (120, 1, 0)
        assert metrics.get("duplication_rate") == (None if kit == "rrbs" else 0.5)
        with pysam.AlignmentFile(str(odd_folder / f"work/bam/{sample['sample']}.bam")) as bam:
            lengths = [read.query_length for read in bam.fetch("chr1")]
        # RRBS keeps its duplicates, and loses the two bases that were filled in.
        assert sorted(lengths) == ([76] * 120 if kit == "rrbs" else [78] * 60 + [80] * 60 * paired)

    if not shutil.which("MethylDackel"):
        return
    cytosift(odd_folder, "run", *(f"results/calls/{sample['sample']}.parquet" for sample in samples[:4]))
    cpgs = find_cpgs(sequences["chr1"])
    for (kit, paired), sample in zip(CASES[:4], samples, strict=False):
        expected = []
        for start, top in zip(distinct.start, distinct.top, strict=True):
            offset = cpgs + (not top) - start
            cycle = offset if top == (kit == "standard") else 79 - offset
            seen = ((cycle >= 22) & (cycle < 80)) | (paired & (cycle >= 0) & (cycle < 72))
            if kit == "single-cell":
                seen &= cycle < 60  # a single read's ends cannot be told apart, so both are masked
            expected += cpgs[seen].tolist()
        calls = pd.read_parquet(odd_folder / f"results/calls/{sample['sample']}.parquet")
        assert calls["meth"].equals(calls["depth"])
        assert np.repeat(calls["pos"], calls["meth"]).tolist() == sorted(expected)


def check_multiqc(page):
    assert all(tool in page for tool in ("mqc-module-section-bismark", "mqc-module-section-fastqc"))
    general = page.partition('<table id="general_stats_table')[2].partition("</table>")[0]
    assert re.findall(r'data-original-sn="([^"]*)"', general) == ["$(one) {x}"]
    assert all(heading in general for heading in ("Verdict", "CpG methylation", "Marker depth"))
    assert "mqc-module-section-trim_galore" in page or "mqc-module-section-cutadapt" in page
    packed = re.search(r'id="mqc_compressed_plotdata">([^<]*)<', page)[1]
    plots = json.loads(gzip.decompress(b64decode(packed)))
    (line,) = plots["cytosift_base_quality_read_1_plot"]["datasets"][0]["lines"]
    assert [float(x) for x, _ in line["pairs"]] == list(range(1, 101))


def test_extra_options_reach_the_tools_and_chunks_are_trimmed_alike(need, genome, fragments, lane, odd_folder):
    need(*TO_BAM)
    (file,) = lane(fragments(400, mean_length=200, sd_length=0), paired=False, suffix=".fq", error_rate=0)
    lines = file.read_text().splitlines()
    # Too few of the second chunk's reads end in Gs for Trim Galore 2 to trim them there, left to itself.
    for read in (*range(20), 399):
        lines[4 * read + 1] = lines[4 * read + 1][:69] + "T" + "G" * 30
    file.write_text("\n".join(lines) + "\n")
    extra = {"bismark": "--score_min L,0,-0.3", "trim_galore": "--length 35", "fastqc": "--nogroup"}
    settings = {"extra": extra, "chunk_gb": 0.6e-9 * file.stat().st_size}
    write_reads_project(odd_folder, genome, [{"sample": "$(one) {x}", "file": file}], **settings)
    # MultiQC shows the verdict, and so waits for MethylDackel's counts.
    until = [] if shutil.which("MethylDackel") else ["--until", "samtools_sort", "fastqc"]
    shown = cytosift(odd_folder, "run", "results/multiqc.html", "--printshellcmds", "--notemp", *until)
    assert all(options in shown for options in extra.values())
    reports = "".join(path.read_text() for path in odd_folder.glob("work/qc/*/*/*_report.txt"))
    assert reports.count("L,0,-0.3") == reports.count("single-end: 35 bp") + reports.count("gets removed: 35 bp") == 2
    if not until:
        check_multiqc((odd_folder / "results/multiqc.html").read_text())
    trimmed = sorted(odd_folder.glob("work/trimmed/*/*.fq.gz"))
    first, second = ({read.name: len(read.sequence) for read in pysam.FastxFile(str(path))} for path in trimmed)
    assert (first["lane.0"] < 80) == (second["lane.399"] < 80)

    changed = planned(odd_folder, "--config", "extra={bismark: '--maxins 600'}", "--", "results/multiqc.html")
    assert changed["bismark_align"] == 2 and "fastqc" not in changed
    changed = planned(odd_folder, "--config", "extra={fastqc: ''}", "--", "results/multiqc.html")
    assert "fastqc" in changed and "bismark_align" not in changed


def test_new_reads_reach_the_bam_whatever_was_asked_for_in_between(need, genome, fragments, lane, odd_folder):
    need(*TO_BAM)
    for reads, first in ((30, "work/bam/a.bam"), (10, "work/qc/bismark/a_lane1_0")):
        files = lane(fragments(reads, regions=[("chr1", 500, 28_000)]), paired=False, error_rate=0)
        write_reads_project(odd_folder, genome, {"sample": ["a"], "file": files})
        cytosift(odd_folder, "run", first)
    cytosift(odd_folder, "run", "work/bam/a.bam")
    assert int(pysam.view("-c", str(odd_folder / "work/bam/a.bam"))) == 10


@pytest.mark.parametrize("text", ["$(touch x); touch x", "'{a} b' `touch x`"])
def test_extra_options_stay_text(genome, fragments, lane, odd_folder, text):
    files = lane(fragments(10))
    write_reads_project(odd_folder, genome, {"sample": ["a"], "file": files[:1]}, extra={"methyldackel": text})
    shown = cytosift(odd_folder, "run", "--dry-run", "--printshellcmds")
    assert "'$(touch' 'x);' touch x" in shown or "'{a} b' '`touch' 'x`'" in shown


def test_a_prebuilt_index_must_be_of_this_genome(need, genome, save_genome, sequences, fragments, lane, odd_folder):
    need(*TO_BAM)
    samples = {"sample": ["a"], "file": lane(fragments(10), paired=False)}
    write_reads_project(odd_folder, genome, samples)
    cytosift(odd_folder, "run", "work/index/bismark")
    index = shutil.copytree((odd_folder / "work/index/bismark").readlink().parents[2], odd_folder / "my index")
    write_reads_project(odd_folder, genome, samples, index="my index")
    cytosift(odd_folder, "run", "work/bam/a.bam")
    assert (odd_folder / "work/index/bismark").readlink().is_relative_to(index)
    write_reads_project(odd_folder, save_genome({"chr1": sequences["chr1"]}), samples, index="my index")
    assert "is of another genome" in cytosift(odd_folder, "run", "work/index/bismark", succeeds=False)


def test_methyldackel_leaves_out_jagged_ends_and_unconverted_molecules(need, genome, fragments, lane, odd_folder):
    need(*BISMARK)
    files = lane(fragments(2000, level=0.5, jagged=20, unconverted=0.1), read_length=125)
    write_reads_project(odd_folder, genome, {"sample": ["a"], "file": files[:1], "file2": files[1:]})
    shown = cytosift(odd_folder, "run", "results/calls/a.parquet", "--printshellcmds")
    calls, notes = (
        pd.read_parquet(odd_folder / "results/calls/a.parquet"),
        Calls(odd_folder / "results/calls/a.parquet").notes,
    )
    assert calls["meth"].sum() / calls["depth"].sum() == pytest.approx(0.5, abs=0.02)
    assert notes["masked_5p_r2"] > 20 and f"--nOT 0,{notes['masked_3p_r1']},0,{notes['masked_5p_r2']} " in shown
    assert notes["unconverted_rate"] == pytest.approx(0.1, abs=0.02) and notes["reads"] == 2000
    assert (
        len(notes["mbias"][1]) == 125
        and abs(np.average(range(len(sizes := notes["fragment_sizes"])), weights=sizes) - 170) < 5
    )
    assert (
        "measure_library" not in (again := planned(odd_folder, "--", "results/calls/a.parquet"))
        and "count_cpgs" not in again
    )
