"""Array matrices with several columns for each sample: GenomeStudio's exports and GEO's supplementary files."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from workflow_lib.errors import InputError
from workflow_lib.io.delimited import Table
from workflow_lib.io.names import name_key
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Floats

log = logging.getLogger(__name__)

MAX_DETECTION_P = 0.01  # above it, a probe's signal is not told from the background
OFFSET = 100  # Illumina's beta is M / (M + U + 100)
MANY_FAILED = 0.05
MIN_SIGNAL = 300  # a typical probe gives thousands; read counts are far lower
# What a column holds, by the words that stand after or before the sample's name. `~` is any separator or none.
_WORDS = {
    "p": "(?:dec?tection|detect|det|poobah)~p~(?:val(?:ue)?s?)?|p~val(?:ue)?s?|p~det(?:ection)?|detection|poobah",
    "unmethylated": "(?:signal~)?un~meth(?:ylated)?(?:~(?:signal|intensity|intensities))*|signal~a",
    "methylated": "(?:signal~)?meth(?:ylated)?(?:~(?:signal|intensity|intensities))*|signal~b",
    "other": "(?:total~)?intensity|(?:avg~)?n~beads(?:~[ab])?|(?:bead|array)~stderr(?:~[ab])?|narrays"
    "|signal~(?:red|grn|green|cy3|cy5)|(?:min|max|range|stdev|delta)~beta|m~values?",
    "beta": "(?:(?:avg|average)~)?betas?(?:~values?)?",
}
_SIGNALS = ("methylated", "unmethylated")
_PATTERNS = [
    (role, re.compile(form.replace("WORDS", words).replace("~", "[ ._-]*"), re.IGNORECASE))
    # R and pandas number a heading that is repeated.
    for form in (
        r"(?:WORDS)(?:\.+\d+)?()",
        r"(.+?)(?:[ ._:(\[-]+|(?=detection))(?:WORDS)[)\]]?",
        r"(?:WORDS)[ ._:(\[-]+(.+?)[)\]]?",
    )
    for role, words in _WORDS.items()
]


@dataclass(frozen=True)
class ArrayColumns:
    """Each sample's columns by role: "beta", or "methylated" and "unmethylated"; and "p" if it has one."""

    samples: dict[str, dict[str, int]]

    @property
    def columns(self) -> list[int]:
        return [column for roles in self.samples.values() for column in roles.values()]

    def levels(self, table: Table, values: Floats) -> Floats:
        """From the values of `columns`, (n_columns, n_probes), to (n_samples, n_probes) with NaN at failed probes."""
        of = dict(zip(self.columns, values, strict=True))
        levels, failed = np.empty((len(self.samples), values.shape[1])), {}
        for own, (name, roles) in zip(levels, self.samples.items(), strict=True):
            if "beta" in roles:
                own[:] = of[roles["beta"]]
            else:
                own[:] = _beta(table, roles["methylated"], of[roles["methylated"]], of[roles["unmethylated"]])
            if "p" in roles:
                p = of[roles["p"]]
                if ((p < 0) | (p > 1)).any() or (len(p) >= 20 and np.mean(p > 0.99) > 0.5):
                    _refuse(table, f"'{table.header[roles['p']]}' holds no detection p-values, which lie from 0 to 1 "
                            "and are near 0 at most probes. Correct the column, or remove it.")  # fmt: skip
                own[p > MAX_DETECTION_P] = np.nan
                failed[name] = np.mean(p > MAX_DETECTION_P)
        if poor := [f"{name} ({share:.0%})" for name, share in failed.items() if share > MANY_FAILED]:
            log.warning("%s: many probes failed detection, and are left out, in %s.", table.path, listing(poor))
        return levels


def array_columns(
    table: Table, columns: Sequence[int], holds_levels: Callable[[int], bool], *, by_probe: bool
) -> ArrayColumns | None:
    """None for a plain table. A column without a role is a sample if it holds levels or has p-values."""
    found = {column: _role(table.header[column]) for column in columns}
    for column, (role, _) in found.items():
        # A table of regions counts reads, and `Methylated control` may well be a sample.
        if role in _SIGNALS and (not by_probe or holds_levels(column)):
            found[column] = None, table.header[column]
    # A type may be called `pancreas_beta`, so that word alone does not decide.
    averaged = any(re.search("(avg|average)[ ._]?beta", table.header[column], re.IGNORECASE) for column in columns)
    if not averaged and not any(role in ("p", *_SIGNALS) for role, _ in found.values()):
        return None
    stems = {stem for role, stem in found.values() if role not in ("beta", None)}
    plain = [column for column, (role, _) in found.items() if role is None]
    with_p = {column - 1 for column, (role, stem) in found.items() if role == "p" and not stem}
    plain = [column for column in plain if found[column][1] in stems or column in with_p or holds_levels(column)]
    samples: dict[str, dict[str, int]] = {}
    for column, (role, stem) in found.items():
        if column in plain or (role == "beta" and plain and stem not in stems):
            role, stem = "beta", table.header[column]
        if role in ("beta", *_SIGNALS):
            if role in (roles := samples.setdefault(stem or Path(table.path).name.partition(".")[0], {})):
                _refuse(table, f"more than one column is '{table.header[column]}', or means the same. Put each "
                        "sample's own name in its headings.")  # fmt: skip
            roles[role] = column
    if not samples:
        _refuse(table, f"found {listing(table.header)}, but no beta values, and no methylated and unmethylated "
                "signals. Export AVG_Beta, or take the series' processed matrix.")  # fmt: skip
    _attach_p_values(table, samples, {column: stem for column, (role, stem) in found.items() if role == "p"})
    for name, roles in samples.items():
        if "beta" in roles:
            samples[name] = {role: roles[role] for role in ("beta", "p") if role in roles}
        elif not set(_SIGNALS) <= roles.keys():
            _refuse(table, f"'{name}' has only one of the methylated and the unmethylated signal. A level needs both, "
                    "in one table.")  # fmt: skip
    return ArrayColumns(samples)


def _role(heading: str) -> tuple[str | None, str]:
    """With the sample's name, which is empty if the heading has none."""
    matches = ((role, pattern.fullmatch(heading)) for role, pattern in _PATTERNS)
    # The shortest name leaves the most to the role: `S1 Detection Pval` is not the p-value of `S1 Detection`.
    return min(((role, m[1]) for role, m in matches if m), key=lambda found: len(found[1]), default=(None, heading))


def _attach_p_values(table: Table, samples: dict[str, dict[str, int]], stems: dict[int, str]) -> None:
    """GEO's template names no sample in these headings, and puts each after its sample's other columns.

    If every sample has one, they stand in the samples' order, be they numbered or gathered at the end.
    """
    owner = {column: name for name, roles in samples.items() for column in roles.values()}
    by_key = {name_key(name): name for name in samples}
    step = 1 if stems and min(stems) < min(owner) else -1
    in_order = dict(zip(stems, samples, strict=True)) if len(stems) == len(samples) else {}
    for column, stem in stems.items():
        beside = next((owner[at] for at in range(column, column + 9 * step, step) if at in owner), None)
        name = stem if stem in samples else by_key.get(name_key(stem))
        if name is None and (not stem or stem.isdecimal()):
            name = in_order.get(column, beside)
        if name is None or "p" in samples[name]:
            _refuse(table, f"it is unclear whose detection p-values column {column + 1}, '{table.header[column]}', "
                    "holds. Head it 'NAME Detection Pval', with the sample's name, or remove it.")  # fmt: skip
        samples[name]["p"] = column


def _beta(table: Table, column: int, methylated: Floats, unmethylated: Floats) -> Floats:
    # Subtracting the background can leave a signal below zero.
    methylated, total = methylated.clip(0), methylated.clip(0) + unmethylated.clip(0)
    if not (total >= MIN_SIGNAL).sum() > 0.1 * (total > 0).sum():
        _refuse(table, f"'{table.header[column]}' is too low for an array's raw signal. Read counts need the headings "
                "NAME_meth and NAME_depth; for signals on a log scale, give beta values instead.")  # fmt: skip
    return np.where(total > 0, methylated / (total + OFFSET), np.nan)


def _refuse(table: Table, problem: str) -> NoReturn:
    raise InputError(f"{table.path}, line {table.header_line}: {problem}")
