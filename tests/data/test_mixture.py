"""Several training sets, drawn by their weights."""

from collections import Counter, defaultdict

import pytest

from asrkit.bin.main import main
from asrkit.commands.training import asr_train
from asrkit.commands.training.running import Session
from asrkit.config import Settings
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.training.ranks import Ranks
from asrkit.weights.files import load
from tests.helpers import assert_identical, run, write_set
from tests.whisper import save_whisper

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sets")
    write_set(directory, "small", 40, seed=3)
    write_set(directory, "large", 360, seed=4)
    return [f"--train-json={directory}/{name}.json" for name in ("small", "large")]


def stream_of(argv):
    settings = Settings.from_command_line(argv[1:], asr_train.OPTIONS)
    return asr_train.build(settings, Session(Ranks(), None)).objective.streams["main"]


def an_epoch(stream):
    return [next(stream) for _ in range(stream.epoch_length)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (40, 360)),
        ({"train_weights": "3,1"}, (300, 100)),
        ({"train_temperature": 2}, (100, 300)),
    ],
)
def test_an_epoch_has_the_sets_in_their_ratio(toy, sets, tmp_path, options, expected):
    stream = stream_of([*toy.asr_train(tmp_path, train_json=None, **options), *sets])
    for _ in range(2):
        drawn = Counter("large" in name for batch in an_epoch(stream) for name in batch.ids)
        assert (drawn[False], drawn[True]) == expected


def test_all_come_before_any_comes_again_and_a_repeat_is_augmented_anew(toy, sets, tmp_path):
    options = {"train_json": None, "train_weights": "3,1", "preprocess_conf": toy / "augment.yaml"}
    stream, views = stream_of([*toy.asr_train(tmp_path, **options), *sets]), defaultdict(list)
    for batch in (batch for _ in range(3) for batch in an_epoch(stream)):
        for name, features in zip(batch.ids, batch.features, strict=True):
            views[name].append(float(features.double().sum()))
    times = Counter(("large" in name, len(each)) for name, each in views.items())
    assert times == {(True, 1): 300, (False, 22): 20, (False, 23): 20}
    assert all(len({*each}) >= len(each) - 1 for each in views.values())


def test_whispers_windows_keep_to_one_set(toy, tones, tmp_path):
    save_whisper(tmp_path / "whisper", timestamps=True, seconds=4)
    utterances = read_data_json(tones / "sound.json")
    write_data_json(tmp_path / "a.json", utterances[:8])  # those of speaker s0
    write_data_json(tmp_path / "b.json", utterances[8:])
    options = {
        "model_module": "whisper",
        "pretrained_model": tmp_path / "whisper",
        "language": "en",
    }
    options |= {"valid_json": tones / "sound.json", "dict": tones / "dict.txt", "batch_size": 1}
    argv = toy.asr_train(tmp_path, **options, train_json=tmp_path / "a.json", train_weights="3,1")
    batches = an_epoch(stream_of([*argv, f"--train-json={tmp_path}/b.json"]))
    windows = [[name[:2] == "s0" for name in batch.ids[0].split("+")] for batch in batches]
    assert all(len({*window}) == 1 for window in windows) and max(map(len, windows)) > 1
    assert sum(map(sum, windows)) == 24 and sum(map(len, windows)) == pytest.approx(32, abs=3)


def test_resuming_within_an_epoch_is_exact(toy, tmp_path):
    options = {"train_weights": "1,2", "preprocess_conf": toy / "augment.yaml", "keep_snapshots": 0}
    options |= {"save_interval_iters": 11}
    for name, resume in (("whole", None), ("rest", tmp_path / "whole/snapshot.iter.11")):
        run(
            *toy.asr_train(tmp_path / name, resume=resume, **options),
            "--train-json",
            toy / "dev.json",
        )
    assert_identical(
        *(load(tmp_path / n / "snapshot.ep.2")["objective"] for n in ("whole", "rest"))
    )


def test_a_weight_is_needed_for_each_set(toy, tmp_path, capsys):
    assert main(toy.asr_train(tmp_path, train_weights="3,1")) == 1
    assert "2 train-weights for 1 sets" in capsys.readouterr().err
