"""The config, checked against its schema and completed with the schema's defaults."""

import copy
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from workflow_lib.errors import InputError, suggest
from workflow_lib.files import StrPath
from workflow_lib.project.home import WORKFLOW

Config = dict[str, Any]
CONFIG_FILE = "config/config.yaml"
# Options that would change a tool's threads, or the names or forms of the files that the next step reads.
_NOT_EXTRA = {
    "fastqc": "-o --outdir -d --dir",
    "trim_galore": "-j --cores -o --output_dir --basename --dont_gzip --paired --hardtrim5 --hardtrim3",
    "bismark": "-o --output_dir --temp_dir --genome --genome_folder -1 -2 --sam --cram --hisat2 --minimap2 --ambig_bam",
    "methyldackel": "-o --opref -f --fraction -c --counts -m --logit --methylKit --cytosine_report --noCpG",
}


def read_config(path: StrPath) -> Config:
    if not Path(path).is_file():
        raise InputError(f"{path} does not exist. Run this in a project's folder, or make one with `cytosift init`.")
    try:
        config = yaml.safe_load(Path(path).read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Correct it: {error}") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} holds no `key: value` lines. See the example that `cytosift init` writes.")
    return as_typed(config, [path])


def as_typed(config: Mapping[str, Any], files: Iterable[StrPath]) -> Config:
    """With each value from these files as its text, since YAML reads the names 010 and no as 8 and false."""
    for file in reversed(list(files)):
        with suppress(yaml.YAMLError):  # JSON, whose types are as meant, may be indented with tabs
            config = _with_text(config, yaml.load(Path(file).read_bytes(), yaml.BaseLoader))
    return dict(config)


def _with_text(value: Any, typed: Any) -> Any:
    if isinstance(value, Mapping) and isinstance(typed, dict):
        keys = {_plain(key): key for key in typed} | {key: key for key in typed}
        return {keys.get(key, key): _with_text(item, typed.get(keys.get(key))) for key, item in value.items()}
    if isinstance(value, list) and isinstance(typed, list) and len(value) == len(typed):
        return list(map(_with_text, value, typed))
    return typed if isinstance(typed, str) and value is not None and _plain(typed) == value else value


def _plain(text: str) -> Any:
    """What YAML makes of one unquoted word."""
    with suppress(ValueError):  # it only looks like a date
        return yaml.safe_load(text) if re.fullmatch(r"[-+.]?\w([\w.:+-]*\w)?", text) else text
    return text


def complete_config(given: Mapping[str, Any]) -> tuple[Config, list[str]]:
    """Return the config with its defaults, and its problems; a setting with a problem is left at its default."""
    config, problems = valid_settings(given)
    problems = [f"config: {problem}" for problem in problems]
    if all(given.get(key) is None for key in ("samples", "references")):
        problems.append(
            f"config: 'samples' is missing. Name the sample sheet in {CONFIG_FILE}; `cytosift init` writes both. "
            "To build an atlas with no cohort, give 'references' alone."
        )
    for tool, options in list(config.get("extra", {}).items()):
        try:
            words = {word.partition("=")[0] for word in shlex.split(options)}
            if taken := sorted(words.intersection(_NOT_EXTRA[tool].split())):
                problems.append(f"config: 'extra.{tool}' has {taken[0]}, but the workflow decides that. Remove it.")
        except ValueError:
            problems.append(f"config: 'extra.{tool}' has a quote that is not closed: {config['extra'].pop(tool)}")
    if "bed" in config.get("markers", {}):
        config["markers"].setdefault("method", "bed")
    return _with_defaults(config, _schema()), problems


def valid_settings(given: Mapping[str, Any]) -> tuple[Config, list[str]]:
    """The settings that the schema allows, as they were meant, and the problems of the others."""
    config = _as_meant(given, _schema(), _schema())
    errors = list(jsonschema.Draft202012Validator(_schema()).iter_errors(config))
    for error in errors:
        if error.path:
            config.pop(error.path[0], None)
    return config, [problem for error in errors for problem in _describe(error)]


@cache
def _schema() -> dict[str, Any]:
    return yaml.safe_load((WORKFLOW / "config/schemas/config.schema.yaml").read_bytes())


def use_cache(config: Config) -> None:
    if "cache" in config:
        # Jobs, and the library's cache, learn of it through the environment.
        os.environ["CYTOSIFT_CACHE"] = str(Path(config["cache"]).expanduser().absolute())


def _as_meant(value: Any, node: Mapping[str, Any], schema: Mapping[str, Any]) -> Any:
    """Undo what YAML makes of ordinary typing: an empty key, a number as text or text as a number, a list of one."""
    if "$ref" in node:
        node = schema["$defs"][node["$ref"].rpartition("/")[2]]
    kind = node.get("type")
    if kind == "object" and isinstance(value, Mapping):
        other = node["additionalProperties"] or {}
        return {
            str(key): _as_meant(item, node.get("properties", {}).get(key, other), schema)
            for key, item in value.items()
            if item is not None
        }
    if kind == "array" and not isinstance(value, Mapping):
        return [_as_meant(item, node["items"], schema) for item in (value if isinstance(value, list) else [value])]
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if kind == "boolean" and isinstance(value, str):
        return _plain(value)
    if (kind in ("number", "integer") or "anyOf" in node) and isinstance(value, str | float):
        try:
            return int(float(value)) if float(value).is_integer() else float(value)
        except ValueError:
            return value
    return value


def _with_defaults(config: Config, node: Mapping[str, Any]) -> Config:
    for key, child in node.get("properties", {}).items():
        if key not in config and "default" in child:
            config[key] = copy.deepcopy(child["default"])
        if "properties" in child:
            _with_defaults(config[key], child)
    return config


def _describe(error: Any) -> Iterator[str]:
    key = ".".join(part for part in error.path if isinstance(part, str))
    if error.validator == "additionalProperties":
        known = error.schema["properties"]
        for name in error.instance:
            if name not in known:
                yield f"'{f'{key}.{name}'.lstrip('.')}' is not a setting. {suggest(name, known)}"
    elif error.validator == "enum":
        yield f"'{key}' is {error.instance!r}. {suggest(str(error.instance), error.validator_value)}"
    elif "description" in error.schema:
        yield f"'{key}' is {error.instance!r}. Give {error.schema['description']}."
    else:
        yield f"'{key}': {error.message}. See config/README.md."
