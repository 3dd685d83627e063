"""URLs, which may hold passwords."""

import re
from typing import Any
from urllib.parse import SplitResult, urlsplit

from workflow_lib.errors import InputError

_URL = re.compile(r"[a-z][a-z0-9+]*://", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"([?&][^=&]*(?:auth|credential|key|pass|pwd|secret|sig|token)[^=&]*=)[^&]*", re.IGNORECASE)


def split_address(url: str) -> SplitResult:
    if not (parts := _parts(url)):
        raise InputError(
            f"{without_secrets(url)} has no valid host and port. In a password, write / as %2F, ? as %3F and # as %23."
        )
    return parts


def without_secrets(text: str) -> str:
    """A URL as logs and results may show it: with no login, and no token or signature. Other text stays as it is."""
    if not _URL.match(text):
        return text
    scheme, _, rest = text.partition("://")
    # In an address that cannot be parsed, all before the last @ may be the password.
    login = parts.netloc if (parts := _parts(text)) else rest
    return _SECRET_VALUE.sub(r"\1...", f"{scheme}://{rest[login.rfind('@') + 1 :]}")


def settings_without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: settings_without_secrets(item) for key, item in value.items()}
    return without_secrets(value) if isinstance(value, str) else value


def _parts(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        return parts if parts.hostname and parts.port != 0 and not parts.netloc.endswith(":") else None
    except ValueError:
        return None
