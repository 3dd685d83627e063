"""The API's keywords that are also settings of the config. They meet the same schema, and so mean the same."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.errors import raise_problems

TABLES = {"markers": ("bed", "exclude"), "emeth": ("weights", "tumour_levels")}  # which need not be files here
_USUAL = {"unknowns": "auto", "seed": 0}


def checked(**given: Any) -> dict[str, Any]:
    """The keywords as the config would hold them. None stands for the default."""
    usual = {key: _USUAL.get(key, {}) for key in given}
    plain = {key: _plain(value) for key, value in given.items() if value is not None}
    tables: dict[str, dict[str, Any]] = {}
    for section in TABLES.keys() & plain.keys():
        if isinstance(own := plain[section], dict):
            tables[section] = {key: given[section][key] for key in TABLES[section] if _is_table(own.get(key))}
            plain[section] = {key: value for key, value in own.items() if key not in tables[section]}
    if usual | plain != usual:
        from workflow_lib.project.config import valid_settings  # jsonschema takes longer to import than a small run

        plain, problems = valid_settings(plain)
        raise_problems(problems)
    return usual | plain | {section: plain[section] | own for section, own in tables.items()}


def _is_table(value: Any) -> bool:
    return isinstance(value, pd.DataFrame | dict | list)


def _plain(value: Any) -> Any:
    """In the types that YAML has."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic | np.ndarray | pd.Series | pd.Index):
        return value.tolist()
    if isinstance(value, list | tuple | set):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
