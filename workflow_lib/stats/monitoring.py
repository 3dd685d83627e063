"""Each subject's draws in order, and whether each differs from the first and from the one before."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from workflow_lib.analysis.controls import (
    COMPARED,
    CONVERSION,
    TOO_FEW_READS,
    UNCERTAIN,
    Controls,
    rounded,
    significant,
)
from workflow_lib.analysis.results import Results
from workflow_lib.analysis.verdict import FAIL
from workflow_lib.estimators.controls_changes import Draws, change, from_intervals, measure_draws
from workflow_lib.stats.study import GENOMES_PER_NG, IN_GENOMES, Study

FALSE_CHANGES = 0.05  # of replicate draws, over all types and both comparisons
ENDS = ("lower", "upper")


def monitor(results: Results, study: Study, controls: Controls | None) -> dict[str, pd.DataFrame]:
    """The tables `time_course` and `monitoring`: of the excess, or of the proportions if there is none."""
    assert study.draws is not None
    draws = study.draws[study.draws.index.isin(results.samples.names)]
    if controls is not None and controls.panel is not None:
        assert results.excess is not None and results.comparison is not None and results.uncertain is not None
        table, measure = results.excess.merge(results.uncertain, how="left", on=["sample", "cell_type"]), "excess"
        usable = results.comparison.set_index("sample")["status"] == COMPARED
    else:
        table, measure = pd.concat([results.proportions, results.grouped]), "proportion"
        with_intervals = table["method"][table["lower"].notna()]
        table = table[table["method"] == [*with_intervals[:1], table["method"].iloc[0]][0]]
        usable = results.qc.set_index("sample")["verdict"] != FAIL
    types = list(table["cell_type"].unique())
    wide = table.pivot(index="sample", columns="cell_type")

    def values(column: str, names: pd.Series | pd.Index) -> np.ndarray:
        return wide[column].loc[names, types].to_numpy(object if column in ("call", "cause") else float)

    def genomes(names: pd.Series | pd.Index) -> np.ndarray:
        return study.table[study.columns.concentration][names].to_numpy()[:, None] * GENOMES_PER_NG

    course = {
        name: values(column, draws.index) for name, column in zip(("value", *ENDS), (measure, *ENDS), strict=True)
    }
    if study.columns.concentration:
        course |= {name: genomes(draws.index) * value for name, value in zip(IN_GENOMES, course.values(), strict=True)}
    pairs = pd.DataFrame(list(_pairs(draws, usable)), columns=["subject", "sample", "day", "against", "earlier"])
    before, after = _measure(pairs, values, results, controls if measure == "excess" else None)
    found = change(before, after)
    called = np.where(found.change > 0, "risen", "fallen")
    called = np.where(found.p < FALSE_CHANGES / (2 * len(types)), called, "unchanged")
    known = (usable[pairs["sample"]].to_numpy() & usable[pairs["earlier"]].to_numpy())[:, None] & np.isfinite(found.p)
    if measure == "excess":
        known &= ~_doubtful(called, *(values("cause", pairs[side]) for side in ("earlier", "sample")))
    changes = {name: value.clip(-1, 1) for name, value in vars(found).items()}
    changes |= {"p": significant(found.p), "call": np.where(known, called, UNCERTAIN)}
    if study.columns.concentration:
        scaled = change(before, after, [genomes(pairs["earlier"]), genomes(pairs["sample"])])
        changes |= dict(zip(IN_GENOMES, (scaled.change, scaled.lower, scaled.upper), strict=True))
    draws = draws.rename_axis("sample").reset_index()[["subject", "sample", "day", "elapsed"]]
    return {"time_course": _long(draws, types, measure, course), "monitoring": _long(pairs, types, measure, changes)}


def _doubtful(called: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """From each draw's cause of doubt: a large change could be missed, or the higher draw may be poorly converted."""
    blind = (before == TOO_FEW_READS) | (after == TOO_FEW_READS)
    return np.where(called == "unchanged", blind, np.where(called == "risen", after, before) == CONVERSION)


def _pairs(draws: pd.DataFrame, usable: pd.Series) -> Iterator[tuple[str, ...]]:
    """A draw that cannot be judged is passed over as the first or the previous one, if there is another."""
    for subject, own in draws.groupby("subject", sort=False, observed=True):
        good: list[str] = []
        for number, (name, day) in enumerate(own["day"].items()):
            if number:
                yield subject, name, day, "first", good[0] if good else own.index[0]
                yield subject, name, day, "previous", good[-1] if good else own.index[number - 1]
            if usable[name]:
                good.append(name)


def _measure(
    pairs: pd.DataFrame, values: Callable[..., np.ndarray], results: Results, controls: Controls | None
) -> list[Draws]:
    """The earlier draw of each pair, and the later."""
    sides = pairs["earlier"], pairs["sample"]
    if controls is None or controls.panel is None or pairs.empty:
        measure = "excess" if controls else "proportion"
        return [from_intervals(*(values(column, names) for column in (measure, *ENDS))) for names in sides]
    types = np.s_[:, : controls.panel.sums.shape[1]]
    changed = np.logical_or(*(np.isin(values("call", names)[types], ["raised", "lowered"]) for names in sides))
    arrays = (controls.arrays(results.samples.take_names(list(names))) for names in sides)
    return [
        measure_draws(controls.panel, *own, changed, values("excess", names)[types])
        for own, names in zip(arrays, sides, strict=True)
    ]


def _long(keys: pd.DataFrame, types: list[str], measure: str, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each of `keys` and each type."""
    figures = {n: (v if n in ("p", "call") else rounded(v)).ravel() for n, v in columns.items()}
    rows = keys.loc[keys.index.repeat(len(types))].reset_index(drop=True)
    return rows.assign(cell_type=types * len(keys), measure=measure, **figures)
