"""What the controls and the sheet add to a deconvolution: the excess, and each subject's time course."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workflow_lib.analysis.controls import compare_with_controls, learn_controls
from workflow_lib.analysis.detection import detection_calls
from workflow_lib.analysis.results import Results
from workflow_lib.errors import InputError
from workflow_lib.stats.monitoring import monitor
from workflow_lib.stats.study import Study
from workflow_lib.tables import Atlas, MarkerTable


def with_controls(
    results: Results,
    cell_groups: Mapping[str, Sequence[str]],
    study: Study | None,
    given: tuple[MarkerTable, Atlas] | None = None,
) -> Results:
    """`given` is from `match_controls`. Without it, the controls are the study's baseline group, if it has one."""
    controls = None
    if given is not None:
        controls = learn_controls(*given, cell_groups, results.qc)
        if controls.panel is None:
            raise InputError(f"The controls cannot be used: {controls.shortage}. Add some, or leave `controls` out.")
    elif study is not None and study.controls is not None:
        names = [name for name in results.samples.names if name in study.controls]
        controls = learn_controls(results.samples.take_names(names), results.atlas, cell_groups, results.qc)
    if controls is not None:
        results = replace(results, **compare_with_controls(results.samples, controls, results.qc))
        if (limits := results.detection_limits) is not None:
            results = replace(results, detection_limits=limits.assign(call=detection_calls(limits, results.excess)))
    if study is not None and study.draws is not None:
        results = replace(results, **monitor(results, study, controls))
    return results
