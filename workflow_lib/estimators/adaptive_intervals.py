"""The error that no fit can see: a donor who looks partly like another cell type fits perfectly, and is wrong.

It is modelled as leaks. Each type passes a random share of its proportion to each other type, mostly to those that
it resembles, and more in a sample whose donors are visibly far from the atlas.
"""

import numpy as np

from workflow_lib.estimators.adaptive_donors import Donors
from workflow_lib.tables import Floats

# The standard deviation of the share that leaks has three parts. They were set for coverage on held-out donors.
LEAK = 0.11
LEAK_PER_DEVIATION = 1.0  # times the donor's root mean square deviation in level
LEAK_PER_RELATIVE_DEVIATION = 0.25  # times that deviation over the distance between the two types
LEAK_OF_UNKNOWN = 0.6  # what passes for unknown may be an unusual donor of any type


def leak_variances(donors: Donors, squares: Floats, misfit: Floats) -> Floats:
    """(n, n_rows, n_rows): the variance of the proportion that passes from each row's type to each column's.

    `squares` (n, n_rows) are the squared proportions; `misfit` (n,) is the mean squared residual beyond sampling.
    """
    n_rows, n_markers = donors.contrast.shape
    products = donors.contrast @ donors.contrast.T / n_markers
    distances = np.maximum(np.diag(products)[:, None] + np.diag(products) - 2 * products, 1e-9)
    np.fill_diagonal(distances, np.inf)
    nearness = 1 / distances / (1 / distances).sum(axis=1, keepdims=True)

    # The replicates say which types vary most, and the sample says by how much.
    variable = donors.variance.mean(axis=1)
    variable[donors.n_types :] = variable[: donors.n_types].mean()
    deviations = (misfit / (squares @ variable))[:, None, None] * variable[:, None]
    shares = LEAK**2 + deviations * (LEAK_PER_DEVIATION**2 + LEAK_PER_RELATIVE_DEVIATION**2 / distances)
    shares = np.minimum(shares, 1) * nearness
    shares[:, donors.n_types :, : donors.n_types] += LEAK_OF_UNKNOWN**2 / (n_rows - 1)
    return squares[:, :, None] * shares


def leak_covariance(leaks: Floats) -> Floats:
    """What one type loses another gains, so leaks within a group leave the group's sum certain."""
    both_ways = leaks + leaks.mT
    return both_ways.sum(axis=2)[..., None] * np.eye(leaks.shape[1]) - both_ways
