"""Mean teacher, ICT and pseudo-labels, and the weight average that they share."""

import copy
import dataclasses

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from asrkit.bin.main import main
from asrkit.commands.training.asr_objectives import OBJECTIVES
from asrkit.data.batch import unpad
from asrkit.data.corpus import SpeechCorpus
from asrkit.families.description import load_asr
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import read_entries, write_data_json
from asrkit.models.padding import Encoded, Padding
from asrkit.objectives.consistency import MeanTeacher
from asrkit.objectives.weight_average import AverageOptions
from asrkit.search.ctc import best_paths
from asrkit.training.clock import Clock
from asrkit.weights.files import load, load_weights
from tests.helpers import assert_identical, flat, read_log, run, tiny_model, updater_for

pytestmark = pytest.mark.usefixtures("no_plots")
METHODS = ["mean_teacher", "ict", "pseudo_label"]
ADAM = {"opt": "adam", "lr": 0.01}


def unlabeled(toy, rows=(0, 1, 2), view="aligned"):
    corpus = SpeechCorpus(toy.corpus("dev").utterances, Preprocess.read(toy / "augment.yaml"), view)
    return dataclasses.replace(corpus.load(rows), stream="unlabeled")


@pytest.fixture
def seed_model(trained):
    return lambda: load_asr(trained / "asr" / "model.loss.best")[0]


@pytest.mark.parametrize("method", METHODS)
def test_with_no_decay_the_teacher_is_the_student_buffers_and_all(toy, method):
    objective = toy.stack(method, model=tiny_model(cnn_module_norm="batch"), ema_decay=0.0)
    updater = updater_for(objective, ADAM)
    for _ in range(3):
        assert_identical(objective.teacher.model.state_dict(), objective.model.state_dict())
        updater.update()
    assert objective.training and not any(module.training for module in objective.teacher.modules())
    assert not any(parameter.requires_grad for parameter in objective.teacher.parameters())


@pytest.mark.parametrize("window", [1, 2])
def test_after_three_warm_up_updates_the_teacher_is_the_mean_of_three_students(toy, window):
    model = tiny_model(cnn_module_norm="batch")
    objective = toy.stack("mean_teacher", model=model, consistency_rampup_starts=1)
    updater, students = updater_for(objective, ADAM, accum_grad=window), []
    while updater.epoch < 1:  # before the ramp, which must leave no trace
        updater.update()
    for _ in range(3):
        updater.update()
        students.append(copy.deepcopy(model.state_dict()))
    for name, value in objective.teacher.model.state_dict().items():
        mean = (
            sum(s[name] for s in students) / 3 if value.is_floating_point() else students[-1][name]
        )
        torch.testing.assert_close(value, mean)


def test_the_ramps():
    options = MeanTeacher.Options(
        unlabeled_json=None,
        consistency_weight=2,
        consistency_rampup_starts=1,
        consistency_rampup_ends=3,
        ema_pre_decay=0.9,
    )
    weights = [options.weight_at(epoch) / 2 for epoch in (0.99, 1, 2, 3, 9)]
    assert weights == pytest.approx([0, 0.006738, 0.2865, 1, 1], rel=1e-3)
    assert [options.decay_limit_at(epoch) for epoch in (0.99, 1, 3)] == [0, 0.9, 0.999]
    assert AverageOptions(ema_half_life=40).decay ** 40 == pytest.approx(0.5)


@pytest.mark.parametrize("level", ["O1", "O2", "O3", "bfloat16"])
def test_the_teacher_works_in_fp32_and_stays_put_on_a_skip(toy, level):
    objective, seen = toy.stack("pseudo_label", ema_decay=0.5), set()
    updater = updater_for(objective, ADAM, train_dtype=level, loss_scale="1")
    objective.teacher.model.ctc.ctc_lo.register_forward_hook(lambda *call: seen.add(call[2].dtype))
    assert updater.update() and seen == {torch.float32}
    before = flat(objective.teacher)
    objective.model.ctc.ctc_lo.bias.register_hook(lambda grad: grad / 0)
    assert not updater.update() and torch.equal(flat(objective.teacher), before)


def test_the_teachers_view(toy):
    aligned, clean, plain = (
        unlabeled(toy),
        unlabeled(toy, view="clean"),
        toy.corpus("dev").load([0, 1, 2]),
    )
    assert torch.equal(clean.teacher_features, plain.features)
    assert torch.equal(aligned.teacher_lengths, aligned.feature_lengths)
    assert not torch.equal(aligned.feature_lengths, plain.feature_lengths)  # stretched alike
    differs = aligned.features != aligned.teacher_features
    assert differs.any() and not aligned.features[differs].any()  # only by the masks


def test_mean_teachers_loss_is_the_mean_squared_error_of_valid_frames(toy):
    objective, batch = toy.stack("mean_teacher"), unlabeled(toy)

    def posteriors(features):
        encoded = objective.model.encoder(features, batch.feature_lengths)
        return objective.model.ctc(encoded.frames)[encoded.padding.valid].exp()

    loss = (
        objective.sums(batch, Clock())["loss_consistency"]
        / objective.counts(batch)["loss_consistency"]
    )
    torch.testing.assert_close(
        loss,
        F.mse_loss(posteriors(batch.features), posteriors(batch.teacher_features)),
        rtol=1e-4,
        atol=0,
    )


class AffineEncoder(nn.Linear):
    width = 7

    def output_lengths(self, lengths):
        return lengths

    def forward(self, features, lengths):
        return Encoded(super().forward(features) / 50 + 1, Padding(lengths, features))


class Logarithm(nn.Module):
    def forward(self, posteriors):
        return posteriors.log()


@pytest.mark.parametrize("alpha", [0.2, 5])
def test_ict_is_zero_for_affine_models_and_only_for_them(toy, alpha):
    affine, batch = tiny_model(), unlabeled(toy)
    affine.encoder, affine.ctc = AffineEncoder(12, 7), Logarithm()
    batch = dataclasses.replace(batch, features=batch.teacher_features)
    losses = [
        toy.stack("ict", model=model, mixup_alpha=alpha).sums(batch, Clock())["loss_consistency"]
        for model in (affine, tiny_model())
    ]
    assert losses[0] < 1e-9 and losses[1] > 1e-6


@pytest.mark.parametrize("method", METHODS)
def test_more_padding_changes_nothing(toy, method):
    objective, batch = toy.stack(method), unlabeled(toy)
    views = {
        name: F.pad(getattr(batch, name), (0, 0, 0, 30), value=9)
        for name in ("features", "teacher_features")
    }
    results = []
    for each in (batch, dataclasses.replace(batch, **views)):
        torch.manual_seed(0)
        results.append((objective.sums(each, Clock()), objective.counts(each)))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("method", ["mean_teacher", "pseudo_label"])  # ICT mixes within a batch
def test_accumulation_is_exact(toy, method):
    ends = []
    for plan in ([[0], [1, 2, 3]], [[0, 1, 2, 3]]):
        objective = toy.stack(method, plan)
        objective.teacher.model.ctc.ctc_lo.weight.data *= 3  # or there would be nothing to learn
        updater_for(objective, accum_grad=len(plan)).update()
        ends.append(flat(objective.model))
    torch.testing.assert_close(*ends, rtol=0, atol=1e-10)
    supervised = toy.hybrid([[0, 1, 2, 3]])
    updater_for(supervised).update()
    assert (ends[0] - flat(supervised.model)).norm() > 1e-4


@pytest.mark.parametrize("with_lm", [False, True])
def test_the_student_learns_the_teachers_labels_from_its_own_view(
    toy, trained, seed_model, with_lm
):
    lm = (
        {"pseudo_label_lm": trained / "lm" / "rnnlm.model.best", "pseudo_label_lm_weight": 0.1}
        if with_lm
        else {}
    )
    objective, batch = (
        toy.stack("pseudo_label", model=seed_model(), **lm),
        unlabeled(toy, view="clean"),
    )
    expected = objective.supervised.sums(batch, Clock())  # the teacher is right
    sums = objective.sums(dataclasses.replace(batch, tokens=batch.tokens * 0), Clock())
    assert (sums["labels_kept"], sums["tokens_per_frame"]) == (3, batch.token_lengths.sum())
    for name in ("loss_ctc", "loss_att"):
        torch.testing.assert_close(sums[f"{name}_pseudo"], expected[name])


def test_the_lm_guides_the_labels(toy, trained, seed_model):
    lm = {"pseudo_label_lm": trained / "lm" / "rnnlm.model.best", "pseudo_label_lm_weight": 100}
    objective, batch = (
        toy.stack("pseudo_label", model=seed_model(), **lm),
        unlabeled(toy, view="clean"),
    )
    assert objective.sums(batch, Clock())["tokens_per_frame"] < batch.token_lengths.sum()


def test_doubtful_labels_are_dropped_but_still_counted(toy, seed_model):
    batch, model = unlabeled(toy, view="clean"), seed_model()
    encoded = model.encoder(batch.teacher_features, batch.teacher_lengths)
    lengths = encoded.lengths, batch.token_lengths
    losses = F.ctc_loss(
        model.ctc(encoded.frames).transpose(0, 1), batch.tokens, *lengths, reduction="none"
    )
    confidence = (-losses / batch.token_lengths).exp().detach()
    threshold = confidence.sort().values[1:].mean().item()
    objective = toy.stack("pseudo_label", model=model, pseudo_label_confidence=threshold)
    surest = int(confidence.argmax())
    alone = batch.relabelled([surest], [unpad(batch.tokens, batch.token_lengths)[surest]])
    sums, counts = objective.sums(batch, Clock()), objective.counts(batch)
    assert (sums["labels_kept"], counts["loss_ctc_pseudo"]) == (1, 3)
    torch.testing.assert_close(
        sums["loss_ctc_pseudo"],
        objective.supervised.sums(alone, Clock())["loss_ctc"],
    )


def test_the_balance_brings_back_a_token_that_the_teacher_neglects(toy, seed_model):
    def labels_after_training(rate):
        options = {"ema_decay": 1, "pseudo_label_balance": rate}
        objective = toy.stack("pseudo_label", [list(range(26))], seed_model(), **options)
        batch, teacher = toy.corpus().load(range(26)), objective.teacher.model
        taught = teacher.encoder(batch.features, batch.feature_lengths)
        teacher.ctc.ctc_lo.weight /= 4  # so that a bias within the limit can undo the next line
        teacher.ctc.ctc_lo.bias /= 4
        teacher.ctc.ctc_lo.bias[2] -= 2
        updater = updater_for(objective, {"opt": "sgd", "lr": 0}, train_dtype="float32")
        for _ in range(12):
            updater.update()
        labels = best_paths(objective.teacher_log_probs(taught), taught.lengths, 0)
        return sum(label.count(2) for label in labels) / int((batch.tokens == 2).sum())

    assert labels_after_training(0) < 0.3 and 0.8 < labels_after_training(0.3) < 1.2


def test_the_balance_is_the_same_for_any_window_and_stays_put_on_a_skip(toy):
    biases = []
    for plan, level in (([[0], [1, 2, 3]], "O2"), ([[0, 1, 2, 3]], "float32")):
        objective = toy.stack("pseudo_label", plan, pseudo_label_balance=0.1)
        updater = updater_for(objective, accum_grad=len(plan), train_dtype=level, loss_scale="1")
        assert updater.update()
        biases.append(objective.balance.bias)
    assert torch.equal(*biases) and biases[0][2:6].all() and biases[0][0] == 0
    before = copy.deepcopy(objective.balance.state_dict())
    objective.model.ctc.ctc_lo.bias.register_hook(lambda grad: grad / 0)
    assert not updater.update()
    assert_identical(objective.balance.state_dict(), before)


def test_a_window_of_empty_labels_still_trains_on_the_labelled_data(toy):
    objective = toy.stack("pseudo_label")
    objective.teacher.model.ctc.ctc_lo.bias.data[0] = 100
    updater = updater_for(objective)
    assert updater.update()
    means = updater.tally.means()
    assert (means["labels_empty"], means["labels_kept"], means["loss_ctc_pseudo"]) == (1, 0, 0)


@pytest.fixture
def semi(toy, trained, tmp_path):
    speech = [dataclasses.replace(u, transcript=None) for u in toy.corpus("dev").utterances]
    write_data_json(tmp_path / "speech.json", speech)
    return {"unlabeled_json": tmp_path / "speech.json", "init": trained / "asr" / "model.loss.best"}


def test_both_are_validated_and_either_can_be_decoded(toy, semi, tmp_path, monkeypatch):
    monkeypatch.undo()  # this one wants its plots
    out = tmp_path / "out"
    run(*toy.asr_train(out, epochs=1, ema_decay=1, lr=0.05, unlabeled_batch_size=2, **semi))
    assert_identical(load(out / "teacher.acc.best"), load_weights(semi["init"]))
    assert (out / "labels.png").exists() and (out / "ema_decay.png").exists()
    last = read_log(out)[-1]
    best_seed = min(
        record.get("validation/main/loss", 9) for record in read_log(semi["init"].parent)
    )
    assert (
        last["validation/teacher/loss"] == pytest.approx(best_seed) != last["validation/main/loss"]
    )

    def decode(model, *flags):
        files = f"--recog-json={toy / 'dev.json'}", f"--result-label={tmp_path}/r.json"
        run("asr-recog", f"--model={model}", *files, *flags)
        return read_entries(tmp_path / "r.json")

    run(
        "average",
        "--snapshots",
        out / "snapshot.ep.1",
        "--part=teacher",
        f"--log={out}/log",
        f"--out={out}/mean",
    )
    teacher = decode(out / "snapshot.ep.1", "--part=teacher")
    assert teacher == decode(out / "mean") == decode(semi["init"]) != decode(out / "snapshot.ep.1")


def test_supervised_training_can_keep_the_average(toy, tmp_path):
    run(*toy.asr_train(tmp_path, max_updates=3, save_interval_iters=1, ema_decay=0.75))
    earlier, later = (load(tmp_path / f"snapshot.iter.{update}") for update in (2, 3))
    expected = {
        k: 0.75 * earlier["teacher"][k] + 0.25 * value for k, value in later["model"].items()
    }
    torch.testing.assert_close(later["teacher"], expected)


def test_a_collapse_stops_the_run_and_keeps_the_last_good_snapshot(
    toy, semi, tmp_path, monkeypatch, capsys
):
    def fall_silent(objective, clock):
        if clock.updates == 24:
            objective.teacher.model.ctc.ctc_lo.bias.data[0] = 100

    monkeypatch.setattr(OBJECTIVES["pseudo_label"], "after_update", fall_silent)
    monkeypatch.setattr("asrkit.training.trainer._COLLAPSE_UPDATES", 6)
    assert main(toy.asr_train(tmp_path, epochs=9, lr=1e-4, **semi)) == 1
    said = capsys.readouterr().err
    assert "collapsed at update 30: 100% of the teacher's labels are empty" in said
    assert "last good snapshot is snapshot.ep.4" in said
    assert (tmp_path / "snapshot.ep.4").exists() and not (tmp_path / "snapshot.ep.5").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"init": None}, "need a trained model"),
        ({"objective": "ict", "unlabeled_json": None}, "--unlabeled-json is required"),
        ({"objective": "ict", "mtlalpha": 0, "init": None}, "labels speech with CTC"),
    ],
)
def test_mistakes_are_named(toy, semi, tmp_path, capsys, changes, cause):
    assert main(toy.asr_train(tmp_path, **semi | changes)) == 1
    assert cause in capsys.readouterr().err
