"""Files numbered on an unmasked genome, read with a masked one, in a small likeness of hg38 and its analysis set."""

import numpy as np
import pandas as pd
import pytest

from tests.calls.callfiles import Site, cpgs_of, merged, random_sequences, read, save
from workflow_lib.calls import numbering, numbering_check
from workflow_lib.calls.numbering import Landmark, Published
from workflow_lib.calls.pat import read_pat
from workflow_lib.errors import InputError
from workflow_lib.genome import fasta

UNMASKED = random_sequences(3, [("chr1", 40_000), ("chr2", 60_000), ("chrX", 50_000), ("chrY", 50_000), ("chrM", 900)])
MASKS = {"chr2": (20_000, 26_000), "chrY": (0, 5000)}
MASKED = UNMASKED | {c: UNMASKED[c][:a] + "N" * (b - a) + UNMASKED[c][b:] for c, (a, b) in MASKS.items()}
STRETCHES = [(("chr1", 0), ("chr2", 19_000)), (("chr2", 27_000), ("chrX", 49_000)), (("chrY", 6000), ("chrY", 49_000))]
REGIONS = pd.DataFrame(
    [("chr1", 9000, 9900), ("chr2", 40_000, 40_900), ("chrX", 7000, 7900)], columns=["chrom", "start", "end"]
)


def numbered(sequences):
    return [(chrom, pos) for chrom, sequence in sequences.items() for pos in cpgs_of(sequence)]


def landmark(chrom, near):
    pos = UNMASKED[chrom].index("CG", near)
    return Landmark(chrom, pos + 1, numbered(UNMASKED).index((chrom, pos)) + 1)


PUBLISHED = Published(len(numbered(UNMASKED)), [(landmark(*first), landmark(*last)) for first, last in STRETCHES])
PLACED = {cpg for first, last in PUBLISHED.stretches for cpg in numbered(UNMASKED)[first.number - 1 : last.number]}


@pytest.fixture
def human(monkeypatch):
    monkeypatch.setitem(fasta.CHR1_LENGTHS, 40_000, "toy")
    monkeypatch.setitem(numbering.PUBLISHED, "toy", PUBLISHED)
    monkeypatch.setattr(numbering_check, "MAX_SLACK", 100)


def write_pat(path, sequences, regions=None, lengths=(100, 200)):
    """Returns the calls of random fragments, in the regions or everywhere."""
    rng, rows, sites, before = np.random.default_rng(0), [], [], 0
    for chrom, sequence in sequences.items():
        cpgs = np.array(cpgs_of(sequence))
        spans = [(0, len(sequence))] if regions is None else regions[regions["chrom"] == chrom].to_numpy()[:, 1:]
        for start, end in spans:
            starts = np.sort(rng.integers(start, end, 500 if regions is None else 60))
            for a, b in np.searchsorted(cpgs, [starts, starts + rng.integers(*lengths, len(starts))]).T:
                if calls := rng.integers(0, 2, b - a).tolist():
                    rows.append(f"{chrom}\t{before + a + 1}\t{''.join('TC'[call] for call in calls)}\t1")
                    sites += [Site(chrom, int(pos), "+", call, 1) for pos, call in zip(cpgs[a:b], calls, strict=True)]
        before += len(cpgs)
    save(path, rows)
    return merged(sites)


def placed(counts):
    return {cpg: value for cpg, value in counts.items() if cpg in PLACED}


@pytest.mark.parametrize("regions", [None, REGIONS], ids=["whole", "cut"])
@pytest.mark.parametrize("made_on", [UNMASKED, MASKED], ids=["published", "own"])
def test_pat_under_either_numbering(tmp_path, human, genome_of, made_on, regions):
    counts, genome = write_pat(path := tmp_path / "a.pat", made_on, regions), genome_of(MASKED)
    assert read(path, genome) == (placed(counts) if made_on is UNMASKED else counts)
    inside = [[v for (c, p), v in counts.items() if c == chrom and a <= p < b] for chrom, a, b in REGIONS.to_numpy()]
    assert read_pat(path, genome, REGIONS).sums(3).T.tolist() == [np.sum(own, axis=0).tolist() for own in inside]


def test_a_whole_file_of_long_reads_is_verified_by_the_chromosomes_ends(tmp_path, human, genome_of, monkeypatch):
    monkeypatch.setattr(numbering_check.RowsSeen, "_are_fragments", lambda *_: False)
    counts = write_pat(tmp_path / "a.pat", UNMASKED, lengths=(10, 500))
    assert read(tmp_path / "a.pat", genome_of(MASKED)) == placed(counts)


def test_the_unmasked_genome_loses_nothing_and_refuses_the_masked_numbers(tmp_path, human, genome_of):
    counts, genome = write_pat(tmp_path / "a.pat", UNMASKED), genome_of(UNMASKED)
    assert read(tmp_path / "a.pat", genome) == counts
    write_pat(tmp_path / "a.pat", MASKED, REGIONS)
    with pytest.raises(InputError, match="cannot be verified"):
        read(tmp_path / "a.pat", genome)


def test_a_build_that_is_masked_on_chry_alone(tmp_path, human, genome_of, monkeypatch, caplog):
    (first, _), (_, last), on_y = PUBLISHED.stretches
    monkeypatch.setitem(numbering.PUBLISHED, "toy", Published(PUBLISHED.total, [(first, last), on_y]))
    masked, others = UNMASKED | {"chrY": MASKED["chrY"]}, {*numbered(UNMASKED)[: last.number]}
    for made_on, kept in ((UNMASKED, others | PLACED), (masked, others)):
        counts = write_pat(tmp_path / "a.pat", made_on)
        assert read(tmp_path / "a.pat", genome_of(masked)) == {cpg: counts[cpg] for cpg in counts.keys() & kept}
    assert caplog.text.count("chrY and chrM are left out") > 0


def test_any_masked_genome_refuses_a_cut_file_that_it_would_shift(tmp_path, genome_of):
    genome = genome_of(MASKED)
    counts = write_pat(tmp_path / "own.pat", MASKED, REGIONS)
    assert read(tmp_path / "own.pat", genome) == counts
    write_pat(tmp_path / "other.pat", UNMASKED, REGIONS)
    for reader in (read, lambda *both: read_pat(*both, REGIONS)):
        with pytest.raises(InputError, match="cannot be verified"):
            reader(tmp_path / "other.pat", genome)


@pytest.mark.parametrize("made_on", [UNMASKED, MASKED], ids=["published", "own"])
def test_beta_under_either_numbering(tmp_path, human, genome_of, made_on):
    counts = {cpg: (cpg[1] % 7, 7 + cpg[1] % 5) for cpg in numbered(made_on)}
    np.array(list(counts.values()), "u1").tofile(tmp_path / "a.beta")
    assert read(tmp_path / "a.beta", genome_of(MASKED)) == (placed(counts) if made_on is UNMASKED else counts)


def test_a_genome_with_further_masks_has_no_published_numbering(tmp_path, human, genome_of):
    (tmp_path / "a.beta").write_bytes(b"\1\2" * PUBLISHED.total)
    with pytest.raises(InputError, match="UCSC's toy, which this genome does not have"):
        read(tmp_path / "a.beta", genome_of(MASKED | {"chrX": "N" * 500 + UNMASKED["chrX"][500:]}))


@pytest.mark.parametrize(
    ("last", "kept"), [(("chrM", 100, 500), True), (("chrY", 9000, 9001), False)], ids=["chrM", "chrY"]
)
def test_a_small_or_barely_covered_last_chromosome_does_not_spoil_a_file(tmp_path, genome_of, last, kept):
    sequences = MASKED | {"chrY": MASKED["chrY"] + "N" * 50}
    regions = pd.concat([REGIONS, pd.DataFrame([last], columns=REGIONS.columns)])
    counts = write_pat(path := tmp_path / "a.pat", sequences, regions)
    if not kept:
        rows = path.read_text().splitlines()
        save(path, rows[: 1 + sum(not row.startswith("chrY") for row in rows)])
    assert read(path, genome_of(sequences)) == {cpg: own for cpg, own in counts.items() if kept or cpg[0] != "chrY"}


def test_a_file_that_was_cut_to_one_region_is_verified(tmp_path, genome_of):
    for start in range(30_000, 55_000, 5000):
        regions = pd.DataFrame([("chr2", start, start + 150)] * 3, columns=REGIONS.columns)
        counts = write_pat(tmp_path / "a.pat", MASKED, regions)
        assert read(tmp_path / "a.pat", genome_of(MASKED)) == counts
