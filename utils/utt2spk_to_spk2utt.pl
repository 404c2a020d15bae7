#!/usr/bin/env python3
"""Print each speaker with their utterances. The name is Kaldi's, and this is Python."""

from asrkit.bin.script import input_file, script
from asrkit.errors import UserError
from asrkit.files import stream_lines

with script(__doc__) as parser:
    parser.add_argument("utt2spk", type=input_file, nargs="?")
    path = parser.parse_args().utt2spk

    spoken: dict[str, list[str]] = {}
    for number, words in enumerate(map(str.split, stream_lines(path)), 1):
        if len(words) == 2:
            spoken.setdefault(words[1], []).append(words[0])
        elif words:
            raise UserError("expected '<utterance> <speaker>'", where=f"{path or 'line'}:{number}")
    for speaker, utterances in spoken.items():
        print(speaker, *utterances)
