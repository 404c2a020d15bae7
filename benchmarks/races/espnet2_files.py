"""ESPnet1's Conformer and its data, as ESPnet2 takes them. The weights need no change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from an4 import An4

from asrkit.files import write_text
from asrkit.formats.tables import write_table
from asrkit.formats.utterances import Utterance
from asrkit.formats.vocabulary import Vocabulary


def write_config(an4: An4) -> Path:
    """It serves training and decoding. No picture is drawn, and no error rate is measured."""
    conformer, path = an4.conformer, an4.directory / "espnet2" / "train.yaml"
    own = yaml.safe_load((conformer / "train.yaml").read_text())
    bands, spans = yaml.safe_load((conformer / "specaug.yaml").read_text())["process"]
    dropouts = dict.fromkeys(["dropout_rate", "positional_dropout_rate"], own["dropout-rate"])
    layers = {"attention_heads": own["aheads"], **dropouts}
    config: dict[str, Any] = {
        "token_list": [*Vocabulary.read(an4.dictionary).tokens[:-1], "<sos/eos>"],
        "token_type": "char",
        "input_size": 80,
        **dict.fromkeys(["normalize", "init", "preencoder", "postencoder", "bpemodel"]),
        **dict.fromkeys(["non_linguistic_symbols", "cleaner", "g2p"]),
        "use_preprocessor": True,
        "specaug": "specaug",
        "specaug_conf": {
            "apply_time_warp": False,
            "freq_mask_width_range": [0, bands["F"]],
            "num_freq_mask": bands["n_mask"],
            "time_mask_width_range": [0, spans["T"]],
            "num_time_mask": spans["n_mask"],
        },
        "encoder": "conformer",
        "encoder_conf": {
            **layers,
            "output_size": own["adim"],
            "linear_units": own["eunits"],
            "num_blocks": own["elayers"],
            "macaron_style": own["macaron-style"],
            "rel_pos_type": own["rel-pos-type"],
            "cnn_module_kernel": own["cnn-module-kernel"],
        },
        "decoder": "transformer",
        "decoder_conf": {**layers, "linear_units": own["dunits"], "num_blocks": own["dlayers"]},
        "ctc_conf": {"dropout_rate": own["dropout-rate"]},
        "model_conf": {
            "ctc_weight": own["mtlalpha"],
            "lsm_weight": own["lsm-weight"],
            **dict.fromkeys(["report_cer", "report_wer"], False),
        },
        "optim": "adam",
        "optim_conf": {"lr": own["transformer-lr"], "betas": [0.9, 0.98], "eps": 1e-9},
        "scheduler": "noamlr",
        "scheduler_conf": {
            "model_size": own["adim"],
            "warmup_steps": own["transformer-warmup-steps"],
        },
        "grad_clip": own["grad-clip"],
        "batch_type": "sorted",
        "batch_size": own["batch-size"],
        **dict.fromkeys(["num_workers", "num_att_plot"], 0),
        **dict.fromkeys(["use_tensorboard", "use_matplotlib"], False),
    }
    write_text(path, yaml.safe_dump(config))
    return path


def write_data(utterances: Sequence[Utterance], directory: Path) -> Path:
    """Write feats.scp, text and shape."""
    write_table(directory / "feats.scp", {each.id: each.features for each in utterances})
    texts = {each.id: each.transcript.text for each in utterances if each.transcript}
    write_table(directory / "text", texts)
    write_table(directory / "shape", {each.id: str(each.frames) for each in utterances})
    return directory
