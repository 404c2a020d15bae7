#!/usr/bin/env python3
"""Write the tokens of a result file's references and best hypotheses as sclite's trn files."""

from pathlib import Path

from asrkit.bin.script import script
from asrkit.commands.inference.trn_files import write_tokens_as_trn

with script(__doc__) as parser:
    parser.add_argument("json", type=Path)
    parser.add_argument("dict", help="has no effect: the results hold their tokens")
    parser.add_argument("trn", type=Path, nargs="*", help="the two files, instead of the flags")
    parser.add_argument("--refs", type=Path, help="the trn file of the references")
    parser.add_argument("--hyps", type=Path, help="the trn file of the hypotheses")
    parser.add_argument("--num-spkrs", type=int, choices=[1])
    given = parser.parse_args()
    if len(paths := given.trn or [path for path in (given.refs, given.hyps) if path]) != 2:
        parser.error("give --refs and --hyps")

    write_tokens_as_trn(given.json, *paths)
