"""The ASR-TTS cycle on the updater."""

import copy
import dataclasses
import re

import pytest
import torch

from asrkit.bin.main import main
from asrkit.families.description import load_asr
from asrkit.formats.data_json import write_data_json
from asrkit.models.tts.interface import SynthesisOptions
from asrkit.scoring.alignment import count_errors
from asrkit.search.ctc import best_paths
from asrkit.training.clock import Clock
from asrkit.weights.files import load, load_weights
from asrkit.weights.trained import load_lm, load_tts
from tests.helpers import (
    VOCABULARY,
    assert_identical,
    flat,
    read_log,
    run,
    tiny_model,
    updater_for,
)

pytestmark = pytest.mark.usefixtures("no_plots")


def speech_batch(objective):
    return next(objective.streams["speech"])


@pytest.mark.parametrize("sampler", ["ctc", "attention", "nbest"])
def test_the_policy_loss_reaches_the_recogniser_alone_and_never_sees_the_text(
    toy, synthesisers, sampler
):
    objective = toy.cycle(synthesisers, cycle_sampler=sampler, update_tts=True)
    batch, losses = speech_batch(objective), []
    for each in (batch, dataclasses.replace(batch, tokens=batch.tokens * 0)):
        torch.manual_seed(0)
        losses.append(objective.sums(each, Clock())["loss_policy"])
    assert torch.equal(*losses)
    losses[0].backward()
    reached = {name.split(".")[2] for name, p in objective.named_parameters() if p.grad is not None}
    assert reached == {"encoder", "decoder" if sampler == "attention" else "ctc"}


def test_an_nbest_list_holds_what_the_unaugmented_speech_says(toy, synthesisers):
    objective = toy.cycle(synthesisers, cycle_sampler="nbest", cycle_samples=2).eval()
    batch = speech_batch(objective)
    unaugmented = objective.model.encoder(batch.teacher_features, batch.teacher_lengths)
    wanted = objective.model.sampler("nbest")(unaugmented, 2).transcripts[0]
    masked = dataclasses.replace(batch, features=0 * batch.features)
    assert objective._sample(masked).transcripts[:2].index(wanted) == 1


def test_the_judge_charges_each_sample_as_the_tts_and_the_lm_would(toy, trained, synthesisers):
    path = trained / "lm" / "rnnlm.model.best"
    plain, with_lm = (
        toy.cycle(synthesisers, cycle_lm=lm, cycle_lm_weight=2) for lm in (None, path)
    )
    batch = toy.corpus().load([0, 1])
    heard = batch.features, batch.feature_lengths, torch.zeros(2, 24)
    first, second = batch.transcripts()
    samples = [first, [], first, second, first, [2] * 99]
    costs = plain.reward_model.costs(samples, *heard).total
    assert costs.isinf().tolist() == [[False, True, False], [False, False, True]]
    assert costs[0, 0] == costs[0, 2] and costs[1, 0] < costs[1, 1]
    end = VOCABULARY.end
    log_probs = load_lm(path, VOCABULARY)(torch.tensor([[end, *second]]))[0][0].log_softmax(dim=-1)
    surprise = -log_probs[range(len(second) + 1), [*second, end]].sum().item()
    extra = (with_lm.reward_model.costs(samples, *heard).total - costs)[
        1, 0
    ] * batch.feature_lengths[1]
    assert extra.item() == pytest.approx(2 * surprise, rel=1e-4)


def test_samples_that_cannot_be_aligned_are_counted_and_do_no_harm(toy, synthesisers):
    objective = toy.cycle(synthesisers)
    objective.model.ctc.ctc_lo.bias.data[0] = 100
    updater = updater_for(objective)
    assert updater.update() and updater.tally.means()["cycle_unaligned"] == 1


@pytest.mark.parametrize(
    ("off", "weights"),
    [({}, [0.6, 1.4]), ({"unpaired_text": None}, [0.6, 0]), ({"unpaired_json": None}, [0, 1.4])],
)
def test_speech_and_text_mix_by_alpha_and_either_can_be_off(toy, synthesisers, off, weights):
    objective = toy.cycle(synthesisers, cycle_alpha=0.3, cycle_weight=2, **off)
    found = objective.weights({}, Clock())
    text = found.get("loss_ctc_text", 0) + found.get("loss_att_text", 0)
    assert [found.get("loss_policy", 0), text] == pytest.approx(weights)
    assert updater_for(objective).update()


def test_synthetic_speech_is_recognised_as_its_text(toy, trained, synthesisers):
    model = load_asr(trained / "asr" / "model.loss.best")[0]
    objective = toy.cycle(synthesisers, model=model, cycle_temperature=0).eval()
    batch = next(objective.streams["text"])
    spoken, _ = objective.speak(batch)
    encoded = objective.supervised.encode(spoken)
    heard = best_paths(model.ctc(encoded.frames), encoded.lengths, 0)
    errors = sum(map(count_errors, batch.transcripts(), heard))
    assert (
        spoken.transcripts() == batch.transcripts() and errors <= 0.25 * batch.token_lengths.sum()
    )


def test_synthetic_speech_stays_out_of_the_statistics_and_its_faults_are_counted(toy, synthesisers):
    objective = toy.cycle(synthesisers, model=tiny_model(cnn_module_norm="batch")).train()
    batch, before = next(objective.streams["text"]), copy.deepcopy(objective.model.state_dict())
    assert objective.sums(batch, Clock())["cycle_cut_off"] == 0
    assert_identical(objective.model.state_dict(), before)
    objective.synthesis = SynthesisOptions(maxlenratio=1)
    sums = objective.sums(batch, Clock())
    assert sums["cycle_cut_off"] == 7 and sums["ctc_too_short_text"] == 6


def test_sentences_that_cannot_be_said_are_named(toy, synthesisers, tmp_path, caplog):
    (text := tmp_path / "text").write_text("A B\n\nC NEVER\nD D D D\n")
    objective = toy.cycle(synthesisers, unpaired_text=text, unpaired_text_maxlen=3)
    assert list(objective.streams["text"].corpus.sentences) == [[2, 3]]
    assert "lacks: lines 3" in caplog.text and "than 3 tokens: lines 4" in caplog.text


@pytest.mark.parametrize("update_tts", [False, True])
def test_a_mixed_window_steps_each_optimiser_once_and_leaves_no_gradient(
    toy, synthesisers, update_tts
):
    objective = toy.cycle(synthesisers, update_tts=update_tts)
    updater, before = updater_for(objective, accum_grad=2), flat(objective.reward_model).double()
    kinds = [batch.stream for batch in updater.next_window()]
    assert kinds == 2 * ["main", "speech", "text", "paired"][: 3 + update_tts]
    assert updater.update()
    assert [optimizer.steps for optimizer in updater.optimizers.values()] == [1] * (1 + update_tts)
    assert torch.equal(flat(objective.reward_model), before) != update_tts
    assert all(parameter.grad is None for parameter in objective.parameters())


def test_the_recogniser_and_the_tts_skip_together(toy, synthesisers):
    objective = toy.cycle(synthesisers, update_tts=True)
    updater = updater_for(objective)
    before = flat(objective)
    objective.reward_model.tts.output.bias.register_hook(lambda grad: grad / 0)
    assert not updater.update() and torch.equal(flat(objective), before)


def test_accumulation_is_exact_given_the_same_draws(toy, synthesisers, monkeypatch):
    def likeliest(log_probs, count):
        return log_probs.topk(count).indices

    monkeypatch.setattr("asrkit.search.sampling._draw", likeliest)
    ends = []
    for plan, sentences in (([[0], [1, 2, 3]], 4), ([[0, 1, 2, 3]], 7)):
        options = {"unpaired_text_batch_size": sentences, "cycle_samples": 2, "update_tts": True}
        options["cycle_temperature"] = 0
        objective = toy.cycle(synthesisers, plan, tiny_model(), **options)
        objective.reward_model.tts.dropout.p = 0
        objective.lent_voices[:] = objective.lent_voices[0].clone()
        updater = updater_for(objective, accum_grad=len(plan))
        updater.update()
        assert updater.tally.means()["loss_policy"] != 0
        ends.append(flat(objective))
    torch.testing.assert_close(*ends, rtol=0, atol=1e-9)


def test_every_unpaired_utterance_and_sentence_comes_once_in_a_pass(toy, synthesisers):
    plan = [[0, 1], [2], [3, 4]]
    objective = toy.cycle(synthesisers, plan, unpaired_text_batch_size=3)
    updater = updater_for(objective, accum_grad=2)
    batches = updater.next_window() + updater.next_window()
    for stream, size in (("speech", 5), ("text", 7)):
        ids = [name for batch in batches if batch.stream == stream for name in batch.ids]
        assert len(ids) == len(set(ids)) == size


@pytest.fixture
def cycle(toy, trained, synthesisers, tmp_path):
    speech = [dataclasses.replace(u, transcript=None) for u in toy.corpus().utterances]
    write_data_json(tmp_path / "speech.json", speech)
    options = {"unpaired_json": tmp_path / "speech.json", "epochs": 1}
    options["tts_model"] = synthesisers / "monotonic" / "model.loss.best"
    return options | {"init": trained / "asr" / "model.loss.best"}


def test_the_ranking_on_dev_is_reported_and_noise_is_warned_of(
    toy, cycle, tmp_path, capsys, monkeypatch
):
    def report():
        run(*toy.asr_train(tmp_path, dropout_rate=0.5, cycle_samples=20, max_updates=1, **cycle))
        said = capsys.readouterr().err
        return float(re.search(r"first in ([\d.]+) % of \d+ dev pairs", said)[1]), said

    share, said = report()
    assert share > 80 and "near chance" not in said
    deaf = lambda _, script, *speech: torch.zeros(len(script.lengths))  # noqa: E731
    monkeypatch.setattr("asrkit.models.tts.interface.Tts.cost", deaf)
    share, said = report()
    assert share == 50 and "near chance" in said


def test_a_teacher_and_the_cycle_train_together_and_the_tts_can_be_loaded(toy, cycle, tmp_path):
    (tmp_path / "text").write_text("A B\nC NEVER\nD\n")
    both = {"unlabeled_json": cycle["unpaired_json"], "unpaired_text": tmp_path / "text"}
    run(*toy.asr_train(tmp_path, update_tts=True, pseudo_label_balance=0.1, **cycle | both))
    last = read_log(tmp_path)[-1]
    losses = ("ctc", "ctc_pseudo", "policy", "ctc_text", "att_text", "tts")
    assert all(f"main/loss_{name}" in last for name in losses) and "validation/teacher/acc" in last
    snapshot, original = tmp_path / "snapshot.ep.1", cycle["tts_model"]
    updated = load_tts(snapshot, original.with_name("model.json"))[0].state_dict()
    assert_identical(updated, load(snapshot)["tts"])
    assert not torch.equal(updated["output.bias"], load_weights(original)["output.bias"])


def test_tacotron_can_be_the_judge_and_the_speaker(toy, cycle, synthesisers, tmp_path):
    cycle |= {"tts_model": synthesisers / "tacotron2" / "model.loss.best", "max_updates": 2}
    run(*toy.asr_train(tmp_path, unpaired_text=toy / "dev.txt", update_tts=True, **cycle))
    assert read_log(tmp_path)[-1]["skipped"] == 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"init": None}, "need a trained model"),
        ({"unpaired_json": None}, "needs unpaired-json, unpaired-text or both"),
        ({"tts_model": None}, "'unpaired-json' needs tts-model"),
        ({"cycle_samples": 1}, "must be at least 2"),
        ({"xvector_scp": "x.scp"}, "trained without x-vectors"),
    ],
)
def test_mistakes_are_named(toy, cycle, tmp_path, capsys, changes, cause):
    assert main(toy.asr_train(tmp_path, **cycle | changes)) == 1
    assert cause in capsys.readouterr().err
