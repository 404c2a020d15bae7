"""The reference pages say what the code does."""

import inspect
import re
import runpy
from dataclasses import replace
from functools import partial
from operator import attrgetter

import pytest

import asrkit
from asrkit.objectives.hybrid import StreamOpener
from tests.docs.pages import PAGES, name_of, prose_of, spans_of, table_of
from tests.helpers import ROOT, updater_for
from tests.stored.formats import FORMATS

API = {name.strip("`"): members for name, *_, members in table_of(ROOT / "docs/api.md", "name")}


def test_the_option_reference_is_current():
    reference = runpy.run_path(str(ROOT / "tools" / "write_option_reference.py"))["reference"]()
    stored = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    assert stored == reference, "run tools/write_option_reference.py"


def test_every_public_name_is_listed():
    assert sorted(API) == sorted(asrkit.__all__)
    assert all(getattr(asrkit, name).__name__ == name for name in API)


@pytest.mark.parametrize("name", API)
def test_the_listed_members_exist_and_take_the_listed_arguments(name, toy):
    public = getattr(asrkit, name)
    task = replace(toy.task([[0, 1]]), open_stream=partial(StreamOpener.__call__, None))
    objective = toy.hybrid([[0, 1]])
    instances = {"Objective": objective, "HybridObjective": objective, "AsrTask": task}
    owner = (instances | {"CustomUpdater": updater_for(objective)}).get(name, public)
    for span in spans_of(API[name]):
        member, _, arguments = span.removesuffix(")").partition("(")
        if span.endswith(")"):
            function = public if member == name else getattr(owner, member)
            _assert_takes(function, arguments.split(", ") if arguments else [])
        elif member not in getattr(owner, "__dataclass_fields__", ()):
            attrgetter(member)(owner)


def _assert_takes(function, arguments):
    """Those that end in = are keywords. The others come in this order."""
    signature = inspect.signature(function)
    parameters = [name for name in signature.parameters if name != "self"]
    ordered = [argument for argument in arguments if not argument.endswith("=")]
    keywords = {argument[:-1] for argument in arguments if argument.endswith("=")}
    assert parameters[: len(ordered)] == ordered and keywords <= {*parameters}
    unlisted = {*parameters} - {*ordered} - keywords
    assert all(signature.parameters[name].default is not signature.empty for name in unlisted)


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
