"""asr_align.py, and spelling a transcript in a model's tokens."""

import numpy as np
import pytest
import torch

from asrkit.bin.main import main
from asrkit.formats.ark import read_matrix, write_ark
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.formats.utterances import Utterance
from asrkit.formats.vocabulary import Vocabulary
from asrkit.inference.aligner import Aligner, AlignOptions
from asrkit.inference.recognizer import Recognizer
from asrkit.search.options import DecodeOptions
from asrkit.text.normalize import Normalization
from asrkit.text.speller import Speller
from tests.helpers import BINS, run, tiny_model


@pytest.fixture
def talk(toy, trained, tmp_path):
    """The command for a recording of the toy's utterances, their lines, and their true times."""
    utterances = read_data_json(toy / "train.json")[:12]
    features = np.concatenate([read_matrix(utterance.features) for utterance in utterances])
    recordings = {"talk": features, "talk2": features[:30]}
    places, frames = write_ark(tmp_path / "talk.ark", recordings.items(), compress=False)
    entries = (Utterance(name, name, places[name], frames[name], BINS) for name in recordings)
    write_data_json(tmp_path / "talk.json", entries)
    ends = np.cumsum([0] + [utterance.frames for utterance in utterances]) / 100
    lines = [f"talk_{n} {u.transcript.text.lower()}.\n" for n, u in enumerate(utterances)]
    argv = ["align", f"--model={trained}/asr/model.loss.best", f"--data-json={tmp_path}/talk.json"]
    argv += [f"--utt-text={tmp_path}/text", f"--output={tmp_path}/segments", "--chunk-seconds=1"]
    return argv, lines, ends


def test_a_recording_is_cut_where_its_utterances_meet(talk, tmp_path, capsys):
    argv, lines, ends = talk
    (tmp_path / "text").write_text("".join(lines) + "other_1 A\n")  # talk_10 comes after talk_9
    run(*argv, "--subsampling-factor=4", "--min-window-size=20")
    rows = [line.split() for line in (tmp_path / "segments").read_text().splitlines()]
    assert [row[:2] for row in rows] == [[f"talk_{n}", "talk"] for n in range(12)]
    assert [float(row[2]) for row in rows] == pytest.approx(ends[:-1], abs=0.17)
    assert [float(row[3]) for row in rows] == pytest.approx(ends[1:], abs=0.17)
    warnings = capsys.readouterr().err
    assert all(text in warnings for text in ("cannot say '.'", "other_1", "no text for talk2"))


def test_a_recording_that_cannot_hold_its_text_is_named_and_the_others_are_kept(
    talk, tmp_path, capsys
):
    argv, lines, _ = talk
    (tmp_path / "text").write_text("".join(lines) + "talk2_1 " + "A B " * 9)
    assert main(argv) == 1
    assert "talk2: its transcript needs 18 encoder frames, and it has 6" in capsys.readouterr().err
    assert len((tmp_path / "segments").read_text().splitlines()) == 12


@pytest.mark.parametrize(
    ("text", "flag", "message"),
    [
        ("talk_1 A\ntalk_1 B\n", "--ngpu=0", "text:2: 'talk_1' already has another text"),
        ("lecture_1 A\n", "--ngpu=0", "no id starts with that of a recording"),
        ("talk_1 A\n", "--subsampling-factor=1", "the model's 4"),
    ],
)
def test_mistakes_are_named(talk, tmp_path, capsys, text, flag, message):
    (tmp_path / "text").write_text(text)
    assert main([*talk[0], flag]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("layer", ["conv2d", "conv2d6"])
def test_chunks_join_without_a_seam(layer):
    local = {"transformer_encoder_selfattn_layer_type": "none", "transformer_input_layer": layer}
    model, features = tiny_model(**local).eval(), torch.randn(1003, BINS)
    whole = model.ctc(model.encoder(features[None], torch.tensor([1003])).frames)[0].detach()
    aligner = Aligner(Recognizer(model, DecodeOptions()), AlignOptions(chunk_seconds=1))
    np.testing.assert_allclose(aligner._log_probs(features.numpy(), len(whole)), whole, atol=1e-5)


@pytest.mark.parametrize(
    ("units", "expected"),
    [
        (["<space>", "<noise>", *"ABT'"], "A T <space> <noise> <space> T A B ' T"),
        (["▁", "▁at", "▁t", "ab", "a", "t", "'"], "▁at ▁t ab ' t"),
        (["AT", "TAB'T", "BAT"], "AT TAB'T"),
    ],
    ids=["characters", "pieces", "words"],
)
def test_text_is_spelt_in_the_models_case_without_what_it_cannot_say(units, expected):
    vocabulary = Vocabulary.of_units(units)
    text = "At, -- <noise> tab't!" if "<noise>" in units else "At, -- tab't!"
    spelt = Speller(vocabulary, None).all_of({"one": text, "two": "?"})
    assert spelt == {"one": vocabulary.encode(expected.split())}


@pytest.mark.parametrize(
    ("steps", "text", "letters"),
    [
        ((), "Ie\u0301", "ié"),
        (("language=tr",), "Iİ", "ıi"),
        (("no-nfc",), "e\u0301", "e\u0301"),
    ],
)
def test_text_is_spelt_by_the_conventions_of_the_models_own(steps, text, letters):
    vocabulary = Vocabulary.of_units("iıeé\u0301")
    spelt = Speller(vocabulary, None, Normalization(steps)).all_of({"one": text})
    assert spelt == {"one": vocabulary.encode(list(letters))}
