"""Every way of choosing a channel gives that channel, in dumped features and on the fly."""

import json

import numpy as np
import pytest
import soundfile

from asrkit.audio.excerpts import read_excerpt
from asrkit.audio.reading import read_audio, stream_audio
from asrkit.bin.main import main
from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import read_data_json
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.utterances import Excerpt
from tests.helpers import ROOT, TINY, flags, run
from tests.media import RATE, encode, error_of, speech


@pytest.fixture
def call(tmp_path):
    sides = np.column_stack([speech(1), speech(2)[RATE:]])
    soundfile.write(tmp_path / "call.flac", sides, RATE)
    return tmp_path / "call.flac"


@pytest.fixture
def channels_heard(call, tones):
    """Gives each utterance's channel, or None for the average, by what training would get."""
    sides = soundfile.read(call, dtype="float32")[0]
    options = {0: sides[:, 0], 1: sides[:, 1], None: sides.mean(axis=1)}

    def identify(directory, fbank_flags=(), listing_flags=()):
        run("fbank", *fbank_flags, directory, out := call.parent / "features")
        run("data2json", "--sound", *listing_flags, directory, tones / "dict.txt", out / "json")
        locations, found = read_table(out / "feats.scp"), {}
        for each in read_data_json(out / "json"):
            samples = SpeechCorpus([each], sample_rate=RATE).load([0]).features[0, :, 0].numpy()
            (found[each.id],) = (c for c in options if np.array_equal(options[c], samples))
            dumped = read_matrix(locations[each.id])
            np.testing.assert_array_equal(dumped, Fbank(FbankOptions())(samples))
        return found

    return identify


@pytest.mark.parametrize("entry", ["{}", "cat '{}' |"])
def test_kaldis_segments_and_fbank_conf_choose_channels(call, channels_heard, entry):
    write_table((data := call.parent) / "wav.scp", {"r": entry.format(call)})
    write_table(data / "segments", {"a": "r 0 1 0", "b": "r 0 -1 1", "c": "r 0 1"})
    assert channels_heard(data) == {"a": 0, "b": 1, "c": None}
    (conf := data / "fbank.conf").write_text("--channel=1\n--num-mel-bins=80\n")
    both = ["--config", conf, f"--cmd={ROOT}/utils/run.pl"], ["--fbank-conf", conf]
    assert channels_heard(data, *both) == {"a": 0, "b": 1, "c": 1}
    run("data", "copy", "--speed=2", "--prefix=x", data, data / "copy")
    assert read_table(data / "copy" / "segments")["xb"] == "xr 0 -1 1"


@pytest.mark.parametrize("sides", ["AB", "12", "01"])
def test_reco2file_and_channel_applies_unless_wav_scp_took_the_channel(call, channels_heard, sides):
    data, other = call.parent / "data", call.parent / "other"
    soundfile.write(taken := call.with_name("b.wav"), read_audio(call, 1)[0], RATE)
    write_table(data / "wav.scp", {"a": call, "b": call, "taken": taken})
    table = {"a": f"call {sides[0]}", "b": f"call {sides[1]}", "taken": f"call {sides[1]}"}
    write_table(data / "reco2file_and_channel", table)
    assert channels_heard(data) == (expected := {"a": 0, "b": 1, "taken": 1})
    write_table(other / "wav.scp", {"mixed": call})
    run("data", "combine", call.parent / "both", data, other)
    assert channels_heard(call.parent / "both") == expected | {"mixed": None}


def test_a_channel_that_the_audio_lacks_is_named(call, capsys):
    write_table(call.parent / "wav.scp", {"r": call})
    write_table(call.parent / "segments", {"a": "r 0 1 2"})
    for command in (["data", "validate"], ["fbank", call.parent]):
        assert main([*map(str, command), str(call.parent)]) == 1
        assert (
            "channel 2 is asked for, and the audio has channels 0 to 1" in capsys.readouterr().err
        )
    with pytest.raises(UserError, match=r"call\.flac: channel 2 is asked for"):
        next(stream_audio(call, RATE, channel=2))


@pytest.mark.parametrize("count", [2, 8])
def test_a_stream_is_the_chosen_channel_of_any_format(tmp_path, count):
    rows = np.column_stack([np.roll(speech(1), 999 * n) for n in range(count)])
    path = encode(tmp_path / "a", rows, "matroska", "pcm_f32le")
    for channel in (0, count - 1):
        found = np.concatenate([*stream_audio(path, RATE, channel)])
        np.testing.assert_array_equal(found, rows[:, channel])


@pytest.mark.parametrize("gains", [(1, -1), (-0.8, 1), (0, 1, -1), (1, 1, -1, -1)])
def test_channels_that_would_cancel_give_the_speech_of_one(tmp_path, gains):
    noise = np.random.default_rng(0).normal(0, 1e-3, (9 * RATE, len(gains)))
    soundfile.write(path := tmp_path / "a.wav", np.outer(speech(9), gains) + noise, RATE, "FLOAT")
    expected = speech(9) * next(filter(None, gains))
    assert error_of(read_audio(path)[0], expected) < 0.05
    assert error_of(np.concatenate([*stream_audio(path, RATE)]), expected) < 0.05
    assert error_of(read_excerpt(path, Excerpt(1, 3), RATE), expected[RATE:]) < 0.05


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (1, -0.1)])
def test_other_channels_are_averaged(tmp_path, gains):
    soundfile.write(path := tmp_path / "a.wav", np.outer(speech(1), gains), RATE, "FLOAT")
    np.testing.assert_allclose(read_audio(path)[0], speech(1) * np.mean(gains), atol=1e-6)


def test_a_manifest_and_the_import_choose_channels(call, channels_heard):
    def imported(rows, *flags):
        lines = (json.dumps({"audio_filepath": call.name} | row) for row in rows)
        (manifest := call.with_name("list.jsonl")).write_text("\n".join(lines))
        run("data", "import", manifest, call.parent / "data", *flags)
        return channels_heard(call.parent / "data")

    assert imported([{"channel": 0}, {"channel": 1}]) == {"call-c0": 0, "call-c1": 1}
    assert imported([{"Channel": "left"}, {"Channel": "B"}]) == {"call-c0": 0, "call-c1": 1}
    assert imported([{"channel_selector": [1], "offset": 0, "duration": 1}]) == {"call-0000000": 1}
    assert imported([{"side": "1"}], "--channel-column=side") == {"call": 1}
    assert imported([{"channel": 1}], "--channel-column=none") == {"call": None}
    assert imported([{"channel": "BBC News"}]) == {"call": None}
    assert imported([{"id": "a", "channel": 0}, {"id": "b"}], "--channel=1") == {"a": 0, "b": 1}


def test_channel_0_of_mono_files_needs_no_segments(tmp_path):
    soundfile.write(tmp_path / "a.wav", speech(1), RATE)
    (tmp_path / "list.csv").write_text("audio,channel\na.wav,0\n")
    run("data", "import", tmp_path / "list.csv", tmp_path / "data")
    assert [*read_table(tmp_path / "data" / "wav.scp")] == ["a"]
    assert not (tmp_path / "data" / "segments").exists()


def test_stm_and_lhotse_carry_channels(call, channels_heard):
    call.with_suffix(".stm").write_text("call A ann 0 1 a\ncall B bob 0 1 b\n")
    run("data", "import", call.parent, data := call.parent / ".data")
    assert channels_heard(data) == (
        expected := {"ann-call-c0-0000000": 0, "bob-call-c1-0000000": 1}
    )
    run("data", "export", data, manifests := call.parent / "lhotse")
    for name in ("cuts", "supervisions"):
        run("data", "import", manifests / f"{name}.jsonl.gz", call.parent / name)
        assert channels_heard(call.parent / name) == expected


@pytest.mark.slow
def test_training_on_the_fly_needs_fbank_confs_channel_in_data_json(call, tones, capsys, no_plots):
    write_table((data := call.parent) / "wav.scp", {"r": call})
    write_table(data / "text", {"r": "A"})
    (conf := data / "fbank.conf").write_text("--channel=1\n")
    run("fbank", "--config", conf, data, data / "fbank")
    run("cmvn", data / "fbank" / "feats.scp", data / "cmvn.ark")
    listing = ["data2json", "--sound", data, tones / "dict.txt", data / "json"]
    options = {"train_json": data / "json", "valid_json": data / "json", "outdir": data / "exp"}
    options |= {"dict": tones / "dict.txt", "cmvn": data / "cmvn.ark", "fbank_conf": conf}
    options |= {
        "batch_size": 1,
        "epochs": 1,
        "threads": 1,
        "num_save_attention": 0,
        "num_save_ctc": 0,
    }
    run(*listing)
    training = ["asr-train", *map(str, flags(TINY | options))]
    assert main(training) == 1
    assert "asks for channel 1, and data.json has none for r" in capsys.readouterr().err
    run(*listing, "--fbank-conf", conf)
    run(*training)
