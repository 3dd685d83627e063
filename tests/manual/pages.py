"""The manual's pages, and the blocks, commands and links in them.

A block's language says what the tests do with it: `bash` and `python` are run, `yaml` is checked as a config, and
`text` is only shown. A block under a line `<!-- not run: REASON -->` is parsed but not run.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "config/README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]
FENCE = re.compile(r"^(?:<!-- not run: ([^\n]+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    not_run: str  # the reason, if any
    language: str
    code: str


def blocks(page, *languages):
    found = [Block(*parts) for parts in FENCE.findall((ROOT / page).read_text())]
    return [block for block in found if not languages or block.language in languages]


def prose(page):
    return FENCE.sub("", (ROOT / page).read_text())


def commands(code):
    """Each simple command of a shell block, as typed."""
    parts = (part.strip() for line in code.replace("\\\n", " ").splitlines() for part in line.split(" && "))
    return [part for part in parts if words(part)]


def words(command):
    return shlex.split(command, comments=True)


def inline_code(page):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose(page))]


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page)))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
