#!/usr/bin/env python3
"""Print each utterance with its speaker. The name is Kaldi's, and this is Python."""

from asrkit.bin.script import input_file, script
from asrkit.files import stream_lines

with script(__doc__) as parser:
    parser.add_argument("spk2utt", type=input_file, nargs="?")
    for words in map(str.split, stream_lines(parser.parse_args().spk2utt)):
        for utterance in words[1:]:
            print(utterance, words[0])
