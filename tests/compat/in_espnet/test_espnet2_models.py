"""Models that ESPnet2 builds and saves, beside what it makes of them."""

import runpy
import sys
from argparse import Namespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import sentencepiece
import soundfile
import torch
import yaml

from asrkit.data.batch import pad
from asrkit.families.registry import hub_family
from tests.helpers import ROOT, read_log, run

LAYERS = {"output_size": 16, "attention_heads": 2, "linear_units": 24, "num_blocks": 2}
MODELS = {
    "transformer": {
        "encoder_conf": LAYERS | {"input_layer": "conv2d6"},
        "normalize_conf": {"norm_vars": True},
    },
    "conformer": {
        "encoder_conf": LAYERS | {"interctc_layer_idx": [1], "interctc_use_conditioning": True},
        "model_conf": {"ctc_weight": 0.3, "interctc_weight": 0.4, "lsm_weight": 0.1},
        "normalize": "global_mvn",
    },
    "e_branchformer": {
        "encoder_conf": LAYERS | {"use_ffn": True, "cgmlp_linear_units": 32},
        "frontend_conf": {"fs": "16k", "win_length": 400, "hop_length": 160, "n_mels": 40},
        "token_type": "bpe",
    },
}


@pytest.fixture(scope="module")
def task():
    with pytest.MonkeyPatch.context() as patch:
        for name in runpy.run_path(ROOT / "benchmarks/races/in_espnet2.py")["UNUSED"].split():
            patch.setitem(sys.modules, name, MagicMock())
        patch.setitem(sys.modules, "transformers", None)
        patch.setitem(sys.modules, "typeguard", MagicMock(typechecked=lambda function: function))
        from espnet2.tasks.asr import ASRTask

        yield ASRTask


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("name", MODELS)
def test_the_frames_and_the_loss_are_espnet2s(task, tones, tmp_path, name):
    config = task.get_default_config() | {"encoder": name, "token_type": "char", "model_conf": {}}
    config |= {"decoder": "transformer", "decoder_conf": {"attention_heads": 2, "num_blocks": 1}}
    config |= {"frontend_conf": {}, "normalize_conf": {}} | MODELS[name]
    tokens, spell = [*"ABCD", "<space>"], lambda text: [c.strip() or "<space>" for c in text]
    if config["token_type"] == "bpe":
        texts, config["bpemodel"] = iter(tones.transcripts.values()), f"{tmp_path}/bpe.model"
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=texts, model_prefix=tmp_path / "bpe", vocab_size=11, minloglevel=2
        )
        pieces = sentencepiece.SentencePieceProcessor(config["bpemodel"])
        tokens, spell = [*map(pieces.id_to_piece, range(3, 11))], pieces.encode_as_pieces
    if config["normalize"] == "global_mvn":
        np.savez(tmp_path / "stats", count=1, sum=np.full(80, -9), sum_square=np.full(80, 90))
        config["normalize_conf"] = {"stats_file": f"{tmp_path}/stats.npz"}
    config["token_list"] = tokens = ["<blank>", "<unk>", *tokens, "<sos/eos>"]
    torch.manual_seed(0)
    theirs = task.build_model(Namespace(**config)).eval()
    theirs.error_calculator = None
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    torch.save(theirs.state_dict(), tmp_path / "valid.acc.ave.pth")

    ours = hub_family(str(tmp_path)).open(str(tmp_path)).model
    sounds = {
        n: torch.from_numpy(soundfile.read(tones.audio(n), dtype="float32")[0])
        for n in tones.transcripts
    }
    samples, lengths = pad([*sounds.values()])
    losses = []
    with torch.no_grad():
        encoded = ours.encoder(samples[..., None], lengths)
        for row, (utterance, sound) in enumerate(sounds.items()):
            speech = sound[None], lengths[row, None]
            frames = theirs.encode(*speech)[0]
            frames = (frames[0] if isinstance(frames, tuple) else frames)[0]
            torch.testing.assert_close(
                encoded.frames[row, : encoded.lengths[row]], frames, atol=2e-4, rtol=0
            )
            ids = torch.tensor([[*map(tokens.index, spell(tones.transcripts[utterance]))]])
            losses.append(float(theirs(*speech, ids, torch.tensor([ids.size(1)]))[0]))
    sets = f"--train-json={tones / 'sound.json'}", f"--valid-json={tones / 'sound.json'}"
    model = (
        "--model-module=pretrained",
        f"--pretrained-model={tmp_path}",
        f"--dict={tones / 'dict.txt'}",
    )
    still = "--opt=sgd", "--lr=0", "--max-updates=1", "--pretrained-frozen-layers=2"
    run("asr-train", *sets, *model, *still, "--batch-size=8", f"--outdir={tmp_path}/tuned")
    loss = read_log(tmp_path / "tuned")[-1]["validation/main/loss"]
    assert loss == pytest.approx(np.mean(losses), rel=1e-4)
