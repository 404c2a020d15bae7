import math

import pytest
import torch
from torch.nn import functional as F

from asrkit.errors import UserError
from asrkit.models.attention import LegacyRelativeAttention, RotaryAttention
from asrkit.models.layers import Dropout, LayerShape, Residual
from asrkit.models.lm import LmOptions
from asrkit.models.packing import Packing
from asrkit.models.padding import Padding
from tests.helpers import BINS, TINY, new_model, tiny_model

RELATIVE = {
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
}
TRANSFORMER = {"model_module": "transformer", "use_cnn_module": False}
ENCODERS = [
    TRANSFORMER,
    TRANSFORMER | {"transformer_normalize_before": False, "transformer_input_layer": "linear"},
    RELATIVE | {"rel_pos_type": "latest", "macaron_style": True, "cnn_module_norm": "batch"},
    RELATIVE | {"rel_pos_type": "legacy", "transformer_init": "xavier_uniform"},
    {"transformer_encoder_pos_enc_layer_type": "rotary", "transformer_input_layer": "conv2d6"},
    {"transformer_encoder_selfattn_layer_type": "none"},
]


@pytest.mark.parametrize("options", ENCODERS)
def test_each_row_is_encoded_as_it_would_be_alone(options):
    encoder = tiny_model(elayers=2, **options).encoder.double().eval()
    features, lengths = torch.randn(4, 60, BINS).double(), torch.tensor([33, 60, 11, 47])
    together = encoder(features, lengths)  # the padding is noise here, not zeros
    for row, length in enumerate(lengths.tolist()):
        alone = encoder(features[row : row + 1, :length], lengths[row : row + 1]).frames[0]
        assert len(alone) == together.lengths[row]
        torch.testing.assert_close(together.frames[row, : len(alone)], alone)


@pytest.mark.parametrize("options", ENCODERS)
@torch.inference_mode()
def test_bfloat16_gives_nearly_the_same_frames(options):
    model = tiny_model(**options).eval()
    features, lengths = torch.randn(2, 60, BINS), torch.tensor([33, 60])
    exact = model.encoder(features, lengths)
    model.use_bfloat16()
    reduced, valid = model.encoder(features, lengths).frames, exact.padding.valid
    assert reduced.dtype == torch.float32
    assert 1e-4 < (reduced - exact.frames)[valid].norm() / exact.frames[valid].norm() < 0.05


def test_without_self_attention_a_frame_depends_on_its_neighbours_alone():
    encoder = tiny_model(transformer_encoder_selfattn_layer_type="none").encoder.double().eval()
    features = torch.randn(1, 400, BINS).double()
    whole = encoder(features, torch.tensor([400])).frames
    late = encoder(features[:, 200:], torch.tensor([200])).frames
    torch.testing.assert_close(whole[:, -10:], late[:, -10:])


@pytest.mark.parametrize("input_layer", ["linear", "conv2d", "conv2d6", "conv2d8"])
@pytest.mark.parametrize(("kernel", "norm"), [(1, "layer"), (7, "layer"), (5, "batch")])
def test_packed_sequences_give_the_padded_ones_frames_and_gradients(input_layer, kernel, norm):
    options = TINY | {
        "transformer_encoder_selfattn_layer_type": "none",
        "transformer_input_layer": input_layer,
        "cnn_module_kernel": kernel,
        "cnn_module_norm": norm,
        "elayers": 2,
        "intermediate_ctc_layer": "1",
        "self_conditioning": True,
    }
    features, lengths = torch.randn(5, 190, 20).double(), torch.tensor([33, 190, 2, 15, 47])
    results, frames_computed = [], []
    for pack in (False, True):
        encoder = new_model(options | {"pack_sequences": pack}, input_size=20).double().encoder
        encoder.encoders[0].register_forward_hook(
            lambda _, __, x: frames_computed.append(x.shape[:2].numel())
        )
        encoded = encoder.train()(features, lengths)
        real = torch.cat([x[encoded.padding.valid] for x in (encoded.frames, *encoded.inner)])
        real.sin().sum().backward()
        results.append((real, encoded.frames.shape, [p.grad for p in encoder.parameters()]))
    torch.testing.assert_close(*results)
    assert frames_computed[1] < 0.7 * frames_computed[0]


def test_packed_batches_of_any_length_come_in_few_shapes():
    features = torch.zeros(2, 200, 1)
    rows = (Packing(torch.tensor([length, 7]), gap=2).pack(features, 1) for length in range(100))
    assert {row.size(1) for row in rows} == set(range(16, 113, 16))


def test_self_attention_would_hear_across_packed_sequences():
    with pytest.raises(UserError, match="pack-sequences needs"):
        tiny_model(pack_sequences=True)


def test_padding_stays_out_of_batch_statistics():
    features, lengths, results = torch.randn(2, 90, BINS), torch.tensor([40, 25]), []
    for frames in (40, 90):
        encoder = tiny_model(cnn_module_norm="batch").encoder.train()
        encoded = encoder(features[:, :frames], lengths)
        results.append((encoded.frames[encoded.padding.valid], dict(encoder.named_buffers())))
    torch.testing.assert_close(*results)
    assert results[0][1]["encoders.0.conv_module.norm.running_mean"].any()


def test_frozen_batch_statistics_stay_as_they_are():
    encoder = tiny_model(cnn_module_norm="batch").encoder.train().requires_grad_(False)
    encoder(torch.randn(2, 40, BINS), torch.tensor([40, 25]))
    assert not encoder.encoders[0].conv_module.norm.running_mean.any()


def test_the_legacy_shift_is_a_pad_and_a_reshape():
    scores = torch.randn(1, 2, 7, 7)
    shifted = F.pad(scores, (1, 0)).view(1, 2, 8, 7)[:, :, 1:]
    padding = Padding(torch.tensor([7]), like=scores[:, 0])
    assert torch.equal(
        LegacyRelativeAttention(LayerShape(8, 2, 8))._by_key(scores, padding), shifted
    )


def test_rotary_attention_knows_order_but_not_place():
    attention, x = RotaryAttention(LayerShape(8, 2, 8)), 3 * torch.randn(1, 5, 8)

    def after(delay, x):
        x = F.pad(x, (0, 0, delay, 0))
        padding = Padding(torch.tensor([x.size(1)]), like=x)
        padding.valid[:, :delay] = False
        return attention.within(x, padding)[:, delay:]

    torch.testing.assert_close(after(4, x), after(0, x))
    assert not torch.allclose(after(0, x.flip(1)).flip(1), after(0, x), atol=1e-3)


@pytest.mark.parametrize("name", ["decoder", "default", "transformer"])
def test_token_by_token_equals_all_at_once(name):
    if name == "decoder":
        decoder = tiny_model(dlayers=2).decoder.eval()
        sources, mask = decoder.project(torch.randn(2, 9, 16)), torch.ones(2, 1, 1, 9, dtype=bool)

        def network(tokens, past=None):
            return decoder(tokens, sources, mask, past)
    else:
        network = LmOptions(model_module=name, layer=2, unit=8, att_unit=8).build(7).eval()
    tokens, past, steps = torch.randint(7, (2, 5)), None, []
    for column in tokens.split([1, 1, 2, 1], dim=1):
        logits, past = network(column, past)
        steps.append(logits)
    torch.testing.assert_close(torch.cat(steps, dim=1), network(tokens)[0])


def test_a_branch_without_weight_is_not_built():
    assert tiny_model(mtlalpha=1).decoder is None and tiny_model(mtlalpha=0).ctc is None


def test_dropout_drops_its_share_keeps_the_mean_and_follows_torchs_seed():
    dropout, ones = Dropout(0.1), torch.ones(301, 333)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert first.mean() == pytest.approx(1, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first) and torch.equal(dropout.eval()(ones), ones)


def test_admin_sets_each_omega_from_the_sub_layer_before_it(toy):
    admin = {"transformer_init": "adaptive-profiling", "transformer_normalize_before": False}
    objective = toy.hybrid([[0]], tiny_model(elayers=2, **TRANSFORMER, **admin)).eval()
    batch = toy.corpus().load([0, 1, 2, 3])
    objective.before_first_update(batch)

    seen = {}
    for module in objective.modules():
        if isinstance(module, Residual):
            module.register_forward_pre_hook(
                lambda residual, inputs: seen.update({residual: inputs})
            )
    objective.sums(batch, None)
    masks = objective.encode(batch).padding.valid, batch.inputs_and_targets(6, 6)[1] >= 0
    for stack, valid in zip((objective.model.encoder, objective.model.decoder), masks, strict=True):
        expected, chain = 1.0, [module for module in stack.modules() if module in seen]
        assert len(chain) >= 3 and not valid.all()
        for residual in chain:
            assert residual.omega.requires_grad
            assert residual.omega.tolist() == pytest.approx([expected] * 16, rel=1e-5)
            x, branch, _ = (
                part.detach() if torch.is_tensor(part) else part for part in seen[residual]
            )
            expected = math.sqrt((expected * x[valid]).var() + branch[valid].var())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aheads": 3}, "multiple of aheads"),
        ({"transformer_init": "adaptive-profiling"}, "normalize-before: false"),
        ({"model_module": "espnet.nets.pytorch_backend.e2e_asr_transducer:E2E"}, "not supported"),
    ],
)
def test_conflicts_are_refused_up_front(options, message):
    with pytest.raises(UserError, match=message):
        tiny_model(**options)
