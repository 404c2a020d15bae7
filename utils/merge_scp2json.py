#!/usr/bin/env python3
"""Print a data.json from tables, each named as KEY:FILE or KEY:FILE:TYPE."""

import json
from pathlib import Path

from asrkit.bin.script import script
from asrkit.formats.data_json import write_entries
from asrkit.formats.entries_from_tables import entries_from_tables

with script(__doc__) as parser:
    for flag, part in (("input-", "an input"), ("output-", "an output"), ("", "the entry itself")):
        parser.add_argument(f"--{flag}scps", nargs="*", action="append", default=[], help=part)
    parser.add_argument("--out", "-O", type=Path, help="instead of the standard output")
    parser.add_argument("--allow-one-column", help="has no effect: a value may always be empty")
    parser.add_argument("--verbose", "-V", help="has no effect")
    given = parser.parse_args()

    others = [table for tables in given.scps for table in tables]
    entries = entries_from_tables(given.input_scps, given.output_scps, others)
    if given.out:
        write_entries(given.out, entries)
    else:
        print(json.dumps({"utts": entries}, indent=4, sort_keys=True, ensure_ascii=False))
