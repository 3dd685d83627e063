"""cytosift: from bisulfite sequencing to cell-type proportions.

The names are those of `workflow_lib.api`. They load at their first use, so that importing this package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from workflow_lib import __version__ as __version__

if TYPE_CHECKING:
    from workflow_lib.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = import_module("workflow_lib.api")
        if name != "__all__" and name not in api.__all__:
            raise AttributeError(f"module 'cytosift' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*import_module("workflow_lib.api").__all__, "__version__"]
