import pytest

from tests.calls.callfiles import methylome, random_sequences, write_fasta
from workflow_lib.genome.fasta import open_genome


@pytest.fixture(scope="session")
def genome_of(tmp_path_factory):
    return lambda sequences: open_genome(write_fasta(tmp_path_factory.mktemp("genome") / "genome.fa", sequences))


@pytest.fixture(scope="session")
def sequences():
    return random_sequences(1)


@pytest.fixture(scope="session")
def genome(genome_of, sequences):
    return genome_of(sequences)


@pytest.fixture(scope="session")
def sites(sequences):
    return methylome(sequences)


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """For property tests, whose examples share their fixtures."""
    return tmp_path_factory.mktemp("scratch")
