"""A pack may have been written by anyone, who can also make its checksums fit."""

import json
import shutil
import socket

import numpy as np
import pytest

from asrkit import Transcriber, UserError
from asrkit.files import digest_of
from tests.helpers import flags, run
from tests.sound import RATE, save_pretrained, say

SPEECH = say("A B", np.random.default_rng(0))
GONE = object()


@pytest.fixture
def pack(shipped, tmp_path):
    return shutil.copytree(shipped / "exp" / "tones" / "model", tmp_path / "model")


@pytest.fixture(scope="module")
def tuned(tones, tmp_path_factory):
    root = tmp_path_factory.mktemp("tuned")
    save_pretrained(root / "source")
    options = {"model_module": "pretrained", "pretrained_model": root / "source", "mtlalpha": 1}
    options |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
    options |= {"dict": tones / "dict.txt", "outdir": root, "batch_size": 32, "epochs": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run("asr-train", *flags(options | {"threads": 1, "num_save_ctc": 0}))
    run("pack", root / "model", "--model", root / "model.loss.best", "--search=greedy")
    return root / "model"


def change(pack, name, place, value):
    """Set or remove what those keys lead to in a JSON file."""
    holder = root = [json.loads((pack / name).read_text())]
    *path, last = 0, *place
    for key in path:
        holder = holder[key]
    holder.pop(last) if value is GONE else holder.__setitem__(last, value)
    (pack / name).write_text(json.dumps(root[0]) if root else "")
    if name != "pack.json":
        change(pack, "pack.json", ["sha256", name], digest_of(pack / name))


def places_in(value, place=()):
    yield place
    if isinstance(value, dict | list):
        keys = value.keys() - {"scores"} if isinstance(value, dict) else range(len(value))[:3]
        for key in sorted(keys):
            yield from places_in(value[key], (*place, key))


@pytest.mark.parametrize("name", ["../outside", "lm/../../outside", "{root}/outside", "a\0b"])
def test_a_name_cannot_lead_outside(pack, tmp_path, name):
    (tmp_path / "outside").write_text("private")
    name = name.format(root=tmp_path)
    change(pack, "pack.json", ["sha256", name], digest_of(tmp_path / "outside"))
    with pytest.raises(UserError, match="leads outside the pack"):
        Transcriber.load(pack)


@pytest.mark.parametrize("name", ["model.json", "pack.json", "lm"])
def test_a_link_cannot_lead_outside(pack, tmp_path, name):
    (pack / name).symlink_to((pack / name).rename(tmp_path / "outside"))
    with pytest.raises(UserError, match="link that leads outside"):
        Transcriber.load(pack)


def test_a_pack_opens_in_the_hubs_cache_of_links(pack, tmp_path):
    (tmp_path / "snapshots").mkdir()
    (tmp_path / "blobs").mkdir()
    pack = pack.rename(tmp_path / "snapshots" / "0a1b")
    for number, file in enumerate([path for path in pack.rglob("*") if path.is_file()]):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert Transcriber.load(pack).transcribe(SPEECH, RATE).text == "A B"


def test_the_pack_itself_may_be_a_link_and_have_notes(pack, tmp_path):
    (pack / "README.md").write_text("Tones.")
    (tmp_path / "latest").symlink_to(pack)
    assert Transcriber.load(tmp_path / "latest").transcribe(SPEECH, RATE).text == "A B"


def test_no_file_of_transforms_is_looked_for(pack, tmp_path):
    (tmp_path / "outside.yaml").write_text("process: []")
    change(pack, "model.json", [2, "asrkit_format"], GONE)
    change(pack, "model.json", [2, "preprocess_conf"], "../outside.yaml")
    with pytest.raises(UserError, match="preprocess_conf may lead outside"):
        Transcriber.load(pack)


@pytest.mark.parametrize(
    "unlisted", ["", "model.safetensors", "model.json", "lm/", "lm/model.json"]
)
def test_every_file_that_is_read_needs_a_checksum(pack, unlisted):
    listed = json.loads((pack / "pack.json").read_text())["sha256"]
    kept = {name: digest for name, digest in listed.items() if not name.startswith(unlisted)}
    change(pack, "pack.json", ["sha256"], kept)
    with pytest.raises(UserError, match=f"has no checksum for {unlisted}"):
        Transcriber.load(pack)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("pack.json", ["text"], GONE, "'text' is missing"),
        ("pack.json", ["asrkit_format"], "1", "not a whole number"),
        ("pack.json", ["decoding", "beam_size"], 10**8, "must be at most 10,000"),
        ("model.json", [0], 10**9, "input size must be from 1"),
        ("model.json", [2, "char_list", 2], 7, "not a list of strings"),
        ("model.json", [2, "front_end"], GONE, "front_end is missing"),
        ("model.json", [2, "front_end", "mean", 0], GONE, "front_end is incomplete"),
        ("model.json", [2, "front_end", "deltas"], True, "does not make what the network takes"),
        ("model.json", [2, "front_end", "fbank", "num_mel_bins"], 10**8, "at most 1,024"),
        ("lm/model.json", ["layer"], 10**6, "must be at most 1,000"),
    ],
)
def test_what_is_missing_or_malformed_is_named(pack, name, place, value, message):
    change(pack, name, place, value)
    with pytest.raises(UserError, match=message):
        Transcriber.load(pack)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["pack", "tuned"])
def test_no_value_anywhere_gives_a_traceback(request, tmp_path, kind):
    pack = shutil.copytree(request.getfixturevalue(kind), tmp_path / "changed")
    files = {path: path.read_bytes() for path in pack.rglob("*.json")}
    crashes, refusals = {}, 0
    for path, content in files.items():
        for place in places_in(json.loads(content)):
            for value in (GONE, 1e18, [[]]):
                change(pack, str(path.relative_to(pack)), place, value)
                try:
                    Transcriber.load(pack).transcribe(SPEECH, RATE)
                except UserError:
                    refusals += 1
                except Exception as error:
                    crashes[path.name, place, repr(value)] = repr(error)[:100]
                for each, original in files.items():
                    each.write_bytes(original)
    assert not crashes, "\n".join(map(str, crashes.items()))
    assert refusals > 100


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation", "auto_map"])
def test_an_architecture_cannot_ask_for_code(tuned, tmp_path, monkeypatch, key):
    def no_network(*_):
        pytest.fail("the network was asked")

    monkeypatch.setattr(socket, "getaddrinfo", no_network)
    monkeypatch.setattr(socket.socket, "connect", no_network)
    pack = shutil.copytree(tuned, tmp_path / "model")
    change(pack, "model.json", [2, "pretrained_architecture", "config", key], "someone/kernel")
    transcriber = Transcriber.load(pack)
    assert "someone" not in str(vars(transcriber.model.encoder.network.config))
    assert transcriber.transcribe(SPEECH, RATE) == Transcriber.load(tuned).transcribe(SPEECH, RATE)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("hidden_act", "someone/kernel", "'someone/kernel' is not supported"),
        ("num_hidden_layers", 10**6, "must be at most 1,000"),
        ("hidden_size", 32_768, "more than its file of weights can hold"),
        ("conv_stride", [1, 1], "frames a second"),
    ],
)
def test_an_architecture_has_limits(tuned, tmp_path, key, value, message):
    pack = shutil.copytree(tuned, tmp_path / "model")
    change(pack, "model.json", [2, "pretrained_architecture", "config", key], value)
    with pytest.raises(UserError, match=message):
        Transcriber.load(pack)


def test_a_pack_without_nfc_writes_its_tokens_as_they_are(pack):
    tokens = json.loads((pack / "model.json").read_text())[2]["char_list"]
    change(pack, "model.json", [2, "char_list", tokens.index("A")], "\uf900")
    shutil.rmtree(pack / "lm")
    for name in ("lm/model.json", "lm/model.safetensors"):
        change(pack, "pack.json", ["sha256", name], GONE)
    assert Transcriber.load(pack).transcribe(SPEECH, RATE).text == "\u8c48 B"
    change(pack, "pack.json", ["text", "normalization"], ["no-nfc"])
    assert Transcriber.load(pack).transcribe(SPEECH, RATE).text == "\uf900 B"
