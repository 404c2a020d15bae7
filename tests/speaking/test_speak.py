"""`asrkit speak`."""

import json
import shlex
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit.bin.main import main
from asrkit.formats.datadir import DataDir
from tests.helpers import run
from tests.sound import RATE, tone_program

CLEAN = ["--max-speed-change=0", "--reverb-share=0", "--min-snr=100", "--max-snr=100"]


@pytest.fixture
def speak(tmp_path, monkeypatch):
    """Returns the directory that it wrote, and the voice and text of each call of the program."""
    monkeypatch.chdir(tmp_path)
    program, log = tone_program(tmp_path), tmp_path / "say.py.log"

    def speak(text, *flags, out="out", status=0):
        Path("list.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        log.write_text("")
        assert main(["speak", "list.txt", out, "--program", program, *map(str, flags)]) == status
        calls = [json.loads(line) for line in log.read_text().splitlines()]
        return None if status else DataDir.read(Path(out)), [(v, t.strip()) for v, t in calls]

    return speak


def sounds(data):
    return {name: Path(file).read_bytes() for name, file in data.recordings.items()}


def test_each_voice_says_each_sentence_equally_often(speak):
    data, calls = speak(
        "A B\n\nC\n...\n", "--voices", "program:ann, program:bob", "--pause-share=0"
    )
    assert Counter(calls) == {(voice, text): 2 for voice in ("ann", "bob") for text in ("a b", "c")}
    pairs = Counter((data.speakers[name], text) for name, text in data.transcripts.items())
    assert pairs == {(f"program_{v}", text): 2 for v in ("ann", "bob") for text in ("A B", "C")}
    assert len({*sounds(data).values()}) == 8
    run("data", "validate", "out")


def test_the_seed_decides_all_and_the_jobs_nothing(speak):
    text, voices = "A B\nC D\nB\n", "--voices=program:ann,program:bob"
    first = sounds(speak(text, voices, "--copies=2")[0])
    assert sounds(speak(text, voices, "--copies=2", "--nj=2", out="jobs")[0]) == first
    other = sounds(speak(text, voices, "--copies=2", "--seed=2", out="other")[0])
    assert not {*other.values()} & {*first.values()}


def test_a_second_run_makes_only_what_is_missing_or_changed(speak, capsys):
    speak("A\nfail\n", "--copies=1", status=1)
    assert "it cannot say that" in capsys.readouterr().err and not Path("out/wav.scp").exists()
    data, _ = speak("A\nB\n", "--copies=2")
    before = sounds(data)
    Path(next(f for n, f in data.recordings.items() if data.transcripts[n] == "B")).unlink()
    data, calls = speak("C\nA\nB\n", "--copies=2")
    assert sorted(text for _, text in calls) == ["b", "c", "c"]
    assert before.items() < sounds(data).items()
    assert len(speak("C\nA\nB\n", "--copies=2", "--max-snr=20")[1]) == 6


def test_text_stays_text(speak):
    line = "$(touch ran) `touch ran`; --help {wav} 'é' [[h@l'oU]] <noise>"
    data, [(_, given)] = speak(line, "--copies=1", "--pause-share=0")
    assert given.split() == [*line.split()[:-2], "h@l'oU"] and not Path("ran").exists()
    assert [*data.transcripts.values()] == [line]


def test_a_file_from_windows_gives_the_same_speech(speak):
    windows = "A  B \r\nC\r\n".encode("utf-16")
    assert sounds(speak(windows, "--copies=1")[0]) == sounds(
        speak("A B\nC", "--copies=1", out="b")[0]
    )


def test_a_respelling_changes_what_is_said_and_not_the_transcript(speak):
    Path("respellings").write_text("Nguyen win\n")
    flags = "--respellings=respellings", "--normalize=upper,numbers", "--ids", "true"
    data, [(_, given)] = speak("u1 call Nguyen 2", *flags, "--copies=1", "--pause-share=0")
    assert given == "call win two" and [*data.transcripts.values()] == ["CALL NGUYEN TWO"]
    assert data.normalization == ("upper", "numbers")


def test_a_word_is_respelt_inside_its_punctuation(speak):
    Path("respellings").write_text("Nguyen win\n\nDr. doctor\n")
    flags = "--respellings=respellings", "--copies=1", "--pause-share=0"
    _, [(_, given)] = speak("A Dr. Nguyen?", *flags)
    assert given == "A doctor win?"


def test_a_new_word_is_said_alone_and_in_each_place_of_a_carrier(speak):
    Path("carriers").write_text("u1 A B\n")
    data, _ = speak("D", "--carriers=carriers", "--copies=1", "--min-utterances=20")
    assert len(data) == 20 and {*data.transcripts.values()} == {"D", "D B", "A D"}


def test_the_noise_and_the_speed_are_as_asked(speak):
    def spectra(*flags, out):
        data, _ = speak("A", *CLEAN, *flags, out=out)
        return [soundfile.read(file)[0] for file in data.recordings.values()]

    def pitches(waveforms):
        return [np.abs(np.fft.rfft(x, 4 * RATE)).argmax() / 4 for x in waveforms]

    assert pitches(spectra(out="clean")) == pytest.approx([500] * 4, abs=1)
    moved = pitches(spectra("--max-speed-change=0.2", out="moved"))
    assert 400 <= min(moved) < max(moved) - 20 and max(moved) <= 600
    for x in spectra("--min-snr=20", "--max-snr=20", out="noisy"):
        powers = np.convolve(x**2, np.ones(1920) / 1920, "valid")
        noise = ((x**2).sum() - 1920 * powers.max()) / (len(x) - 1920)
        assert 10 * np.log10(powers.max() / noise) == pytest.approx(20, abs=3)


def test_a_program_may_write_to_its_standard_output(tones, tmp_path):
    (tmp_path / "list.txt").write_text("A\n")
    program = shlex.join(["cat", str(tones.audio("s0-00"))])
    run(
        "speak", tmp_path / "list.txt", tmp_path / "out", "--program", program, "--sample-rate=8000"
    )
    files = DataDir.read(tmp_path / "out").recordings.values()
    assert [soundfile.info(file).samplerate for file in files] == [8000] * 4


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("\n--\n", [], "holds nothing to say"),
        ("A\n" + "B " * 600, [], "list.txt:2: has 1,200 characters"),
        ("A\nB", ["--copies=5000000"], "the limit is 5,000,000"),
        ("hush", [], "'hush' as program said it: it is silent"),
        ("A", ["--voices=program,festival"], "'festival' names no voice"),
        ("A", ["--voices=espeak"], "none of --program's"),
        ("A", ["--voices=program,piper:john"], "not the name of a Piper voice"),
        ("A", ["--voices=program,piper:john.onnx"], "no such Piper voice"),
        ("A", ["--program=no-such-tts {wav}"], "there is no program 'no-such-tts'"),
        ("A", ["--program=echo {text}"], "The text is on its standard input"),
        ("A", ["--program=true"], "'true' made no audio"),
    ],
)
def test_mistakes_are_named(speak, capsys, text, flags, cause):
    speak(text, *flags, status=1)
    assert cause in capsys.readouterr().err


def test_espeak_speaks_in_many_voices(espeak, tmp_path, capsys):
    (text := tmp_path / "list.txt").write_text("Guten Tag\n")
    run("speak", text, tmp_path / "a", "--language=de", "--copies=8")
    run("speak", text, tmp_path / "b", "--voices=espeak:de", "--copies=8")
    first, second = (DataDir.read(tmp_path / name) for name in "ab")
    assert sounds(first) == sounds(second) and len({*first.speakers.values()}) > 4
    for voice, cause in (("en+f33", "Did you mean 'f3'"), ("qqq", "no voice for 'qqq'")):
        assert main(["speak", str(text), str(tmp_path / "c"), f"--voices=espeak:{voice}"]) == 1
        assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_piper_says_each_sentence_in_its_own_file_and_always_alike(tmp_path, capsys):
    (text := tmp_path / "list.txt").write_text(
        "No.\nThis is a much longer sentence. It has two parts."
    )
    argv = ["speak", str(text), str(tmp_path / "out"), "--voices=piper:en_US-john-medium", *CLEAN]
    if main([*argv, "--copies=2"]) and "cannot be fetched" in capsys.readouterr().err:
        pytest.skip("needs a Piper voice from the hub")
    data = DataDir.read(tmp_path / "out")
    for name, file in data.recordings.items():
        seconds = len(np.trim_zeros(soundfile.read(file)[0].round(2))) / RATE
        assert (seconds < 1.2) == (data.transcripts[name] == "No.")
    first = sounds(data)
    shutil.rmtree(tmp_path / "out")
    run(*argv, "--copies=1")
    assert sounds(DataDir.read(tmp_path / "out")).items() < first.items()
