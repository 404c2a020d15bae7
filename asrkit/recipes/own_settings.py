"""The user's own settings in an ESPnet1 path.sh, without what set up Kaldi and ESPnet1.

Each statement that sets something is kept as it is written, with any conditions around it. The
script is only parsed, and never run.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from tree_sitter import Node

from asrkit.recipes.calls import parse

_ROOTS = ("MAIN_ROOT", "KALDI_ROOT", "ESPNET_ROOT", "SPNET_ROOT")
_REPLACED = ("OMP_NUM_THREADS", "LC_ALL", "PYTHONIOENCODING")  # by the new path.sh
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_BLOCKS = ("declaration_command", "variable_assignments")
_SETS = re.compile(
    r"(\.|source|eval|read|let|ulimit|umask)\s|printf -v|set [-+]a\b|:\s.*\$\{\w+:?=", re.DOTALL
)
_OLD_SETUP = re.compile(r"\bconda\b|\bactivate|KALDI_ROOT|(_ROOT|/kaldi)\W*/tools/|\bpath\.sh")
_RECIPES_UTILS = re.compile(r"(\$\{?PWD\}?|\$\(pwd\)|`pwd`|\.)/utils/?")
_ELEMENT = re.compile(r"(?:\$\{[^}]*\}|\$\([^)]*\)|[^:])+")


@dataclass(frozen=True)
class OwnSettings:
    text: str
    left_out: list[str]  # commands that may have mattered, such as `module load`


def own_settings(script: str) -> OwnSettings:
    """Return what to keep. A value that is built on $MAIN_ROOT takes it from $OLD_MAIN_ROOT."""
    return _PathScript(script).own_settings()


class _PathScript:
    def __init__(self, script: str) -> None:
        self._script = script.removeprefix("\ufeff").replace("\r\n", "\n")
        lines = self._script.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
        # Plain characters take the place of those that would shift a node's columns.
        self._root = parse(re.sub(r"\$(?=\w)|[^\0-\x7f]", "_", self._script))
        self._functions = {
            self._field(node, "name") for node in _within(self._root, "function_definition")
        }
        self._roots: set[str] = set()  # those that the script sets
        self._under_roots = set(_ROOTS)
        for node in _within(self._root, "variable_assignment"):
            name = self._field(node, "name")
            if name in _ROOTS:
                self._roots.add(name)
            elif name not in _SEARCH_PATHS and _uses(self._field(node, "value"), self._under_roots):
                self._under_roots.add(name)

    def own_settings(self) -> OwnSettings:
        kept: list[str] = []
        left_out: list[str] = []
        needs_roots = False
        for statement in reversed(self._root.named_children):
            names, written = set(self._names_set_by(statement)), self._text(statement)
            if names - {*_ROOTS} or (names and needs_roots):
                text = self._rewritten(statement, may_exit=not _uses(written, {*_ROOTS}))
                needs_roots |= _uses(text, self._roots)
                if not kept and statement.type not in ("variable_assignment", *_BLOCKS):
                    text += "\ntrue # a recipe stops if its path.sh ends in a test that fails"
                kept.insert(0, text)
            elif statement.type == "command" and not _uses(written, self._under_roots):
                left_out.insert(0, written)
        text = "".join(f"{statement}\n" for statement in kept)
        for root in self._roots:
            text = re.sub(rf"\b{root}\b", f"OLD_{root}", text)
        return OwnSettings(text, left_out)

    def _names_set_by(self, node: Node) -> Iterator[str]:
        """Yield the names that a kept statement sets, or a command whose effect is unknown."""
        if node.type == "variable_assignment":
            if self._assignment(node):
                yield self._field(node, "name")
        elif node.type == "variable_name":  # as in `export NAME`
            if node.parent and node.parent.type in (*_BLOCKS, "unset_command", "for_statement"):
                yield from {self._text(node)} - {*_REPLACED, *_SEARCH_PATHS}
        elif node.type == "function_definition":
            yield self._field(node, "name")
        elif node.type == "command":
            sets = _SETS.match(self._text(node)) or self._field(node, "name") in self._functions
            if sets and not self._enters_old_setup(node):
                yield self._text(node)
        elif node.type not in ("subshell", "command_substitution"):
            for child in node.children:
                yield from self._names_set_by(child)

    def _rewritten(self, node: Node, may_exit: bool) -> str:
        """Return a statement's text, with a no-op in place of each part of the old setup."""
        if node.type == "variable_assignment":
            return self._assignment(node) or ":"
        if node.type in _BLOCKS:
            parts = [
                self._assignment(part) if part.type == "variable_assignment" else self._text(part)
                for part in node.children
            ]
            words = list(filter(None, parts))
            return " ".join(words) if len(words) > (node.type == "declaration_command") else ":"
        if node.type == "command":
            exits = self._field(node, "name") in ("exit", "return") and not may_exit
            return ":" if exits or self._enters_old_setup(node) else self._text(node)
        if node.type in ("subshell", "command_substitution"):
            return self._text(node)
        position, end = self._extent(node)
        fragments: list[str] = []
        for child in node.named_children:
            start, stop = self._extent(child)
            fragments += self._script[position:start], self._rewritten(child, may_exit)
            position = stop
        return "".join(fragments) + self._script[position:end]

    def _assignment(self, node: Node) -> str:
        """Return the user's own part of an assignment, which may be empty."""
        name, value = self._field(node, "name"), self._field(node, "value")
        if name in _REPLACED:
            return ""
        if name not in _SEARCH_PATHS:
            return self._text(node)
        elements = _ELEMENT.findall(value.replace('"', ""))
        own = [
            each
            for each in elements
            if not (_uses(each, self._under_roots) or _RECIPES_UTILS.fullmatch(each))
        ]
        if own == elements:
            return self._text(node)
        if all(_uses(each, {name}) for each in own):
            return ""
        quote = '"' if '"' in value else ""  # without any, a tilde is expanded
        joint = ":" if self._text(node).startswith(f"{name}+") else ""
        return f"{name}{'+' * len(joint)}={quote}{joint}{':'.join(own)}{quote}"

    def _enters_old_setup(self, command: Node) -> bool:
        reads_a_script = self._field(command, "name") in (".", "source", "eval", "conda")
        return reads_a_script and bool(_OLD_SETUP.search(self._text(command)))

    def _field(self, node: Node, name: str) -> str:
        return "".join(map(self._text, node.children_by_field_name(name)))

    def _text(self, node: Node) -> str:
        return self._script[slice(*self._extent(node))]

    def _extent(self, node: Node) -> tuple[int, int]:
        start, end = (
            self._line_starts[p.row] + p.column for p in (node.start_point, node.end_point)
        )
        return start, end


def _uses(text: str, variables: set[str]) -> bool:
    return not variables.isdisjoint(re.findall(r"\$\{?(\w+)", text))


def _within(node: Node, kind: str) -> Iterator[Node]:
    if node.type == kind:
        yield node
    for child in node.children:
        yield from _within(child, kind)
