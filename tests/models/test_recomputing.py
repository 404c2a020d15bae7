"""Activation checkpointing keeps less, and changes no gradient."""

import pytest
import torch

from asrkit.models.batch_norm import unrecorded_statistics
from tests.helpers import BINS, TINY, new_model

CONFORMER = TINY | {"elayers": 12, "cnn_module_norm": "batch", "macaron_style": True}
ENCODERS = {
    "conformer": CONFORMER,
    "in chunks": CONFORMER
    | {"chunk_sizes": "2,4", "transformer_encoder_pos_enc_layer_type": "rotary"},
    "transformer": {"model_module": "transformer", "adim": 16, "stochastic_depth_rate": 0.3},
    "e_branchformer": {"model_module": "e_branchformer", "adim": 16, "cgmlp_linear_units": 32},
    "rnn": {"etype": "blstmp", "elayers": 3, "eunits": 16, "eprojs": 16},
    "vgg": {"etype": "vggbgru", "elayers": 2, "eunits": 16, "eprojs": 16},
}


def trained_once(options):
    """Return the encoder's gradients and buffers, and the bytes that the forward pass kept."""
    encoder, kept = new_model(options | {"dropout_rate": 0.1}).encoder.train(), {}
    weights = {p.untyped_storage().data_ptr() for p in encoder.parameters()}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    features, lengths = torch.randn(3, 120, BINS), torch.tensor([120, 90, 70])
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        frames = encoder(features, lengths).frames
        with unrecorded_statistics(encoder):
            frames = frames + encoder(features.flip(1), lengths).frames
    for last in (False, True):  # as with two optimisers
        (frames * torch.randn_like(frames)).sum().backward(retain_graph=not last)
    state = [*(p.grad for p in encoder.parameters()), *encoder.buffers(), torch.rand(())]
    return state, sum(size for place, size in kept.items() if place not in weights)


@pytest.mark.parametrize("name", ENCODERS)
def test_less_than_half_is_kept_and_gradients_and_statistics_are_the_same(name):
    plain, all_bytes = trained_once(ENCODERS[name])
    recomputed, fewer_bytes = trained_once(ENCODERS[name] | {"activation_checkpointing": True})
    torch.testing.assert_close(recomputed, plain, rtol=0, atol=0)
    assert 0 < fewer_bytes < all_bytes / 2
