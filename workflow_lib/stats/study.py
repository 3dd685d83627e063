"""What a sample sheet says about the study: groups, covariates, subjects, survival and concentrations."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workflow_lib.errors import InputError, raise_problems, suggest
from workflow_lib.io import numbers
from workflow_lib.io.names import advice, clashes, name_key, warn_of_typing_errors
from workflow_lib.io.sample_tables import column_key
from workflow_lib.io.spreadsheet import as_numbers
from workflow_lib.stats.days import read_days

GENOMES_PER_NG = 1000 / 3.3  # a haploid human genome weighs 3.3 pg
IN_GENOMES = ("genomes_per_ml", "genomes_lower", "genomes_upper")  # columns of the time course
MAX_LEVELS = 200  # of a column of groups; each is a test and a row in every plot
MISSING = frozenset(numbers.MISSING) - {"None"}  # which is a treatment
EVENTS = dict.fromkeys(("1", "1.0", "yes", "y", "true", "dead", "died", "deceased", "event"), 1.0) | dict.fromkeys(
    ("0", "0.0", "no", "n", "false", "alive", "living", "censored"), 0.0
)
NOT_DESCRIPTIVE = ("sample", "file", "file2", "format", "build", "kit", "lane", "purity")
_CELLS_NAMED = 5
_ROLES = ("group", "subject", "time", "event", "concentration")
_NUMBERED_CATEGORY = re.compile(r"(^|_)(batch|plate|site|centre|center|run|flowcell|slide|chip)(_|$)")
# The earlier a pattern stands, the surer it is to mean the baseline.
_BASELINES = (
    r"(controls?|ctrl|ctl|healthy|normal)$",
    r"(.*[\W_])?(controls?|ctrl|healthy|normal)([\W_]|$)",
    r"(baseline|reference|untreated|unaffected|placebo|vehicle|sham|wt|wild.?type|benign|hc|hd)([\W_]|$)",
    r"(pre|before|no|not|none|negative|false|0)([\W_]|$)",
    r"non",
)


@dataclass(frozen=True)
class StudySettings:
    """Which columns of the sheet play which part. A column named after its part needs no setting."""

    group: str | None = None
    baseline: str | None = None
    variables: Sequence[str] = ()
    covariates: Sequence[str] = ()
    subject: str | None = None
    time: str | None = None
    event: str | None = None
    concentration: str | None = None  # ng/mL


@dataclass(frozen=True, eq=False)
class Study:
    columns: StudySettings  # every part settled, with the sheet's own headers
    # A row per sample, sorted by name. Numbers are floats and the rest categories, the baseline first; NaN if missing.
    table: pd.DataFrame
    first_samples: frozenset[str]  # each subject's earliest, or without days its first in the sheet
    unused: tuple[str, ...]
    controls: frozenset[str] | None  # the baseline group, with one sample of each subject; None if there is none
    draws: pd.DataFrame | None  # with `subject` and `day`: subject, day and elapsed by sample, in order of both
    sexes: dict[str, str]  # as typed, by sample

    @property
    def tested(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.columns.group, *self.columns.variables))))

    def covariates_for(self, column: str | None) -> list[str]:
        """A column may be both tested and adjusted for, though not in one test."""
        return [covariate for covariate in self.columns.covariates if covariate != column]

    @property
    def subjects(self) -> pd.Series:
        """A number per sample. A sample that names no subject is one of its own."""
        own = pd.Series(-1 - np.arange(len(self.table)), self.table.index)
        if not self.columns.subject:
            return own
        codes = self.table[self.columns.subject].cat.codes.astype(int)
        return codes.where(codes >= 0, own)


def check_study(sheet: pd.DataFrame, settings: StudySettings) -> list[str]:
    """Everything in the sheet or the settings that would stop the statistics. The caller adds the file's name."""
    columns = settle_columns(sheet, settings)
    problems = list(_column_problems(sheet, columns))
    return problems or list(_value_problems(sheet, columns))


def read_study(sheet: pd.DataFrame, settings: StudySettings) -> Study:
    raise_problems(check_study(sheet, settings))
    columns = settle_columns(sheet, settings)
    table = pd.DataFrame(index=sheet.index)
    for column in _used(columns):
        values = _present(sheet[column])
        if column == columns.event:
            table[column] = _events(values)
        elif _is_numeric(values, column, columns):
            table[column] = _numbers(values)
        else:
            levels = sorted(values.unique(), key=_natural_order)
            chosen = _named_level(levels, columns.baseline) if column == columns.group else None
            baseline = chosen or _usual_baseline(levels)
            table[column] = values.astype(pd.CategoricalDtype(sorted(levels, key=lambda level: level != baseline)))
    table = table.set_axis(sheet["sample"].to_list())
    draws = _draws(sheet, columns) if columns.subject and "day" in sheet else None
    dated = (
        table
        if draws is None
        else table.iloc[np.argsort(draws["elapsed"].reindex(table.index).to_numpy(), kind="stable")]
    )
    later = dated[columns.subject].duplicated() & dated[columns.subject].notna() if columns.subject else []
    used = *NOT_DESCRIPTIVE, *table, *["day"] * (draws is not None)
    return Study(
        columns,
        table.sort_index(),
        frozenset(dated.index.difference(dated.index[later])),
        tuple(column for column in sheet if column not in used),
        _controls(table, columns),
        draws,
        next((dict(sheet[["sample", c]].astype(str).to_numpy()) for c in ("sex", "gender") if c in sheet), {}),
    )


def _controls(table: pd.DataFrame, columns: StudySettings) -> frozenset[str] | None:
    """Further samples of one person would make healthy people seem more alike than they are."""
    if not columns.group:
        return None
    levels = list(table[columns.group].cat.categories)
    if not (baseline := _named_level(levels, columns.baseline) or _usual_baseline(levels)):
        return None
    rows = table[table[columns.group] == baseline].sort_index()
    again = rows[columns.subject].duplicated() & rows[columns.subject].notna() if columns.subject else []
    return frozenset(rows.index.difference(rows.index[again]))


def _draws(sheet: pd.DataFrame, columns: StudySettings) -> pd.DataFrame:
    days = _present(sheet["day"])
    draws = pd.DataFrame({"subject": _present(sheet[columns.subject]), "day": days, "elapsed": read_days(days)})
    draws = draws.dropna().join(sheet["sample"]).sort_values(["subject", "elapsed", "sample"]).set_index("sample")
    return draws.assign(elapsed=draws["elapsed"] - draws.groupby("subject")["elapsed"].transform("min"))


def settle_columns(sheet: pd.DataFrame, settings: StudySettings) -> StudySettings:
    named = {role: column_key(getattr(settings, role)) for role in _ROLES if getattr(settings, role)}
    variables = tuple(dict.fromkeys(map(column_key, settings.variables)))
    covariates = tuple(dict.fromkeys(map(column_key, settings.covariates)))
    roles = {role: role for role in _ROLES if role in sheet and role not in named.values()} | named
    if not {"time", "event"} <= roles.keys():
        # Alone, `time` is as likely a visit as a survival time.
        roles = {role: column for role, column in roles.items() if role in named or role not in ("time", "event")}
    others = [column for column in sheet if column not in NOT_DESCRIPTIVE]
    spoken_for = {*roles.values(), *variables, *covariates, "day", "sex", "gender"}
    if len(others) == 1 and others[0] not in spoken_for and "group" not in roles:
        values = _present(sheet[others[0]])
        if _look_numeric(values).all() and values.nunique() > max(5, len(values) // 10):
            variables += (others[0],)
        elif values.duplicated().any():
            roles["group"] = others[0]
    return StudySettings(baseline=settings.baseline, variables=variables, covariates=covariates, **roles)


def _used(columns: StudySettings) -> list[str]:
    roles = [getattr(columns, role) for role in _ROLES]
    return list(dict.fromkeys(filter(None, (*roles, *columns.variables, *columns.covariates))))


def _column_problems(sheet: pd.DataFrame, columns: StudySettings) -> Iterator[str]:
    for column in _used(columns):
        if column not in sheet:
            yield f"statistics: the sheet has no column '{column}'. {suggest(column, sheet.columns)}"
    if columns.subject in (*columns.covariates, *columns.variables, columns.group or ""):
        yield f"statistics: '{columns.subject}' names the subjects, so it cannot also be tested or be a covariate."
    if bool(columns.time) != bool(columns.event):
        yield "statistics: survival needs both a time and an event column. Name the other one too."
    if columns.baseline and not columns.group:
        yield f"statistics: the baseline is '{columns.baseline}', but no column of groups is named. Set `group`."


def _value_problems(sheet: pd.DataFrame, columns: StudySettings) -> Iterator[str]:
    if columns.subject and "day" in sheet:
        try:
            read_days(_present(sheet["day"]))
        except InputError as error:
            yield str(error).removeprefix(", ")
    for column in _used(columns):
        values = _present(sheet[column])
        if column == columns.event:
            yield from _bad_cells(sheet, values[_events(values).isna()], "Write 1 for an event and 0 if censored.")
        elif not _is_numeric(values, column, columns):
            yield from _level_problems(values, column, columns)
        elif len(text := values[~_look_numeric(values)]):
            yield from _bad_cells(sheet, text, "The column holds numbers: write one without a unit, or leave it empty.")
        else:
            try:
                negative = _numbers(values) < 0
            except InputError as error:
                yield str(error).removeprefix(", ")
            else:
                if column in (columns.time, columns.concentration):
                    yield from _bad_cells(sheet, values[negative], "Write a number of 0 or more.")


def _bad_cells(sheet: pd.DataFrame, cells: pd.Series, advice: str) -> Iterator[str]:
    for line, value in cells.head(_CELLS_NAMED).items():
        yield f"line {line}: sample '{sheet['sample'][line]}' has {cells.name} '{value}'. {advice}"
    if len(cells) > _CELLS_NAMED:
        yield f"{len(cells) - _CELLS_NAMED:,} more lines have such a value of {cells.name}."


def _level_problems(values: pd.Series, column: str, columns: StudySettings) -> Iterator[str]:
    levels = values.drop_duplicates()
    if column != columns.subject and len(levels) > MAX_LEVELS:
        yield f"statistics: '{column}' has {len(levels):,} different values; the limit is {MAX_LEVELS}. Merge some."
    lines = dict(zip(levels, levels.index, strict=True))
    for first, level in clashes(levels, identifiers=column == columns.subject):
        yield f"line {lines[level]}: {column} is '{level}' here but '{first}' above. {advice(first, level)}"
    if column != columns.subject:
        warn_of_typing_errors(levels, "group")
    if column == columns.group and columns.baseline and not _named_level(levels.to_list(), columns.baseline):
        nearest = suggest(columns.baseline, levels)
        yield f"statistics: no sample's {column} is the baseline '{columns.baseline}'. {nearest}"


def _present(cells: pd.Series) -> pd.Series:
    cells = cells.fillna("").astype(str).str.strip()
    return cells[~cells.isin(MISSING)]


def _numbers(values: pd.Series) -> pd.Series:
    return pd.Series(as_numbers("", values), values.index)


def _look_numeric(values: pd.Series) -> pd.Series:
    return values.str.replace(",", "").str.match(numbers.NUMBER)


def _events(values: pd.Series) -> pd.Series:
    # cBioPortal writes 1:DECEASED.
    return values.str.lower().str.replace(r"^([01]):.*", r"\1", regex=True).map(EVENTS).astype(float)


def _is_numeric(values: pd.Series, column: str, columns: StudySettings) -> bool:
    """Mostly numbers, so that a slip in one cell is an error and does not turn ages into categories."""
    if column in (columns.time, columns.concentration):
        return True
    if column in (columns.group, columns.subject) or _NUMBERED_CATEGORY.search(column):
        return False
    return bool(_look_numeric(values).mean() > 0.5)


def _natural_order(level: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", level.casefold()))]


def _named_level(levels: Sequence[str], name: str | None) -> str | None:
    if name is None or name in levels:
        return name
    return next((level for level in levels if name_key(level) == name_key(name)), None)


def _usual_baseline(levels: Sequence[str]) -> str | None:
    matches = (
        level
        for pattern in _BASELINES
        for level in levels
        if re.match(pattern, unicodedata.normalize("NFKC", level).casefold())
    )
    return next(matches, None)
