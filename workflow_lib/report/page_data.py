"""What the page's script needs to show and print one sample at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workflow_lib import __version__
from workflow_lib.report.cohort import Cohort
from workflow_lib.report.detections import SEEN, detection_sentences
from workflow_lib.report.excess import control_levels
from workflow_lib.report.markers import fitted_levels, marker_names, markers_behind_calls, model_levels
from workflow_lib.report.packing import pack
from workflow_lib.report.wording import LONG_NAME, NUDGE
from workflow_lib.stats.findings import GENOMES_PER_NG

Markers = Mapping[str, NDArray[np.intp]]


def page_data(cohort: Cohort, markers: Markers, cell_groups: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    return _sample_data(cohort) | {
        "markers": _marker_data(cohort, markers, cell_groups),
        "comparison": _comparison_data(cohort),
        "courses": _course_data(cohort),
        "firstSample": cohort.shares.index.get_loc(_first_sample(cohort)),
        "nudge": NUDGE,
        "longName": LONG_NAME,
        "version": __version__,
    }


def _first_sample(cohort: Cohort) -> str:
    """The most raised patient, or any patient, or any sample that did not fail."""
    excess, usable = cohort.excess, cohort.qc.index[cohort.qc["verdict"] != "fail"]
    patients = [*excess.raised["sample"], *usable.intersection(excess.patients)] if excess else []
    return [*patients, *usable, *cohort.qc.index][0]


def _sample_data(cohort: Cohort) -> dict[str, Any]:
    """Arrays are samples x types, flattened."""
    types, samples = cohort.types, cohort.shares.index
    tables = {name: cohort.headline_column(name) for name in ("lower", "upper")} | {"limit": cohort.detection_limits}
    study = cohort.findings.study
    described = study.table.reindex(samples).astype(object).fillna("")
    described = described.map(lambda value: f"{value:g}" if isinstance(value, float) else value)
    if study.draws is not None:
        described["day"] = study.draws["day"].reindex(samples).fillna("")
    concentration = study.columns.concentration
    calls = cohort.detections.pivot(index="sample", columns="cell_type", values="call")
    sentences = detection_sentences(cohort.detections, cohort.headline)
    return {
        "detection": pack(calls.reindex(index=samples, columns=types).astype(object).fillna("")),
        "seen": SEEN,
        "detected": [sentences.get(sample, "") for sample in samples],
        "samples": list(samples),
        "verdicts": list(cohort.qc["verdict"]),
        "reasons": list(cohort.qc["reasons"].fillna("")),
        "sheet": [(column, list(values)) for column, values in described.items()],
        "genomes": pack(study.table[concentration].reindex(samples) * GENOMES_PER_NG, exact=True)
        if concentration
        else None,
        "types": types,
        "firstSum": cohort.shares.shape[1],
        "colours": [cohort.colours[name] for name in types],
        "methods": cohort.methods,
        "estimates": [pack(cohort.estimates[method].reindex(columns=types), exact=True) for method in cohort.methods],
    } | {name: pack(table.reindex(columns=types)) for name, table in tables.items()}


def _marker_data(cohort: Cohort, markers: Markers, cell_groups: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Arrays are samples x markers, flattened; `own` and `others` run parallel to `rows`."""
    healthy = None
    if cohort.excess and cohort.excess.made:
        healthy = control_levels(cohort.results, cohort.excess.controls)
        markers = markers_behind_calls(cohort.results, healthy)
    rows = np.unique(np.concatenate(list(markers.values())))
    samples = cohort.results.samples.take_markers(rows).take_names(list(cohort.shares.index))
    levels, by_type = model_levels(cohort, rows), []
    for name in cohort.types:
        # A sum shows the best markers of each of its members.
        members = [member for member in cell_groups.get(name, [name]) if member in markers]
        owners = {
            int(place): member
            for member in members
            for place in np.searchsorted(rows, markers[member][: -(-len(markers[member]) // len(members))])
        }
        own = [levels.at[member, place] for place, member in owners.items()]
        others = levels[list(owners)].drop(members).median()
        by_type.append({"rows": list(owners), "own": pack(own), "others": pack(others)})
    data = {
        "names": list(marker_names(samples.markers)),
        "byType": by_type,
        "observed": pack(samples.levels),
        "depth": None if samples.depth is None else pack(samples.depth.round()),
    }
    if healthy is None:
        return data | {"fitted": pack(fitted_levels(cohort, rows))}
    low, high = healthy.iloc[rows].T.quantile([0.025, 0.975]).to_numpy()
    return data | {"mean": pack(healthy.iloc[rows].mean(axis=1)), "low": pack(low), "high": pack(high)}


def _comparison_data(cohort: Cohort) -> dict[str, Any] | None:
    """Arrays are samples x types, flattened, or by sample, or by type."""
    if (excess := cohort.excess) is None:
        return None
    people, ranges = excess.people.loc[cohort.shares.index], excess.ranges.reindex(cohort.types)
    by_sample = {name: pack(people[name].to_numpy(object)) for name in ("role", "finding", "tone", "reasons")}
    numbers = {name: excess.wide(name) for name in ("excess", "lower", "upper", "detection_limit")}
    words = {name: excess.wide(name).reindex(columns=cohort.types, fill_value="") for name in ("state", "words")}
    packed = {name: pack(table.reindex(columns=cohort.types)) for name, table in (numbers | words).items()}
    packed |= {"low": pack(ranges["lower"]), "high": pack(ranges["upper"])}
    return {"made": excess.made, "controls": len(excess.controls), "packed": by_sample | packed}


def _course_data(cohort: Cohort) -> dict[str, Any] | None:
    """Arrays have a value for each draw and followed type."""
    if (courses := cohort.courses) is None:
        return None
    rows = courses.rows
    numbers = ("place", "x", "even", "value", "lower", "upper", "usable")
    packed = {
        name: pack(rows[name], exact=True) for name in (*numbers, "day", "state", "words", "step", "first", "previous")
    }
    packed["sample"] = pack(cohort.shares.index.get_indexer(rows["sample"]))
    packed["type"] = pack(rows["cell_type"].map({name: place for place, name in enumerate(cohort.types)}))
    return {
        "subjects": list(courses.summaries.items()),
        "measure": courses.measure,
        "axis": courses.axis,
        "packed": packed,
    }
