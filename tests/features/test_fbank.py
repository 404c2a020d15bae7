"""Filterbanks, CMVN and deltas beside real Kaldi's, and `asrkit fbank` on awkward audio."""

import subprocess

import kaldiio
import numpy as np
import pytest
import soundfile
import soxr

from asrkit.bin.main import main
from asrkit.formats.ark import read_matrix
from asrkit.formats.tables import read_table, write_table
from tests.helpers import ROOT, run


@pytest.fixture(scope="module")
def speech():
    samples, _ = soundfile.read(ROOT / "egs/demo/asr1/corpus/audio/adam.ogg", frames=48_000)
    return samples + np.random.default_rng(0).normal(scale=0.003, size=len(samples))


def data_dir(directory, **recordings):
    for name, samples in recordings.items():
        soundfile.write(directory / f"{name}.wav", samples, 16000)
    write_table(directory / "wav.scp", {name: directory / f"{name}.wav" for name in recordings})
    return directory


def features(directory):
    return {key: read_matrix(place) for key, place in read_table(directory / "feats.scp").items()}


def assert_like_kaldi(directory, peer, options):
    (directory / "fbank.conf").write_text("\n".join(options))
    run("fbank", "--config", directory / "fbank.conf", directory, directory / "ours")
    kaldi = [peer("compute-fbank-feats"), "--dither=0", "--num-mel-bins=80", *options]
    subprocess.run([*kaldi, "scp:wav.scp", "ark:kaldi.ark"], cwd=directory, check=True)
    ours, theirs = (
        features(directory / "ours"),
        dict(kaldiio.load_ark(str(directory / "kaldi.ark"))),
    )
    assert ours.keys() == theirs.keys()
    for key, matrix in ours.items():
        assert matrix.shape == theirs[key].shape
        assert np.abs(matrix - theirs[key]).mean() < 1e-3


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--num-mel-bins=40", "--snip-edges=false", "--use-energy=true", "--window-type=hamming"],
        ["--num-mel-bins=23", "--low-freq=60", "--high-freq=-400", "--window-type=blackman"],
        [
            "--frame-length=32",
            "--frame-shift=8",
            "--remove-dc-offset=false",
            "--preemphasis-coefficient=0",
        ],
    ],
)
def test_filterbanks_are_kaldis(tmp_path, peer, speech, options):
    data_dir(tmp_path, speech=speech, long=np.tile(speech, 3)[:-77], silence=np.zeros(4000))
    assert_like_kaldi(tmp_path, peer, options)


def test_filterbanks_are_kaldis_on_real_speech(tmp_path, peer, shared):
    paths = sorted((shared / "corpora" / "an4").rglob("*.flac"))[::40]
    assert_like_kaldi(data_dir(tmp_path, **{p.stem: soundfile.read(p)[0] for p in paths}), peer, [])


def test_cmvn_and_deltas_are_kaldis(tmp_path, peer, speech):
    run("fbank", data_dir(tmp_path, a=speech, b=speech[:9000]), tmp_path)
    run("cmvn", tmp_path / "feats.scp", tmp_path / "cmvn.ark")
    paths = tmp_path / "feats.scp", tmp_path / "cmvn.ark", tmp_path / "dump"
    run("dump", "--compress", "false", "--do-delta", "true", *paths)
    for program, *arguments in (
        ("compute-cmvn-stats", "scp:feats.scp", "kaldi.cmvn"),
        ("apply-cmvn", "--norm-vars=true", "cmvn.ark", "scp:feats.scp", "ark:normal.ark"),
        ("add-deltas", "ark:normal.ark", "ark:kaldi.ark"),
    ):
        subprocess.run([peer(program), *arguments], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        *(read_matrix(tmp_path / n) for n in ("cmvn.ark", "kaldi.cmvn")), rtol=1e-6
    )
    theirs = dict(kaldiio.load_ark(str(tmp_path / "kaldi.ark")))
    for key, matrix in features(tmp_path / "dump").items():
        np.testing.assert_allclose(matrix, theirs[key], atol=1e-4)


def test_audio_in_any_form_gives_the_same_features(tmp_path, speech):
    data_dir(tmp_path, plain=speech)
    soundfile.write(tmp_path / "flac", speech, 16000, format="FLAC", subtype="PCM_24")
    soundfile.write(tmp_path / "sphere", speech, 16000, format="NIST")
    soundfile.write(tmp_path / "stereo", np.stack([speech] * 2, 1), 16000, "FLOAT", format="WAV")
    soundfile.write(tmp_path / "high", soxr.resample(speech, 16000, 44100), 44100, format="WAV")
    wav = (tmp_path / "plain.wav").read_bytes()
    (tmp_path / "streamed").write_bytes(wav[:40] + bytes(4) + wav[44:])
    entries = {
        name: tmp_path / name
        for name in ("plain.wav", "flac", "sphere", "stereo", "high", "streamed")
    }
    write_table(tmp_path / "wav.scp", entries | {"pipe": f"cat '{tmp_path}/flac' |"})
    run("fbank", tmp_path, tmp_path / "out")
    found = features(tmp_path / "out")
    assert found["plain.wav"].shape == (298, 80) and len(found) == 7
    for matrix in found.values():
        assert np.abs(matrix - found["plain.wav"])[:, :75].mean() < 0.02


def test_mixed_rates_give_one_warning_about_upsampling(tmp_path, speech, capsys):
    data_dir(tmp_path, a=speech, b=speech, c=speech)
    for name in "bc":
        soundfile.write(tmp_path / f"{name}.wav", speech[::2], 8000)
    run("fbank", tmp_path, tmp_path / "out")
    assert {matrix.shape for matrix in features(tmp_path / "out").values()} == {(298, 80)}
    (warning,) = (line for line in capsys.readouterr().err.splitlines() if "upsampled" in line)
    assert warning.endswith(": b, c")


def test_all_bad_audio_is_named_in_one_pass(tmp_path, speech, capsys):
    data_dir(tmp_path, good=speech)
    (tmp_path / "empty").touch()
    (tmp_path / "cut").write_bytes((tmp_path / "good.wav").read_bytes()[:9000])
    (tmp_path / "prose").write_text("no audio here")
    entries = {name: tmp_path / name for name in ("good.wav", "empty", "cut", "prose", "absent")}
    write_table(tmp_path / "wav.scp", entries | {"pipe": "echo oops >&2; exit 3 |"})
    assert main(["fbank", str(tmp_path), str(tmp_path / "out")]) == 1
    said = capsys.readouterr().err
    for cause in ("(5)", "is empty", "cut short", "known format", "No such file", "status 3: oops"):
        assert cause in said
    assert not (tmp_path / "out").exists()


def test_segments_are_cut_from_one_decoding_and_clamped(tmp_path, speech, capsys):
    data_dir(tmp_path, long=speech)
    write_table(tmp_path / "wav.scp", {"r": f"cd '{tmp_path}'; echo >>calls; cat long.wav |"})
    write_table(tmp_path / "segments", {"a": "r 0 0.01", "b": "r 1 3.005", "c": "r 1 -1"})
    run("fbank", tmp_path, tmp_path / "out")
    assert read_table(tmp_path / "out" / "utt2num_frames") == {"a": "0", "b": "198", "c": "198"}
    assert (tmp_path / "calls").read_text() == "\n"
    write_table(tmp_path / "segments", {"a": "r 1 5"})
    assert main(["fbank", str(tmp_path), str(tmp_path / "out")]) == 1
    assert "a: the segment 1 to 5 s lies past the end of 'r'" in capsys.readouterr().err


def test_speed_perturbation_changes_length_and_pitch(tmp_path):
    data_dir(tmp_path, tone=0.5 * np.sin(2 * np.pi * 2000 * np.arange(16000) / 16000))
    write_table(tmp_path / "text", {"tone": "BEEP"})
    run("fbank", "--speeds=0.9,1,1.1", tmp_path, tmp_path / "out")
    slow, fast, plain = features(tmp_path / "out").values()
    assert [len(matrix) for matrix in (slow, plain, fast)] == [109, 98, 89]
    assert slow[50].argmax() < plain[50].argmax() < fast[50].argmax()
    assert read_table(tmp_path / "out" / "text") == dict.fromkeys(
        ["sp0.9-tone", "sp1.1-tone", "tone"], "BEEP"
    )


def test_jobs_give_the_same_features_as_one_process(tmp_path, speech):
    data_dir(tmp_path, **{f"u{n}": speech[n * 5000 :][:9000] for n in range(5)})
    for jobs in (1, 3):
        run(
            "fbank",
            "--dither=1",
            "--num-mel-bins=30",
            f"--nj={jobs}",
            tmp_path,
            tmp_path / f"{jobs}",
        )
    np.testing.assert_equal(features(tmp_path / "3"), features(tmp_path / "1"))
    assert len(list((tmp_path / "3" / "log").iterdir())) == 3
