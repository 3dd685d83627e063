"""The samples and references sheets."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal

import pandas as pd

from workflow_lib.errors import InputError, suggest
from workflow_lib.fastq.kits import KITS, Kit
from workflow_lib.genome.contigs import build_key
from workflow_lib.io.names import clashes
from workflow_lib.io.sample_tables import read_sheet
from workflow_lib.project.config import Config
from workflow_lib.project.kinds import Kind, file_kind
from workflow_lib.project.sources import Sources, safe_name

log = logging.getLogger(__name__)

MAX_ROWS = 100_000
MAX_NAME_BYTES = 200  # a name becomes a file name, and file systems stop at 255
FILE_COLUMNS = ("file", "file2", "format", "build", "kit")
_LANES = "Rows with one name are lanes of one sample: make them agree, or rename one."
_SYNONYMS = {"file1": "file", "file_1": "file", "fastq_1": "file", "file_2": "file2", "fastq_2": "file2"}


@dataclass(frozen=True)
class Lane:
    file: str
    file2: str | None = None

    @property
    def files(self) -> list[str]:
        return [self.file] if self.file2 is None else [self.file, self.file2]


@dataclass(frozen=True)
class Sample:
    name: str
    kind: Kind
    lanes: tuple[Lane, ...]
    format: str | None
    build: str
    kit: Kit
    scope: Literal["genome", "markers"] = "genome"

    @property
    def id(self) -> str:
        """Stands for the name in work/ and logs/, where other programs see it."""
        return safe_name(self.name)

    @property
    def file_stem(self) -> str:
        """Stands for the name in results/: as typed, but for what a file name cannot hold."""
        return re.sub(r"^\.|[%/\\{}\x00-\x1f]|<(?=[\w-]+>)", lambda found: f"%{ord(found[0]):02X}", self.name)

    @property
    def paired(self) -> bool:
        return self.lanes[0].file2 is not None

    @property
    def has_fragments(self) -> bool:
        pat = self.format == "pat" or all(re.search(r"\.pat(\.gz)?$", file) for file in self.files)
        return self.kind in ("fastq", "alignment") or pat

    @property
    def files(self) -> list[str]:
        return [file for lane in self.lanes for file in lane.files]


@dataclass(frozen=True, eq=False)
class Sheet:
    samples: list[Sample]
    table: pd.DataFrame  # a row per sample, with the columns that describe it rather than its files
    listed: Sequence[str]  # every name, excluded or not


def load_sheet(path: str, required: tuple[str, ...], config: Config, sources: Sources, problems: list[str]) -> Sheet:
    """Read a sheet, adding to `problems` whatever is wrong with its rows."""
    rows = read_sheet(path).rename(columns=_SYNONYMS)
    _check_header(path, rows, required)
    _check_locale(path, rows)
    by_name: dict[str, list[tuple[int, dict[str, str]]]] = {}
    for line, row in zip(rows.index, rows.to_dict("records"), strict=True):
        if row["sample"] not in config["exclude_samples"]:
            by_name.setdefault(row["sample"], []).append((line, row))

    for one, other in clashes(by_name, identifiers=True):
        log.warning(
            "%s: '%s' and '%s' count as two samples. If they are lanes of one, spell them alike.", path, one, other
        )

    samples, described = [], {}
    for name, lanes in by_name.items():
        shared, found = _shared_values(lanes)
        found += [(lanes[0][0], f"has no {column}. Fill it in.") for column in required if not shared.get(column, True)]
        sample = _sample(lanes, shared, config, sources, found)
        if sample and len(sample.file_stem.encode()) > MAX_NAME_BYTES:
            found.append((lanes[0][0], f"has a name of over {MAX_NAME_BYTES} bytes. Shorten it."))
        label = f"sample '{name}'" if name else "the row"
        problems += [f"{path}, line {line}: {label} {problem}" for line, problem in found]
        if sample and not found:
            samples.append(sample)
        described[lanes[0][0]] = {column: value for column, value in shared.items() if column not in FILE_COLUMNS}
    if not by_name:
        raise InputError(f"{path} has no samples. Add a row for each, under the header.")
    return Sheet(samples, pd.DataFrame.from_dict(described, orient="index"), rows["sample"].unique().tolist())


def _check_header(path: str, rows: pd.DataFrame, required: tuple[str, ...]) -> None:
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has {len(rows):,} rows; the limit is {MAX_ROWS:,}. Split the cohort.")
    if rows.columns.has_duplicates:
        raise InputError(f"{path}: two columns both mean '{rows.columns[rows.columns.duplicated()][0]}'. Keep one.")
    for column in (*required, "file"):
        if column not in rows:
            raise InputError(f"{path} has no '{column}' column, only {', '.join(rows.columns)}. Add or rename one.")
    # Any other column is a covariate, so a misspelt one would silently change the analysis.
    absent = [column for column in (*FILE_COLUMNS[1:], "purity") if column not in rows]
    for column in rows.columns.difference([*required, *FILE_COLUMNS, "parity"]):
        for meant in get_close_matches(column, absent, n=1, cutoff=0.8):
            raise InputError(f"{path}: the column '{column}' looks like a misspelling of '{meant}'. Rename it.")


def _check_locale(path: str, rows: pd.DataFrame) -> None:
    """The `cytosift` command leaves an ASCII locale by itself, but plain `snakemake` cannot."""
    try:
        os.fsencode("".join(rows.to_numpy().ravel()))
    except UnicodeEncodeError as error:
        raise InputError(
            f"{path} has the character {error.object[error.start]!a}, which this locale's encoding, {error.encoding}, "
            "lacks. Run `export PYTHONUTF8=1`, and then the same command."
        ) from None


def _shared_values(lanes: list[tuple[int, dict[str, str]]]) -> tuple[dict[str, str], list[tuple[int, str]]]:
    """A sample's lanes may leave a value out, but may not disagree on what changes the analysis."""
    shared = {column: "" for column in lanes[0][1] if column not in ("file", "file2")}
    found, per_lane = [], set()
    for line, row in lanes:
        for column, value in shared.items():
            if value and row[column] and row[column] != value:
                if re.search("lane|run|flowcell|note|comment", column):
                    per_lane.add(column)
                else:
                    found.append((line, f"has {column} '{row[column]}' here but '{value}' above. {_LANES}"))
            shared[column] = value or row[column]
    return shared | dict.fromkeys(per_lane, ""), found


def _sample(
    rows: list[tuple[int, dict[str, str]]],
    shared: dict[str, str],
    config: Config,
    sources: Sources,
    found: list[tuple[int, str]],
) -> Sample | None:
    format_ = shared.get("format", "").lower() or None
    lanes: dict[int, Lane] = {}
    kinds: dict[int, Kind] = {}
    for line, row in rows:
        if not row["file"]:
            found.append((line, "has no file. Fill it in."))
        files = []
        for text in filter(None, (row["file"], row.get("file2"))):
            try:
                files.append(sources.local(text))
            except InputError as error:
                found.append((line, f"names a file that cannot be used: {error}"))
        if len(files) == 1 + bool(row.get("file2")):
            try:
                kinds[line] = file_kind(files[0], format_, remote=sources.is_pending(files[0]))
                lanes[line] = Lane(*files)
            except InputError as error:
                found.append((line, f"cannot be read: {error}"))
    found += _lane_problems(lanes, kinds)

    kit = (shared.get("kit") or config["kit"]).lower()
    if kit not in KITS and shared.get("kit"):
        found.append((rows[0][0], f"has the unknown kit '{kit}'. {suggest(kit, KITS)}"))
    if kit not in KITS or not lanes:
        return None
    build = shared.get("build") or config["build"]
    return Sample(
        name=shared["sample"],
        kind=next(iter(kinds.values())),
        lanes=tuple(lanes.values()),
        format=format_,
        build=config["build"] if build_key(build) == build_key(config["build"]) else build,
        kit=replace(KITS[kit], **config["kit_overrides"]),
    )


def _lane_problems(lanes: dict[int, Lane], kinds: dict[int, Kind]) -> Iterator[tuple[int, str]]:
    first = min(lanes, default=0)
    seen: set[str] = set()
    for line, lane in lanes.items():
        if kinds[line] != kinds[first] or (kinds[line] == "table" and line != first):
            yield line, f"has a {kinds[line]} file here and a {kinds[first]} file on line {first}. {_LANES}"
        elif kinds[line] == "fastq" and (lane.file2 is None) != (lanes[first].file2 is None):
            yield line, f"is paired on only one of lines {first} and {line}. Add file2, or rename this row's sample."
        elif lane.file2 and kinds[line] in ("alignment", "table"):
            yield line, "has a file2, which is only for read 2 or a coverage bigWig. Give each file a row."
        for file in lane.files:
            if os.path.realpath(file) in seen:
                yield line, f"names {file} twice, which would count its reads twice. Correct or remove one."
            seen.add(os.path.realpath(file))
