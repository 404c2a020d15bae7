#!/usr/bin/env python3
"""Replace tokens by their ids in a dictionary. The name is Kaldi's, and this is Python."""

from pathlib import Path

from asrkit.bin.script import columns, input_file, script
from asrkit.errors import UserError
from asrkit.files import stream_lines
from asrkit.formats.tables import read_table

with script(__doc__) as parser:
    parser.add_argument("-f", type=columns, default="1-", help="the columns, as 2, 2- or 2-3")
    parser.add_argument("--map-oov", help="the token, or the id, for those that are not listed")
    parser.add_argument("dict", type=Path)
    parser.add_argument("texts", type=input_file, nargs="*", default=[None])
    given = parser.parse_args()

    ids = read_table(given.dict)
    unknown_id = ids.get(given.map_oov, given.map_oov) or ""
    for words in (line.split() for path in given.texts for line in stream_lines(path)):
        if not unknown_id.isdigit() and (unknown := set(words[given.f]) - ids.keys()):
            raise UserError(f"has no '{min(unknown)}'", where=given.dict, cure="See --map-oov.")
        words[given.f] = (ids.get(word, unknown_id) for word in words[given.f])
        print(*words)
