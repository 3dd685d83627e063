"""cytosift from Python. docs/api.md has examples.

Wherever a table is taken, it may be a path, a data frame, a Series or a dict. Bad input raises InputError.
"""

from workflow_lib.api.atlases import build_atlas, design_panel, extend_atlas, read_atlas, validate, write_atlas
from workflow_lib.api.plots import plot_composition, plot_excess, plot_fit, plot_groups, plot_sample
from workflow_lib.api.samples import compare_groups, compare_with_controls, deconvolve, read_calls, write_report
from workflow_lib.errors import InputError
from workflow_lib.project.origin import Results
from workflow_lib.tables import Atlas

__all__ = [
    "Atlas",
    "InputError",
    "Results",
    "build_atlas",
    "compare_groups",
    "compare_with_controls",
    "deconvolve",
    "design_panel",
    "extend_atlas",
    "plot_composition",
    "plot_excess",
    "plot_fit",
    "plot_groups",
    "plot_sample",
    "read_atlas",
    "read_calls",
    "validate",
    "write_atlas",
    "write_report",
]
