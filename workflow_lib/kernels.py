"""Compiled functions, cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba's own first imports its compiler and SciPy, which only a miss needs: a third of a small job's time.

    This leans on Numba's internals, which is why pyproject.toml caps its version.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """As `numba.njit(cache=True, **options)`."""

    def compiled(function: Function) -> Function:
        dispatcher = numba.njit(**options)(function)
        dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled
