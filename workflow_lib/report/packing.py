"""Arrays in the compact form that the page's script unpacks."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from workflow_lib.report.wording import NUDGE

MISSING, STEPS = 65535, 60_000


def pack(values: ArrayLike, *, exact: bool = False) -> dict[str, Any]:
    """Flattened: two bytes for a count, a fraction or a repeated name, and four for any other number.

    A fraction comes back as the middle of its step. No step straddles two percentages as they are shown, so it is
    rounded as in the tables. One that is multiplied, or not shown as a percentage, must be `exact`.
    """
    flat = np.ravel(values)
    if flat.dtype.kind in "OUT":
        codes, names = pd.factorize(flat, use_na_sentinel=False)
        return pack(codes) | {"names": [str(name) for name in names]}
    flat = flat.astype(float)
    known = flat[~np.isnan(flat)]
    for steps in (1,) if exact else (1, STEPS):
        if ((known >= 0) & (known * steps < MISSING - 1)).all() and (steps > 1 or (known % 1 == 0).all()):
            counted = flat if steps == 1 else np.floor(flat * NUDGE * steps) + (flat > 0)
            integers = np.nan_to_num(counted, nan=MISSING).astype("<u2")
            return {"bytes": b64encode(integers.tobytes()).decode(), "steps": steps}
    return {"bytes": b64encode(flat.astype("<f4").tobytes()).decode()}
