"""Keys of ESPnet1's own configs: taken as it takes them, or refused by the feature they need."""

import numpy as np
import pytest

from asrkit import UserError
from asrkit.bin.main import main
from asrkit.commands.catalog import check_arguments
from asrkit.config import Settings, sources
from asrkit.features.preprocess import Preprocess
from asrkit.models.lm import LmOptions
from asrkit.search.options import DecodeOptions
from tests.helpers import run

REQUIRED = {
    "asr-train": ["--outdir=a", "--dict=b", "--train-json=c", "--valid-json=d"],
    "asr-recog": ["--model=a", "--recog-json=b", "--result-label=c"],
}


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "config.yaml").write_text(text)
        return tmp_path / "config.yaml"

    return write


def test_shortened_keys_set_the_options_that_they_begin(config):
    settings = Settings(sources.from_file(config("dropout: 0.25\nbatch: 3\n")))
    assert settings.get(LmOptions).dropout_rate == 0.25
    assert settings.get(DecodeOptions).batchsize == 3


def test_the_identity_transform_changes_nothing_and_is_stored(config):
    preprocess = Preprocess.read(config('process:\n  - type: "identity"\n'))
    features = np.arange(6.0).reshape(3, 2)
    assert np.array_equal(preprocess(features, np.random.default_rng(0)), features)
    assert Preprocess.from_stored(preprocess.to_stored(), "model.json") == preprocess


@pytest.mark.parametrize(
    ("command", "text", "feature"),
    [
        ("asr-train", "etype: custom\nenc-block-arch:\n  - type: conformer\n", "a transducer"),
        ("asr-train", "model-module: espnet.nets.e2e_asr_transducer:E2E", "transducer"),
        ("asr-train", "model-module: transducer\nuse-lm-loss: true", "auxiliary losses"),
        ("asr-recog", "maskctc-n-iterations: 4", "Mask-CTC"),
        ("asr-recog", "num-encs: 2\nweights-ctc-dec: [0.5, 0.5]", "several encoders"),
    ],
)
def test_a_refusal_names_the_missing_feature(config, command, text, feature):
    check_arguments(command, REQUIRED[command])
    with pytest.raises(UserError, match=f"{feature}.* not supported"):
        check_arguments(command, [*REQUIRED[command], f"--config={config(text)}"])


def test_only_a_model_without_a_decoder_may_give_it_no_layers(toy, tmp_path, no_plots):
    shape = {"dlayers": 0, "epochs": 1}
    run(*toy.asr_train(tmp_path / "ctc", mtlalpha=1, **shape))
    assert (tmp_path / "ctc" / "model.loss.best").exists()
    assert main([*map(str, toy.asr_train(tmp_path / "joint", mtlalpha=0.5, **shape))]) == 1
