"""The t-test of a linear model, with its p-value and interval taken from relabelled data.

Proportions are skewed and often mostly zero, so the t distribution can be far off in small or unequal groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from workflow_lib.tables import Floats

RELABELLINGS = 20_000
TAIL = 0.025  # on each side of the interval
CONFOUNDED = 0.9  # the share of the tested variable's variance that covariates may explain
_BATCH_CELLS = 2_000_000
_TIE = 1e-9
_SMALLEST_P = 1e-300  # rather than underflow to 0


class Untestable(Exception):
    """The design cannot answer the question; the message says why."""


@dataclass(frozen=True, eq=False)
class Effects:
    """Each array has shape (n_outcomes,)."""

    effect: Floats  # per unit of the tested variable
    lower: Floats
    upper: Floats
    p: Floats
    # How they were reached, for the Methods.
    t_p: NDArray[np.bool_]  # p is the t distribution's
    t_interval: bool
    labellings: int
    exhaustive: bool


def permutation_test(outcomes: Floats, x: Floats, covariates: Floats, subjects: NDArray[np.intp]) -> Effects:
    """Test the slope of each outcome on `x`, two-sided.

    Shapes: `outcomes` (n, n_outcomes), `x` and `subjects` (n,), `covariates` (n, k). A subject with several rows is
    compared with itself, and its rows must differ in `x`; subjects with one row are compared with each other.
    """
    _, subject, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    single = sizes[subject] == 1
    _, stratum = np.unique(np.where(single, -1, subject), return_inverse=True)
    basis = orthonormal(_centre(covariates, stratum), np.linalg.norm(covariates - covariates.mean(axis=0), axis=0))
    x_centred, y_centred = _centre(x[:, None], stratum)[:, 0], _centre(outcomes, stratum)
    x_left, y_left = x_centred - basis @ (basis.T @ x_centred), y_centred - basis @ (basis.T @ y_centred)
    freedom = len(sizes) - 1 - int(single.all()) - basis.shape[1]
    size = float(np.linalg.norm(x_left))
    if size**2 <= (1 - CONFOUNDED) * (x_centred @ x_centred) and freedom >= 1:
        raise Untestable("it is confounded with the covariates, so that their effects cannot be told apart")
    if freedom < 2:
        raise Untestable(f"{len(sizes)} subjects are too few for {basis.shape[1]} covariate terms")

    effect = x_left @ y_left / size**2
    residuals = y_left - np.outer(x_left, effect)
    if single.all():
        error = np.sqrt((residuals**2).sum(axis=0) / freedom) / size
    else:  # a subject's rows are not independent; for pairs this is the paired t-test
        scores = _sums(x_left[:, None] * residuals, subject)
        error = np.sqrt((scores**2).sum(axis=0) * len(sizes) / freedom) / size**2

    shifts, n_same = [], 0
    for relabelled in _relabellings(x_left, subject, single, exhaustive=not basis.size):
        relabelled -= relabelled @ basis @ basis.T
        relabelled /= np.maximum(np.linalg.norm(relabelled, axis=1, keepdims=True), _TIE * size)
        distance = 1 - relabelled @ x_left / size
        other = distance > _TIE
        n_same += int((~other).sum())
        # Taking this much effect out of the data makes the relabelled t equal the observed one.
        shifts.append(effect - relabelled[other] @ residuals / (size * distance[other, None]))
    return _effects(effect, error, freedom, np.concatenate(shifts), n_same, _TIE * abs(outcomes).max(axis=0) / size)


def _effects(effect: Floats, error: Floats, freedom: int, shifts: Floats, n_same: int, tie: Floats) -> Effects:
    total = len(shifts) + n_same
    as_extreme = np.minimum((shifts <= tie).sum(axis=0), (shifts >= -tie).sum(axis=0))
    counted = np.minimum(2 * (as_extreme + n_same) / total, 1)
    # Where no other labelling is as extreme, counting has run out of resolution and the t distribution takes over.
    # Outcomes without any scatter have no t.
    t = np.divide(abs(effect), error, out=np.zeros_like(effect), where=error > tie)
    p = np.where(as_extreme == 0, np.clip(2 * stdtr(freedom, -t), _SMALLEST_P, counted), counted)
    rank = int(TAIL * total) - n_same
    if rank >= 0:
        lower, upper = np.partition(shifts, [rank, -1 - rank], axis=0)[[rank, -1 - rank]]
    else:
        margin = stdtrit(freedom, 1 - TAIL) * error
        lower, upper = effect - margin, effect + margin
    effect, lower, upper = (np.where(abs(values) <= tie, 0.0, values) for values in (effect, lower, upper))
    return Effects(effect, lower, upper, p, p < counted, rank < 0, total, total != RELABELLINGS)


def _relabellings(
    x: Floats, subject: NDArray[np.intp], single: NDArray[np.bool_], exhaustive: bool
) -> Iterator[Floats]:
    """Batches of rows like `x`, itself among them: shuffled between single subjects, and reversed within the others."""
    n_subjects, high = int(subject.max()) + 1, x > x.mean()
    two_groups = single.all() and np.ptp(x[high]) == np.ptp(x[~high]) == 0
    if exhaustive and two_groups and comb(len(x), int(high.sum())) <= RELABELLINGS:
        smaller = high if high.mean() <= 0.5 else ~high
        chosen = np.array(list(combinations(range(len(x)), int(smaller.sum()))))
        rows = np.full((len(chosen), len(x)), x[~smaller][0])
        np.put_along_axis(rows, chosen, x[smaller][0], axis=1)
        yield rows
    elif not single.any() and 2**n_subjects <= RELABELLINGS:
        yield x * np.array(list(product((1, -1), repeat=n_subjects)))[:, subject]
    else:
        yield x[None].copy()
        random, batch = np.random.default_rng(0), max(_BATCH_CELLS // len(x), 1)
        for start in range(1, RELABELLINGS, batch):
            rows = np.tile(x, (min(batch, RELABELLINGS - start), 1))
            if single.all():
                random.permuted(rows, axis=1, out=rows)
            else:
                rows[:, single] = random.permuted(rows[:, single], axis=1)
                rows *= np.where(single, 1, random.choice((1, -1), (len(rows), n_subjects))[:, subject])
            yield rows


def _sums(values: Floats, index: NDArray[np.intp]) -> Floats:
    sums = np.zeros((index.max() + 1, values.shape[1]))
    np.add.at(sums, index, values)
    return sums


def _centre(values: Floats, stratum: NDArray[np.intp]) -> Floats:
    return values - (_sums(values, stratum) / np.bincount(stratum)[:, None])[stratum]


def orthonormal(columns: Floats, scales: Floats) -> Floats:
    """Orthonormal columns with the same span, whatever the units; constant and repeated columns add nothing."""
    vectors, lengths, _ = np.linalg.svd(columns / np.maximum(scales, 1e-6), full_matrices=False)
    return vectors[:, lengths > 1e-6]
