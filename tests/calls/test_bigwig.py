import pyBigWig
import pytest

from tests.calls.callfiles import cpgs_of, merged, methylome, read, save
from workflow_lib.calls import bigwig
from workflow_lib.errors import InputError


def write_track(path, sequences, values, width):
    """Touching records of one value are fused, as by a round trip through bigWigToBedGraph."""
    rows = []
    for (chrom, pos), value in values.items():
        if rows and (rows[-1][0], *rows[-1][2:]) == (chrom, pos, value):
            rows[-1][2] += width
        else:
            rows.append([chrom, pos, pos + width, float(value)])
    track = pyBigWig.open(str(path), "w")
    track.addHeader([(chrom, len(sequence)) for chrom, sequence in sequences.items()], maxZooms=0)
    chroms, starts, ends, numbers = map(list, zip(*rows, strict=True))
    track.addEntries(chroms, starts, ends=ends, values=numbers)
    track.close()
    return path


def write_pair(folder, sequences, counts, width=2, full=1):
    return (
        write_track(folder / "call", sequences, {key: round(full * m / d, 3) for key, (m, d) in counts.items()}, width),
        write_track(folder / "cov", sequences, {key: d for key, (_, d) in counts.items()}, width),
    )


@pytest.mark.parametrize(("max_depth", "full"), [(2, 1), (200, 1), (30, 100)])
def test_pair_in_either_order(tmp_path, monkeypatch, sequences, genome, max_depth, full):
    monkeypatch.setattr(bigwig, "_WINDOW", 37)
    counts = merged(methylome(sequences, max_depth=max_depth))
    levels, coverage = write_pair(tmp_path, sequences, counts, full=full)
    assert read(levels, genome, coverage) == read(coverage, None, levels) == counts


def test_wgbstools_writes_minus_one_where_nothing_is_covered(tmp_path, sequences, genome):
    counts = merged(methylome(sequences, covered=0.3))
    every = [(chrom, pos) for chrom in sequences for pos in cpgs_of(sequences[chrom])]
    levels = {cpg: float(f"{counts[cpg][0] / counts[cpg][1]:.3g}") if cpg in counts else -1 for cpg in every}
    depths = {cpg: counts.get(cpg, (0, 0))[1] for cpg in every}
    pair = write_track(tmp_path / "a", sequences, levels, 2), write_track(tmp_path / "b", sequences, depths, 2)
    assert read(pair[0], genome, pair[1]) == read(pair[1], genome, pair[0]) == counts


def test_records_per_cytosine(tmp_path, sequences, genome):
    sites = methylome(sequences, max_depth=2)
    levels, coverage = write_pair(tmp_path, sequences, {(s.chrom, s.pos): (s.meth, s.depth) for s in sites}, width=1)
    assert read(levels, genome, coverage) == merged(sites)


def test_bad_pairs(tmp_path, sequences, genome, sites):
    levels, coverage = write_pair(tmp_path, sequences, merged(sites))
    other = write_track(tmp_path / "other", sequences, dict.fromkeys(list(merged(sites))[::2], 5), 2)
    (tmp_path / "cut").write_bytes(coverage.read_bytes()[:-50])
    text = save(tmp_path / "text", ["chr1\t5\t7\t50\t1\t1"])
    for files, cause in [
        ((levels,), "both the level and the coverage"),
        ((levels, levels), "not a track of levels"),
        ((coverage, coverage), "not a track of levels"),
        ((levels, other), "not one sample's pair"),
        ((levels, tmp_path / "cut"), "truncated"),
        ((levels, text), "no bigWig"),
        ((text, levels), "no second file"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(files[0], genome, *files[1:])
