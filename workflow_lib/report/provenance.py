"""What the report's Methods paragraph says of the software."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from workflow_lib import __version__


def library_versions() -> dict[str, str]:
    versions = {"cytosift": __version__, "Python": platform.python_version()}
    for package in ("numpy", "scipy", "pandas", "statsmodels"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
