"""A sample's sex: as the sheet states it, and as the coverage of X and Y shows it."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from workflow_lib.calls.cpgs import CpGCounts
from workflow_lib.genome.contigs import chromosome_kind, contig_key
from workflow_lib.genome.fasta import Genome
from workflow_lib.genome.intervals import rows_by_contig
from workflow_lib.io.spreadsheet import listing

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

FEMALE, MALE = "female", "male"
_WORDS = dict.fromkeys(("f", "female", "woman", "w", "girl", "xx", "46xx", "\u2640"), FEMALE)
_WORDS |= dict.fromkeys(("m", "male", "man", "boy", "xy", "46xy", "\u2642"), MALE)
_UNSTATED = ("", "na", "nan", "none", "null", "u", "unknown", "nd")
# Half of a man's Y can be mapped, which gives him a Y/X of 0.5. A male fetus that is 25% of the DNA gives under 0.15.
MALE_Y, FEMALE_Y, FEMALE_X = 0.3, 0.15, 0.8
MIN_WINDOWS = 15  # of each kind
OFF_TARGET = 0.7  # at least this share of the windows lie outside a panel's targets
MIN_Z = 3


def stated_sexes(typed: Mapping[str, str]) -> dict[str, str]:
    """By sample. Numbers are left out, since studies code them both ways."""
    keys = {name: _key(text) for name, text in typed.items()}
    # Beside H, an M is mujer (woman) or macho (male).
    words = {word: sex for word, sex in _WORDS.items() if word != "m" or "h" not in keys.values()}
    if unread := sorted({typed[name] for name, key in keys.items() if key not in words and key not in _UNSTATED}):
        log.warning(
            "The sheet's sex is not compared with the DNA where it is %s. Write female or male.", listing(unread)
        )
    return {name: words[key] for name, key in keys.items() if key in words}


def _key(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKC", text).casefold() if c.isalnum() or c in _WORDS)


def sex_metrics(x: float, y: float, least_y: float, may_be_female: bool) -> dict[str, Any]:
    """`x` and `y` are relative to the numbered chromosomes. `least_y` allows for chance."""
    metrics: dict[str, Any] = {"chrx_coverage": float(x), "chry_coverage": float(y)}
    if least_y >= MALE_Y * max(x, 0.4):
        metrics["inferred_sex"] = MALE
    elif x >= FEMALE_X and y < FEMALE_Y * x and may_be_female:
        metrics["inferred_sex"] = FEMALE
    return metrics


def with_window_depths(
    blocks: Iterable[CpGCounts], windows: "pd.DataFrame", genome: Genome, notes: dict[str, Any]
) -> Iterator[CpGCounts]:
    """Pass the blocks on. After the last, `notes` has each window's mean depth, by the kind of chromosome."""
    bounds, calls = windows[["start", "end"]].to_numpy(), np.zeros(len(windows))
    rows_on = rows_by_contig(windows)
    for block in blocks:
        if (rows := rows_on.get(contig_key(block.chrom))) is not None:
            before = np.append(0, np.cumsum(block.depth))[np.searchsorted(block.pos, bounds[rows])]
            calls[rows] += before[:, 1] - before[:, 0]
        yield block
    for chrom, rows in windows.groupby("chrom").indices.items():
        cpgs = np.diff(np.searchsorted(genome.cpgs(chrom), bounds[rows])).ravel()
        depths = notes.setdefault("sex_windows", {"autosome": [], "x": [], "y": []})
        depths[chromosome_kind(chrom)] += (calls[rows] / cpgs).round(2).tolist()


def sex_at_windows(depths: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """Chance is judged from how the windows differ, so uneven coverage, as of RRBS or a panel, gives no false sex."""
    if min(len(depths["autosome"]), len(depths["x"])) < MIN_WINDOWS:
        return {}
    has_y = len(depths["y"]) >= MIN_WINDOWS
    (typical, error), (x, x_error) = _mean(depths["autosome"]), _mean(depths["x"])
    y, y_error = _mean(depths["y"]) if has_y else (0, 0)
    if typical <= 2 * MIN_Z * max(error, x_error, y_error):
        return {}
    # A man may have lost his Y, so X itself must clearly be more than one copy.
    two_x = x - typical / 2 > MIN_Z * np.hypot(x_error, error / 2)
    # A woman may carry a boy, so Y must clearly be more than his.
    least_y = y - MIN_Z * np.hypot(y_error, MALE_Y * x_error)
    return sex_metrics(x / typical, y / typical, least_y / typical, two_x)


def _mean(depths: Sequence[float]) -> tuple[float, float]:
    """With its standard error, and without the windows on a panel's targets. The limit leaves room for chance."""
    usual = np.quantile(depths, OFF_TARGET)
    kept = np.compress(np.less_equal(depths, 2 * usual + 2 * np.sqrt(usual) + 1), depths)
    return float(kept.mean()), float(kept.std(ddof=1) / np.sqrt(len(kept)))
