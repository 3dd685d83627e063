"""Each group against the baseline, and each numeric variable, for every method and cell type."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from workflow_lib.stats.study import Study

MIN_PER_GROUP, MIN_FOR_TREND = 3, 6
WITHIN_SHARE = 0.1  # of a variable's variance, from which on it is tested within subjects
COLUMNS = ["method", "cell_type", "contrast", "effect", "lower", "upper", "p", "q"]
# How each test was made. The counts are of subjects, and the last four are those of `Effects`.
RECORD = ["subjects", "paired", "averaged", "set_aside", "t_p", "t_interval", "labellings", "exhaustive"]
# Answers, numbers and short codes, which mean nothing without their column's name.
_BARE_LEVEL = re.compile(
    r"yes|true|false|none|pos(itive)?|neg(ative)?|present|absent|high|medium|low|never|former|current|iii|..?|[\W\d]+",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Contrast:
    name: str
    column: str
    x: pd.Series  # by sample: 1 in the group and 0 in the baseline, or the variable's value
    level: str | None = None  # None for a numeric variable
    baseline: str | None = None

    @property
    def needs_column(self) -> bool:
        """Whether a sentence must name the column, as "higher in yes than in no" does not."""
        levels = [level for level in (self.level, self.baseline) if level is not None]
        return bool(levels) and (self.name != " vs ".join(levels) or any(map(_BARE_LEVEL.fullmatch, levels)))

    @property
    def title(self) -> str:
        return f"{self.column}: {self.level} vs {self.baseline}" if self.needs_column else self.name


def contrasts(study: Study) -> list[Contrast]:
    found = []
    for column in study.tested:
        values = study.table[column].dropna()
        if values.dtype != "category":
            found.append(Contrast(column, column, values))
            continue
        prefix = "" if column == study.columns.group else f"{column}: "
        for level in values.cat.categories[1:]:
            baseline = values.cat.categories[0]
            x = (values[values.isin([level, baseline])] == level).astype(float)
            found.append(Contrast(f"{prefix}{level} vs {baseline}", column, x, level, baseline))
    return found


def compare(outcomes: pd.DataFrame, study: Study) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The tests with their RECORD, and (analysis, reason) for those not made.

    `outcomes` has a row per usable sample and a column per (method, cell_type).
    """
    tests, skipped = [], []
    for contrast in contrasts(study):
        from workflow_lib.stats.permutation import Untestable, permutation_test  # with SciPy, which is slow to load

        covariates = covariate_terms(study, without=contrast.column)
        for methods, block in complete_blocks(outcomes):
            samples = contrast.x.index.intersection(block.index).intersection(covariates.index)
            subjects, x = study.subjects[samples], contrast.x[samples]
            if contrast.level is None and _mostly_between(x, subjects):
                x = x.groupby(subjects).transform("mean")
            kept = _compared(x, subjects)
            if not kept.all():
                reason = (
                    f"Compared within subjects, without the {subjects[~kept].nunique()} who have only one side of it."
                )
                skipped.append((contrast.name + methods, reason))
            # Repeats of a subject under one condition are one observation.
            keys = [subjects[kept].to_numpy(), x[kept].to_numpy()]
            y, z = (table.loc[samples[kept]].groupby(keys).mean() for table in (block, covariates))
            units, values = (y.index.get_level_values(level).to_numpy() for level in (0, 1))
            try:
                if shortage := _shortage(contrast, values, units):
                    raise Untestable(shortage)
                effects = permutation_test(y.to_numpy(), values, z.to_numpy(), units)
            except Untestable as error:
                named = ", ".join(study.covariates_for(contrast.column))
                skipped.append((contrast.name + methods, f"Not tested: {str(error).replace('the covariates', named)}."))
            else:
                sizes = np.unique(units, return_counts=True)[1]
                record = {"contrast": contrast.name, "subjects": len(sizes), "paired": (sizes > 1).sum()}
                record |= {"averaged": kept.sum() > len(units), "set_aside": subjects[~kept].nunique()}
                tests.append(pd.DataFrame(record | asdict(effects), index=block.columns))
    if not tests:
        return pd.DataFrame(columns=COLUMNS + RECORD), skipped
    table = pd.concat(tests)
    table = table.iloc[np.argsort(outcomes.columns.get_indexer(table.index), kind="stable")].reset_index()
    return table.assign(q=q_values(table, "p"))[COLUMNS + RECORD], skipped


def covariate_terms(study: Study, without: str | None = None) -> pd.DataFrame:
    """The covariates as numbers, for the samples that have them all."""
    table = study.table[study.covariates_for(without)].dropna()
    return pd.get_dummies(table, drop_first=True).astype(float) if table.shape[1] else table


def complete_blocks(outcomes: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Outcomes that the same samples have, together, with words for which they are unless they are all."""
    patterns: dict[bytes, list[int]] = {}
    for position, present in enumerate(outcomes.notna().to_numpy().T):
        patterns.setdefault(present.tobytes(), []).append(position)
    for positions in patterns.values():
        block = outcomes.iloc[:, positions].dropna()
        yield "" if len(patterns) == 1 else f" ({', '.join(block.columns.unique('method'))})", block


def q_values(tests: pd.DataFrame, column: str) -> pd.Series:
    """Benjamini-Hochberg within each method, over the tests that have a p-value."""
    from scipy.stats import false_discovery_control

    made = tests.dropna(subset=column)
    return made.groupby("method")[column].transform(false_discovery_control).reindex(tests.index).astype(float)


def _mostly_between(x: pd.Series, subjects: pd.Series) -> bool:
    """True of age, which creeps up between visits, and false of the week of a time course."""
    return bool((x - x.groupby(subjects).transform("mean")).var() < WITHIN_SHARE * x.var())


def _compared(x: pd.Series, subjects: pd.Series) -> pd.Series:
    """Where most subjects are their own controls, the few others would only add the differences between people."""
    varies = x.groupby(subjects).transform("nunique") > 1
    n_varying, n_others = subjects[varies].nunique(), subjects[~varies].nunique()
    alone = n_varying >= max(n_others, MIN_PER_GROUP) or (n_varying and x[~varies].nunique() < 2)
    return varies | (not alone)


def _shortage(contrast: Contrast, x: np.ndarray, subjects: np.ndarray) -> str | None:
    if contrast.level is None:
        if (n_subjects := len(set(subjects))) < MIN_FOR_TREND:
            return f"too few samples. A trend needs {MIN_FOR_TREND} subjects; it has {n_subjects}"
        return None if np.ptp(x) else f"every usable sample has the same {contrast.column}"
    n_level, n_baseline = int(x.sum()), int((1 - x).sum())
    if min(n_level, n_baseline) >= MIN_PER_GROUP:
        return None
    return (
        f"too few samples. Each group needs {MIN_PER_GROUP} usable samples from different subjects; "
        f"'{contrast.level}' has {n_level} and '{contrast.baseline}' has {n_baseline}"
    )
