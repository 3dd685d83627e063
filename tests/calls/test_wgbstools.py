from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calls.callfiles import Site, cpgs_of, merged, random_sequences, read, save
from workflow_lib.calls.pat import read_pat
from workflow_lib.errors import InputError


@pytest.fixture(scope="module")
def numbered(sequences):
    return [(chrom, pos) for chrom in ("chr1", "chr2", "chrX") for pos in cpgs_of(sequences[chrom])]


@pytest.fixture(scope="module")
def unsorted_genome(genome_of, sequences):
    """wgbstools numbers the chromosomes in natural order and skips scaffolds."""
    return genome_of({"chrUn_1": "ACGCGT", **dict(reversed(sequences.items()))})


@pytest.mark.parametrize(("name", "dtype"), [("a.beta", "u1"), ("a.lbeta", "<u2"), ("renamed", "u1")])
def test_beta(tmp_path, unsorted_genome, numbered, sites, name, dtype):
    counts = merged(sites)
    np.array([counts.get(cpg, (0, 0)) for cpg in numbered], dtype).tofile(tmp_path / name)
    assert read(tmp_path / name, unsorted_genome) == counts


def test_beta_faults(tmp_path, genome, numbered):
    for values, target, cause in [
        ([1, 2] * (len(numbered) - 1), genome, "truncated or on another build"),
        ([2, 1] * len(numbered), genome, "more methylated reads"),
        ([1, 2] * len(numbered), None, "needs the genome"),
    ]:
        (tmp_path / "a.beta").write_bytes(bytes(values))
        with pytest.raises(InputError, match=cause):
            read(tmp_path / "a.beta", target)


@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_pat_as_counts_and_as_fragments(scratch, unsorted_genome, numbered, seed):
    rng, rows, sites, fragments = np.random.default_rng(seed), [], [], Counter()
    starts = rng.integers(0, 2000, 12)
    regions = pd.DataFrame({"chrom": rng.choice(["1", "chr2", "X", "9"], 12), "start": starts, "end": starts + 150})
    for first in rng.integers(0, len(numbered), 300):
        cpgs = [cpg for cpg in numbered[first : first + rng.integers(1, 9)] if cpg[0] == numbered[first][0]]
        pattern, copies = "".join(rng.choice(list("CTH."), len(cpgs))), int(rng.integers(1, 4))
        rows.append(f"{cpgs[0][0]}\t{first + 1}\t{pattern}\t{copies}")
        calls = [(*cpg, letter != "T") for cpg, letter in zip(cpgs, pattern, strict=True) if letter != "."]
        sites += [Site(chrom, pos, "+", meth * copies, copies) for chrom, pos, meth in calls]
        for marker, name, start, end in regions.itertuples():
            inside = [meth for chrom, pos, meth in calls if chrom[-1] == name[-1] and start <= pos < end]
            fragments[marker, len(inside), sum(inside)] += copies * bool(inside)
    path = save(scratch / "a.pat.gz", rows)
    assert read(path, unsorted_genome) == merged(sites)
    found = read_pat(path, unsorted_genome, regions)
    assert (
        dict(zip(zip(found.marker, found.called, found.methylated, strict=True), found.count, strict=True))
        == +fragments
    )


def test_pat_faults(tmp_path, genome, genome_of, numbered):
    for row, target, cause in [
        (
            f"chrX\t{len(numbered)}\tC\t1",
            genome_of(random_sequences(1, [("chr1", 5000), ("chrX", 99)])),
            "another build",
        ),
        (f"chrX\t{len(numbered)}\tCC\t1", genome, "line 2.*another build"),
        ("chr1\t5\tCAT\t1", genome, "line 2.*letters"),
        ("chr1\t5\tCT", genome, "cut short"),
        ("chr1\t5\tCT\t1", None, "needs the genome"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(save(tmp_path / "a.pat", ["chr1\t1\tCT\t1", row]), target)
