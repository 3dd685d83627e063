import numpy as np
import pandas as pd
import pytest

from workflow_lib.align import methyldackel
from workflow_lib.align.bismark import align_bismark, deduplicate_and_sort
from workflow_lib.align.index import open_index
from workflow_lib.demo.reads import find_cpgs
from workflow_lib.fastq.kits import Kit
from workflow_lib.fastq.parts import part_files
from workflow_lib.fastq.trim import trim_galore


@pytest.mark.parametrize(
    ("direction", "paired"), [("directional", True), ("pbat", True), ("pbat", False), ("non_directional", False)]
)
def test_the_chain_counts_the_unmasked_cpgs(need, genome, sequences, fragments, lane, odd_folder, direction, paired):
    need("trim_galore", "bismark", "bowtie2", "samtools", "MethylDackel")
    kit = Kit(clip_5p_r1=2, mask_r1=20, mask_r2=8, direction=direction)
    # Inserts shorter than the reads, each with one duplicate.
    distinct = fragments(60, level=1, regions=[("chr1", 500, 28_000)], mean_length=80, sd_length=0, conversion=1)
    strands = "directional" if direction == "directional" else "pbat"
    files = lane(distinct[np.arange(120) // 2], paired=paired, error_rate=0, direction=strands)
    trimmed, bam = part_files(odd_folder / "trimmed", "0", paired), odd_folder / "sample.bam"
    common = {"label": "sample", "reports": odd_folder / "reports", "threads": 1}
    trim_galore(files, kit, "illumina", trimmed, **common)
    index = open_index(genome, "bismark")
    figures = align_bismark(trimmed, kit, genome.fasta, index, odd_folder / "part.bam", **common)
    assert figures == {"trimmed": 120, "mapped": 120, "non_cpg_methylation": 0}
    (odd_folder / "empty.bam").touch()
    parts = [odd_folder / name for name in ("part.bam", "empty.bam", "part.bam")]
    assert deduplicate_and_sort(parts, bam, paired=paired, deduplicate=True, **common) == 0.75
    assert open_index(genome, "bismark", index.parents[2]) == index

    bedgraph = odd_folder / "sample_CpG.bedGraph"
    methyldackel.extract(bam, genome.fasta, kit, paired, bedgraph, {"min_mapq": 10, "min_base_quality": 5}, 1)
    calls = pd.read_csv(bedgraph, sep="\t", skiprows=1, names=["chrom", "pos", "end", "level", "meth", "unmeth"])
    cpgs, expected = find_cpgs(sequences["chr1"]), []
    for start, top in zip(distinct.start, distinct.top, strict=True):
        offset = cpgs + (not top) - start
        cycle = offset if top == (direction == "directional") else 79 - offset
        seen = ((cycle >= 22) & (cycle < 80)) | (paired & (cycle >= 0) & (cycle < 72))
        if direction == "non_directional":
            seen &= cycle < 60  # a single read's ends cannot be told apart, so both are masked
        expected += cpgs[seen].tolist()
    assert not calls.unmeth.any()
    assert np.repeat(calls.pos, calls.meth).tolist() == sorted(expected)
