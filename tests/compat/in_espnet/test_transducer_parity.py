"""The transducer beside ESPnet1's, with the same weights, and with warprnnt-numba as its loss."""

import argparse
import json
import sys
from types import SimpleNamespace

import pytest
import torch
from espnet.nets.beam_search_transducer import BeamSearchTransducer
from espnet.nets.pytorch_backend.e2e_asr_transducer import E2E
from warprnnt_numba import RNNTLossNumba

from asrkit.families.description import load_asr
from asrkit.search.options import DecodeOptions
from tests.helpers import BINS, VOCABULARY, updater_for

SMALL = {"elayers": 2, "eunits": 8, "eprojs": 8, "dunits": 8, "dec_embed_dim": 4, "joint_dim": 16}


@pytest.fixture(autouse=True)
def _their_loss(monkeypatch):
    monkeypatch.setitem(sys.modules, "warprnnt_pytorch", SimpleNamespace(RNNTLoss=RNNTLossNumba))


def both(directory, changes, train_on=None):
    arguments = vars(E2E.add_arguments(argparse.ArgumentParser()).parse_args([])) | SMALL | changes
    arguments |= {"char_list": VOCABULARY.tokens, "sym_space": "<space>", "sym_blank": "<blank>"}
    arguments |= {"model_module": f"{E2E.__module__}:E2E", "report_cer": False, "report_wer": False}
    torch.manual_seed(0)
    theirs = E2E(BINS, len(VOCABULARY), argparse.Namespace(**arguments))
    optimizer = torch.optim.Adam(theirs.parameters(), 0.03)
    for _ in range(60 if train_on else 0):
        optimizer.zero_grad()
        theirs(*train_on).backward()
        optimizer.step()
    (directory / "model.json").write_text(json.dumps([BINS, len(VOCABULARY), arguments]))
    torch.save(theirs.state_dict(), directory / "model.loss.best")
    return theirs.eval(), load_asr(directory / "model.loss.best")[0]


@pytest.mark.parametrize(
    "changes",
    [
        {"etype": "blstmp", "subsample": "1_2_2", "use_ctc_loss": True, "ctc_loss_weight": 0.3},
        {"etype": "blstm", "dtype": "gru", "dlayers": 2, "joint_activation_type": "swish"},
        {"etype": "lstm", "dlayers": 2, "transducer_weight": 0.7},
    ],
)
def test_the_loss_and_the_gradients_are_the_same(toy, tmp_path, changes):
    (theirs, ours), batch = both(tmp_path, changes), toy.corpus().load([0, 1, 2])
    found = updater_for(toy.hybrid([[0]], ours), train_dtype="float32").loss(batch)
    expected = theirs(*batch.as_espnet_tensors())
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    pairs = (
        (ours.encoder, theirs.enc),
        (ours.predictor, theirs.dec),
        (ours.joint_network, theirs.transducer_tasks.joint_network),
    )
    mine, others = ([p for pair in pairs for p in pair[side].parameters()] for side in (0, 1))
    gradients = torch.autograd.grad(found, mine), torch.autograd.grad(expected.sum(), others)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("beam_size", [1, 5])
def test_the_transcripts_are_the_same(toy, tmp_path, beam_size):
    batch = toy.corpus().load([0, 1, 2, 3])
    theirs, ours = both(tmp_path, {"subsample": "1_2_2"}, batch.as_espnet_tensors())
    search = BeamSearchTransducer(theirs.dec, theirs.transducer_tasks.joint_network, beam_size)
    options = DecodeOptions(
        beam_size=beam_size, score_norm=True, max_symbols_per_frame=min(beam_size, 3)
    )
    with torch.no_grad():
        found = ours.search(options)(ours.encoder(batch.features, batch.feature_lengths))
        for nbest, x, length in zip(found, batch.features, batch.feature_lengths, strict=True):
            assert (
                [] != nbest[0].tokens == theirs.recognize(x[:length].numpy(), search)[0]["yseq"][1:]
            )
