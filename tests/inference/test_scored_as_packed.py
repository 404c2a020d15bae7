"""A pack gives the hypotheses that were scored, and carries no other scores."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit import Transcriber
from asrkit.bin.main import main
from asrkit.formats.data_json import read_entries
from asrkit.formats.tables import read_table, write_table
from tests.helpers import ROOT, TINY, TINY_TRANSDUCER, flags, run
from tests.sound import RATE, save_pretrained
from tests.whisper import save_whisper

pytestmark = pytest.mark.usefixtures("no_plots")
PRETRAINED = {"model_module": "pretrained", "pretrained_model": "source"}
TUNED = {"epochs": 8, "lr": 0.02, "patience": 0}  # until it says words, in any sound
KINDS = {
    "hybrid": (TINY, "{beam-size: 3, ctc-weight: 0.5, nbest: 2, dtype: float64}"),
    "transducer": (TINY_TRANSDUCER | TUNED | {"epochs": 40}, "{beam-size: 4, score-norm: true}"),
    "wav2vec2": (PRETRAINED | {"mtlalpha": 1}, "{search: greedy, longest-seconds: 4}"),
    "whisper": (PRETRAINED | TUNED | {"language": "en", "true_length": False}, "{search: greedy}"),
}


def write_sets():
    """The demo's speech, as Whisper is given no tones. The test set has silence and a long clip."""
    speech = soundfile.read(ROOT / "egs/demo/asr1/corpus/audio/adam.ogg")[0]
    clips = np.array_split(speech[: 24 * RATE], 8)
    sets = {"train": {f"u{n}": clip[: 19 * RATE // 10] for n, clip in enumerate(clips)}}
    sets["test"] = {"short": clips[0], "padded": np.pad(clips[1], 2 * RATE)}
    sets["test"] |= {"long": np.concatenate(clips[2:]), "silent": np.zeros(RATE)}
    for name, utterances in sets.items():
        write_table(Path(name, "wav.scp"), {u: f"{name}/{u}.wav" for u in utterances})
        write_table(Path(name, "text"), dict.fromkeys(utterances, "A B C D"))
        for utterance, samples in utterances.items():
            soundfile.write(f"{name}/{utterance}.wav", samples, RATE)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_decode_transcribe_and_python_agree(kind, tmp_path, monkeypatch, capsys):
    """The commands and their options are those of a recipe's stages."""
    monkeypatch.chdir(tmp_path)
    write_sets()
    training, search = KINDS[kind]
    Path("decode.yaml").write_text(search)
    Path("fbank.conf").write_text("--num-mel-bins=16\n")
    run("dict", "train/text", "dict.txt")
    if is_pretrained := "pretrained_model" in training:
        pytest.importorskip("transformers")
        (save_whisper if kind == "whisper" else save_pretrained)(tmp_path / "source")
    for name in ("train", "test"):
        if not is_pretrained:
            run("fbank", "--config=fbank.conf", name, f"fbank/{name}")
            run("cmvn", "fbank/train/feats.scp", "cmvn.ark")
            run("dump", f"fbank/{name}/feats.scp", "cmvn.ark", f"dump/{name}")
        source = "--sound=true" if is_pretrained else f"--feat=dump/{name}/feats.scp"
        run("data2json", source, name, "dict.txt", f"{name}.json")
    common = {"train_json": "train.json", "valid_json": "train.json", "dict": "dict.txt"}
    common |= {"outdir": "exp", "epochs": 1, "batch_size": 4, "opt": "adam", "lr": 1e-4}
    run("asr-train", *flags(common | training | {"num_save_attention": 0, "num_save_ctc": 0}))
    model = ["--config=decode.yaml", "--model=exp/model.loss.best", "--units=char"]
    model += ["--train-dir=train", "--train-json=train.json"]
    model += ["--fbank-config=fbank.conf", "--cmvn=cmvn.ark", "--do-delta=false"]
    run("decode", "--audio=test", "test.json", "decode_test", "--", *model)
    run("pack", "model", *model, "--scores=decode_test")

    scored, entries = (
        read_table(Path("decode_test/hyp.txt")),
        read_entries(Path("decode_test/data.json")),
    )
    assert scored["short"] and scored["padded"] and scored["long"] and not scored["silent"]
    capsys.readouterr()
    run("transcribe", "--model=model", "test")
    assert dict(line.split("\t") for line in capsys.readouterr().out.splitlines()) == scored
    for transcriber in (
        Transcriber.load("model"),
        Transcriber.load("exp/model.loss.best", config="decode.yaml"),
    ):
        found = {name: transcriber.transcribe(f"test/{name}.wav") for name in scored}
        assert {name: transcript.text for name, transcript in found.items()} == scored
        assert len(found["long"].passages) > 2 and found["long"].nbest[0].text == scored["long"]
        for name, transcript in found.items():
            wanted = [output["score"] for output in entries[name]["output"]]
            assert [each.score for each in transcript.nbest] == pytest.approx(wanted, abs=1e-2)
    assert scores_in("model")["test"]["word"]["words"] == 16


def scores_in(pack):
    return json.loads(Path(pack, "pack.json").read_text())["scores"]


@pytest.fixture
def options(shipped):
    weights, lm = shipped / "exp/tones/results/model.loss.best", shipped / "lm/rnnlm.model.best"
    return f"--model={weights}", f"--rnnlm={lm}", f"--config={shipped}/decode.yaml"


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("--beam-size=7", "beam-size is 7 and was 3"),
        ("--longest-seconds=9", "longest-seconds is 9.0 and was 5.0"),
        ("--dtype=bfloat16", "dtype is bfloat16"),
        ("--units=char", "units is char and was word"),
        ("--preprocess-conf=floor.yaml", "the transforms"),
        ("--rnnlm=", "another --rnnlm"),
    ],
)
def test_scores_of_another_model_never_get_in(
    shipped, options, tmp_path, monkeypatch, capsys, other, cause
):
    monkeypatch.chdir(tmp_path)
    Path("floor.yaml").write_text("process: [{type: floor, floor: -1}]")
    pack = ["pack", "model", *options, f"--scores={next(shipped.glob('exp/tones/decode_*'))}"]
    run(*pack)
    assert [*scores_in("model")] == ["dev"]
    assert main([*pack, other]) == 1 and cause in capsys.readouterr().err
    monkeypatch.setenv("ASRKIT_ALLOW_STALE", "true")
    run(*pack, other)
    assert scores_in("model") == {}


def test_a_set_without_audio_is_scored_on_its_features(shipped, tones, options, tmp_path, capsys):
    data, decoded = shutil.copytree(shipped / "data/dev", tmp_path / "dev"), tmp_path / "decode_dev"
    gone = {name: f"flac -c -d -s /gone/{name}.flac |" for name in tones.transcripts}
    write_table(data / "wav.scp", gone)
    run("decode", "--audio", data, shipped / "data.json", decoded, "--", *options)
    assert read_table(decoded / "hyp.txt") == tones.transcripts
    run("pack", tmp_path / "model", *options, "--scores", decoded)
    said = capsys.readouterr().err
    assert "has no audio" in said and "is left out of the pack" in said
    assert scores_in(tmp_path / "model") == {}
    run("gather", decoded, "--overwrite")
    assert read_table(decoded / "hyp.txt") == tones.transcripts
