"""The transducer: its loss and searches beside an enumeration of all paths, and its training."""

import itertools
import math

import pytest
import torch

from asrkit import Transcriber
from asrkit.bin.main import main
from asrkit.data.batch import TextBatch, pad_tokens
from asrkit.errors import UserError
from asrkit.families.heads.interface import LossOptions, LossSetup, Outputs
from asrkit.models import transducer_loss
from asrkit.models.lm import LmOptions
from asrkit.models.padding import Encoded
from asrkit.search.fusion import LanguageModels
from asrkit.search.options import DecodeOptions
from tests.helpers import (
    DEVICES,
    TINY_TRANSDUCER,
    VOCABULARY,
    flat,
    new_model,
    read_log,
    run,
    updater_for,
)
from tests.sound import EDGE_SECONDS, GAP_SECONDS, TONE_SECONDS
from tests.training.test_ranks import assert_like_one_process, start_ranks, statuses, uneven
from tests.training.test_resume import assert_same_end, everything_random

pytestmark = pytest.mark.usefixtures("no_plots")
PREDICTORS = [
    {"dtype": "lstm", "dlayers": 2},
    {"dtype": "gru"},
    {"dtype": "stateless", "context_size": 3},
]
MONOTONIC = {"dtype": "stateless", "monotonic_transducer": True, "use_ctc_loss": True}
KINDS = {each["dtype"]: each for each in PREDICTORS} | {"monotonic": MONOTONIC}


def over_all_paths(model, frames, tokens, most_at_a_frame=math.inf, is_monotonic=False, penalty=0):
    """The log-probability of these tokens, with the predictor run from the start for each."""
    joint, paths = model.joint_network, []
    predicted = model.predictor(torch.tensor([[0, *tokens]], device=frames.device), [])[0][0]
    lattice = joint(joint.lin_enc(frames)[:, None], joint.lin_dec(predicted))
    for times in itertools.combinations_with_replacement(range(len(frames)), len(tokens)):
        if max(map(times.count, times), default=0) <= (1 if is_monotonic else most_at_a_frame):
            said = sum(
                lattice[t, u, token] for u, (t, token) in enumerate(zip(times, tokens, strict=True))
            )
            said -= penalty * sum(t - (len(frames) - 1) / 2 for t in times)
            blanks = (t for t in range(len(frames)) if not (is_monotonic and t in times))
            paths.append(said + sum(lattice[t, sum(s <= t for s in times), 0] for t in blanks))
    return torch.stack(paths or [frames.new_tensor(-math.inf)]).logsumexp(dim=0)


def loss_of(model, frames, lengths, transcripts):
    tokens, counts = pad_tokens(transcripts)
    batch = TextBatch(ids=[""] * len(counts), tokens=tokens.to(frames.device), token_lengths=counts)
    outputs = Outputs(Encoded.of(frames, torch.tensor(lengths)), model.ctc)
    setup = LossSetup(LossOptions(), training=model.training)
    return model.transducer.sums(batch, outputs, setup).sums["loss_transducer"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_loss_and_its_gradients_are_those_of_all_paths(kind, in_blocks, device, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(transducer_loss, "_BLOCK_VALUES", 200)
        monkeypatch.setattr(transducer_loss, "_KEPT_VALUES", 300)
    model = new_model(TINY_TRANSDUCER | KINDS[kind]).to(device, torch.float64)
    frames = torch.randn(4, 5, 16, dtype=torch.float64, device=device, requires_grad=True)
    lengths, transcripts = [5, 2, 1, 4], [[2, 2, 3], [4, 5, 2, 3], [3], []]
    found = loss_of(model, frames, lengths, transcripts)
    rows = [
        over_all_paths(model, x[:n], tokens, is_monotonic=kind == "monotonic")
        for x, n, tokens in zip(frames, lengths, transcripts, strict=True)
    ]
    expected = -sum(row for row in rows if row > -math.inf)
    torch.testing.assert_close(found, expected)
    inputs = [frames, *model.predictor.parameters(), *model.joint_network.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in (found, expected)))


def test_no_large_lattice_is_kept_for_the_backward_pass(monkeypatch):
    monkeypatch.setattr(transducer_loss, "_KEPT_VALUES", 0)
    model, kept = new_model(TINY_TRANSDUCER | {"joint_dim": 500}), {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = loss_of(model, torch.randn(2, 60, 16), [60, 60], [[2] * 40] * 2)
    assert loss.requires_grad and sum(kept.values()) < 0.1 * (2 * 60 * 41 * 500 * 4)


def test_fastemit_changes_only_the_tokens_gradients():
    scores, counts = (
        -torch.rand(1, 4, 3, 2).requires_grad_(),
        (torch.tensor([4]), torch.tensor([2])),
    )
    plain, fast = (transducer_loss.transducer_losses(scores, *counts, each) for each in (0, 0.5))
    before, after = (torch.autograd.grad(loss.sum(), scores)[0] for loss in (plain, fast))
    assert plain == fast
    torch.testing.assert_close(after, before * torch.tensor([1, 1.5]))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["stateless", "monotonic"])
def test_a_delay_penalty_weighs_the_paths_in_training_alone(kind, device):
    model = new_model(TINY_TRANSDUCER | KINDS[kind] | {"delay_penalty": -0.3})
    model, frames = model.to(device, torch.float64), torch.randn(2, 6, 16).double().to(device)
    for is_training, penalty in (True, -0.3), (False, 0):
        found = loss_of(model.train(is_training), frames, [6, 4], [[2, 3], [4]])
        expected = sum(
            over_all_paths(model, x, tokens, is_monotonic=kind == "monotonic", penalty=penalty)
            for x, tokens in [(frames[0], [2, 3]), (frames[1, :4], [4])]
        )
        torch.testing.assert_close(found, -expected)


@pytest.mark.parametrize(
    ("kind", "ctc_weight"), [*((kind, 0) for kind in KINDS), ("monotonic", 0.4)]
)
@torch.no_grad()
def test_a_wide_beam_finds_the_likeliest_transcripts_with_an_lm(kind, ctc_weight):
    model, frames = (
        new_model(TINY_TRANSDUCER | KINDS[kind]).double().eval(),
        3 * torch.randn(2, 16).double(),
    )
    lm, end, scores = (
        LmOptions(layer=1, unit=4).build(len(VOCABULARY)).double().eval(),
        VOCABULARY.end,
        {},
    )
    for tokens in (t for n in range(5) for t in itertools.product(range(1, end), repeat=n)):
        surprise = torch.nn.functional.cross_entropy(
            lm(torch.tensor([[end, *tokens]]))[0][0], torch.tensor([*tokens, end]), reduction="sum"
        )
        heard = over_all_paths(model, frames, tokens, 2, is_monotonic=kind == "monotonic")
        if ctc_weight:
            sizes = [2], [len(tokens)]
            ctc = torch.nn.functional.ctc_loss(
                model.ctc(frames)[:, None], torch.tensor([tokens]), *sizes, reduction="sum"
            )
            heard = (1 - ctc_weight) * heard - ctc_weight * ctc
        scores[tokens] = float(heard - 0.3 * surprise + 2 * len(tokens))
    options = DecodeOptions(
        beam_size=1000,
        nbest=8,
        max_symbols_per_frame=2,
        lm_weight=0.3,
        penalty=2,
        ctc_weight=ctc_weight,
        beam_threshold=99,
    )
    [nbest] = model.search(options, LanguageModels(lm))(Encoded.of(frames[None], torch.tensor([2])))
    best = sorted(scores, key=scores.get, reverse=True)[:8]
    assert [tuple(each.tokens) for each in nbest] == best
    assert [each.score - 2 for each in nbest] == pytest.approx([scores[tokens] for tokens in best])


@pytest.mark.parametrize(
    ("changes", "allowed", "most"), [({}, 1, 1), ({}, 3, 3), (MONOTONIC, 3, 1)]
)
@torch.no_grad()
def test_greedy_search_is_the_plain_loop(changes, allowed, most):
    model, frames, said = new_model(TINY_TRANSDUCER | changes).eval(), 2 * torch.randn(40, 16), []
    joint = model.joint_network
    joint.lin_out.bias[[0, -1]] = torch.tensor([0.5, -9])
    for frame in frames:
        for _ in range(most):
            predicted = model.predictor(torch.tensor([[0, *said]]), [])[0][0, -1]
            if not (token := int(joint(joint.lin_enc(frame), joint.lin_dec(predicted)).argmax())):
                break
            said.append(token)
    search = model.search(DecodeOptions(search="greedy", max_symbols_per_frame=allowed))
    assert search(Encoded.of(frames[None], torch.tensor([40])))[0][0].tokens == said
    assert 5 < len(said) < 40 * most


@torch.no_grad()
def test_a_transcript_that_ctc_cannot_say_is_not_lost():
    model = new_model(TINY_TRANSDUCER | {"use_ctc_loss": True}).eval()
    search = model.search(DecodeOptions(beam_size=2, ctc_weight=0.5, penalty=50, beam_threshold=20))
    [[best]] = search(Encoded.of(torch.randn(1, 2, 16), torch.tensor([2])))
    assert len(best.tokens) > 2


def test_a_monotonic_transducer_without_ctc_is_refused():
    with pytest.raises(UserError, match="needs a CTC branch"):
        new_model(TINY_TRANSDUCER | MONOTONIC | {"use_ctc_loss": False})


def test_a_window_equals_one_large_batch(toy):
    def updater(plan, **options):
        return updater_for(
            toy.hybrid(plan, new_model(TINY_TRANSDUCER | {"use_ctc_loss": True})), **options
        )

    whole, parts = updater([[0, 1, 2, 3, 4]]), updater([[0], [1, 2, 3], [4]], accum_grad=3)
    assert whole.update() and parts.update()
    assert {"loss_transducer", "loss_ctc"} <= whole.tally.means().keys()
    torch.testing.assert_close(flat(parts.model), flat(whole.model), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {"train_dtype": "bfloat16"},
        {"train_dtype": "O1"},
        {"train_dtype": "O2", "dtype": "stateless"},
    ],
    ids=lambda changes: changes["train_dtype"],
)
def test_a_resumed_run_equals_an_unbroken_one(toy, tmp_path, changes):
    options = (
        TINY_TRANSDUCER
        | everything_random(toy)
        | changes
        | {"loss_scale": 8, "chunk_sizes": "2,3,0"}
    )
    options["transformer_encoder_pos_enc_layer_type"] = "rotary"
    run(*toy.asr_train(tmp_path / "whole", **options))
    run(*toy.asr_train(tmp_path / "broken", max_updates=2, **options))
    run(*toy.asr_train(tmp_path / "broken", resume="auto", **options))
    assert_same_end(tmp_path / "whole", tmp_path / "broken", "snapshot.ep.2")


@pytest.mark.slow
def test_two_processes_equal_one(toy, tmp_path):
    options = TINY_TRANSDUCER | uneven(toy)
    ranks = start_ranks(toy.asr_train(tmp_path / "together", **options), tmp_path)
    run(*toy.asr_train(tmp_path / "alone", **options))
    assert statuses(ranks) == [0, 0]
    assert_like_one_process(tmp_path / "together", tmp_path / "alone")


def test_it_learns_and_then_learns_from_its_teacher(toy, synthesisers, tmp_path, capsys):
    seed = TINY_TRANSDUCER | {"use_ctc_loss": True, "fastemit_lambda": 0.2}
    run(*toy.asr_train(tmp_path / "seed", **seed, epochs=25))
    assert max(r.get("validation/main/acc", 0) for r in read_log(tmp_path / "seed")) > 0.3
    options = seed | {"init": tmp_path / "seed" / "model.acc.best", "epochs": 1}
    run(
        *toy.asr_train(
            tmp_path / "student",
            **options,
            unlabeled_json=toy / "dev.json",
            pseudo_label_confidence=0.1,
        )
    )
    last = read_log(tmp_path / "student")[-1]
    assert last["main/loss_transducer_pseudo"] > 0 and last["validation/teacher/acc"] > 0.3
    cycle = {
        "tts_model": synthesisers / "monotonic/model.loss.best",
        "unpaired_text": toy / "dev.txt",
    }
    assert main(toy.asr_train(tmp_path / "cycle", **options, **cycle)) == 1
    assert "not this model's own head" in capsys.readouterr().err


def test_its_words_are_timed(streaming, plain_tones):
    transcriber = Transcriber.load(streaming("transducer"))
    for name, text in [*plain_tones.transcripts.items()][:8]:
        words = transcriber.transcribe(plain_tones.audio(name)).words
        assert [word.text for word in words] == text.split()
        starts = [EDGE_SECONDS + n * (TONE_SECONDS + GAP_SECONDS) for n in range(len(words))]
        assert [word.start for word in words] == pytest.approx(starts, abs=0.25)
