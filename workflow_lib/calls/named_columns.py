"""Any other table of counts, with its columns named by the user, as in `chrom=chr pos=position meth=M depth=total`."""

import re
from dataclasses import replace

from workflow_lib.calls.layouts import Layout
from workflow_lib.calls.modifications import GIVE_5MC, is_other_modification
from workflow_lib.errors import InputError, suggest
from workflow_lib.io.columns import Head

ROLES = ("chrom", "pos", "start", "strand", "context", "meth", "unmeth", "depth", "percent", "fraction")
EXAMPLE = "chrom=1 pos=2 meth=3 depth=4"
_COUNTS = ({"meth", "unmeth"}, {"meth", "depth"}, {"percent", "depth"}, {"fraction", "depth"})


def names_columns(format: str | None) -> bool:
    return format is not None and "=" in format


def parse_roles(format: str) -> dict[str, str]:
    """Each role's heading or column number."""
    before, *words = (word.strip(" ,;\"'") for word in re.split(r"(\w+)\s*=", format.lower()))
    roles = dict(zip(words[::2], words[1::2], strict=True))
    for role in sorted(roles.keys() - ROLES):
        raise InputError(f"The format '{format}' names a column for '{role}', which is unknown. {suggest(role, ROLES)}")
    if before or 2 * len(roles) != len(words) or not all(roles.values()):
        raise InputError(f"The format '{format}' must give each word one column, as in '{EXAMPLE}'.")
    counts = roles.keys() - ROLES[:5]
    if "chrom" not in roles or ("pos" in roles) == ("start" in roles) or counts not in _COUNTS:
        raise InputError(
            f"The format '{format}' needs chrom; either pos (1-based) or start (0-based); and one pair of meth and "
            "unmeth, meth and depth, percent and depth, or fraction and depth."
        )
    return roles


def named_layout(head: Head, format: str) -> tuple[Head, Layout]:
    head = head.by_delimiter()
    roles, headings = parse_roles(format), head.headings

    def column(name: str) -> int:
        if headings.count(name) == 1:
            return headings.index(name)
        if name.isdecimal() and 0 < int(name) <= len(head.fields):
            return int(name) - 1
        found = f"Its headings are {', '.join(headings)[:300]}" if headings else "It has no headings"
        raise InputError(
            f"{head.path} has no single column '{name}'. {found}. "
            f"Correct `format`: give a heading, or a column's number from 1 to {len(head.fields)}."
        )

    summed = roles.pop("meth", "")
    meth = tuple(column(name.strip()) for name in ([summed] if summed in headings else summed.split("+")) if summed)
    at = {role: column(name) for role, name in roles.items()}
    if len({*meth, *at.values()}) < len(meth) + len(at):
        raise InputError(f"{head.path}: the format '{format}' uses a column twice. Give each word its own.")
    level = at.get("percent", at.get("fraction"))
    pos = at["pos"] if "pos" in at else at["start"]
    layout = Layout("columns", "", base=int("pos" in at), chrom=at["chrom"], pos=pos, gaps=True)
    layout = replace(layout, strand=at.get("strand"), context=at.get("context"), full=1 if "fraction" in at else 100)
    layout = replace(layout, meth=meth, unmeth=at.get("unmeth"), depth=at.get("depth"), level=level)
    refuse_hmc_heading(head, layout)
    return head, layout


def refuse_hmc_heading(head: Head, layout: Layout) -> None:
    counted = [head.headings[column] for column in layout.meth or [layout.level or 0]] if head.headings else []
    if counted and all(map(is_other_modification, counted)):
        raise InputError(f"{head.path}: the column '{counted[0]}' counts 5hmC or the like, not 5mC. {GIVE_5MC}")
