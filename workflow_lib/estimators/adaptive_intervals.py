"""The adaptive method's errors: what the fit can see, and what no fit can.

A donor who looks partly like another cell type fits perfectly, and is wrong. That is modelled as leaks: each type
passes a random share of its proportion to each other type, mostly to those that it resembles, and more in a sample
whose donors are visibly far from the atlas.
"""

import numpy as np

from workflow_lib.estimators.adaptive_donors import Donors
from workflow_lib.estimators.adaptive_fit import Solution, covariance_of
from workflow_lib.tables import Floats

# The standard deviation of the share that leaks is LEAK x (the donor's deviation / the types' distance) ^ LEAK_POWER.
# It levels off towards MAX_LEAK.
LEAK, LEAK_POWER, MAX_LEAK = 0.9, 1.5, 0.3
LEAK_OF_UNKNOWN = 1.6  # over its share: a type that the atlas lacks also passes for those that it has
Z_INTERVAL, Z_POWER = 1.96, 1.645


def margins(found: Solution, donors: Donors, counted: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """Half of the 95% interval of each row of `sums` (n_sums, n_rows), and each type's detection limit.

    `sums` begins with each row of `donors` alone. `counted` (n, n_markers) is how much each marker counts.
    """
    n_types, identity = donors.n_types, np.eye(len(donors.levels))
    total = found.amounts.sum(axis=1)[:, None, None]
    # The discount of a type's many markers stands for what they share, which the leaks now cover.
    shares, curvature = found.amounts / total[:, 0], found.curvature / found.undiscounted[:, None, None]
    # Where the bound holds a type at zero, its likelihood falls off exponentially, with a variance of 1 / slope^2.
    bound = found.slope**2
    covariance = covariance_of(curvature + bound[..., None] * identity)
    to_shares = (identity - shares[..., None]) / total
    leaks = _leaks(donors, shares, found.scale)
    both_ways = leaks + leaks.mT
    # What one type loses another gains, so leaks within a group leave the group's sum certain.
    errors = to_shares @ covariance @ to_shares.mT + both_ways.sum(axis=2)[..., None] * identity - both_ways
    quantiles = _quantiles(counted @ _own_markers(donors).T @ sums.T)
    quantiles[:, n_types : len(identity)] = Z_INTERVAL
    half = quantiles * np.sqrt(abs(np.vecdot(sums @ errors, sums)))

    # A type at its limit is free of the bound, and is seen through noise and through what leaks into it.
    free = 1 / np.maximum(1 / np.einsum("nii->ni", covariance) - bound, 1)
    blank = np.sqrt(free / total[:, 0] ** 2 + leaks.sum(axis=1))[:, :n_types]
    return half, np.minimum((quantiles[:, :n_types] + Z_POWER) * blank, 1)


def _leaks(donors: Donors, shares: Floats, scale: Floats) -> Floats:
    """(n, n_rows, n_rows): the variance of the proportion that passes from each row's type to each column's."""
    products = donors.levels @ donors.levels.T / donors.levels.shape[1]
    distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 1e-9)
    np.fill_diagonal(distances, np.inf)
    nearness = 1 / distances / (1 / distances).sum(axis=1, keepdims=True)
    # The atlas says which types vary most, and the sample says by how much.
    relative = scale[:, None, None] * donors.variance.mean(axis=1)[:, None] / distances
    leaked = nearness / (1 / (LEAK**2 * relative**LEAK_POWER + 1e-30) + 1 / MAX_LEAK**2)
    leaked[:, donors.n_types :, : donors.n_types] += LEAK_OF_UNKNOWN**2 * shares[:, None, : donors.n_types]
    return shares[..., None] ** 2 * leaked


def _own_markers(donors: Donors) -> Floats:
    """(n_rows, n_markers): 1 where a type alone stands out, by as much as types usually do at their markers."""
    squares = (donors.levels - donors.background) ** 2
    return donors.ownership * np.minimum(squares / (squares.max(axis=0).mean() / 2 + 1e-30), 1)


def _quantiles(n_markers: Floats) -> Floats:
    """Student's t at 97.5%, by its series: a few markers may all be aberrant, and nothing would show it."""
    freedom = np.maximum(n_markers - 1, 1)
    return Z_INTERVAL + 2.37 / freedom + 2.82 / freedom**2 + 2.56 / freedom**3
