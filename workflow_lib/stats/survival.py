"""Survival against each cell type: log-rank at the median, and Cox regression."""

import numpy as np
import pandas as pd

from workflow_lib.stats.comparisons import complete_blocks, covariate_terms, q_values
from workflow_lib.stats.cox import fit_cox
from workflow_lib.stats.study import Study
from workflow_lib.tables import Floats

MIN_EVENTS, EVENTS_PER_TERM, MIN_PER_SIDE = 5, 5, 5
# A kurtosis. Beyond it a few subjects carry the fit, and Wald's test claims more than the likelihood ratio allows.
HEAVY_TAILS = 6
COLUMNS = ["method", "cell_type", "subjects", "events", "median", "logrank_p", "logrank_q"]
COLUMNS += ["sd", "hazard_ratio", "lower", "upper", "p", "q"]


def follow_up(study: Study) -> pd.DataFrame:
    """time and event by sample. A subject counts once, by its first sample, as later ones imply having survived."""
    table = study.table[[study.columns.time, study.columns.event]].set_axis(["time", "event"], axis=1).dropna()
    return table.loc[table.index.intersection(covariate_terms(study).index).intersection(sorted(study.first_samples))]


def survival_tests(outcomes: pd.DataFrame, study: Study) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The tests, and (analysis, reason) for those not made. `outcomes` is as for `compare`."""
    rows, skipped = [], []
    followed, terms = follow_up(study), covariate_terms(study)
    for methods, block in complete_blocks(outcomes):
        samples = followed.index.intersection(block.index)
        time, event = followed.loc[samples].to_numpy().T
        if event.sum() < MIN_EVENTS:
            skipped.append((f"survival{methods}", f"Not tested: it needs {MIN_EVENTS} events; it has {event.sum():g}."))
            continue
        covariates = _independent(terms.loc[samples].to_numpy())
        needed = EVENTS_PER_TERM * (1 + covariates.shape[1])
        if event.sum() < needed:
            reason = f"Not fitted: with these covariates it needs {needed} events; it has {event.sum():g}."
            skipped.append((f"Cox regression{methods}", reason))
        for (method, cell_type), values in block.loc[samples].items():
            x = values.to_numpy()
            median = float(np.median(x))
            if min((x > median).sum(), (x <= median).sum()) < MIN_PER_SIDE:
                where = "have any of this type" if median == 0 else "lie on one side of the median"
                reason = f"Not tested: fewer than {MIN_PER_SIDE} subjects {where}."
                skipped.append((f"survival by {cell_type} ({method})", reason))
                continue
            row = {"method": method, "cell_type": cell_type, "subjects": len(x), "events": int(event.sum())}
            row |= {"median": median, "logrank_p": log_rank(time, event, x > median), "sd": x.std(ddof=1)}
            cox = cox_regression(time, event, x, covariates) if event.sum() >= needed else {}
            if isinstance(cox, str):
                skipped.append((f"Cox regression on {cell_type} ({method})", f"Not fitted: {cox}."))
            rows.append(row if isinstance(cox, str) else row | cox)
    table = pd.DataFrame(rows, columns=[*COLUMNS, "heavy_tailed"])
    return table.assign(logrank_q=q_values(table, "logrank_p"), q=q_values(table, "p")), skipped


def log_rank(time: Floats, event: Floats, high: np.ndarray) -> float:
    from statsmodels.duration.survfunc import survdiff

    try:
        return float(survdiff(time, event, high)[1])
    except np.linalg.LinAlgError:  # no event while both halves were at risk
        return np.nan


def cox_regression(time: Floats, event: Floats, x: Floats, covariates: Floats) -> dict[str, float] | str:
    """The hazard ratio per standard deviation of `x`, with its interval and test; or why there is none."""
    from scipy.special import ndtr, ndtri

    design = np.column_stack([(x - x.mean()) / x.std(ddof=1), covariates])
    if np.linalg.matrix_rank(design) < design.shape[1]:
        return "the covariates explain this proportion"
    if reason := _perfect_order(time, event, x):
        return reason
    if not (fit := fit_cox(time, event, design)).finite:
        return (
            "with the covariates, the proportion orders the events perfectly, so the hazard ratio has no finite value"
        )
    statistic = (fit.slope / fit.error) ** 2
    if heavy_tailed := bool(np.mean(design[:, 0] ** 4) > HEAVY_TAILS):
        without = fit_cox(time, event, np.column_stack([np.zeros(len(x)), covariates]))
        statistic = min(statistic, 2 * abs(fit.log_likelihood - without.log_likelihood))
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp(fit.slope + np.array([0, -1, 1]) * ndtri(0.975) * fit.error)
    p = 2 * ndtr(-(statistic**0.5))
    return {"hazard_ratio": ratio, "lower": lower, "upper": upper, "p": p, "heavy_tailed": heavy_tailed}


def _perfect_order(time: Floats, event: Floats, x: Floats) -> str | None:
    """Whether each event came to the subject with the most, or the least, of all who were still followed."""
    order = np.argsort(-time, kind="stable")
    last, own = np.searchsorted(-time[order], -time[event > 0], side="right") - 1, x[event > 0]
    most, least = ((extreme.accumulate(x[order])[last] == own).all() for extreme in (np.maximum, np.minimum))
    if most and least:
        return "at every event, all who were still followed had the same proportion"
    if least and not own.any():
        return "no subject who has any of this type had an event, so the hazard ratio is 0 and has no interval"
    if most or least:
        return "the proportion orders the events perfectly, so the hazard ratio has no finite value"
    return None


def kaplan_meier(time: Floats, event: Floats) -> tuple[Floats, Floats]:
    """Time 0 and each event time, and the share surviving from then on."""
    from statsmodels.duration.survfunc import SurvfuncRight

    if not event.any():
        return np.zeros(1), np.ones(1)
    curve = SurvfuncRight(time, event)
    return np.r_[0, curve.surv_times], np.r_[1, curve.surv_prob]


def _independent(covariates: Floats) -> Floats:
    """Uncorrelated columns of variance 1 that adjust for the same."""
    from workflow_lib.stats.permutation import orthonormal

    centred = covariates - covariates.mean(axis=0)
    return orthonormal(centred, np.linalg.norm(centred, axis=0)) * np.sqrt(len(centred))
