"""What `transcribe` takes beside the names of files."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import asrkit
from asrkit.bin.main import main
from asrkit.inference import runtime
from tests.inference.test_transcribe import transcribe
from tests.sound import RATE, save_pretrained, say

ONLY_D = "\\data\\\nngram 1=7\n\n\\1-grams:\n-99 <s>\n-0.1 </s>\n-0.1 D\n"
ONLY_D += "".join(f"-50 {token}\n" for token in ("A", "B", "C", "<space>")) + "\n\\end\\\n"


@pytest.fixture
def model(shipped):
    return shipped / "exp" / "tones" / "model"


@pytest.fixture
def call(tmp_path):
    rng = np.random.default_rng(0)
    left, right = (
        np.concatenate([say(a, rng), say(b, rng)]) for a, b in (("A B", "C"), ("D C", "B"))
    )
    soundfile.write(tmp_path / "call.wav", np.column_stack([left, right]), RATE)
    return tmp_path / "call.wav"


def test_a_folder_keeps_its_shape_in_the_output(model, tones, tmp_path, capsys):
    names = {"ann/take.1": "s1-05", "bob/take.1": "s2-06"}
    for place, name in names.items():
        (tmp_path / "in" / place).parent.mkdir(parents=True)
        shutil.copy(tones.audio(name), tmp_path / "in" / f"{place}.wav")
    transcribe(capsys, "--model", model, "--output-dir", tmp_path / "out", tmp_path / "in")
    for place, name in names.items():
        said = (tmp_path / "out" / f"{place}.txt").read_text()
        assert said == f"{tmp_path}/in/{place}.wav\t{tones.transcripts[name]}\n"


def test_a_data_directory_gives_hypotheses_by_id(model, tones, capsys):
    said = transcribe(capsys, "--model", model, tones.directory).out
    assert dict(line.split("\t") for line in said.splitlines()) == tones.transcripts


def test_a_manifests_times_and_channels_are_followed_and_its_bad_rows_named(model, call, capsys):
    rows = ["id,audio,start,end,channel", "x,call.wav,0,0.88,0", "y,call.wav,0.88,1.5,1"]
    call.with_name("list.csv").write_text("\n".join([*rows, "z,gone.wav,0,1,0"]))
    said = transcribe(capsys, "--model", model, call.with_name("list.csv"), status=1)
    assert said.out == "x\tA B\ny\tB\n" and "z: " in said.err and "gone.wav" in said.err


def test_a_channel_is_chosen(model, call, capsys):
    assert transcribe(capsys, "--model", model, "--channel", 1, call).out.endswith("\tD C B\n")
    assert asrkit.Transcriber.load(model).transcribe(call, channel=0).text == "A B C"


def test_the_standard_input_may_be_a_pipe(model, tones):
    command = [sys.executable, "-m", "asrkit", "transcribe", "--model", model, "-"]
    said = subprocess.check_output(command, input=tones.audio("s1-05").read_bytes())
    assert said.decode() == f"-\t{tones.transcripts['s1-05']}\n"


@pytest.mark.parametrize("kind", ["int16", "int32"])
def test_whole_numbers_are_scaled_as_a_file_would_be(model, tones, kind):
    transcriber, path = asrkit.Transcriber.load(model), tones.audio("s1-05")
    assert transcriber.transcribe(*soundfile.read(path, dtype=kind)) == transcriber.transcribe(path)


def test_a_word_list_holds_a_pack_or_a_hub_model_to_its_words(model, tones, tmp_path, capsys):
    (tmp_path / "words.txt").write_text("<eps> 0\nd 1\nżółw 2\n", encoding="utf-8")
    save_pretrained(tmp_path / "hub")
    audio, listed = tones.audio("s1-05"), ["--word-list", tmp_path / "words.txt", "--word-bonus", 9]
    for name in (model, tmp_path / "hub"):
        said = transcribe(capsys, "--model", name, *listed, audio)
        assert {*said.out.split("\t")[1].split()} == {"D"} and "1 of the 2 words" in said.err


def test_an_n_gram_model_joins_a_pack_or_a_hub_model(model, tones, tmp_path, capsys):
    (tmp_path / "lm.arpa").write_text(ONLY_D)
    save_pretrained(tmp_path / "hub")
    audio, ngram = (
        tones.audio("s1-05"),
        ["--ngram-model", tmp_path / "lm.arpa", "--ngram-weight", 9],
    )
    for name in (model, tmp_path / "hub"):
        alone, fused = (transcribe(capsys, "--model", name, *more, audio) for more in ([], ngram))
        assert {*"ABC"} & {*alone.out.split("\t")[1]} and not {*"ABC"} & {*fused.out.split("\t")[1]}


def test_clips_share_batches_and_keep_their_own_words(model, tones, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(runtime, "CPU_LIMITS", runtime.CPU_LIMITS._replace(sorted_seconds=2))
    (damaged := tmp_path / "damaged.wav").write_text("no audio")
    names = ["s1-05", "s2-06", "s1-05", "s2-06", "s2-06"]
    files = [str(tones.audio(name)) for name in names]
    assert main(["transcribe", f"--model={model}", *files[:3], str(damaged), *files[3:]]) == 1
    said = capsys.readouterr()
    assert said.out.splitlines() == [f"{tones.audio(n)}\t{tones.transcripts[n]}" for n in names]
    assert "damaged.wav" in said.err
