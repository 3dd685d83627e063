import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.calls.callfiles import Site, as_dict, lines, merged, methylome, random_sequences, read, save
from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.calls.liftover import lift
from workflow_lib.errors import InputError

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def rearrange(sequences, seed):
    """A new build of shuffled, gapped and partly inverted pieces; its chain; and each old base's new place."""
    rng, new, chains, place = np.random.default_rng(seed), {"1": "", "2": ""}, [], {}
    pieces = [(chrom, start) for chrom, sequence in sequences.items() for start in range(0, len(sequence), 1000)]
    for number in rng.permutation(len(pieces)):
        (chrom, start), target, strand = pieces[number], str(rng.choice(["1", "2"])), str(rng.choice(["+", "-"]))
        first, skipped, added = int(rng.integers(100, 800)), int(rng.integers(0, 30)), int(rng.integers(1, 30))
        origins = [*range(start, start + first), *[None] * added, *range(start + first + skipped, start + 1000)]
        bases = "".join("A" if at is None else sequences[chrom][at] for at in origins)
        if strand == "-":
            origins, bases = origins[::-1], bases[::-1].translate(COMPLEMENT)
        place |= {(chrom, at): (target, len(new[target]) + step, number) for step, at in enumerate(origins)}
        body = f"{first}\t{skipped}\t{added}\n{1000 - first - skipped}\n"
        chains.append((chrom, start, target, strand, len(new[target]), len(bases), body))
        new[target] += bases
    text = ""
    for chrom, start, target, strand, at, size, body in chains:
        at = at if strand == "+" else len(new[target]) - at - size
        text += f"chain 9 {chrom} {len(sequences[chrom])} + {start} {start + 1000} "
        text += f"chr{target} {len(new[target])} {strand} {at} {at + size} 1\n{body}\n"
    return {name: bases for name, bases in new.items() if bases}, text, place


def moved(counts, place):
    result = {}
    for (chrom, p), value in counts.items():
        c, g = place.get((chrom, p)), place.get((chrom, p + 1))
        if c and g and c[2] == g[2] and abs(c[1] - g[1]) == 1:
            result[c[0], min(c[1], g[1])] = value
    return result


def blocks_of(counts):
    for chrom in dict.fromkeys(chrom for chrom, _ in counts):
        yield CpGCounts(chrom, *np.array([(p, *value) for (c, p), value in counts.items() if c == chrom]).T)


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_cpgs_follow_their_bases(scratch, genome_of, sequences, sites, seed):
    new, chain, place = rearrange(sequences, seed)
    (scratch / "chain").write_text(chain)
    counts, notes = merged(sites), {}
    assert as_dict(lift(blocks_of(counts), scratch / "chain", genome_of(new), notes)) == moved(counts, place)
    assert notes.get("lost_unmapped", 0) == len(counts) - len(moved(counts, place))


@pytest.mark.parametrize("writer", ["cov", "zero cov", "merged cov", "report", "zero report", "biscuit", "gembs"])
def test_chain_settles_strands_and_look_alikes(tmp_path, genome_of, sequences, sites, writer):
    new, chain, place = rearrange(sequences, 0)
    path = save(tmp_path / "calls", lines(writer, sorted(sites, key=lambda site: site.meth)))
    assert read(path, genome_of(new), chain=save(tmp_path / "chain.gz", [chain])) == moved(merged(sites), place)


def test_chain_without_a_genome(tmp_path, sequences):
    sites, (_, chain, place) = methylome(sequences, covered=1), rearrange(sequences, 0)
    found = read(save(tmp_path / "calls", lines("cov", sites)), None, chain=save(tmp_path / "chain", [chain]))
    assert found == {("chr" + chrom, p): value for (chrom, p), value in moved(merged(sites), place).items()}


def test_each_loss_has_its_reason(tmp_path, genome_of):
    chain = [
        "chain 1 a 100 + 0 10 t 20 + 0 10 1\n10",
        "chain 1 a 100 + 20 24 t 20 + 0 4 2\n4",  # lands on the same bases
        "chain 1 a 100 + 8 12 t 20 + 16 20 3\n4",  # starts from the same bases
        "chain 1 a 100 + 30 36 t 20 - 4 10 4\n6",
        "chain 1 a 100 + 40 44 alt 9 + 0 4 5\n4",
    ]
    counts = {("a", p): (p, 99) for p in (0, 2, 5, 8, 20, 31, 35, 40, 60)} | {("b", 1): (1, 1)}
    genome, notes = genome_of({"t": "CGCGAAAACGAAACGACGAA"}), {}
    found = as_dict(lift(blocks_of(counts), save(tmp_path / "chain", chain), genome, notes))
    assert found == {("t", 2): (2, 99), ("t", 13): (31, 99)}
    lost = {"collision": 2, "not_cpg": 1, "ambiguous": 1, "unmapped": 2, "outside_genome": 1, "unknown_contig": 1}
    assert notes == {f"lost_{reason}": count for reason, count in lost.items()}


def test_wrong_chains(tmp_path, genome_of, genome, sequences, sites):
    new, text, _ = rearrange(sequences, 0)
    chain, counts = save(tmp_path / "chain", [text]), merged(sites)
    for calls, target, cause in [
        (counts, genome, "opposite direction"),
        (merged(methylome(random_sequences(5))), genome_of(new), "land on a CpG"),
        (counts, genome_of(rearrange(sequences, 1)[0]), "land on a CpG"),
        (counts, genome_of({"other": "ACGT"}), "outside the genome"),
        (merged([Site("scaffold", 1, "+", 1, 1)]), genome_of(new), "contig names"),
        (merged([Site("chr1", 90_000, "+", 1, 1)]), genome_of(new), "maps under half"),
    ]:
        with pytest.raises(InputError, match=cause):
            list(lift(blocks_of(calls), chain, target, {}))


@settings(max_examples=100)
@given(at=st.integers(0, 400), length=st.integers(0, 4) | st.just(10_000), piece=st.text("-9 \nx", max_size=25))
def test_damaged_chain_is_right_or_refused(scratch, sequences, sites, at, length, piece):
    chain = rearrange({"chr1": sequences["chr1"]}, 0)[1]
    (scratch / "chain").write_text(chain[:at] + piece + chain[at + length :])
    counts = merged(site for site in sites if site.chrom == "chr1")
    try:
        found = as_dict(lift(blocks_of(counts), scratch / "chain", None, {}))
    except InputError as error:
        assert "chain" in str(error)
    else:
        assert set(found.values()) <= set(counts.values()) and all(pos >= 0 for _, pos in found)
