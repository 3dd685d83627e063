from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.library_checks import SOUND_SIZES, SPOILED_SIZES, sizes
from benchmarks.report import simulate
from workflow_lib.analysis.verdict import judge
from workflow_lib.qc.review import review_libraries
from workflow_lib.qc.tables import library_tables
from workflow_lib.report.cohort import arrange
from workflow_lib.report.libraries import library_plots, library_table
from workflow_lib.stats.findings import StudySettings, analyse


def cohort_with(notes):
    results, _ = simulate(list(notes), ["A", "B", "C"], markers_per_type=5)
    notes = review_libraries(notes)
    results = replace(results, qc=judge(results.samples, results.atlas, notes), **library_tables(notes))
    return arrange(results, analyse(results, None, StudySettings()))


def test_spoiled_samples_and_masked_positions_stand_out():
    rng, reads = np.random.default_rng(0), [[[70, 100]] * 10, [[10, 100]] * 3 + [[70, 100]] * 7]
    cohort = cohort_with(
        {
            "sound": {"fragment_sizes": sizes(SOUND_SIZES["plasma"], 2000, rng)},
            "late": {"fragment_sizes": sizes(SPOILED_SIZES["30% long DNA"], 2000, rng)},
            "single": {"mbias": reads, "masked_5p_r2": 3},
        }
    )
    plots = {plot.name: plot.figure for plot in library_plots(cohort)}
    assert list(plots) == ["fragment_sizes", "mbias"]
    assert plots["fragment_sizes"].legends[0].texts[0].get_text() == "White-cell DNA: late"
    counted, masked = (pd.DataFrame(own.get_paths()[0].vertices).dropna() for own in plots["mbias"].axes[1].collections)
    assert (list(masked[0]), counted[0].min()) == ([1, 2, 3, 4], 4)
    assert library_table(cohort).columns[-1].cells == ["", "", "first 3"]


def test_nothing_is_shown_where_nothing_was_measured():
    cohort = cohort_with({"a": {}, "b": {"fragment_sizes": [0, 5], "mbias": [[[1, 2]], []]}})
    assert not library_plots(cohort) and not library_table(cohort)
