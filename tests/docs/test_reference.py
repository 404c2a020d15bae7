"""The reference pages say what the code does."""

import importlib
import re
import runpy

import pytest

import asrkit
from tests.docs.pages import PAGES, name_of, prose_of, spans_of, table_of
from tests.docs.public_names import assert_has_members
from tests.helpers import ROOT
from tests.stored.formats import FORMATS

API = {name.strip("`"): members for name, *_, members in table_of(ROOT / "docs/api.md", "name")}


def test_the_option_reference_is_current():
    reference = runpy.run_path(str(ROOT / "tools" / "write_option_reference.py"))["reference"]()
    stored = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert stored == reference, "run tools/write_option_reference.py"


def test_every_public_name_is_listed():
    assert sorted(API) == sorted(asrkit.__all__)
    assert all(getattr(asrkit, name).__name__ == name for name in API)


@pytest.mark.parametrize(("module", "names"), table_of(ROOT / "docs/api.md", "module"))
def test_every_name_for_forks_is_listed(module, names):
    assert spans_of(names) == importlib.import_module(module.strip("`")).__all__


@pytest.mark.parametrize("name", API)
def test_the_listed_members_exist_and_take_the_listed_arguments(name, toy):
    assert_has_members(name, API[name], toy)


def test_every_stored_format_is_listed_with_its_version():
    rows = table_of(ROOT / "docs/formats.md", "format")
    listed = {name.strip("`"): int(version) for name, version, *_ in rows}
    assert listed == {name: stored.version for name, stored in FORMATS.items()}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, path


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/(\w+\.md)", prose_of(ROOT / "README.md"))
    assert {*linked} == {page.name for page in ROOT.glob("docs/*.md")}


def test_pages_that_messages_and_comments_name_exist():
    sources = [*ROOT.glob("asrkit/**/*.py"), *ROOT.glob("utils/**/*.sh"), *ROOT.glob("tools/*.sh")]
    text = "\n".join(source.read_text(encoding="utf-8") for source in sources)
    named = {*re.findall(r"docs/\w+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_extra_is_explained():
    project = (ROOT / "pyproject.toml").read_text()
    section = project.partition("[project.optional-dependencies]")[2].partition("\n[")[0]
    rows = table_of(ROOT / "docs/install.md", "extra")
    listed = [name for names, _ in rows for name in spans_of(names)]
    assert sorted(listed) == sorted(re.findall(r"^([\w-]+) = ", section, re.MULTILINE))


def test_the_layers_on_the_page_are_those_that_are_checked():
    contract = re.search(r"layers = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    rows = re.findall(r'"(.*)"', contract)[:0:-1]  # without __main__
    shown = [spans_of(layer) for layer, *_ in table_of(ROOT / "docs/architecture.md", "layer")]
    assert [name for row in shown for name in row] == " | ".join(rows).split(" | ")
