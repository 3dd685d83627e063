"""Whether each sample's proportions can be believed, and if not, why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from workflow_lib.analysis.atlas_doubts import atlas_doubts
from workflow_lib.analysis.fit import Fit, clear_of_gaps, measure_fits
from workflow_lib.analysis.reference_checks import copies, describe
from workflow_lib.atlas.own_markers import DISTINCT_LEVEL, median_levels, own_markers, separating_markers
from workflow_lib.errors import raise_problems
from workflow_lib.qc.review import WORD_COLUMNS, library_warnings, sequencing_advice
from workflow_lib.tables import Atlas, Floats, MarkerTable

OK, WARN, FAIL = VERDICTS = ("ok", "warn", "fail")
FIT_WARN, FIT_FAIL = 0.8, 0.5
VAGUE = 0.8
MOST_LACKING = 0.75  # of a sample; the rest is then too little to show that the atlas is right
CLOSE_FIT = 0.03  # a misfit in level that is too small to matter, however flat the sample
INVERTED = 0.7  # the error of the inverted calls' fit, over that of the calls as they are
FLAT, MAX_OFFSET = 0.05, 0.2  # in the mean level
FEW_MARKERS, LISTED = 5, 20
MARKERS_PER_TYPE, COVERED_SHARE, MIN_DEPTH = 3, 0.5, 5
# A library without spike-ins still has a few reads on them, from its neighbours or from the laboratory's plasmids.
CONTROL_CALLS, MIN_CONTROL_CALLS = {"lambda_methylation": "lambda_calls", "puc19_methylation": "puc19_calls"}, 100
PLAIN_PLASMID, METHYLATED_SAMPLE = 0.25, 0.4
GENOME_WIDE = {"mapping_rate": "mapping", "duplication_rate": "duplication"}


@dataclass(frozen=True)
class Limit:
    """A metric is bad in the direction that leads from `warn` to `fail`."""

    warn: float
    fail: float
    reason: str

    def verdict(self, value: float) -> str:
        sign = 1 if self.fail > self.warn else -1
        return VERDICTS[int(sign * value > sign * self.warn) + int(sign * value > sign * self.fail)]


# The metrics are of methylation as called, so the same limits serve TAPS, whose chemistry is the reverse.
LIMITS = {
    "non_cpg_methylation": Limit(0.02, 0.2, "non-CpG methylation is {:.1%}, which suggests faulty conversion"),
    "lambda_methylation": Limit(0.02, 0.1, "conversion is faulty: unmethylated lambda reads as {:.1%} methylated"),
    "puc19_methylation": Limit(0.9, 0.7, "conversion is faulty: methylated pUC19 reads as only {:.1%} methylated"),
    "mapping_rate": Limit(0.5, 0.05, "only {:.1%} of reads mapped: check the genome and the kit"),
    "marker_yield": Limit(
        0.2, 0.02, "the markers got {:.1%} of the reads that this genome should give: check the species and the kit"
    ),
    "duplication_rate": Limit(0.5, np.inf, "{:.1%} of reads were duplicates"),
}


def judge(
    samples: MarkerTable,
    atlas: Atlas,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
    widths: Floats | None = None,
    tumour: tuple[Floats, Floats] | None = None,
) -> pd.DataFrame:
    """A row per sample: sample, verdict, reasons, markers_covered, depth, fit, then the numbers in its notes.

    `samples` and `atlas` are on the same markers. `widths` are those of the intervals, (n_samples, n_types), and
    NaN where a method has none. `tumour` is each sample's purity and the tumour's level at each marker. Given that, a
    sample's row does not depend on the other samples.
    """
    known = np.isfinite(atlas.pooled.levels)
    usable = known.any(axis=0)
    reference = atlas.pooled.levels[:, usable]
    support = _Support.of(atlas, reference)
    reference = np.where(known[:, usable], reference, np.nanmean(reference, axis=0))
    rows = []
    for row, name in enumerate(samples.names):
        levels = samples.levels[row, usable]
        depth = np.full(len(levels), np.inf) if samples.depth is None else samples.depth[row, usable]
        seen = np.isfinite(levels) & (depth > 0)
        covered, note = int(seen.sum()), (notes or {}).get(name, {})
        median_depth = float(np.median(depth[seen])) if covered and samples.depth is not None else np.nan
        findings = list(_coverage(covered, len(levels) + atlas.unmatched, len(reference), median_depth, note))
        fit = np.nan
        if covered > len(reference):
            judged = clear_of_gaps(levels, depth, reference, known[:, usable], seen)
            arrays = levels[judged], depth[judged], reference[:, judged]
            as_called, inverted = measure_fits(*arrays)
            fit = as_called.correlation
            excuse = None
            if as_called.correlation < FIT_FAIL or abs(as_called.offset) > MAX_OFFSET:
                if tumour is not None:
                    excuse = _beside_the_tumour(*arrays, tumour[0][row], tumour[1][usable][judged])
                if abs(as_called.offset) <= MAX_OFFSET:
                    excuse = excuse or _beside_a_missing_type(*arrays)
            findings += _fit(as_called, inverted, levels[judged], excuse)
            findings += support.lacking(seen)
        findings += [(FAIL if doubt.grave else WARN, doubt.text) for doubt in atlas_doubts(atlas)]
        for copy in copies(samples.levels[row], atlas.replicates.levels)[:1]:
            findings.append((WARN, f"it equals reference {describe(atlas, copy)}, so it is fitted with itself"))
        if widths is not None and (vague := np.array(atlas.cell_types)[widths[row] > VAGUE]).size:
            findings.append((WARN, f"the markers hardly determine {', '.join(vague[:5])}: see the intervals"))
        metrics = {key: value for key, value in note.items() if isinstance(value, Real) and not isinstance(value, bool)}
        findings += _reads(note, note.get("scope"))
        findings += [(WARN, reason) for reason in library_warnings(note)]
        findings.sort(key=lambda finding: -VERDICTS.index(finding[0]))
        verdict = findings[0][0] if findings else OK
        reasons = "; ".join(reason for _, reason in findings)
        rows.append(
            {"sample": name, "verdict": verdict, "reasons": reasons}
            | {"markers_covered": covered, "depth": median_depth, "fit": fit}
            | metrics
            | {key: note[key] for key in WORD_COLUMNS if key in note}
        )
    return pd.DataFrame(rows)


def check_libraries(notes: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise InputError for each reference whose library metrics would fail a sample."""
    raise_problems(
        [
            f"Reference '{name}' cannot be used: {reason}. Correct or remove it."
            for name, note in notes.items()
            for verdict, reason in _reads(note, None)
            if verdict == FAIL
        ]
    )


@dataclass(frozen=True, eq=False)
class _Support:
    """The markers on which each type's proportion rests. Arrays are (n_types, n_markers)."""

    atlas: Atlas
    own: NDArray[np.bool_]
    separating: NDArray[np.bool_]

    @classmethod
    def of(cls, atlas: Atlas, levels: Floats) -> "_Support":
        return cls(atlas, own_markers(levels), separating_markers(levels))

    def lacking(self, seen: NDArray[np.bool_]) -> Iterator[tuple[str, str]]:
        types = self.atlas.cell_types
        own, separating = (np.count_nonzero(markers & seen, axis=1) for markers in (self.own, self.separating))
        had = self.own.sum(axis=1) + [self.atlas.lost.get(name, 0) for name in types]
        # A type can lack markers of its own and still differ from each other type, so only their loss counts.
        counts = np.where(own < had / 2, np.minimum(own, separating), separating)
        weak = [f"{types[k]} ({counts[k]})" for k in np.argsort(counts, kind="stable") if counts[k] < FEW_MARKERS]
        if len(weak) > LISTED:
            weak[LISTED:] = [f"and {len(weak) - LISTED} more"]
        if weak:
            yield WARN, f"too few covered markers set these types apart, so do not use their shares: {', '.join(weak)}"


def _coverage(
    covered: int, n_markers: int, n_types: int, depth: float, note: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    if not covered:
        yield FAIL, "no marker is covered: check that the sample and the atlas are on the same genome build"
    elif covered < MARKERS_PER_TYPE * n_types:
        yield FAIL if covered <= n_types else WARN, f"only {covered} markers are covered, for {n_types} cell types"
    elif covered < COVERED_SHARE * n_markers:
        yield WARN, f"only {covered} of {n_markers} markers are covered"
    if depth < MIN_DEPTH:
        advice = f" ({sequencing_advice(note)})" if "gain_if_doubled" in note else ""
        yield WARN, f"the median depth at covered markers is only {depth:.3g}{advice}"


def _beside_a_missing_type(levels: Floats, depth: Floats, reference: Floats) -> str | None:
    """A missing type has the median level at the known types' markers, and any level where they all agree."""
    background = median_levels(reference)
    telling = np.ptp(reference, axis=0) >= DISTINCT_LEVEL
    if telling.sum() < max(MARKERS_PER_TYPE * len(reference), len(telling) / 2):
        return None
    fit = measure_fits(levels[telling], depth[telling], np.vstack([reference, background])[:, telling])[0]
    if (fit.correlation < FIT_WARN and fit.misfit >= CLOSE_FIT) or fit.shares[-1] > MOST_LACKING:
        return None
    return (
        "the atlas fits only at its own types' markers, so it lacks a cell type that is much of the sample: "
        "without an unknown, the other types' shares are too high"
    )


def _beside_the_tumour(levels: Floats, depth: Floats, reference: Floats, purity: float, tumour: Floats) -> str | None:
    """The tumour's pattern is taken out of the sample, since a learned tumour could make any atlas fit."""
    known = np.isfinite(tumour)
    if known.sum() <= len(reference):
        return None
    mean = tumour[known].mean()
    rest = (levels - purity * (tumour - mean))[known]
    fit = measure_fits(rest, depth[known], (1 - purity) * reference[:, known] + purity * mean)[0]
    if (fit.correlation < FIT_FAIL and fit.misfit >= CLOSE_FIT) or abs(fit.offset) > MAX_OFFSET:
        return None
    return "the atlas fits only once the tumour is allowed for, so use no method's proportions but emeth's"


def _fit(fit: Fit, inverted: Fit, levels: Floats, excuse: str | None) -> Iterator[tuple[str, str]]:
    if fit.misfit < CLOSE_FIT:
        return
    r = f"r = {fit.correlation:.2f}"
    # Levels that are merely all too low also come nearer when inverted, but stay off to one side.
    nearer = inverted.error < INVERTED * fit.error and abs(inverted.offset) < max(MAX_OFFSET, abs(fit.offset)) / 2
    if nearer and (inverted.correlation > FIT_FAIL or inverted.misfit < CLOSE_FIT):
        yield FAIL, (
            f"the calls seem inverted, since the atlas fits far better with methylated and unmethylated swapped "
            f"(levels are off by {inverted.error:.2f} instead of {fit.error:.2f}): check the kit and the file's columns"
        )  # fmt: skip
    elif levels.mean() > 1 - FLAT and fit.offset > FLAT:
        yield FAIL, "the atlas does not fit, since nearly every call is methylated: check the conversion and the kit"
    elif levels.mean() < FLAT and fit.offset < -FLAT:
        yield FAIL, "the atlas does not fit, since nearly every call is unmethylated: check the kit and the units"
    elif excuse:
        yield WARN, excuse
    elif fit.correlation < FIT_FAIL:
        yield FAIL, f"the atlas does not fit ({r}): check the genome build, the kit and the atlas's tissues"
    elif abs(fit.offset) > MAX_OFFSET:
        side = "above" if fit.offset > 0 else "below"
        yield (
            FAIL,
            f"levels lie {abs(fit.offset):.2f} {side} the atlas's on average: check the conversion and the units",
        )
    elif fit.correlation < FIT_WARN:
        yield WARN, f"the atlas fits poorly ({r}): it may lack a cell type that is in the sample"


def _reads(metrics: Mapping[str, Any], scope: str | None) -> Iterator[tuple[str, str]]:
    methylated = metrics.get("cpg_methylation", 0) > METHYLATED_SAMPLE
    for key, limit in LIMITS.items():
        if metrics.get(key) is None or metrics.get(CONTROL_CALLS.get(key, ""), np.inf) < MIN_CONTROL_CALLS:
            continue
        if key == "puc19_methylation" and metrics[key] < PLAIN_PLASMID and methylated:
            yield WARN, (
                f"pUC19 reads as only {metrics[key]:.1%} methylated while the sample's own DNA is methylated, "
                "so it is an unmethylated plasmid or was aligned to another pUC19 sequence, and checks nothing"
            )  # fmt: skip
        elif (verdict := limit.verdict(metrics[key])) != OK:
            yield verdict, limit.reason.format(metrics[key])
    unmeasured = [words for key, words in GENOME_WIDE.items() if metrics.get(key) is None]
    unmeasured += ["sex"] * ("sheet_sex" in metrics and "chrx_coverage" not in metrics)
    if scope == "markers" and unmeasured:
        yield OK, f"{' and '.join(unmeasured)} not measured, since only reads near markers were kept"
