"""The results as the report shows them: one order for samples and cell types, and one colour for each type."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import pandas as pd

from workflow_lib.analysis.results import Results
from workflow_lib.io.names import is_unknown
from workflow_lib.report.courses import Courses, arrange_courses
from workflow_lib.report.detections import arrange_detections
from workflow_lib.report.excess import Excess, arrange_excess
from workflow_lib.report.labels import NAME_LENGTH, shortened
from workflow_lib.stats.findings import Findings, by_sample

# Paul Tol's muted scheme, whose nine hues stay distinct under colour blindness. Further types get shades of them.
# No 40 colours are distinct, so a type's name always stands beside its colour.
HUES = ("#332288", "#88CCEE", "#CC6677", "#DDCC77", "#117733", "#AA4499", "#44AA99", "#882255", "#999933")
SHADES = ((0, 0.0), (0, 0.4), (255, 0.35), (0, 0.2), (255, 0.18))  # towards black or white, and how far
GREYS = ("#8A8A8A", "#4D4D4D", "#B5B5B5")  # unknowns
NO_GROUP = "no group"


@dataclass(frozen=True, eq=False)
class Cohort:
    results: Results
    findings: Findings
    methods: list[str]  # the headline first
    estimates: pd.DataFrame  # samples x (method, cell_type), named sums included
    shares: pd.DataFrame  # the headline's samples x cell types: the largest type first, unknowns last
    qc: pd.DataFrame  # by sample, in the same order
    groups: pd.Series | None  # by sample, in the same order
    colours: dict[str, str]
    excess: Excess | None  # with controls
    courses: Courses | None  # if a subject has several draws
    detections: pd.DataFrame  # the estimates that have intervals, each with its `call` in words

    @property
    def headline(self) -> str:
        return self.methods[0]

    @property
    def trusted(self) -> pd.DataFrame:
        """`shares` of the samples that did not fail."""
        return self.shares[self.qc["verdict"] != "fail"].dropna(how="all")

    @property
    def sums(self) -> list[str]:
        return [] if self.results.grouped is None else list(self.results.grouped["cell_type"].unique())

    @property
    def types(self) -> list[str]:
        return [*self.shares, *self.sums]

    def label(self, name: str, length: int = NAME_LENGTH) -> str:
        """For a figure: unlike that of any other sample, cell type, group or subject."""
        return shortened(next((kind for kind in self._names if name in kind), [name]), length)[name]

    @cached_property
    def _names(self) -> list[frozenset[str]]:
        levels = (values.cat.categories for _, values in self.findings.study.table.select_dtypes("category").items())
        return [frozenset(names) for names in (self.qc.index, self.colours, *levels)]

    def headline_column(self, column: str) -> pd.DataFrame:
        """Samples x cell types and sums: `lower` or `upper`."""
        table = pd.concat([self.results.proportions, self.results.grouped])
        return by_sample(table[table["method"] == self.headline], column)[self.headline].reindex(self.shares.index)

    @property
    def detection_limits(self) -> pd.DataFrame:
        """Samples x cell types; no columns if no method gave them."""
        limits = self.results.detection_limits
        if limits is None:
            return pd.DataFrame(index=self.shares.index)
        return limits.pivot(index="sample", columns="cell_type", values="detection_limit").reindex(self.shares.index)


def arrange(results: Results, findings: Findings) -> Cohort:
    qc, groups = results.qc.set_index("sample"), None
    if column := findings.study.columns.group:
        groups = findings.study.table[column].reindex(qc.index).sort_values(kind="stable").astype(object)
        groups, qc = groups.fillna(NO_GROUP), qc.loc[groups.index]
    methods = list(results.proportions["method"].unique())
    estimates = by_sample(pd.concat([results.proportions, results.grouped]), "proportion").reindex(qc.index)
    types = results.proportions["cell_type"][results.proportions["method"] == methods[0]].unique()
    shares = estimates[methods[0]][types]
    # Squares favour a type that is large in a few samples, such as a tumour, over an even trace in all.
    size = (shares[qc["verdict"] != "fail"] ** 2).mean().fillna(0)
    order = sorted(types, key=lambda name: (is_unknown(name), 0 if is_unknown(name) else -size[name]))
    names = list(dict.fromkeys([*order, *estimates.columns.unique("cell_type"), *results.atlas.cell_types]))
    colours = dict(zip((name for name in names if not is_unknown(name)), cycle(_palette())))
    colours |= dict(zip(filter(is_unknown, names), cycle(GREYS)))
    excess = arrange_excess(results, qc.index)
    courses = arrange_courses(results, findings.study, excess)
    detections = arrange_detections(results)
    shares = shares[order]
    return Cohort(results, findings, methods, estimates, shares, qc, groups, colours, excess, courses, detections)


def _palette() -> list[str]:
    return [
        "#" + bytes(round(part + share * (target - part)) for part in bytes.fromhex(hue[1:])).hex()
        for target, share in SHADES
        for hue in HUES
    ]
