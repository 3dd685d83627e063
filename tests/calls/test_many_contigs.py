"""Small contigs are handled many at a time, which must change no count."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.calls.callfiles import as_dict, lines, merged, methylome, random_sequences, read, save
from workflow_lib.atlas.sums import sum_calls
from workflow_lib.calls.bedgraph import write_bedgraph
from workflow_lib.calls.cpgs import Calls, CpGCounts, write_calls
from workflow_lib.calls.reader import read_call_file
from workflow_lib.errors import InputError

SEQUENCES = random_sequences(2, [(f"scaffold{n}", 4000 if n % 200 == 7 else 2 + n % 90) for n in range(900)])
SITES = methylome(SEQUENCES)


@pytest.fixture(scope="module")
def scaffolds(genome_of):
    return genome_of(SEQUENCES)


@pytest.fixture(params=[100, 1 << 15], autouse=True)
def shared_rows(request, monkeypatch):
    for module in ("cpgs", "merging"):
        monkeypatch.setattr(f"workflow_lib.calls.{module}.SHARED_ROWS", request.param)


@pytest.mark.parametrize(("writer", "with_genome"), [("cov", True), ("report", True), ("report", False)])
def test_shuffled_rows_return_to_their_contigs(tmp_path, scaffolds, writer, with_genome):
    rows = np.random.default_rng(0).permutation(lines(writer, SITES))
    options = {} if with_genome else {"format": "bismark-report"}
    assert read(save(tmp_path / "calls", rows), scaffolds if with_genome else None, **options) == merged(SITES)


def test_a_row_beyond_its_contig_does_not_land_on_the_next(tmp_path, scaffolds):
    beyond = [f"scaffold50\t{pos}\t{pos}\t50\t1\t1" for pos in (*range(54, 110), 2**31 - 3)]
    notes = {}
    assert read(save(tmp_path / "calls", lines("cov", SITES) + beyond), scaffolds, notes=notes) == merged(SITES)
    assert notes["lost_outside_genome"] == len(beyond)


def test_a_fault_is_named_by_its_own_contig(tmp_path, scaffolds):
    site = next(site for site in SITES if site.chrom == "scaffold80" and site.strand == "-")
    with pytest.raises(InputError, match=f"duplicate rows for the cytosine at scaffold80:{site.pos + 1} "):
        read(save(tmp_path / "calls", lines("cov", [*SITES, site])), scaffolds)


def test_stored_calls_give_the_same_by_every_route(tmp_path, scaffolds):
    path, expected = tmp_path / "stored", merged(SITES)
    write_calls(path, read_call_file(save(tmp_path / "calls", lines("cov", SITES)), genome=scaffolds, notes={}), {})
    calls = Calls(path)
    assert pq.read_metadata(path).num_row_groups < len(calls.chroms)
    assert {(c, p): (m, d) for c, p, m, d in pd.read_parquet(path).itertuples(index=False)} == expected
    assert as_dict(calls) == expected
    inner = as_dict(calls.read(chrom, 10, 40) for chrom in reversed(SEQUENCES))
    assert inner == {site: counts for site, counts in expected.items() if 10 <= site[1] < 40}
    assert as_dict(CpGCounts(chrom, *np.hstack(list(calls.batches(chrom, 3)))) for chrom in calls.chroms) == expected
    write_bedgraph(tmp_path / "out", calls)
    assert read(tmp_path / "out", scaffolds) == expected

    regions = [(chrom, start, end) for chrom in list(SEQUENCES)[::-7] for start, end in ((5, 30), (0, 2**40))]
    sums = [
        [
            sum(counts[column] for (c, p), counts in expected.items() if c == chrom and start <= p < end)
            for chrom, start, end in regions
        ]
        for column in (0, 1)
    ]
    assert np.array(sum_calls(path, pd.DataFrame(regions, columns=["chrom", "start", "end"]))).tolist() == sums


@pytest.mark.parametrize(("contigs", "version"), [(400, 1), (500, 2)])
def test_format_1_is_written_unless_contigs_share_a_row_group(tmp_path, contigs, version):
    write_calls(tmp_path / "stored", (CpGCounts(f"c{n}", *np.array([[n], [1], [2]])) for n in range(contigs)), {})
    assert json.loads(pq.read_metadata(tmp_path / "stored").metadata[b"cytosift"])["version"] == version
    assert as_dict(Calls(tmp_path / "stored")) == {(f"c{n}", n): (1, 2) for n in range(contigs)}
