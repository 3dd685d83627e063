"""What an atlas says about the DNA that a cell type would add to a sample."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workflow_lib.tables import Floats

MAX_DEVIATIONS = 10  # of a type
ENOUGH_READS = 30  # beyond these, donors differ by more than counting does


@dataclass(frozen=True, eq=False)
class Types:
    levels: Floats  # (n_types, n_markers), as expected of a new donor
    donors: Floats  # (n_types,), the number of replicates
    deviations: Floats  # (n, n_markers), whose squares and products sum as do the donors' deviations from their type
    owners: NDArray[np.intp]  # (n,), the type of each


def learn_types(levels: Floats, depth: Floats, type_index: NDArray[np.intp]) -> Types:
    """`levels` and `depth` (infinite for arrays, 0 where missing) are (n_replicates, n_markers)."""
    member = (type_index == np.arange(type_index.max() + 1)[:, None]).astype(float)
    weights = np.divide(1, 1 + ENOUGH_READS / np.maximum(depth, 1e-9), where=depth > 0, out=np.zeros(depth.shape))
    total = member @ weights
    means = np.divide(member @ (weights * levels), total, where=total > 0, out=np.full(total.shape, np.nan))
    # A gap is filled with what the other types have, so that it cannot pass for a marker.
    usual = np.ma.median(np.ma.masked_invalid(means), axis=0).filled(0.5)
    means = np.where(total > 0, means, usual)

    deviations = (levels - means[type_index]) * (depth > 0)
    concentration = member @ weights**2 / np.maximum(total, 1e-9) ** 2
    scatter = (member @ (weights * deviations**2) / np.maximum(total, 1e-9) * concentration).mean(axis=1)
    noise = scatter / np.maximum(1 - concentration.mean(axis=1), 0.1)
    leading = [_leading(deviations[rows > 0]) for rows in member]
    owners = np.repeat(np.arange(len(member)), [len(rows) for rows in leading])
    return Types(_without_noise(means, noise), member.sum(axis=1), np.vstack(leading), owners)


def _leading(deviations: Floats) -> Floats:
    vectors = np.linalg.eigh(deviations @ deviations.T)[1][:, ::-1]
    return vectors[:, : min(len(deviations) - 1, MAX_DEVIATIONS)].T @ deviations


def _without_noise(means: Floats, noise: Floats) -> Floats:
    """The best linear prediction of each type's levels from all types' means, whose errors have variance `noise`.

    What is particular to the atlas's few donors is not in a patient, so a fit to the plain means finds too little.
    """
    centred, scale = means - means.mean(), np.sqrt(noise + 1e-10)[:, None]
    values, vectors = np.linalg.eigh((centred / scale) @ (centred / scale).T / means.shape[1])
    return means - scale * ((vectors / np.maximum(values, 1)) @ vectors.T @ (centred / scale))
