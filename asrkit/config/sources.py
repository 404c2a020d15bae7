"""Where settings come from: flags, YAML, Kaldi's `.conf` files and stored dictionaries.

Values stay text until a field's type says what they are. YAML's own guesses would read `1e-3` as
a string and `1_2_2_1_1` as a number.
"""

import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from asrkit.config.fields import Field
from asrkit.config.unsupported import refuse_missing_feature
from asrkit.errors import UserError
from asrkit.files import read_text

MAX_YAML_CHARACTERS = 250_000
_SWITCH_WORDS = {"true", "false", "yes", "no", "on", "off", "1", "0"}


@dataclass(frozen=True)
class Setting:
    """A setting as the user wrote it."""

    key: str
    words: list[str]
    where: str

    @property
    def name(self) -> str:
        return self.key.replace("-", "_")


def from_file(path: Path) -> list[Setting]:
    """Read flat YAML, or lines of `--key=value` as in Kaldi's `conf/fbank.conf`."""
    lines = [line.split("#")[0].strip() for line in read_text(path).split("\n")]
    if not all(line.startswith("--") and line != "---" for line in lines if line):
        return from_yaml_mapping(compose_yaml(path), path)
    given = []
    for number, line in enumerate(lines, 1):
        if line:
            key, equals, value = line[2:].partition("=")
            word = value.strip() if equals else "true"
            given.append(Setting(key.strip(), [word], f"{path}:{number}"))
    return _each_once(given)


def compose_yaml(path: Path) -> yaml.Node | None:
    text = read_text(path)
    _require_small(len(text), path)
    spaced = text.replace("\t", " ").replace("\u00a0", " ")  # as pasted from a web page
    try:
        node: yaml.Node | None = yaml.compose(spaced, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        where = f"{path}:{error.problem_mark.line + 1 if error.problem_mark else 1}"
        cure = "Indent it with spaces, not tabs." if re.search(r"(?m)^[ -]*\t", text) else ""
        raise UserError(f"invalid YAML ({error.problem})", where=where, cure=cure) from None
    except (OverflowError, ValueError, yaml.YAMLError):
        raise UserError("holds characters that YAML does not allow", where=path) from None
    except RecursionError:
        raise UserError("this YAML is nested too deeply", where=path) from None
    _require_plain(node, path)
    return node


def _require_plain(root: yaml.Node | None, path: Path) -> None:
    """Refuse keys that are not words, and a document that is large with aliases written out."""
    size, waiting = 0, [root] if root else []
    while waiting:
        node = waiting.pop()
        size += len(node.value)
        _require_small(size, path)
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise UserError("a key must be a plain word", where=place_of(key, path))
                waiting += key, value


def _require_small(characters: int, path: Path) -> None:
    if characters > MAX_YAML_CHARACTERS:
        cause = f"a config may have {MAX_YAML_CHARACTERS:,} characters, with aliases written out"
        raise UserError(cause, where=path, cure="Check that this is the file that you meant.")


def place_of(node: yaml.Node, path: Path) -> str:
    return f"{path}:{node.start_mark.line + 1}"


def from_yaml_mapping(node: yaml.Node | None, path: Path) -> list[Setting]:
    if node is None:
        return []
    if not isinstance(node, yaml.MappingNode):
        raise UserError("expected lines of 'key: value'", where=place_of(node, path))
    given = []
    for key, value in node.value:
        where = place_of(key, path)
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(item, yaml.ScalarNode) for item in items):
            refuse_missing_feature(key.value, where)
            raise UserError("nested settings are not read", where=where, cure="Keep the file flat.")
        words = [item.value for item in items if not item.tag.endswith(":null")]
        given.append(Setting(key.value, words, where))
    return _each_once(given)


def from_stored(values: object, where: str) -> list[Setting]:
    """Read back what `to_dict` made, or the arguments in an ESPnet1 `model.json`."""
    if not isinstance(values, Mapping):
        raise UserError(f"expected keys with values, not {reprlib.repr(values)}", where=where)
    given = []
    for key, value in values.items():
        items = value if isinstance(value, list) else [value]
        given.append(Setting(key, [_as_word(item) for item in items if item is not None], where))
    return given


def _as_word(value: object) -> str:
    return reprlib.repr(value) if isinstance(value, dict | list) else str(value)


def from_flags(
    argv: Iterable[str], arity: Mapping[str, str], arguments: Sequence[Field] = ()
) -> tuple[list[Setting], list[str]]:
    """Split a command line into flags and positional words.

    A flag takes the next word if there is one. `arity` names the exceptions: a "switch" takes only
    true or false, and a "list" takes the words up to the next flag that `arguments` do not need.
    """
    given: list[Setting] = []
    loose: list[tuple[str, Setting | None]] = []  # with the list that the word may continue
    taker = None
    words = iter(argv)
    for word in words:
        kind = arity.get(taker.name) if taker else None
        if word == "--":
            loose += ((rest, None) for rest in words)
        elif word.startswith("--"):
            key, equals, value = word[2:].partition("=")
            given.append(Setting(key, [value] if equals else [], f"--{key}"))
            taker = None if equals else given[-1]
        elif taker and not taker.words and (kind != "switch" or word.lower() in _SWITCH_WORDS):
            taker.words.append(word)
        else:
            taker = taker if kind == "list" else None
            loose.append((word, taker))
    for flag in given:
        if arity.get(flag.name) == "switch" and not flag.words:
            flag.words.append("true")
    return given, _share_out(loose, arguments)


def _share_out(loose: list[tuple[str, Setting | None]], arguments: Sequence[Field]) -> list[str]:
    """Return the positional words, and add the others to their lists.

    Arguments that lack words take the last ones; if they end in a list themselves, they take all.
    """
    disputed = [place for place, (_, flag) in enumerate(loose) if flag]
    lacking = max(len(arguments) - (len(loose) - len(disputed)), 0)
    taken = set(disputed if lacking and arguments[-1].is_list else disputed[::-1][:lacking])
    positionals: list[str] = []
    for place, (word, flag) in enumerate(loose):
        (flag.words if flag and place not in taken else positionals).append(word)
    return positionals


def _each_once(given: list[Setting]) -> list[Setting]:
    first: dict[str, Setting] = {}
    for item in given:
        if first.setdefault(item.name, item) is not item:
            raise UserError(
                f"'{item.key}' is already set at {first[item.name].where}",
                where=item.where,
                cure="Keep one of them.",
            )
    return given
