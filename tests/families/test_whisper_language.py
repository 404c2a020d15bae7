"""The language that a Whisper checkpoint names."""

import json
import shutil

import numpy as np
import pytest
import torch

from asrkit import UserError
from asrkit.families.whisper.languages import CODES
from asrkit.inference.transcriber import Transcriber
from asrkit.search.options import DecodeOptions
from tests.helpers import flags, run
from tests.whisper import save_whisper

transformers = pytest.importorskip("transformers")
SAMPLES = np.random.default_rng(0).normal(0, 0.1, 16_000).astype(np.float32)
EN, ZH, DE, TRANSCRIBE = 265, 266, 267, 269


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    save_whisper(directory := tmp_path_factory.mktemp("whisper"))
    return directory


@pytest.fixture
def checkpoint(saved, tmp_path):
    def checkpoint(generation, config=()):
        folder = shutil.copytree(saved, tmp_path / "checkpoint")
        for name, changes in (("generation_config.json", generation), ("config.json", config)):
            content = json.loads((folder / name).read_text())
            (folder / name).write_text(json.dumps(content | dict(changes)))
        return folder

    return checkpoint


def network_of(folder):
    return Transcriber.load(folder).model.network


@torch.no_grad()
def best(model, **options):
    encoded = model.encoder(torch.tensor(SAMPLES)[None, :, None], torch.tensor([len(SAMPLES)]))
    return model.search(DecodeOptions(search="greedy", maxlenratio=-3, **options))(encoded)[0][0]


def forced(language):
    return {"forced_decoder_ids": [[1, language], [2, TRANSCRIBE]]}


@pytest.mark.parametrize(
    ("generation", "config", "expected"),
    [
        ({"language": "de"}, {}, "de"),
        ({"language": "<|zh|>", "task": "transcribe"}, {}, "zh"),
        ({"language": "German", **forced(EN)}, {"asrkit_language": "zh"}, "de"),
        (forced(DE), forced(EN), "de"),
        ({"forced_decoder_ids": None}, forced(ZH), "zh"),
        (forced(None), forced(EN), None),  # as OpenAI's own have it
        ({"task": "transcribe", **forced(DE)}, {}, None),
    ],
)
def test_it_is_the_one_that_transformers_takes(checkpoint, generation, config, expected):
    model = network_of(folder := checkpoint(generation, config))
    assert model.detects_language == (expected is None)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    heard = extractor(SAMPLES, sampling_rate=16_000, return_tensors="pt").input_features
    said = theirs.generate(heard, max_new_tokens=1, return_dict_in_generate=True)["sequences"]
    assert best(model).language == model.vocabulary.language_of(int(said[0, 1]))
    assert expected in (None, best(model).language)
    assert best(model, language="english").language == "en"


def test_one_that_the_model_lacks_is_named(checkpoint):
    with pytest.raises(UserError, match="in its config: Whisper has no language 'Catalan'"):
        network_of(checkpoint({"language": "Catalan"}))


def test_the_names_are_those_of_transformers():
    assert CODES == transformers.models.whisper.tokenization_whisper.TO_LANGUAGE_CODE


@pytest.mark.parametrize(("flag", "expected"), [(None, "zh"), ("de", "de")])
def test_fine_tuning_packs_and_exports_keep_it(
    checkpoint, tones, tmp_path, no_plots, monkeypatch, flag, expected
):
    monkeypatch.setattr("asrkit.families.whisper.model.WhisperModel.detect_language", None)
    options = {"model_module": "whisper", "pretrained_model": checkpoint({"language": "chinese"})}
    options |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
    options |= {"dict": tones / "dict.txt", "outdir": tmp_path / "exp", "language": flag}
    options |= {"batch_size": 32, "epochs": 1, "threads": 1, "num_save_attention": 0}
    run("asr-train", *flags(options))
    run("pack", tmp_path / "pack", "--model", tmp_path / "exp" / "model.loss.best")
    run("export", "--format=transformers", "--model", tmp_path / "pack", tmp_path / "export")
    assert {best(network_of(tmp_path / name)).language for name in ("pack", "export")} == {expected}
    generation = json.loads((tmp_path / "export" / "generation_config.json").read_text())
    assert generation["language"] == f"<|{expected}|>"
