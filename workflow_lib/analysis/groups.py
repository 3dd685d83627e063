"""Users' named sums of cell types."""

from collections.abc import Mapping, Sequence

import numpy as np

from workflow_lib.errors import InputError, suggest
from workflow_lib.tables import Atlas, Floats


def group_members(atlas: Atlas, cell_groups: Mapping[str, Sequence[str]]) -> Floats:
    """(n_groups, n_types), 1 where a type belongs to a group."""
    for group, members in cell_groups.items():
        if group in atlas.cell_types:
            raise InputError(f"The group '{group}' has the name of a cell type. Rename the group.")
        for member in members:
            if member not in atlas.cell_types:
                raise InputError(
                    f"The group '{group}' holds '{member}', which the atlas lacks. " + suggest(member, atlas.cell_types)
                )
    rows = [np.isin(atlas.cell_types, list(members)) for members in cell_groups.values()]
    return np.array(rows, float).reshape(len(rows), len(atlas.cell_types))
