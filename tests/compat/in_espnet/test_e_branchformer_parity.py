"""The E-Branchformer beside ESPnet2's, with the same weights."""

import pytest
import torch
from espnet2.asr.encoder.e_branchformer_encoder import EBranchformerEncoder

from tests.helpers import new_model

SHARED = {"cgmlp_linear_units": 96, "cgmlp_conv_kernel": 15, "merge_conv_kernel": 7}
RELATIVE = ("rel_pos", "rel_selfattn")


@torch.no_grad()
@pytest.mark.parametrize(
    ("positions", "version", "input_layer", "macaron"),
    [
        (RELATIVE, "latest", "conv2d", True),
        (RELATIVE, "legacy", "conv2d6", False),
        (("abs_pos", "selfattn"), "latest", "linear", True),
    ],
)
def test_each_padded_row_is_what_espnet2_makes_of_it_alone(
    positions, version, input_layer, macaron
):
    shared = SHARED | {"rel_pos_type": version, "macaron_ffn": macaron}
    torch.manual_seed(0)
    theirs = EBranchformerEncoder(
        40,
        output_size=32,
        attention_heads=4,
        num_blocks=4,
        linear_units=64,
        use_ffn=True,
        input_layer=input_layer,
        pos_enc_layer_type=positions[0],
        attention_layer_type=positions[1],
        use_flash_attn=False,
        **shared,
    ).eval()
    for parameter in theirs.parameters():
        parameter += 0.05 * torch.randn_like(parameter)  # or all the norms would be alike
    options = {"model_module": "e_branchformer", "adim": 32, "elayers": 4, "eunits": 64}
    options["transformer_input_layer"] = input_layer
    options["transformer_encoder_pos_enc_layer_type"] = positions[0]
    options["transformer_encoder_selfattn_layer_type"] = positions[1]
    ours = new_model(options | shared, input_size=40).encoder.eval()
    ours.load_state_dict(theirs.state_dict())

    features, lengths = torch.randn(3, 200, 40), torch.tensor([131, 200, 47])
    encoded = ours(features, lengths)
    for row, length in enumerate(lengths.tolist()):
        (expected,), _, _ = theirs(features[row : row + 1, :length], lengths[row : row + 1])
        assert len(expected) == encoded.lengths[row]
        assert (encoded.frames[row, : len(expected)] - expected).abs().max() < 1e-5
