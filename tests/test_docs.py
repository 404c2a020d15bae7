"""The docs say what the code does."""

import re
import runpy

import pytest

import asrkit
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/*/*.md")]


def test_the_option_reference_is_current():
    reference = runpy.run_path(str(ROOT / "tools" / "write_option_reference.py"))["reference"]()
    stored = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert stored == reference, "run tools/write_option_reference.py"


def test_the_public_api_is_listed():
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8").split("## Public API")[1]
    assert sorted(re.findall(r"^\| `(\w+)", page, re.MULTILINE)) == sorted(asrkit.__all__)
    assert all(getattr(asrkit, name).__name__ == name for name in asrkit.__all__)


def test_the_python_in_the_docs_is_from_the_examples_that_are_run():
    examples = "".join(path.read_text() for path in ROOT.glob("docs/examples/*.py"))
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks and all(" ".join(block.split()) in " ".join(examples.split()) for block in blocks)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
