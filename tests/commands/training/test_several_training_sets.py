"""Every --train-json is trained on. Of any other flag that is given twice, the later wins."""

import json
from dataclasses import replace

import pytest

from asrkit.bin.main import main
from asrkit.commands.training.asr_data import DataOptions
from asrkit.commands.training.training_sets import read_training_sets
from asrkit.config import Settings, to_dict
from asrkit.errors import UserError
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.provenance.ledger import record_output
from tests.helpers import read_log, run


@pytest.fixture
def halves(toy, tmp_path):
    whole, paths = read_data_json(toy / "train.json"), [tmp_path / "a.json", tmp_path / "b.json"]
    write_data_json(paths[0], whole[:7])
    write_data_json(paths[1], whole[7:])
    return paths


@pytest.mark.parametrize("command", ["asr", "tts"])
def test_two_halves_train_as_the_whole_does(toy, halves, tmp_path, command):
    def trained(name, first, *more):
        options = {"epochs": 1, "train_json": first}
        if command == "asr":
            run(*toy.asr_train(tmp_path / name, **options), *more)
        else:
            run(*toy.tts_train(tmp_path / name, "monotonic", **options), *more)
        return [(entry["iteration"], entry["main/loss"]) for entry in read_log(tmp_path / name)]

    assert trained("two", halves[0], "--train-json", halves[1]) == trained(
        "one", toy / "train.json"
    )


def test_a_change_of_the_second_set_stops_a_resume(toy, halves, tmp_path, capsys):
    words = [*toy.asr_train(tmp_path / "exp", epochs=1, train_json=halves[0])]
    run(*words, "--train-json", halves[1])
    write_data_json(halves[1], read_data_json(halves[1])[1:])
    assert main([*map(str, words), f"--train-json={halves[1]}", "--resume=auto"]) == 1
    assert "b.json" in capsys.readouterr().err


def test_flags_add_up_and_together_win_over_a_config(tmp_path):
    (config := tmp_path / "train.yaml").write_text("{train-json: [x, y], valid-json: v, dict: d}")

    def given(*words):
        settings = Settings.from_command_line([f"--config={config}", *words], [DataOptions])
        stored = json.loads(json.dumps(to_dict(settings.get(DataOptions))))
        return stored["train_json"], stored["valid_json"]

    assert given() == (["x", "y"], "v")
    assert given("--train-json", "a b", "--valid-json=1", "--valid-json=2") == ("a b", "2")
    assert given("--train-json=a", "--train_json", "b", "--train-json=a") == (["a", "b"], "v")
    with pytest.raises(UserError, match="needs a value"):
        given("--train-json=")


def test_sets_keep_their_own_utterances_and_categories(halves):
    first = read_data_json(halves[0])
    second = [replace(each, category="far", speaker="other") for each in first[:3]]
    write_data_json(halves[1], second)
    table = read_training_sets([*halves, halves[0]], lambda *_: None)
    assert list(table) == first + second
    assert [table.categories[n] for n in table.column("category")] == [""] * 7 + ["far"] * 3


def test_sets_with_other_statistics_are_refused(halves):
    for path in halves:
        record_output(path, "data2json", [], {"cmvn": path.name})
    with pytest.raises(UserError, match="were made with another cmvn"):
        read_training_sets(halves, lambda *_: None)
