"""Part of an atlas: some of its cell types, without the other types' markers."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from workflow_lib.atlas.own_markers import claimed_markers
from workflow_lib.atlas.partial import cut_atlas
from workflow_lib.errors import InputError, raise_problems, suggest
from workflow_lib.io.names import plain_name
from workflow_lib.io.spreadsheet import listing
from workflow_lib.tables import Atlas

log = logging.getLogger(__name__)

Names = str | Iterable[str] | None


def find_types(names: Names, known: Sequence[str], setting: str) -> list[str]:
    """The types that a user named, as `known` spells them. A name may be several, with commas between."""
    spelled = {_key(name): name for name in known}
    texts = [str(text) for text in ([names] if isinstance(names, str) else () if names is None else names)]
    words = [word for text in texts for word in ([text] if _key(text) in spelled else text.split(",")) if word.strip()]
    raise_problems(
        [
            f"{setting} has '{word.strip()}', but there is no such cell type. {suggest(word.strip(), known)}"
            for word in words
            if _key(word) not in spelled
        ]
    )
    return list(dict.fromkeys(spelled[_key(word)] for word in words))


def _key(name: str) -> str:
    return plain_name(name).strip().casefold()


@dataclass(frozen=True)
class TypeChoice:
    """The cell types to use, or else those to leave out. With neither, all are used."""

    include: Names = None
    exclude: Names = None

    def left_out(self, cell_types: Sequence[str]) -> list[str]:
        included = find_types(self.include, cell_types, "include_types")
        excluded = find_types(self.exclude, cell_types, "exclude_types")
        if included and excluded:
            raise InputError("Both include_types and exclude_types are given. Give only one of them.")
        kept = [name for name in included or cell_types if name not in excluded]
        if len(kept) < 2 and (included or excluded):
            raise InputError(
                f"{'include_types' if included else 'exclude_types'} leaves {listing(kept) or 'no cell type'}, but "
                "proportions need at least two cell types. Keep every type that the samples may hold."
            )
        return [name for name in cell_types if name not in kept]

    def apply(self, atlas: Atlas) -> Atlas:
        """An atlas does not say for which type a marker was chosen, so its levels decide."""
        if not (left_out := self.left_out(atlas.cell_types)):
            return atlas
        claims = claimed_markers(atlas.pooled.levels)[~np.isin(atlas.cell_types, left_out)]
        markers = claims.sum(axis=0) > 0
        log_choice(left_out, markers)
        rows = np.flatnonzero(~np.isin(atlas.labels, left_out))
        atlas = cut_atlas(atlas, np.flatnonzero(markers))
        return replace(
            atlas,
            replicates=atlas.replicates.take_names([atlas.replicates.names[row] for row in rows]),
            labels=tuple(atlas.labels[row] for row in rows),
            donors=atlas.donors and tuple(atlas.donors[row] for row in rows),
            lost={name: count for name, count in atlas.lost.items() if name not in left_out},
        )


ALL_TYPES = TypeChoice()


def log_choice(left_out: Sequence[str], kept_markers: NDArray[np.bool_]) -> None:
    if not kept_markers.any():
        raise InputError(f"Every marker of the atlas belongs to {listing(left_out)}. Leave out fewer cell types.")
    log.info("Leaving out %s, and their %d markers.", listing(left_out), np.count_nonzero(~kept_markers))
