"""The caller's work follows the reads, however the genome is divided and however large it is."""

import os
import random

import pandas as pd
import pysam
import pytest

from tests.caller.alignments import SEQUENCES, call, library, make_genome, summed, write
from workflow_lib.caller import cytosines, source

SCAFFOLDS = {f"scaffold{n}": SEQUENCES["chr1"][3 * n : 3 * n + 160 + n % 50] for n in range(700)}


@pytest.mark.parametrize(("batch_bytes", "window"), [(20_000, 500), (1 << 22, 1 << 23)])
def test_lanes_on_many_contigs_in_any_order(tmp_path, monkeypatch, batch_bytes, window):
    monkeypatch.setattr(source, "BATCH_BYTES", batch_bytes)
    monkeypatch.setattr(cytosines, "WINDOW", window)
    genome, paths, truth = make_genome(tmp_path, SCAFFOLDS), [], []
    for seed in (0, 1):
        lines, fragments = library(1200, seed, sequences=SCAFFOLDS)
        header = dict(random.Random(seed).sample(list(SCAFFOLDS.items()), len(SCAFFOLDS)))
        paths.append(write(tmp_path / f"{seed}.bam", lines, header))
        truth += fragments
    expected = summed(truth)
    assert call(paths, genome) == expected

    pysam.index(str(paths[0]))
    chosen = list(SCAFFOLDS)[::3]
    regions = pd.DataFrame({"chrom": [*chosen, "absent"], "start": 50, "end": 1000})
    inside = {(chrom, at): counts for (chrom, at), counts in expected.items() if chrom in chosen and at >= 50}
    assert call(paths, genome, regions=regions) == inside


def test_pairs_of_one_name_and_position_on_two_contigs_stay_apart(tmp_path):
    one = {"a": SEQUENCES["chr1"][:400]}
    both = one | {"b": one["a"]}
    lines, truth = library(40, sequences=one)
    lines += [[*line[:2], "b", *line[3:]] for line in lines]
    truth += [("b", calls) for _, calls in truth]
    assert call(write(tmp_path / "a.bam", lines, both), make_genome(tmp_path, both)) == summed(truth)


def test_only_the_sequence_under_reads_is_read(tmp_path, monkeypatch):
    short = {"chr1": SEQUENCES["chr1"][:200]}
    long = {"chr1": short["chr1"].ljust(100_000, "A") * 20}
    lines, truth = library(20, sequences=short)
    for number, line in enumerate(lines):
        line[3], line[7] = (line[column] + number // 2 * 100_000 for column in (3, 7))
    truth = [(c, {at + n * 100_000: state for at, state in calls.items()}) for n, (c, calls) in enumerate(truth)]
    path, genome, sizes, pread = write(tmp_path / "a.bam", lines, long), make_genome(tmp_path, long), [], os.pread
    monkeypatch.setattr(os, "pread", lambda file, size, at: sizes.append(size) or pread(file, size, at))
    assert call(path, genome) == summed(truth)
    # Once for the checks and once for the calls, with line breaks and a base on each side.
    assert 0 < sum(sizes) <= 2 * 20 * 166
