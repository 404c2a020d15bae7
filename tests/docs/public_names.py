"""Checking a row of docs/api.md against the package."""

import inspect
from dataclasses import replace
from functools import partial
from operator import attrgetter
from unittest.mock import Mock, patch

import asrkit
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.stream import BatchStream
from asrkit.objectives.task import StreamOpener
from tests.docs.pages import spans_of
from tests.helpers import updater_for


def assert_has_members(name, members, toy):
    public = getattr(asrkit, name)
    task = replace(toy.task([[0, 1]]), open_stream=partial(StreamOpener.__call__, None))
    objective = toy.hybrid([[0, 1]])
    instances = {"Objective": objective, "HybridObjective": objective, "AsrTask": task}
    encoded = objective.encode(toy.corpus().load([0]))
    instances |= {"Encoder": task.model.encoder, "Encoded": encoded}
    instances |= dict.fromkeys(("Method", "WeightAverage"), toy.stack("hybrid", ema_decay=0.5))
    if name == "FrozenTeacher":
        with patch.multiple(public.__module__, Transcriber=Mock(), model_digest=Mock()):
            instances[name] = public("a model", task, BatchStream(SpeechCorpus([]), []))
    owner = (instances | {"CustomUpdater": updater_for(objective)}).get(name, public)
    for span in spans_of(members):
        member, _, arguments = span.removesuffix(")").partition("(")
        if span.endswith(")"):
            function = public if member == name else attrgetter(member)(owner)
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
    optional = (signature.parameters[name] for name in unlisted)
    assert all(p.default is not p.empty or p.kind is p.VAR_KEYWORD for p in optional)
