"""Sound in a data.json."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.formats.data_json import read_data_json
from tests.helpers import run


def test_a_pipe_is_run_once_and_a_data_json_never_runs_one(tones, tmp_path):
    source, runs = tones.audio(next(iter(tones.transcripts))), tmp_path / "runs"
    command = f"echo >>{shlex.quote(str(runs))}; cat {shlex.quote(str(source))} |"
    (tmp_path / "wav.scp").write_text(f"a/b {command}\n")
    (tmp_path / "segments").write_text("first a/b 0 0.2\nrest a/b 0.2 -1\n")
    run("data2json", "--sound", tmp_path, tones / "dict.txt", listing := tmp_path / "data.json")
    utterances = read_data_json(listing)
    parts = [SpeechCorpus(utterances, sample_rate=16000).load([n]).features[0] for n in (0, 1)]
    assert np.array_equal(np.concatenate(parts)[:, 0], soundfile.read(source, dtype="float32")[0])
    with pytest.raises(UserError, match="cannot be read"):
        SpeechCorpus([replace(utterances[0], features=command)], sample_rate=16000).load([0])
    assert runs.read_text() == "\n"
