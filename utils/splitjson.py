#!/usr/bin/env python3
"""Divide DIR/NAME.json into DIR/split<parts>utt/NAME.<n>.json, for decoding jobs."""

from pathlib import Path

from asrkit.bin.script import script
from asrkit.formats.data_json import read_entries, write_entries
from asrkit.formats.partition import in_runs

with script(__doc__) as parser:
    parser.add_argument("--parts", "-p", type=int, required=True)
    parser.add_argument("json", type=Path)
    given = parser.parse_args()

    entries = list(read_entries(given.json).items())
    if not 1 <= given.parts <= len(entries):
        parser.error(f"{given.json} has {len(entries)} utterances, so give 1 to that many parts")
    directory = given.json.parent / f"split{given.parts}utt"
    for number, part in enumerate(in_runs(entries, given.parts), 1):
        write_entries(directory / f"{given.json.stem}.{number}.json", dict(part))
