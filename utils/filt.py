#!/usr/bin/env python3
"""Turn each word that is not in a list into <UNK>. With -v, remove those that are in it."""

from pathlib import Path

from asrkit.bin.script import input_file, script
from asrkit.files import read_text, stream_lines

with script(__doc__) as parser:
    parser.add_argument("--exclude", "-v", action="store_true", help="remove the listed words")
    parser.add_argument("word_list", type=Path)
    parser.add_argument("text", type=input_file)
    given = parser.parse_args()

    listed = set(read_text(given.word_list).split())
    for words in map(str.split, stream_lines(given.text)):
        if given.exclude:
            print(*(word for word in words if word not in listed))
        else:
            print(*(word if word in listed else "<UNK>" for word in words))
