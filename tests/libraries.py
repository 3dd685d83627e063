"""Fixtures that simulate a small genome and its libraries."""

import numpy as np
import pytest

from workflow_lib.demo.reads import BASES, simulate_fragments, write_fastq
from workflow_lib.genome.fasta import open_genome


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def save_genome(tmp_path_factory):
    def save(sequences):
        fasta = tmp_path_factory.mktemp("genome") / "genome.fa"
        fasta.write_bytes(b"".join(b">%b\n%b\n" % (name.encode(), s.tobytes()) for name, s in sequences.items()))
        return open_genome(fasta)

    return save


@pytest.fixture(scope="session")
def sequences():
    """chr2 ends in a copy of part of chr1, so that some reads have two places."""
    rng = np.random.default_rng(1)
    first = rng.choice(BASES, 30_000)
    return {"chr1": first, "chr2": np.concatenate([rng.choice(BASES, 9_000), first[-1000:]])}


@pytest.fixture(scope="session")
def genome(save_genome, sequences):
    return save_genome(sequences)


@pytest.fixture
def fragments(sequences, rng):
    def draw(n, level=0.7, **options):
        return simulate_fragments(sequences, [dict.fromkeys(sequences, level)], [1], n, rng, **options)

    return draw


@pytest.fixture
def odd_folder(tmp_path):
    folder = tmp_path / 'it\'s a "$HOME" {x}'
    folder.mkdir()
    return folder


@pytest.fixture
def lane(odd_folder, rng):
    def write(library, name="lane", paired=True, suffix=".fq.gz", **options):
        files = [odd_folder / f"{name} {mate}{suffix}" for mate in (1, 2)]
        write_fastq(library, files[0], files[1] if paired else None, rng, name=name, **options)
        return files[: 1 + paired]

    return write


def mutated(bases, rate, rng):
    return np.where(rng.random(len(bases)) < rate * 4 / 3, rng.choice(BASES, len(bases)), bases)
