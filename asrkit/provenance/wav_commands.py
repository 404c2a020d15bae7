"""The files that an entry of wav.scp reads, found without running it."""

import glob
import os
import re
import shlex

_OPERATORS = str.maketrans(dict.fromkeys("|&;<()`", " "))
_OUTPUT = re.compile(r">+ *[^\s|&;]+")
_NEEDS_A_SHELL = re.compile(r"""['"\\$~*?\[=>]""")
_MAX_NESTING = 3


def files_named(entry: str) -> list[str]:
    """The entry's file, or each word of its command that may be one. The program comes first."""
    if not entry.endswith("|"):
        return [entry]
    if not _NEEDS_A_SHELL.search(entry):
        return entry.translate(_OPERATORS).split()
    return _words(entry, _MAX_NESTING)


def _words(command: str, nesting: int) -> list[str]:
    lexer = shlex.shlex(_OUTPUT.sub("", command), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [os.path.expanduser(os.path.expandvars(word)) for word in lexer]
    except ValueError:  # the shell will say what is wrong with it
        return []
    found = []
    for word in words:
        found += [word, *word.split("=", 1)[1:]]
        if re.search(r"[*?\[]", word):
            found += sorted(glob.glob(word))
        if " " in word and nesting and not os.path.exists(word):  # as after `bash -c`
            found += _words(word, nesting - 1)
    return found
