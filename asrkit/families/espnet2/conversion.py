"""From ESPnet2's config.yaml and names of weights to ours. What we lack is refused by its name."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from asrkit.errors import UserError

Config = dict[str, Any]


class _Part(NamedTuple):
    """The keys of one `_conf`, each with ESPnet2's default, or `...` where that is ours too."""

    ours: Mapping[str, tuple[str, Any]]  # with our name for it
    fixed: Mapping[str, Any] = {}  # for which we have no other value
    inert: str = ""  # a pattern for those that change no result of a trained model


_OF_TRAINING = r".*dropout_rate|layer_drop_rate|stochastic_depth_rate|use_flash_attn|gradient_ch.*"
_ENCODER = _Part(
    {
        "output_size": ("adim", 256),
        "attention_heads": ("aheads", 4),
        "linear_units": ("eunits", 2048),
        "num_blocks": ("elayers", 6),
        "dropout_rate": ("dropout_rate", 0.1),
        "attention_dropout_rate": ("transformer_attn_dropout_rate", 0.0),
        "input_layer": ("transformer_input_layer", "conv2d"),
        "normalize_before": ("transformer_normalize_before", True),
        "interctc_layer_idx": ("intermediate_ctc_layer", None),
        "interctc_use_conditioning": ("self_conditioning", False),
    },
    {"concat_after": False, "positionwise_layer_type": "linear", "qk_norm": False}
    | {"zero_triu": False, "ctc_trim": False, "max_pos_emb_len": 5000},
    f"{_OF_TRAINING}|positionwise_conv_kernel_size|padding_idx",
)
_POSITIONS = "transformer_encoder_pos_enc_layer_type"
_ATTENTION = "transformer_encoder_selfattn_layer_type"
_ENCODERS = {
    "transformer": _Part({}, {"pos_enc_layer_type": "abs_pos"}),
    "conformer": _Part(
        {
            "rel_pos_type": ("rel_pos_type", "legacy"),
            "pos_enc_layer_type": (_POSITIONS, "rel_pos"),
            "selfattention_layer_type": (_ATTENTION, "rel_selfattn"),
            "activation_type": ("transformer_encoder_activation_type", "swish"),
            "macaron_style": ("macaron_style", False),
            "use_cnn_module": ("use_cnn_module", True),
            "cnn_module_kernel": ("cnn_module_kernel", 31),
        }
    ),
    "e_branchformer": _Part(
        {
            "num_blocks": ("elayers", 12),
            "rel_pos_type": ("rel_pos_type", "latest"),
            "pos_enc_layer_type": (_POSITIONS, "rel_pos"),
            "attention_layer_type": (_ATTENTION, "rel_selfattn"),
            "cgmlp_linear_units": ("cgmlp_linear_units", 2048),
            "cgmlp_conv_kernel": ("cgmlp_conv_kernel", 31),
            "merge_conv_kernel": ("merge_conv_kernel", 3),
            "macaron_ffn": ("macaron_ffn", False),
            "use_ffn": ("use_ffn", False),
        },
        {"use_linear_after_conv": False, "gate_activation": "identity"}
        | {"ffn_activation_type": "swish", "interctc_use_conditioning": False},
    ),
}
_DECODER = _Part(
    {
        "attention_heads": ("aheads", 4),
        "linear_units": ("dunits", 2048),
        "num_blocks": ("dlayers", 6),
        "normalize_before": ("transformer_normalize_before", True),
    },
    {"input_layer": "embed", "use_output_layer": True, "concat_after": False, "qk_norm": False},
    _OF_TRAINING,
)
_LOSS = _Part(
    {
        "ctc_weight": ("mtlalpha", 0.5),
        "interctc_weight": ("intermediate_ctc_weight", 0.0),
        "lsm_weight": ("lsm_weight", 0.0),
        "length_normalized_loss": ("transformer_length_normalized_loss", False),
    },
    {"sym_space": "<space>", "sym_blank": "<blank>", "sym_sos": "<sos/eos>"}
    | {"sym_eos": "<sos/eos>", "lang_token_id": -1, "aux_ctc": None},
    "report_.er|ignore_id|autocast_frontend|extract_feats_in_collect_stats|transducer_.*",
)
_FRONT_END = _Part(
    {
        n: (n, ...)
        for n in ("fs", "n_fft", "win_length", "hop_length", "window", "center", "n_mels")
    },
    {"normalized": False, "onesided": True, "apply_stft": True},
    "fmin|fmax|htk|frontend_conf",  # a beamformer shows in the weights, and the mel scale is there
)
_NORMALIZATION = _Part(
    {name: (name, ...) for name in ("norm_means", "norm_vars")}, inert="stats_file|eps"
)
_CHOICES: dict[str, tuple[Any, ...]] = {  # the default first
    "model": ("espnet",),
    "encoder": (*_ENCODERS,),
    "frontend": ("default",),
    "token_type": ("bpe", "char", "word"),
    **dict.fromkeys(("input_size", "preencoder", "postencoder"), (None,)),
    "use_adapter": (False,),
}
_NAMES = {
    r"encoder\.embed\.out\.(?=weight|bias)": "encoder.network.embed.out.0.",
    r"encoder\.": "encoder.network.",
    r"frontend\.logmel\.|normalize\.": "encoder.front_end.",
}


class Converted(NamedTuple):
    encoder: str  # our family of that name has the network
    network: Config
    front_end: Config
    training: Config  # the defaults of fine-tuning, which give ESPnet2's loss


def convert(config: Mapping[str, Any]) -> Converted:
    for key, supported in _CHOICES.items():
        _require(key, config.get(key, "rnn" if key == "encoder" else supported[0]), *supported)
    kind, training = config["encoder"], _read(config, "model_conf", _LOSS)
    own = _ENCODERS[kind]
    both = _Part({**_ENCODER.ours, **own.ours}, {**_ENCODER.fixed, **own.fixed}, _ENCODER.inert)
    network = _read(config, "encoder_conf", both)
    _require("encoder_conf.use_ffn", network.pop("use_ffn", True), True)
    if training["mtlalpha"] != 1:
        _require("decoder", config.get("decoder"), "transformer")
        for name, value in _read(config, "decoder_conf", _DECODER).items():
            if network.setdefault(name, value) != value:
                raise UserError(f"a decoder whose {name} is not the encoder's is not supported")
    inner = network.pop("intermediate_ctc_layer")
    if inner and kind != "e_branchformer":  # whose CTC reads them without the last norm
        network["intermediate_ctc_layer"] = ",".join(map(str, inner))
        share = training["mtlalpha"] * training["intermediate_ctc_weight"]
        training["intermediate_ctc_weight"] = share
        training["mtlalpha"] -= share * (training["mtlalpha"] < 1)
    else:
        del training["intermediate_ctc_weight"]
    training["dropout_rate"] = network.pop("dropout_rate")
    front_end = _read(config, "frontend_conf", _FRONT_END)
    if isinstance(rate := front_end.get("fs"), str):
        front_end["fs"] = re.sub("[kK]$", "e3", rate)
    normalize = config.get("normalize", "utterance_mvn")
    front_end |= {"normalize": normalize, "norm_vars": normalize == "global_mvn"}
    return Converted(
        kind, network, front_end | _read(config, "normalize_conf", _NORMALIZATION), training
    )


def with_our_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    def ours(name: str) -> str:
        found = ((re.match(old, name), new) for old, new in _NAMES.items())
        return next((new + name[start.end() :] for start, new in found if start), name)

    return {ours(name): value for name, value in weights.items()}


def _read(config: Mapping[str, Any], section: str, part: _Part) -> Config:
    if not isinstance(given := config.get(section) or {}, dict):
        raise UserError(f"its {section} has no keys")
    for key, value in given.items():
        if key in part.fixed:
            _require(f"{section}.{key}", value, part.fixed[key])
        elif key not in part.ours and not re.fullmatch(part.inert, str(key)):
            raise UserError(f"ESPnet2's '{section}.{key}' is not supported")
    values = {name: given.get(key, default) for key, (name, default) in part.ours.items()}
    return {name: value for name, value in values.items() if value is not ...}


def _require(key: str, value: object, *supported: object) -> None:
    if value not in supported:
        cure = f"asrkit has {', '.join(map(str, supported))}."
        raise UserError(f"ESPnet2's '{key}: {reprlib.repr(value)}' is not supported", cure=cure)
