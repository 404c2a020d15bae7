"""The files that an entry of wav.scp reads, found without running it."""

import glob
import os
import re
import shlex

_OPERATORS = str.maketrans(dict.fromkeys("|&;<()`", " "))
_OUTPUT = re.compile(r">+ *[^\s|&;]+")
_NEEDS_A_SHELL = re.compile(r"""['"\\$~*?\[=>]""")
_MAX_NESTING = 3


def member_in(entry: str) -> tuple[str, int] | None:
    """Return the shard and the offset of `shard.tar:OFFSET`, or None for any other entry."""
    shard, _, offset = entry.rpartition(":")
    return (shard, int(offset)) if shard.endswith(".tar") and offset.isdecimal() else None


def files_named(entry: str) -> list[str]:
    """Return the entry's file, or each word of its command that may be one, the program first."""
    if not entry.endswith("|"):
        return [member[0] if (member := member_in(entry)) else entry]
    if not _NEEDS_A_SHELL.search(entry):
        return entry.translate(_OPERATORS).split()
    return _candidates(entry, _MAX_NESTING)


def words_of(command: str) -> list[str]:
    """Split a command into words and operators as a shell would, without redirected outputs."""
    if _NEEDS_A_SHELL.search(command) and (words := _lexed(command)):  # which is slow
        return words
    return command.replace("|", " | ").split()


def _lexed(command: str) -> list[str]:
    lexer = shlex.shlex(_OUTPUT.sub("", command), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return [os.path.expanduser(os.path.expandvars(word)) for word in lexer]
    except ValueError:  # the shell will say what is wrong with it
        return []


def _candidates(command: str, nesting: int) -> list[str]:
    found = []
    for word in _lexed(command):
        found += [word, *word.split("=", 1)[1:]]
        if re.search(r"[*?\[]", word):
            found += sorted(glob.glob(word))
        if " " in word and nesting and not os.path.exists(word):  # as after `bash -c`
            found += _candidates(word, nesting - 1)
    return found
