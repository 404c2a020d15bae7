#!/usr/bin/env python3
"""Write the commonest words as a dictionary, as ESPnet1's script of this name does."""

import sys
from collections import Counter
from pathlib import Path

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.normalize import Normalization

with script(__doc__) as parser:
    parser.add_argument("--output", "-o", type=Path, help="instead of the standard output")
    parser.add_argument("--cutoff", "-c", type=int, default=0, help="drop words this rare")
    parser.add_argument("--vocabsize", "-s", type=int, default=20000, help="the most words")
    parser.add_argument("text_files", type=input_file, nargs="*", default=[None])
    parser.add_argument("--normalize-like", type=Path, help="a data directory, if it has no NFC")
    given = parser.parse_args()
    normalize = Normalization.of_directory(given.normalize_like).conventions

    lines = (line for path in given.text_files for line in stream_lines(path))
    counts = Counter(word for line in lines for word in normalize(line).split())
    for marker in ("<sos>", "<eos>", "<unk>", "<blank>"):
        del counts[marker]
    kept = {word: n for word, n in counts.most_common(given.vocabsize) if n > given.cutoff}
    print(
        f"{counts.total() - sum(kept.values())} of {counts.total()} words are left out",
        file=sys.stderr,
    )
    if given.output:
        Vocabulary.of_units(kept).write(given.output)
    else:
        print(Vocabulary.of_units(kept).as_text(), end="")
