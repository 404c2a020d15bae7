"""A tiny model in the files of ESPnet2."""

import torch
import yaml

from asrkit.formats.vocabulary import Vocabulary
from tests.helpers import new_model

TOKENS = ["<blank>", "<unk>", "<space>", "B", "A", "C", "<sos/eos>"]
CONFIG = {
    "token_list": TOKENS,
    "token_type": "char",
    "encoder": "transformer",
    "encoder_conf": {"output_size": 16, "linear_units": 8, "num_blocks": 1},
    "decoder": "transformer",
    "decoder_conf": {"linear_units": 8, "num_blocks": 1},
    "frontend_conf": {"n_mels": 12},
    "model_conf": {"ctc_weight": 0.3},
}


def save_espnet2(folder, **changes):
    """As its pack does, with the files at their paths in the recipe."""
    sizes = {"adim": 16, "eunits": 8, "elayers": 1, "dunits": 8, "dlayers": 1}
    weights = new_model({"model_module": "transformer"} | sizes, Vocabulary(TOKENS)).state_dict()
    (folder / "exp/a").mkdir(parents=True)
    weights["frontend.logmel.melmat"] = torch.rand(257, 12) ** 50
    torch.save(weights, folder / "exp/a/valid.acc.ave.pth")
    (folder / "exp/a/config.yaml").write_text(yaml.safe_dump(CONFIG | changes))
    meta = {"files": {"asr_model_file": "exp/a/valid.acc.ave.pth"}}
    meta["yaml_files"] = {"asr_train_config": "exp/a/config.yaml"}
    (folder / "meta.yaml").write_text(yaml.safe_dump(meta))
    return folder
