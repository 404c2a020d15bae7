#!/usr/bin/env python3
"""Write each utterance's frames and dimension, with a comma between them."""

from pathlib import Path

from asrkit.bin.script import script
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table, write_table

with script(__doc__) as parser:
    parser.add_argument("features", metavar="scp:FEATS_SCP")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    if not given.features.startswith("scp:"):
        parser.error("anything but scp:FILE in is not supported")

    places = read_table(Path(given.features.removeprefix("scp:")))
    shapes = {name: read_matrix(place).shape for name, place in places.items()}
    write_table(given.out, {name: ",".join(map(str, shape)) for name, shape in shapes.items()})
