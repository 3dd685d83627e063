"""CelFiE: proportions from read counts, with reference levels and unknown cell types learned from the cohort."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workflow_lib.errors import InputError
from workflow_lib.estimators import celfie_em as em
from workflow_lib.estimators import inputs
from workflow_lib.estimators.simplex import Floats, as_proportions, one_thread

LEVEL_MARGIN = 1e-3  # fixed levels keep this far from 0 and 1, where one miscalled read would be impossible
SINGLE_PRECISION_TOLERANCE = 1e-5  # a smaller tolerance needs double precision


@dataclass(frozen=True, eq=False)
class CelfieFit:
    proportions: Floats  # (n_samples, n_types + unknowns); rows sum to 1
    levels: Floats  # (n_types + unknowns, n_markers); NaN where nothing informs a fixed level
    log_likelihood: float
    n_iter: int
    converged: bool


@one_thread
def fit_celfie(
    meth: ArrayLike,
    depth: ArrayLike,
    ref_levels: ArrayLike,
    ref_depth: ArrayLike | None,
    *,
    unknowns: int = 1,
    restarts: int = 10,
    max_iterations: int = 1000,
    tolerance: float = 1e-4,
    seed: int = 0,
    start: ArrayLike | None = None,
) -> CelfieFit:
    """Run the EM from `restarts` random proportions, or once from `start`, and keep the most likely result.

    `meth` and `depth` are read counts, shape (n_samples, n_markers). `ref_levels` and `ref_depth` are
    (n_types, n_markers); without `ref_depth` the known types' levels stay fixed. NaN or zero depth means missing.
    """
    inputs.require_at_least(0, unknowns=unknowns, tolerance=tolerance, seed=seed)
    inputs.require_at_least(1, restarts=restarts, max_iterations=max_iterations)
    meth, unmeth = sample_counts(meth, depth)
    n_samples, n_markers = meth.shape
    if unknowns >= n_samples:
        raise InputError(
            f"CelFiE cannot learn {unknowns} unknown cell type(s) from {n_samples} sample(s): each sample would "
            f"become its own unknown. Set unknowns to {n_samples - 1} or fewer, or add samples."
        )
    reference = np.clip(inputs.as_reference(ref_levels, n_markers), 0, 1)
    if ref_depth is None:
        filled, usable = inputs.fill_reference(reference)
        meth, unmeth = meth * usable, unmeth * usable
        fixed, ref_reads = np.clip(filled, LEVEL_MARGIN, 1 - LEVEL_MARGIN), np.empty((0, n_markers))
    else:
        fixed, ref_reads = np.empty((0, n_markers)), inputs.as_depth(ref_depth, "The reference's depth", reference)
        inputs.require_markers(ref_reads > 0, "Cell type")
    reads = meth.sum(axis=1) + unmeth.sum(axis=1)
    inputs.require_markers(reads[:, None] > 0)

    y = np.hstack([[fixed, 1 - fixed], _reference_counts(reference[len(fixed) :], ref_reads, unknowns)])
    dtype = np.float32 if tolerance >= SINGLE_PRECISION_TOLERANCE else np.float64
    model = em.Model(np.array([meth, unmeth], dtype), y, len(fixed))
    shape, rng = (n_samples, y.shape[1]), np.random.default_rng(seed)
    starts = (rng.random(shape) for _ in range(restarts)) if start is None else [_given_start(start, shape)]
    runs = (em.iterate(model, as_proportions(alpha), max_iterations, tolerance) for alpha in starts)
    ranked = ((em.log_likelihood(model, *run[:2]), *run) for run in runs)
    likelihood, alpha, (beta, _), n_iter, converged = max(ranked, key=lambda run: run[0])

    if ref_depth is None:
        beta[: len(fixed)] = reference
    return CelfieFit(alpha, beta, likelihood, n_iter, converged)


def _given_start(start: ArrayLike, shape: tuple[int, int]) -> Floats:
    proportions = inputs.as_matrix(start, "start", shape)
    if not (proportions > 0).all():
        raise InputError("Every proportion in start must be above 0, because the EM never leaves 0.")
    return proportions


def sample_counts(meth: ArrayLike, depth: ArrayLike) -> tuple[Floats, Floats]:
    methylated = inputs.as_matrix(meth, "The samples' methylated reads")
    reads = inputs.as_depth(depth, "The samples' depth", methylated)
    methylated = np.where(reads > 0, methylated, 0.0)
    # Counts rebuilt from rounded percentages can pass their depth by a little.
    wrong = np.argwhere((methylated < 0) | (methylated > 1.01 * reads))
    if len(wrong):
        n, m = wrong[0]
        raise InputError(
            f"Sample {n + 1} has {methylated[n, m]:g} methylated reads of {reads[n, m]:g} at marker {m + 1}. "
            "Give methylated reads first, then all reads."
        )
    methylated = np.minimum(methylated, reads)
    return methylated, reads - methylated


def _reference_counts(levels: Floats, depth: Floats, unknowns: int) -> tuple[Floats, Floats]:
    """An unknown is a type without reads. As in the authors' program, only a count of zero brings pseudocounts."""
    meth = np.nan_to_num(levels) * depth
    meth, unmeth = (np.pad(counts, ((0, unknowns), (0, 0))) for counts in (meth, depth - meth))
    pseudocount = (meth == 0) | (unmeth == 0)
    return meth + pseudocount, unmeth + pseudocount
