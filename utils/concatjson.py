#!/usr/bin/env python3
"""Print the utterances of several data or result files as one. Of two with an id, the last wins."""

import json
from pathlib import Path

from asrkit.bin.script import script
from asrkit.formats.data_json import read_entries

with script(__doc__) as parser:
    parser.add_argument("jsons", type=Path, nargs="+")
    paths = parser.parse_args().jsons

    entries = {name: entry for path in paths for name, entry in read_entries(path).items()}
    print(json.dumps({"utts": entries}, indent=4, sort_keys=True, ensure_ascii=False))
