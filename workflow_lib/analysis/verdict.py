"""Whether each sample's proportions can be believed, and if not, why."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from workflow_lib.estimators.adaptive_donors import ENOUGH_READS
from workflow_lib.estimators.simplex import solve_quadratic
from workflow_lib.tables import Atlas, Floats, MarkerTable

OK, WARN, FAIL = VERDICTS = ("ok", "warn", "fail")
FIT_WARN, FIT_FAIL = 0.8, 0.5
VAGUE = 0.8
CLOSE_FIT = 0.03  # a misfit in level that is too small to matter, however flat the sample
MARKERS_PER_TYPE, COVERED_SHARE, MIN_DEPTH = 3, 0.5, 5
GENOME_WIDE = {"mapping_rate": "mapping", "duplication_rate": "duplication"}


@dataclass(frozen=True)
class Limit:
    """A figure is bad in the direction that leads from `warn` to `fail`."""

    warn: float
    fail: float
    reason: str

    def verdict(self, value: float) -> str:
        sign = 1 if self.fail > self.warn else -1
        return VERDICTS[int(sign * value > sign * self.warn) + int(sign * value > sign * self.fail)]


# The figures are of methylation as called, so the same limits serve TAPS, whose chemistry is the reverse.
LIMITS = {
    "non_cpg_methylation": Limit(0.02, 0.2, "non-CpG methylation is {:.1%}, which suggests faulty conversion"),
    "lambda_methylation": Limit(0.02, 0.1, "conversion is faulty: unmethylated lambda reads as {:.1%} methylated"),
    "puc19_methylation": Limit(0.9, 0.7, "conversion is faulty: methylated pUC19 reads as only {:.1%} methylated"),
    "mapping_rate": Limit(0.5, 0.05, "only {:.1%} of reads mapped: check the genome and the kit"),
    "duplication_rate": Limit(0.5, np.inf, "{:.1%} of reads were duplicates"),
}


def judge(
    samples: MarkerTable,
    atlas: Atlas,
    notes: Mapping[str, Mapping[str, Any]] | None = None,
    widths: Floats | None = None,
) -> pd.DataFrame:
    """A row per sample: sample, verdict, reasons, markers_covered, depth, fit, then the numbers in its notes.

    `samples` and `atlas` are on the same markers. `widths` are those of the intervals, (n_samples, n_types).
    """
    known = np.isfinite(atlas.pooled.levels)
    usable = known.any(axis=0)
    reference = atlas.pooled.levels[:, usable]
    reference = np.where(known[:, usable], reference, np.nanmean(reference, axis=0))
    rows = []
    for row, name in enumerate(samples.names):
        levels = samples.levels[row, usable]
        depth = np.full(len(levels), np.inf) if samples.depth is None else samples.depth[row, usable]
        seen = np.isfinite(levels) & (depth > 0)
        covered, note = int(seen.sum()), (notes or {}).get(name, {})
        median_depth = float(np.median(depth[seen])) if covered and samples.depth is not None else np.nan
        findings = list(_coverage(covered, len(levels) + atlas.unmatched, len(reference), median_depth))
        fit = np.nan
        if covered > len(reference):
            fit, misfit = measure_fit(levels[seen], depth[seen], reference[:, seen])
            findings += _fit(fit, misfit)
        if widths is not None and (vague := np.array(atlas.cell_types)[widths[row] > VAGUE]).size:
            findings.append((WARN, f"the markers hardly determine {', '.join(vague[:5])}: see the intervals"))
        figures = {key: value for key, value in note.items() if isinstance(value, Real) and not isinstance(value, bool)}
        findings += _reads(figures, note.get("scope"))
        findings.sort(key=lambda finding: -VERDICTS.index(finding[0]))
        verdict = findings[0][0] if findings else OK
        reasons = "; ".join(reason for _, reason in findings)
        rows.append(
            {"sample": name, "verdict": verdict, "reasons": reasons}
            | {"markers_covered": covered, "depth": median_depth, "fit": fit}
            | figures
        )
    return pd.DataFrame(rows)


def measure_fit(levels: Floats, depth: Floats, reference: Floats) -> tuple[float, float]:
    """The correlation with the best mixture of the atlas's types, and the least misfit that counting cannot explain.

    `levels` and `depth` (infinite for arrays) have shape (n_markers,), `reference` (n_types, n_markers). The
    correlation is net of counting error and of chance; the misfit is a root mean square.
    """
    # Beyond a few dozen reads, differences between donors outweigh counting error.
    weights = 1 / (1 + ENOUGH_READS / depth)
    weights /= weights.sum()

    def mean(values: Floats) -> float:
        return float(weights @ values)

    weighted = reference * weights
    shares = solve_quadratic(weighted @ reference.T, (weighted @ levels)[None])[0]
    fitted = shares @ reference
    n_markers, n_fitted = 1 / mean(weights), int(np.count_nonzero(shares))
    spare = max(n_markers - n_fitted, 1)
    residual = mean((levels - fitted) ** 2) * n_markers / spare
    residual_error = residual * (2 / n_markers) ** 0.5
    counting = mean((depth >= 2) * levels * (1 - levels) / np.maximum(depth - 1, 1))
    # A single read says nothing of its own variance, so the fitted level stands in.
    single_reads = mean((depth < 2) * fitted * (1 - fitted))
    # A misfit below its own standard error cannot be claimed, or noise alone would fit perfectly.
    misfit = max(residual - counting - single_reads, residual_error, 1e-12)

    centred, fitted = levels - mean(levels), fitted - mean(fitted)
    explained = max(mean(centred * fitted), 0) ** 2 / max(mean(fitted**2), 1e-12)
    explained = max(explained - (mean(centred**2) - explained) * n_fitted / spare, 0)
    return (explained / (explained + misfit)) ** 0.5, max(residual - counting - 2 * residual_error, 0) ** 0.5


def _coverage(covered: int, n_markers: int, n_types: int, depth: float) -> Iterator[tuple[str, str]]:
    if not covered:
        yield FAIL, "no marker is covered: check that the sample and the atlas are on the same genome build"
    elif covered < MARKERS_PER_TYPE * n_types:
        yield FAIL if covered <= n_types else WARN, f"only {covered} markers are covered, for {n_types} cell types"
    elif covered < COVERED_SHARE * n_markers:
        yield WARN, f"only {covered} of {n_markers} markers are covered"
    if depth < MIN_DEPTH:
        yield WARN, f"the median depth at covered markers is only {depth:.3g}"


def _fit(fit: float, misfit: float) -> Iterator[tuple[str, str]]:
    if misfit < CLOSE_FIT:
        return
    if fit < FIT_FAIL:
        yield FAIL, f"the atlas does not fit (r = {fit:.2f}): check the genome build, the kit and the atlas's tissues"
    elif fit < FIT_WARN:
        yield WARN, f"the atlas fits poorly (r = {fit:.2f}): it may lack a cell type that is in the sample"


def _reads(figures: Mapping[str, Any], scope: str | None) -> Iterator[tuple[str, str]]:
    for key, limit in LIMITS.items():
        if key in figures and (verdict := limit.verdict(figures[key])) != OK:
            yield verdict, limit.reason.format(figures[key])
    unmeasured = [words for key, words in GENOME_WIDE.items() if key not in figures]
    if scope == "markers" and unmeasured:
        yield OK, f"{' and '.join(unmeasured)} not measured, since only reads near markers were kept"
