"""A transducer that hears what a CTC model does. Training a tiny one is too erratic."""

from dataclasses import replace

import torch

from asrkit.config import Settings
from asrkit.families.description import load_asr
from asrkit.families.registry import named_family

OFFSET, OFF = 50, -1000  # keeps a ReLU open, and shuts it


@torch.no_grad()
def write_as_transducer(ctc_weights, path):
    """The blank takes the place of the token that was said last."""
    ctc, description = load_asr(ctc_weights)
    size, family = len(ctc.vocabulary), named_family("conformer_transducer")
    own = {"dtype": "stateless", "dec_embed_dim": size, "dunits": size, "joint_dim": 2 * size}
    settings = Settings.from_stored(
        description.config | own | {"joint_activation_type": "relu"}, ""
    )
    model, config = family.start(settings, description.input_size, ctc.vocabulary)
    model.encoder.load_state_dict(ctc.encoder.state_dict())

    predictor, joint, same = model.predictor, model.joint_network, torch.eye(size)
    predictor.embed.weight.copy_(same)[0] = 0
    predictor.mix.weight.copy_(torch.cat([0 * same, same], dim=1))
    # Half of the hidden units are CTC's logits. The others are the last token's lead on the blank.
    weight, bias = ctc.ctc.ctc_lo.weight, ctc.ctc.ctc_lo.bias
    joint.lin_enc.weight.copy_(torch.cat([weight, weight - weight[0]]))
    joint.lin_enc.bias.copy_(torch.cat([bias + OFFSET, bias - bias[0] + OFF]))
    joint.lin_dec.weight.copy_(torch.cat([OFF * same, -OFF * same]))
    joint.lin_out.weight.copy_(torch.cat([same, 0 * same], dim=1))[0, size:] = 1
    for layer in (predictor.mix, joint.lin_out):
        layer.bias.zero_()

    description = replace(description, model_module=family.name, family=family, config=config)
    description.write(path.with_name("model.json"), {})
    torch.save(model.state_dict(), path)
