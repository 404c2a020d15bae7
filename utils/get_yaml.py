#!/usr/bin/env python3
"""Print one value of a YAML file, or nothing if it has no such key."""

from pathlib import Path

import yaml

from asrkit.bin.script import script
from asrkit.config.sources import compose_yaml

with script(__doc__) as parser:
    parser.add_argument("yaml", type=Path)
    parser.add_argument("key", help="dots lead into mappings and lists, as in process.0.type")
    given = parser.parse_args()

    root = compose_yaml(given.yaml)
    value = yaml.safe_load(yaml.serialize(root)) if root else None
    for step in given.key.replace("_", "-").split("."):  # as in training, - and _ are the same
        if isinstance(value, list):
            value = dict(enumerate(value))
        items = value.items() if isinstance(value, dict) else ()
        children = {str(key).replace("_", "-"): child for key, child in items}
        if step not in children:
            break
        value = children[step]
    else:
        print(value)
