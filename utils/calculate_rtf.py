#!/usr/bin/env python3
"""Print the real-time factor of a decoding, from the logs of its jobs."""

from pathlib import Path

from asrkit.bin.script import script
from asrkit.formats.decoding_time import DecodingTime

with script(__doc__) as parser:
    parser.add_argument("--log-dir", type=Path, required=True)
    parser.add_argument("--log-name", default="decode", help="the logs are NAME.<job>.log")
    parser.add_argument("--input-shift", type=float, default=10.0, help="the frame shift, in ms")
    given = parser.parse_args()

    total = DecodingTime.in_logs(given.log_dir, f"{given.log_name}.*.log")
    audio_seconds = total.frames * given.input_shift / 1000
    print(f"Total audio duration: {audio_seconds:.3f} [sec]")
    print(f"Total decoding time: {total.seconds:.3f} [sec]")
    print(f"RTF: {total.seconds / audio_seconds if audio_seconds else 0:.3f}")
    print(f"Latency: {1000 * total.seconds / max(total.utterances, 1):.3f} [ms/sentence]")
