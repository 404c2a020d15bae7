"""The commands in a shell script, found by parsing it. Nothing is run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, zip_longest
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HERE = re.compile(r"`pwd`|\$\(pwd\)|\$\{PWD\}")
_LAUNCHER = re.compile(r"\$\{\w*cmd\}|(\S*/)?(run|queue|slurm)\.pl")
_LINE_END = re.compile(rb"([ \t]+#.*|[ \t]*)\n")
_PYTHON = re.compile(r"python[\d.]*")
_TAKES_A_PROGRAM = {"bash", "sh", "perl", "exec", "time", "nohup", "which", "hash"}
_ONE_SITE_ONLY = re.compile(r"hostname.*clsp\.jhu\.edu")  # where ESPnet1 was written


@dataclass(frozen=True)
class Call:
    """A command's words without their quotes. A `$` is left where the value is not known."""

    program: str
    arguments: tuple[str, ...]
    line: int

    def flags(self) -> dict[str, str | None]:
        """Each `--flag`, with its value if that is known."""
        flags: dict[str, str | None] = {}
        for word, following in zip(self.arguments, (*self.arguments[1:], "--"), strict=False):
            if flag := re.fullmatch(r"--(\w[\w-]*)(?:=(.*))?", word, re.DOTALL):
                value = following if flag[2] is None else flag[2]
                flags[flag[1]] = "" if value.startswith("--") else None if "$" in value else value
        return flags


class Script:
    """A variable stands for its default: the first value that it gets outside any block."""

    def __init__(self, path: Path) -> None:
        self._root = parse(path.read_bytes().decode(errors="replace"))
        self.defaults: dict[str, str] = {}
        for statement in self._root.children:
            for name, value in _assignments(statement):
                self.defaults.setdefault(name, _expand(value, self.defaults))

    def functions(self) -> set[str]:
        return {_field(node, "name") for node in self._nodes("function_definition")}

    def values(self) -> Iterator[tuple[str, str, int]]:
        """Each assignment's variable, value and line, wherever it stands."""
        for node in self._nodes("variable_assignment"):
            yield _field(node, "name"), _field(node, "value"), node.start_point.row + 1

    def calls(self) -> Iterator[Call]:
        """In place of a launcher or an interpreter, what it is given to run."""
        for node in self._nodes("command"):
            parts = (*node.children_by_field_name("name"), *node.children_by_field_name("argument"))
            for program, *arguments in self._commands([_unquoted(part) for part in parts]):
                yield Call(program, tuple(arguments), node.start_point.row + 1)

    def _commands(self, words: list[str]) -> Iterator[list[str]]:
        if not words:
            return
        if _LAUNCHER.fullmatch(words[0]):
            is_separator = re.compile(r"\\?([|;]|&\\?&)").fullmatch
            for separates, part in groupby(
                _after_the_log(words[1:]), lambda w: bool(is_separator(w))
            ):
                yield from self._commands([] if separates else list(part))
            return
        program, *arguments = (_expand(word, self.defaults) for word in words)
        if (_PYTHON.fullmatch(program) or program == "command") and arguments[:1] in (
            ["-m"],
            ["-v"],
        ):
            yield arguments[1:] or [program]
        elif _PYTHON.fullmatch(program) or program in _TAKES_A_PROGRAM:
            if arguments and not arguments[0].startswith("-"):
                yield arguments
        elif program.strip():
            yield [*program.split(), *arguments]

    def _nodes(self, kind: str) -> Iterator[Node]:
        waiting = [self._root]
        while waiting:
            node = waiting.pop()
            if node.type == kind:
                yield node
            if node.type == "if_statement" and _ONE_SITE_ONLY.search(_text(node).split("\n")[0]):
                waiting += (each for each in node.children if each.type.endswith("_clause"))
            else:
                waiting += reversed(node.children)


def parse(script: str) -> Node:
    """Braces and semicolons are added where the grammar needs them, and bash does not."""
    parser = Parser(Language(tree_sitter_bash.language()))
    source = re.sub(r"\$([A-Za-z_]\w*|\d)", r"${\1}", script).encode()  # as in a=$b/$c.tgz
    for _ in range(source.count(b"\n") + 1):
        root = parser.parse(source).root_node
        if (end := next(_missed_line_ends(root, source), None)) is None:
            break
        source = source[:end] + b";" + source[end:]
    return root


def _missed_line_ends(node: Node, source: bytes) -> Iterator[int]:
    """After a long pipeline, the grammar may take the next lines for more of its arguments."""
    for child, following in zip_longest(node.children, node.children[1:]):
        yield from _missed_line_ends(child, source)
        has_more_words = following and node.type in ("command", "file_redirect")
        if has_more_words and child.type != "comment" and _LINE_END.match(source, child.end_byte):
            yield child.end_byte


def _after_the_log(words: list[str]) -> list[str]:
    while words and re.match(r"-|\w+=", words[0]):
        words = words[2:] if words[0].startswith("-") else words[1:]
    return words[1:]


def _assignments(statement: Node) -> Iterator[tuple[str, str]]:
    for node in statement.children if statement.type == "declaration_command" else [statement]:
        if node.type == "variable_assignment":
            yield _field(node, "name"), _field(node, "value")


def _expand(word: str, values: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: values.get(found[1], found[0]), word)


def _field(node: Node, name: str) -> str:
    return "".join(map(_unquoted, node.children_by_field_name(name)))


def _unquoted(node: Node) -> str:
    return re.sub("[\"']", "", _HERE.sub(".", _text(node))).replace("`", "$")


def _text(node: Node) -> str:
    return (node.text or b"").decode()
