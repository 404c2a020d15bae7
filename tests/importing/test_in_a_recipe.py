"""The recipe of `asrkit new` takes what `asrkit data import` takes."""

import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pympi
import pytest
import soundfile

from asrkit.formats.data_json import read_data_json
from asrkit.formats.tables import read_table
from tests.helpers import run
from tests.media import encode

pytestmark = pytest.mark.slow


@pytest.fixture
def recipe(tmp_path):
    run("new", tmp_path / "recipe")

    def call(*words):
        command = [tmp_path / "recipe" / "run.sh", "--nj", "1", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return call


def test_a_phones_recordings_and_their_tiers_are_listed_for_training(tones, tmp_path, recipe):
    (tmp_path / "calls").mkdir()
    for name, text in tones.transcripts.items():
        samples = soundfile.read(tones.audio(name), dtype="float32")[0]
        sides = np.column_stack([np.zeros_like(samples), samples])
        encode(tmp_path / "calls" / f"{name}.m4a", sides, "ipod", "aac")
        grid = pympi.TextGrid(xmax=len(samples) / 16000)
        for tier, words in {"said": text, "translated": "other words"}.items():
            grid.add_tier(tier).add_interval(0.1, grid.xmax, words)
        grid.to_file(str(tmp_path / "calls" / f"{name}.TextGrid"))
    (tmp_path / "recipe" / "conf" / "fbank.conf").write_text("--channel=1\n--num-mel-bins=40\n")
    flags = ["--tier", "said", "--on-the-fly", "true", "--stop-stage", "2"]
    done = recipe("--data", "calls", *flags)
    assert done.returncode == 0, done.stderr
    for listing in (listings := [*tmp_path.glob("recipe/dump/**/data*.json")]):
        for each in read_data_json(listing):
            assert each.excerpt.channel == 1 and each.transcript.text in tones.transcripts.values()
    assert len(listings) == 3


def test_a_data_sets_own_splits_are_kept_and_must_differ(tones, tmp_path, recipe):
    rows = [
        {"audio": {"bytes": tones.audio(name).read_bytes(), "path": name}, "text": text}
        for name, text in tones.transcripts.items()
    ]
    (tmp_path / "set").mkdir()
    for split, own in {"train": rows[:25], "test": rows[25:]}.items():
        pq.write_table(pa.Table.from_pylist(own), tmp_path / "set" / f"{split}-0-of-1.parquet")
    flags = ["--data", "set", "--split", "train", "--test-data", "set", "--stop-stage", "0"]
    assert "share speech with data/test" in recipe(*flags, "--test-split", "train").stderr
    assert recipe(*flags, "--test-split", "test").returncode == 0
    assert [*read_table(tmp_path / "recipe/data/test/text")] == sorted([*tones.transcripts][25:])
