"""Where the names of ESPnet1's weights differ from ours."""

import re
from collections.abc import Collection, Mapping

from torch import Tensor

_RENAMED = {
    # The RNN model. ESPnet1 stores its attention twice.
    r"enc\.": "encoder.",
    r"(dec\.)?att\.(0\.)?": "decoder.attention.",
    r"dec\.decoder\.": "decoder.cells.",
    r"dec\.": "decoder.",
    # The transducer
    r"dec\.(?=embed\.)": "predictor.",
    r"dec\.decoder\.(?=\d)": "predictor.layers.",
    r"transducer_tasks\.(?=joint_network\.)": "",
    r"transducer_tasks\.ctc_lin\.": "ctc.ctc_lo.",
    # The first Transformers
    r"encoder\.input_layer\.": "encoder.embed.",
    r"(encoder|decoder)\.(output_)?norm\.": r"\1.after_norm.",
    # Language models
    r"predictor\.embed\.": "encoder.",
    r"predictor\.rnn\.(\d+)\.(\w+)": r"rnn.\2_l\1",
    r"predictor\.lo\.": "decoder.",
    r"encoder\.embed\.": "input_layer.",
    r"encoder\.encoders\.": "layers.",
    r"encoder\.after_norm\.": "after_norm.",
}
_BRANCHES = ("decoder.", "dec.", "att."), ("ctc.",), ("transducer_tasks.",)


def our_names(name: str) -> list[str]:
    """Return what a weight's name, or a prefix of names, may be here: the name itself first."""
    matches = ((re.match(old, name), new) for old, new in _RENAMED.items())
    return [name, *(match.expand(new) + name[match.end() :] for match, new in matches if match)]


def renamed(weights: Mapping[str, Tensor], wanted: Collection[str]) -> dict[str, Tensor]:
    """Give weights the names that a network wants, where it wants them at all.

    Stored position tables go. So does a branch that the network lacks, which ESPnet1 may store
    although its mtlalpha never trained it.
    """
    unwanted = tuple(
        start
        for starts in _BRANCHES
        if not any(name.startswith(starts) for name in wanted)
        for start in starts
    )
    ours = {name: next((n for n in our_names(name) if n in wanted), name) for name in weights}
    return {
        ours[name]: value
        for name, value in weights.items()
        if ours[name] in wanted or not (name.startswith(unwanted) or name.endswith(".pe"))
    }
