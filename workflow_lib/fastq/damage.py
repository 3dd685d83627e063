"""One message for whatever a decompressor raises."""

import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from isal.isal_zlib import error as IsalError

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath

_FAULTS: tuple[Any, ...] = (EOFError, OSError, zlib.error, IsalError, lzma.LZMAError)


@contextmanager
def naming_damage(path: StrPath) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None
