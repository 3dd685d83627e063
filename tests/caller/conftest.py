import pytest

from tests.caller.alignments import make_genome


@pytest.fixture(scope="session")
def genome(tmp_path_factory, private_cache):
    return make_genome(tmp_path_factory.mktemp("genome"))
