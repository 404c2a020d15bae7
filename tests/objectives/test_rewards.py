"""Rewards that know more than the paired data: phonemes, and another model's states."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

from asrkit.bin.main import main
from asrkit.data.batch import pad_tokens
from asrkit.errors import UserError
from asrkit.formats.ark import read_matrix, write_ark
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.formats.datadir import DataDir, group_by
from asrkit.formats.tables import read_table
from asrkit.formats.vocabulary import Vocabulary
from asrkit.formats.word_list import pronunciations_of
from asrkit.models.tts.interface import SynthesisOptions, TtsInput
from asrkit.weights.trained import load_tts
from tests.helpers import VOCABULARY, cycle_options, run
from tests.sound import save_pretrained

pytestmark = pytest.mark.usefixtures("no_plots")
A, B, C, D = VOCABULARY.encode("ABCD")


def costs_of(tts, sentences, features):
    tokens, lengths = pad_tokens(sentences)
    rows, speech = len(sentences), torch.tensor(features)[None]
    text = TtsInput(tokens, lengths, tts.voices[:1].expand(rows, -1))
    return tts.cost(text, speech.expand(rows, -1, -1), torch.tensor([len(features)] * rows))


def test_a_lexicon_as_cmudict_and_kaldi_write_it(tmp_path, caplog):
    lines = [
        ";;; a comment",
        "READ  R IY1 D",
        "READ(2)  R EH1 D",
        "us 0.5 AH S",
        "US\tY UW EH S # name",
        "on 1.0 AA N",
        "OFF",
    ]
    (path := tmp_path / "lexicon").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    words = Vocabulary.of_units(["OFF", "ON", "READ", "US"])
    found = dict(zip(words.tokens, map(" ".join, pronunciations_of(words, path)), strict=True))
    assert [found[word] for word in ("READ", "US", "ON")] == ["R IY1 D", "Y UW EH S", "AA N"]
    assert found["OFF"] == "letter:o letter:f letter:f" and "lacks OFF," in caplog.text
    with pytest.raises(UserError, match="pronounces none"):
        pronunciations_of(VOCABULARY, path)


@pytest.mark.parametrize("name", ["monotonic", "tacotron2"])
def test_words_that_sound_alike_cost_alike(toy, tmp_path, name):
    (tmp_path / "lexicon").write_text("A a\nB b x\nC c\nD a\n")
    run(
        *toy.tts_train(
            tmp_path / "tts", name, lexicon=tmp_path / "lexicon", epochs=1, dropout_rate=0
        )
    )
    (tmp_path / "lexicon").unlink()
    tts, _ = load_tts(tmp_path / "tts" / "model.loss.best")
    features = np.random.default_rng(0).normal(size=(60, 12)).astype("f")
    costs = costs_of(tts, [[A, B], [D, B], [C, B], [], [B] * 30], features).tolist()
    assert costs[0] == pytest.approx(costs[1]) and costs[0] != pytest.approx(costs[2])
    assert costs[3:] == [np.inf, np.inf]
    assert tts.units_in([[A, B], [C], []]).tolist() == [4, 1, 0]
    [speech] = tts.synthesize(TtsInput(*pad_tokens([[A, B]]), tts.voices[:1]), SynthesisOptions())
    assert speech.features.size(1) == 12
    stored = json.loads((tmp_path / "tts" / "model.json").read_text())[2]
    assert (stored["asrkit_format"], stored["requires"]) == (2, ["pronunciations"])


@pytest.fixture(scope="module")
def states(toy, tmp_path_factory):
    """Stand-ins: the toy's features, halved in rate and mixed into 7 dimensions, and their TTS."""
    directory, mixing = (
        tmp_path_factory.mktemp("states"),
        np.random.default_rng(0).normal(size=(12, 7)),
    )
    for name in ("train", "dev"):
        listed = read_data_json(toy / f"{name}.json")
        matrices = ((u.id, (read_matrix(u.features)[::2] @ mixing / 3).astype("f")) for u in listed)
        places, rows = write_ark(directory / f"{name}.ark", matrices, compress=False)
        mixed = (replace(u, features=places[u.id], frames=rows[u.id], dimension=7) for u in listed)
        write_data_json(directory / f"{name}.json", mixed)
    options = {"train_json": directory / "train.json", "valid_json": directory / "dev.json"}
    options |= {"observes": "states", "reduction_factor": 1, "epochs": 15, "lr": 0.02}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run(*toy.tts_train(directory / "tts", "monotonic", **options))
    return directory


def test_a_tts_of_states_prefers_what_was_said(states):
    tts, _ = load_tts(states / "tts" / "model.loss.best")
    for utterance in read_data_json(states / "dev.json"):
        rivals = [[first, *utterance.token_ids[1:]] for first in (A, B, C, D)]
        best = costs_of(tts, rivals, read_matrix(utterance.features)).argmin()
        assert rivals[best] == [*utterance.token_ids]
    assert json.loads((states / "tts" / "model.json").read_text())[2]["requires"] == ["observes"]


def test_the_cycle_scores_each_utterances_own_states(toy, synthesisers, states):
    reward = {
        "reward_model": states / "tts" / "model.loss.best",
        "reward_json": states / "train.json",
    }
    cycle = toy.cycle(synthesisers, plan=[[5, 2, 9]], **reward)
    samples, costs, _ = cycle._sample_and_score(batch := next(cycle.streams["speech"]), None)
    tts, _ = load_tts(reward["reward_model"])
    listed = {each.id: each for each in read_data_json(states / "train.json")}
    for row, name in enumerate(batch.ids):
        own = samples.transcripts[5 * row : 5 * row + 5]
        expected = costs_of(tts, own, read_matrix(listed[name].features))
        torch.testing.assert_close(costs.total[row], expected, rtol=1e-4, atol=1e-4)
    assert costs.total.isfinite().any()


def test_the_cycle_trains_with_another_reward(toy, trained, synthesisers, states, tmp_path, capsys):
    options = cycle_options(toy, trained, synthesisers) | {"epochs": 1, "train_dtype": "O2"}
    options |= {"reward_model": states / "tts" / "model.loss.best", "cycle_sampler": "attention"}
    run(*toy.asr_train(tmp_path / "a", **options, reward_json=states / "dev.json"))
    assert "ranks the better" in capsys.readouterr().err
    for listing, cause in (
        (None, "features are not the recogniser's"),
        (states / "train.json", "of the unpaired speech"),
        (toy / "dev.json", "dev.json"),
    ):
        assert main(toy.asr_train(tmp_path / "b", **options, reward_json=listing)) == 1
        assert cause in capsys.readouterr().err


def stored_in(directory):
    return {name: read_matrix(place) for name, place in read_table(directory / "feats.scp").items()}


def test_states_are_a_layers_own_whitened_and_centred_by_speaker(tones, tmp_path, capsys):
    network = save_pretrained(tmp_path / "model").eval()
    model = "--model", tmp_path / "model", "--layer=1"
    run("states", *model, "--dimensions=5", tones.directory, tmp_path / "train")
    found, data = stored_in(tmp_path / "train"), DataDir.read(tones.directory)
    projection, theirs = read_matrix(tmp_path / "train" / "projection.mat"), {}
    for name in found:
        samples = torch.tensor(soundfile.read(tones.audio(name), dtype="float32")[0])[None]
        with torch.no_grad():
            heard = network((samples - samples.mean()) / samples.std(), output_hidden_states=True)
        theirs[name] = heard.hidden_states[1][0].numpy() @ projection
    np.testing.assert_allclose(np.cov(np.concatenate([*theirs.values()]).T), np.eye(5), atol=1e-2)
    for names in group_by(found, data.speakers).values():
        own, expected = (np.concatenate([table[n] for n in names]) for table in (found, theirs))
        np.testing.assert_allclose(own, expected - expected.mean(axis=0), atol=1e-2)

    data.keep(name for name in found if name.startswith("s1")).write(tmp_path / "one")
    run("states", *model, "--like", tmp_path / "train", tmp_path / "one", tmp_path / "dev")
    for name, matrix in stored_in(tmp_path / "dev").items():
        np.testing.assert_allclose(matrix, found[name], atol=1e-5)
    assert (
        main(["states", f"--model={model[1]}", "--layer=3", f"{tmp_path}/one", f"{tmp_path}/x"])
        == 1
    )
    assert "the encoder has 2" in capsys.readouterr().err


def test_a_packed_recogniser_gives_its_encoders_output_in_jobs(tones, shipped, tmp_path):
    model = "--model", shipped / "exp" / "tones" / "model"
    run("states", *model, tones.directory, tmp_path / "alone")
    run("states", *model, "--nj=2", tones.directory, tmp_path / "jobs")
    alone, jobs = stored_in(tmp_path / "alone"), stored_in(tmp_path / "jobs")
    assert alone.keys() == jobs.keys() == tones.transcripts.keys()
    assert all(np.allclose(alone[name], jobs[name], atol=1e-4) for name in alone)
