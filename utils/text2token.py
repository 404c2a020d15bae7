#!/usr/bin/env python3
"""Write each line's characters apart, as ESPnet1's script of this name does."""

from pathlib import Path

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines
from asrkit.text.normalize import Normalization
from asrkit.text.tokenizers import SPACE, UnitOptions

with script(__doc__) as parser:
    parser.add_argument("--nchar", "-n", type=int, default=1, help="characters in a token")
    parser.add_argument("--skip-ncols", "-s", type=int, default=0, help="columns to keep whole")
    parser.add_argument("--space", default=SPACE, help="the token for a space")
    parser.add_argument("--non-lang-syms", "-l", type=Path, help="symbols never to split")
    parser.add_argument("--trans_type", "-t", choices=["char", "phn"], default="char")
    parser.add_argument("text", type=input_file, nargs="?")
    parser.add_argument("--normalize-like", type=Path, help="a data directory, if it has no NFC")
    given = parser.parse_args()
    normalize = Normalization.of_directory(given.normalize_like).conventions
    if given.nchar < 1 or given.skip_ncols < 0:
        parser.error("-n must be 1 or more, and -s 0 or more")

    is_phones, size = given.trans_type == "phn", given.nchar
    tokenizer = UnitOptions(
        units="word" if is_phones else "char", nlsyms=given.non_lang_syms
    ).build()
    for words in map(str.split, stream_lines(given.text)):
        units = tokenizer.split(normalize(" ".join(words[given.skip_ncols :])))
        units = [given.space if unit == SPACE else unit for unit in units]
        tokens = ("".join(units[i : i + size]) for i in range(0, len(units), size))
        # Recipes cut off all up to the first space, so it is there even with no column before it.
        print(" ".join(words[: given.skip_ncols]), " ".join(tokens))
