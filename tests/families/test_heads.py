"""Every encoder with every head."""

import json
from dataclasses import replace

import pytest
import torch

from asrkit import Transcriber
from asrkit.bin.main import main
from asrkit.config import Settings
from asrkit.config.settings import CommonOptions
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.families.description import AsrDescription, load_asr
from asrkit.families.ignored_options import ALL_OPTIONS, ignored_options
from asrkit.families.registry import named_family
from asrkit.formats.data_json import read_data_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.objectives.supervised import HybridObjective
from asrkit.objectives.task import AsrTask
from asrkit.search.fusion import LanguageModels
from asrkit.search.options import DecodeOptions
from asrkit.training.clock import Clock
from tests.helpers import (
    BINS,
    EXAMPLES,
    ROOT,
    TINY,
    VOCABULARY,
    assert_identical,
    flat,
    new_model,
    run,
    updater_for,
)
from tests.sound import save_pretrained

ATTENTION = {"adim": 8, "aheads": 2, "elayers": 1, "eunits": 8, "frontend_channels": 2}
RNN = {"etype": "blstm", "elayers": 1, "eunits": 8, "eprojs": 8}
ENCODERS = {
    "rnn": RNN,
    "transducer": RNN,
    "transformer": ATTENTION,
    "conformer": ATTENTION | {"use_cnn_module": True, "cnn_module_norm": "layer"},
    "e_branchformer": ATTENTION | {"cgmlp_linear_units": 8},
    f"{EXAMPLES}/own_encoder.py:Tdnn": {"tdnn_width": 8},
    "pretrained": {"pretrained_mask_share": 0},
}
TRANSDUCER = {"decoder": "transducer", "dunits": 8, "dec_embed_dim": 4, "joint_dim": 8}
HEADS = {
    ("loss_ctc",): {"decoder": "transformer", "mtlalpha": 1},
    ("loss_ctc", "loss_att"): {"decoder": "transformer", "dunits": 8},
    ("loss_att",): {"decoder": "rnn", "dunits": 8, "mtlalpha": 0},
    ("loss_transducer",): TRANSDUCER,
    ("loss_ctc", "loss_transducer"): TRANSDUCER | {"use_ctc_loss": True, "dtype": "stateless"},
}
BEAM = DecodeOptions(beam_size=2, nbest=2, maxlenratio=-3, max_symbols_per_frame=1)
NO_CONFORMER = dict.fromkeys(TINY)


@pytest.fixture(scope="module")
def wav2vec2(tmp_path_factory):
    pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("wav2vec2")
    dropouts = ("hidden", "activation", "attention", "feat_proj")
    save_pretrained(folder, **{f"{name}_dropout": 0.0 for name in dropouts})
    return str(folder)


def objective_for(model, corpus, plan):
    stream = BatchStream(corpus, plan, StreamOptions())
    return HybridObjective(
        AsrTask(model, model.vocabulary, stream, None), HybridObjective.Options()
    )


def encode(model, batch):
    return model.encoder(batch.features, batch.feature_lengths)


@pytest.mark.parametrize("terms", HEADS, ids="+".join)
@pytest.mark.parametrize("encoder", ENCODERS, ids=lambda name: name.rpartition(":")[2])
def test_it_accumulates_exactly_and_decodes_once_stored(request, toy, tmp_path, encoder, terms):
    options = {"model_module": encoder} | ENCODERS[encoder] | HEADS[terms]
    corpus, vocabulary, size = toy.corpus(), VOCABULARY, BINS
    if encoder == "pretrained":
        options["pretrained_model"], tones = map(request.getfixturevalue, ("wav2vec2", "tones"))
        corpus = SpeechCorpus(read_data_json(tones / "sound.json"), sample_rate=16000)
        vocabulary, size = Vocabulary.read(tones / "dict.txt"), 1
    family, steps = named_family(encoder), []
    for plan in ([[0, 1, 2]], [[0], [1, 2]]):
        torch.manual_seed(0)
        model, config = family.start(Settings.from_stored(options, ""), size, vocabulary)
        before, objective = flat(model), objective_for(model, corpus, plan)
        assert updater_for(objective, accum_grad=len(plan)).update()
        steps.append(flat(model) - before)
    assert tuple(objective.terms) == terms
    assert steps[0].abs().max() > 1e-3
    torch.testing.assert_close(*steps, rtol=0, atol=1e-9)

    AsrDescription(encoder, family, config, size, vocabulary).write(tmp_path / "model.json", {})
    torch.save(model.float().eval().state_dict(), tmp_path / "weights")
    stored, _ = load_asr(tmp_path / "weights", model_module=encoder if ":" in encoder else None)
    with torch.no_grad():
        ours, theirs = (m.search(BEAM)(encode(m, corpus.load([0]))) for m in (model, stored))
    assert ours == theirs and ours[0]


def test_a_preset_is_its_encoder_with_that_decoder():
    options = ENCODERS["conformer"] | TRANSDUCER
    preset = new_model(options | {"model_module": "conformer_transducer", "decoder": None})
    chosen = new_model(options | {"model_module": "conformer"})
    assert_identical(preset.state_dict(), chosen.state_dict())


def test_chainers_rule_spares_a_transformer_decoder_on_an_rnn():
    model = new_model(RNN | {"model_module": "rnn", "decoder": "transformer", "dunits": 8})
    assert (model.decoder.after_norm.weight == 1).all()


@pytest.mark.parametrize("terms", HEADS, ids="+".join)
def test_a_transcripts_log_probability_is_minus_its_plain_loss(toy, terms):
    model = new_model({"model_module": "transformer"} | ATTENTION | HEADS[terms])
    batch, objective = toy.corpus().load([0, 1, 2]), objective_for(model, toy.corpus(), [[0]])
    scores = model.log_probs_of(encode(model, batch), batch.transcripts())
    assert scores.requires_grad
    for row, score in enumerate(scores):
        loss = objective.sums(toy.corpus().load([row]), Clock())[terms[-1]]
        torch.testing.assert_close(score, -loss.to(score))


def test_the_decoder_is_stored_as_a_key_that_no_reader_may_skip(toy, tmp_path, no_plots):
    options = {"model_module": "e_branchformer"} | ENCODERS["e_branchformer"] | TRANSDUCER
    run(*toy.asr_train(tmp_path, **NO_CONFORMER | options, epochs=1))
    assert "decoder" in json.loads((tmp_path / "model.json").read_text())[2]["requires"]
    assert load_asr(tmp_path / "model.acc.best")[0].transducer


def test_wav2vec2_with_a_transducer_is_packed_and_transcribes(
    toy, tones, wav2vec2, tmp_path, no_plots
):
    options = {
        "model_module": "pretrained",
        "pretrained_model": wav2vec2,
        "dict": tones / "dict.txt",
    }
    options |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
    run(*toy.asr_train(tmp_path, **options | TRANSDUCER, max_updates=2))
    run("pack", tmp_path / "model", "--model", tmp_path / "model.loss.best", "--beam-size=2")
    transcriber = Transcriber.load(tmp_path / "model")
    assert transcriber.model.network.transducer and not transcriber.model.network.has_ctc
    assert set(transcriber.transcribe(tones.audio("s0-00")).text) <= set("ABCD <unk>")
    assert transcriber.model.longest_seconds == 5  # as for any new decoder, and not for CTC alone


def test_intermediate_ctc_takes_its_weight_from_both_terms_of_the_rnn_decoder(toy):
    heads = {"decoder": "rnn", "dunits": 8, "mtlalpha": 0.5, "intermediate_ctc_layer": "1"}
    model = new_model({"model_module": "transformer"} | ATTENTION | heads)
    loss = {"lsm_type": "unigram", "lsm_weight": 0.5, "intermediate_ctc_weight": 0.3}
    terms = toy.hybrid([[0]], model, **loss).terms
    assert [term.weight for term in terms.values()] == pytest.approx([0.5, 0.1, 0.1, 0.3])


@pytest.mark.parametrize("family", ["whisper", "pretrained"])
@pytest.mark.parametrize("recipe", ["an4", "demo"])
def test_a_pretrained_model_passes_over_a_recipes_network(family, recipe):
    config = f"--config={ROOT}/egs/{recipe}/asr1/conf/train.yaml"
    settings = Settings.from_command_line([config], [CommonOptions, *ALL_OPTIONS])
    assert "adim" in ignored_options(named_family(family), settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            TRANSDUCER | {"mtlalpha": 0.3},
            "'mtlalpha' is not an option of the rnn model with decoder",
        ),
        ({"decoder": "transformer", "atype": "add"}, "'atype' is not an option"),
        ({"decoder": "transformer", "eprojs": 6}, "must be even and a multiple of aheads"),
        ({"decoder": "lstm"}, "choose from transformer, rnn, transducer"),
        (
            {"model_module": "whisper", "decoder": "rnn"},
            "'decoder' is not an option of the whisper",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_training(toy, tmp_path, capsys, options, message):
    assert main(toy.asr_train(tmp_path, **NO_CONFORMER | options)) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "model.json").exists()


def with_blank_last(model, options, folder):
    """Store the model with its tokens in reverse, and load that."""
    tokens = model.vocabulary.tokens[::-1]
    weights = {
        name: value.flip(0) if len(value) == len(tokens) else value
        for name, value in model.state_dict().items()
    }
    family = named_family(options["model_module"])
    config = family.read_config(options, "")
    AsrDescription(family.name, family, config, BINS, Vocabulary(tokens)).write(
        folder / "model.json", {}
    )
    torch.save(weights, folder / "weights")
    return load_asr(folder / "weights")[0]


@pytest.mark.parametrize("terms", HEADS, ids="+".join)
@torch.no_grad()
def test_a_permuted_vocabulary_gives_the_same_losses_and_words(toy, tmp_path, terms):
    options = {"model_module": "transformer"} | ATTENTION | HEADS[terms]
    usual = new_model(options).eval()
    if usual.transducer:
        usual.joint_network.lin_out.bias.zero_()  # or it would say nothing
    moved, last = with_blank_last(usual, options, tmp_path), len(VOCABULARY) - 1
    assert (moved.vocabulary.blank, moved.vocabulary.end) == (last, 0)
    batch = toy.corpus().load([0, 1, 2]).to("cpu", torch.float64)
    results = []
    for model, own in (usual, batch), (moved, replace(batch, tokens=last - batch.tokens)):
        sums = objective_for(model.double(), toy.corpus(), [[0]]).eval().sums(own, Clock())
        encoded, found = encode(model, own), []
        for kind in ["beam", "greedy"] if terms != ("loss_att",) else ["beam"]:
            decoding = replace(BEAM, search=kind)
            found += model.search(decoding, timed=True)(encoded)
            if model.has_ctc:
                live = model.live_search(decoding, LanguageModels())()
                live.advance(encoded.frames[0])
                found.append(live.finish())
        hypotheses = [each for nbest in found for each in nbest]
        words = [model.vocabulary.decode(each.tokens) for each in hypotheses]
        times = [[span[:2] for span in each.spans or ()] for each in hypotheses]
        results.append(([*map(float, sums.values()), *(h.score for h in hypotheses)], words, times))
    assert any(words) and results[1] == (pytest.approx(results[0][0]), *results[0][1:])


def test_a_new_transducer_starts_from_its_blank_wherever_that_is():
    vocabulary = Vocabulary(VOCABULARY.tokens[::-1], blank=-1, start=0, end=0)
    model = new_model({"model_module": "transformer"} | ATTENTION | TRANSDUCER, vocabulary)
    assert model.predictor.embed.padding_idx == vocabulary.blank
    assert model.joint_network.lin_out.bias.argmax() == vocabulary.blank
