import os
import shutil

import pytest
from hypothesis import settings

from benchmarks.harness import DATA

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CYTOSIFT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("CYTOSIFT_DATA does not name a folder of the public data; see docs/data.md")
    return DATA


@pytest.fixture(scope="session")
def need():
    """Skip unless the real programs are on PATH."""

    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                pytest.skip(f"{program} is not on PATH")

    return check


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of ids: gzip's hold the time, so each worker would collect other tests."""
    return argname if isinstance(val, bytes) else None
