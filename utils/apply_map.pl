#!/usr/bin/env python3
"""Replace words by what a table maps them to. The name is Kaldi's, and this is Python."""

from pathlib import Path

from asrkit.bin.script import columns, script
from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import read_table

with script(__doc__) as parser:
    parser.add_argument("-f", type=columns, default="1-", help="the columns, as 2, 2- or 2-3")
    parser.add_argument("--permissive", action="store_true", help="keep words that are not mapped")
    parser.add_argument("map", type=Path)
    given = parser.parse_args()

    table = read_table(given.map)
    for words in map(str.split, stream_lines(None)):
        if not given.permissive and (unknown := set(words[given.f]) - table.keys()):
            raise UserError(f"does not map '{min(unknown)}'", where=given.map)
        words[given.f] = (table.get(word, word) for word in words[given.f])
        print(*words)
