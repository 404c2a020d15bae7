"""The pages of the docs, and the blocks of code in them.

A `sh` or `python` block is run, unless the line before it is a comment that says why not.
docs/architecture.md lists the reasons.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/*/RESULTS.md")])
CODE, DATA = ("sh", "python"), ("text", "yaml", "csv")
NEEDS = ("gpu", "cluster", "corpus", "peers", "network")
FENCED = re.compile(r"^(?:<!-- (.*) -->\n)? *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    mark: str
    text: str

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def is_run(self):
        return self.language in CODE and not self.mark


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_of(page):
    content = page.read_text(encoding="utf-8")
    for match in FENCED.finditer(content):
        mark, language, text = match.groups("")
        yield Block(page, content.count("\n", 0, match.start(2)) + 1, language, mark, text)


def prose_of(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def spans_of(text):
    """What stands between backticks."""
    return re.findall(r"`([^`]+)`", text)


def table_of(page, heading):
    """The cells of each row, in the tables that have this as their first column's heading."""
    tables = re.findall(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", prose_of(page), re.MULTILINE)
    return [row.strip("| ").split(" | ") for table in tables for row in table.splitlines()]
