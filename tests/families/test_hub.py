"""Models by name, from a hub of our own on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import torch

from asrkit import Transcriber, UserError
from asrkit.weights.files import load
from tests.espnet2 import save_espnet2
from tests.sound import save_pretrained
from tests.whisper import save_whisper

constants = pytest.importorskip("huggingface_hub.constants")
hf_hub_url = pytest.importorskip("huggingface_hub").hf_hub_url
COMMITS = {"main": "a" * 40, "v1": "b" * 40}


def listing(folder, kind):
    sizes = {path.name: path.stat().st_size for path in folder.iterdir()}
    if kind == "tree":
        return [{"type": "file", "path": n, "size": size, "oid": n} for n, size in sizes.items()]
    return {"id": "our/tones", "sha": folder.name, "siblings": [{"rfilename": n} for n in sizes]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path).path
        if is_listing := address.startswith("/api/"):
            name, revision = address.split("/")[5:7]  # "revision" or "tree"
        else:
            *_, revision, name = address.split("/")
        commit = COMMITS.get(revision, revision)
        path, fault = self.server.root / commit / name, self.server.faults.get(name)
        self.server.asked.append(name)
        if fault == "stall":
            self.rfile.read()  # until the client gives up
        if fault in ("hang up", "stall"):
            return
        content = path.read_bytes() if path.is_file() and not fault else b""
        if is_listing and path.parent.is_dir() and not fault:
            content = json.dumps(listing(path.parent, name)).encode()
        self.send_response(fault or (200 if content else 404))
        if not (content or fault):
            missing = "EntryNotFound" if path.parent.is_dir() else "RevisionNotFound"
            self.send_header("X-Error-Code", missing)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    save_pretrained(tmp_path / COMMITS["main"])
    save_pretrained(tmp_path / COMMITS["v1"], hidden_size=8)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.faults, server.asked = tmp_path, {}, []
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        copy = "huggingface_hub.file_download.HUGGINGFACE_CO_URL_TEMPLATE"  # before version 1
        monkeypatch.setattr(copy, template, raising=False)
        assert hf_hub_url("our/tones", "config.json").startswith(address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's tries
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def width_of(name):
    return Transcriber.load(name).model.encoder.width


def test_a_revision_is_a_branch_a_tag_or_a_commit(hub):
    names = ["our/tones", "our/tones@v1", f"our/tones@{COMMITS['v1']}"]
    assert [*map(width_of, names)] == [16, 8, 8]
    with pytest.raises(UserError, match=r"our/tones@v2: .*Revision Not Found"):
        width_of("our/tones@v2")


@pytest.mark.parametrize(
    "file",
    ["config.json", "vocab.json", "tokenizer_config.json", "preprocessor_config.json"],
)
@pytest.mark.parametrize(("fault", "cause"), [(503, "503"), ("hang up", "disconnected|closed")])
def test_a_network_error_is_not_taken_for_a_missing_file(hub, file, fault, cause):
    hub.faults[file] = fault
    with pytest.raises(UserError, match=f"{file}.* cannot be fetched .*({cause}).*the network"):
        width_of("our/tones")
    hub.faults.clear()
    assert width_of("our/tones") == 16


@pytest.mark.parametrize("request_", ["revision", "tree"])
def test_nor_is_a_list_of_files_that_does_not_come(hub, request_):
    hub.faults[request_] = 503
    with pytest.raises(UserError, match=r"cannot be fetched .*the network"):
        width_of("our/tones")


def test_espnet2s_model_is_found_by_its_meta_yaml_and_then_needs_no_network(hub, monkeypatch):
    shutil.rmtree(folder := hub.root / COMMITS["main"])
    for path in save_espnet2(folder).glob("exp/a/*"):
        path.rename(folder / path.name)
    shutil.rmtree(folder / "exp")
    (meta := folder / "meta.yaml").write_text(meta.read_text().replace("exp/a/", ""))
    (folder / "3epoch.pth").write_text("unwanted")
    assert width_of("our/tones") == 16 and "3epoch.pth" not in hub.asked
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert width_of("our/tones") == 16


def test_no_code_and_no_pickle_beside_safetensors_is_fetched(hub):
    unwanted = {"pytorch_model.bin", "modeling.py", "tf_model.h5", "training_args.bin", "eval.json"}
    for name in unwanted:
        (hub.root / COMMITS["main"] / name).write_text("unwanted")
    assert width_of("our/tones") == 16
    assert "model.safetensors" in hub.asked and not unwanted & {*hub.asked}


@pytest.mark.parametrize("shard", ["*", "../other.safetensors", 7])
def test_an_index_can_name_only_its_own_shards(hub, shard):
    folder = hub.root / COMMITS["main"]
    (folder / "model.safetensors").rename(folder / "other.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": shard}}))
    with pytest.raises(UserError, match=r"model\.safetensors\.index\.json"):
        width_of("our/tones")
    assert "other.safetensors" not in hub.asked


@pytest.mark.parametrize("fault", ["hang up", "stall", 503])
def test_a_model_that_was_fetched_opens_without_the_hub(hub, monkeypatch, fault):
    assert width_of("our/tones") == 16
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.02)
    hub.faults = dict.fromkeys(["config.json", "revision", "tree"], fault)
    hub.root = hub.root / "gone"
    assert width_of("our/tones") == 16


def test_a_model_without_a_tokeniser_is_named_as_that(hub):
    (hub.root / COMMITS["main"] / "vocab.json").unlink()
    with pytest.raises(UserError, match="it has no CTC head and vocabulary"):
        width_of("our/tones")


def test_weights_may_be_in_shards_and_the_config_cannot_ask_for_code(hub, tmp_path):
    folder = tmp_path / COMMITS["main"]
    model = save_pretrained(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size=9000)
    assert len([*folder.glob("*.safetensors")]) > 1
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"attn_implementation": "our/kernel"}))
    assert width_of("our/tones") == 16


def as_pytorch_bin(folder):
    weights = load(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    torch.save(weights, folder / "pytorch_model.bin")


@pytest.mark.parametrize("save", [save_pretrained, save_whisper])
def test_offline_a_cached_model_needs_only_the_files_that_it_has(hub, monkeypatch, save):
    shutil.rmtree(folder := hub.root / COMMITS["main"])
    save(folder)
    as_pytorch_bin(folder)
    (folder / "generation_config.json").unlink(missing_ok=True)
    assert width_of("our/tones") == 16
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert width_of("our/tones") == 16
    next(hub.root.glob("cache/**/pytorch_model.bin")).unlink()
    with pytest.raises(UserError, match=r"it has no model\.safetensors .* without HF_HUB_OFFLINE"):
        width_of("our/tones")


def test_cached_weights_of_any_form_serve_without_a_network(hub):
    as_pytorch_bin(hub.root / COMMITS["main"])
    width_of("our/tones")
    hub.faults = dict.fromkeys(["model.safetensors", "revision", "tree"], "hang up")
    assert width_of("our/tones") == 16


def test_fetching_leaves_the_hubs_progress_bars_as_they_were(hub):
    from huggingface_hub import utils

    utils.enable_progress_bars()
    width_of("our/tones")
    assert not utils.are_progress_bars_disabled()
