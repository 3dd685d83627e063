"""Proportions from a Gaussian likelihood: non-negative, and summing to one."""

import numpy as np

from workflow_lib.tables import Floats


def simplex_mode(gram: Floats, target: Floats) -> Floats:
    """Minimise p'Gp/2 - t'p over the simplex by an active set; shapes (n, n) and (n,)."""
    n = len(target)
    scale = np.trace(gram) / n or 1.0
    # The ridge shares a proportion between identical types.
    system = np.ones((n + 1, n + 1))
    system[:n, :n], system[n, n] = gram / scale + 1e-10 * np.eye(n), 0
    right = np.append(target / scale, 1)
    free, point = np.ones(n + 1, bool), np.full(n, 1 / n)
    for _ in range(10 * n):
        solution = np.zeros(n + 1)
        solution[free] = np.linalg.solve(system[free][:, free], right[free])
        step = solution[:n] - point
        blocked = np.flatnonzero(solution[:n] < 0)
        if blocked.size:
            room = point[blocked] / -step[blocked]
            point = np.maximum(point + room.min() * step, 0)
            free[blocked[room.argmin()]] = False
            continue
        point = solution[:n]
        gain = np.where(free, 0, right - system @ solution)
        if gain.max() < 1e-12:
            break
        free[gain.argmax()] = True
    return point
