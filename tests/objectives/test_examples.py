"""The frozen teacher and the n-best search, through the examples that use them."""

import ast
import dataclasses
import shutil

import pytest
import torch

import asrkit
from asrkit.audio.excerpts import read_excerpt
from asrkit.bin.main import main
from asrkit.commands.catalog import load_command
from asrkit.commands.training import asr_train
from asrkit.commands.training.running import Session, assemble
from asrkit.families.description import load_asr
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.formats.utterances import Excerpt, Utterance
from asrkit.inference.recognizer import Recognizer
from asrkit.search.options import DecodeOptions
from asrkit.training.ranks import Ranks
from asrkit.training.validation import validate
from asrkit.weights.files import load
from tests.helpers import EXAMPLES, ROOT, TINY_TRANSDUCER, read_log, run, tiny_model, updater_for
from tests.sound import save_pretrained
from tests.stacks import MINIMUM_WER, filterbank_student
from tests.whisper import save_whisper

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize("name", ["distillation", "minimum_wer"])
def test_an_example_is_short_and_needs_only_public_names(name):
    source = (EXAMPLES / f"{name}.py").read_text()
    nodes = list(ast.walk(ast.parse(source)))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    assert modules <= {"asrkit", "torch", "collections.abc", "dataclasses", "pathlib"}
    assert len(source.splitlines()) < 60


@pytest.fixture
def student(tones, shipped, tmp_path):
    speech = [dataclasses.replace(u, transcript=None) for u in read_data_json(tones / "sound.json")]
    write_data_json(tmp_path / "speech.json", speech)
    return filterbank_student(tones, shipped) | {"unlabeled_json": tmp_path / "speech.json"}


def updater_of(toy, outdir, options):
    settings, classes = load_command("asr-train").parse(toy.asr_train(outdir, **options)[1:])
    return assemble(settings, classes, asr_train.build, Session(Ranks(), None))[1]


@pytest.mark.parametrize("teacher", ["model", "results/model.loss.best"])
def test_a_teacher_of_words_labels_in_the_students_letters_and_only_once(
    toy, tones, shipped, student, tmp_path, teacher, monkeypatch
):
    student["teacher_model"] = shipped / "exp" / "tones" / teacher
    student["teacher_config"] = shipped / "decode.yaml"
    objective = updater_of(toy, tmp_path / "out", student).objective
    batch, said = next(objective.streams["taught"]), read_data_json(tones / "sound.json")
    expected = [next(list(u.token_ids) for u in said if u.id == name) for name in batch.ids]
    assert not batch.token_lengths.any() and objective.teacher.labels(batch) == expected
    monkeypatch.setattr(objective.teacher, "waveforms", None)
    assert objective.teacher.labels(batch) == expected
    batch.feature_lengths[0] = 0  # as if augmentation had left no room for its label
    assert objective.teacher.labels(batch) == [[], *expected[1:]]


def test_the_student_never_gets_noise_in_place_of_what_the_teacher_labels(toy, student, tmp_path):
    (noise := tmp_path / "noise.yaml").write_text("process: [{type: no_speech, probability: 0.5}]")
    plain, noisy = (
        updater_of(toy, tmp_path / "out", student | {"preprocess_conf": conf}).objective.streams
        for conf in (None, noise)
    )
    assert not torch.equal(next(plain["main"]).features, next(noisy["main"]).features)
    assert torch.equal(next(plain["taught"]).features, next(noisy["taught"]).features)


def test_a_student_learns_from_the_teacher_what_its_one_transcript_lacks(
    toy, tones, student, tmp_path
):
    write_data_json(tmp_path / "one.json", read_data_json(tones / "sound.json")[:1])
    student |= {"train_json": tmp_path / "one.json", "mtlalpha": 1, "batch_size": 8}
    errors = []
    for weight in (0, 1):
        updater = updater_of(toy, tmp_path / "out", student | {"distillation_weight": weight})
        for _ in range(60):
            updater.update()
        everything = updater.objective.task.validation
        errors.append(validate(updater, everything)["cer_ctc"])
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize("save", [save_pretrained, save_whisper])
def test_a_model_of_waveforms_teaches_and_no_snapshot_holds_it(
    toy, student, tmp_path, save, monkeypatch
):
    def spell(task, text):  # a random network's words have letters that the tones lack
        said.append(text)
        return [3]

    pytest.importorskip("transformers")
    save(hub := tmp_path / "hub")
    monkeypatch.setattr("asrkit.AsrTask.tokens_of", spell)
    audio = ROOT / "egs" / "demo" / "asr1" / "corpus" / "audio" / "adam.ogg"  # Whisper needs speech
    parts = [Excerpt(0, 1.7), Excerpt(1.7, 3.6)]
    speech = [Utterance(f"u{n}", "s", str(audio), 170, 1, excerpt=e) for n, e in enumerate(parts)]
    write_data_json(student["unlabeled_json"], speech)
    said = []
    run(*toy.asr_train(tmp_path / "out", **student | {"teacher_model": hub, "max_updates": 2}))
    expected = asrkit.Transcriber.load(hub).transcribe_all(
        [read_excerpt(audio, e, 16000) for e in parts], 16000
    )
    assert all(said) and sorted(said) == sorted(each.text for each in expected)
    state = load(tmp_path / "out" / "snapshot.iter.2")["objective"]
    assert [name for name in state if not name.startswith("model.")] == ["teacher._extra_state"]
    assert read_log(tmp_path / "out")[-1]["main/loss_ctc_taught"] > 0


def test_distillation_stacks_with_cr_ctc_and_an_average_in_half_precision(toy, student, tmp_path):
    student |= {"objective": f"cr_ctc,{student['objective']}", "ema_decay": 0.5, "max_updates": 2}
    run(
        *toy.asr_train(
            tmp_path / "out", **student, train_dtype="O2", loss_scale=1, dropout_rate=0.1
        )
    )
    last = read_log(tmp_path / "out")[-1]
    assert last["main/kept_taught"] == 1 and last["main/loss_cr"] and last["main/loss_ctc_taught"]
    assert "validation/teacher/acc" in last


def test_a_moved_teacher_resumes_and_another_does_not(toy, shipped, student, tmp_path, capsys):
    def train(teacher, updates):
        options = student | {"teacher_model": teacher, "max_updates": updates, "resume": "auto"}
        return main(toy.asr_train(tmp_path / "out", **options))

    moved = shutil.copytree(student["teacher_model"], tmp_path / "moved")
    assert train(student["teacher_model"], 1) == train(moved, 2) == 0
    assert train(shipped / "exp" / "tones" / "results" / "model.loss.best", 3) == 1
    assert "the snapshot had another teacher" in capsys.readouterr().err
    assert (tmp_path / "out" / "snapshot.iter.2").exists()


def test_a_teacher_that_the_student_cannot_spell_stops_the_run(
    toy, student, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("asrkit.AsrTask.tokens_of", lambda task, text: [])
    monkeypatch.setattr("asrkit.training.trainer._COLLAPSE_UPDATES", 3)
    assert main(toy.asr_train(tmp_path / "out", **student)) == 1
    said = capsys.readouterr().err
    assert said.count("tokens cannot spell") == 10 and "the teacher says nothing" in said


def test_features_are_refused_where_the_teacher_needs_audio(
    toy, shipped, student, tmp_path, capsys
):
    student["unlabeled_json"] = shipped / "data.json"
    assert main(toy.asr_train(tmp_path / "out", **student)) == 1
    assert "needs audio, and the stream 'taught' lists features" in capsys.readouterr().err


def test_the_average_labels_as_a_frozen_teacher_does(toy, trained):
    model, batch = load_asr(trained / "asr" / "model.loss.best")[0], toy.corpus().load([0, 1, 2])
    teacher = toy.stack("hybrid", model=model, ema_decay=0.5).ema_teacher()
    assert teacher.labels(batch) == batch.transcripts()


HEADS = {"ctc": {"mtlalpha": 1}, "attention": {"mtlalpha": 0}, "transducer": TINY_TRANSDUCER}


@pytest.mark.parametrize("head", HEADS)
def test_the_policy_loss_alone_lowers_the_expected_wer(toy, head):
    model, plan = tiny_model(**HEADS[head]), [[0, 1, 2, 3]]
    seeding = updater_for(toy.hybrid(plan, model), {"opt": "adam", "lr": 0.01})
    for _ in range(10):
        seeding.update()
    objective = toy.stack(MINIMUM_WER, plan, model)
    for name in objective.terms.keys() - {"loss_wer"}:
        objective.terms[name] = asrkit.Term(0)
    updater, expected = updater_for(objective, {"opt": "adam", "lr": 0.002}), []
    for _ in range(5):
        updater.tally = type(updater.tally)()
        assert updater.update()
        expected.append(updater.tally.means()["expected_wer"])
    assert expected[-1] < expected[0]


def test_the_search_has_no_dropout_and_leaves_each_mode_as_it_was(toy):
    model, batch = tiny_model(dropout_rate=0.5), toy.corpus().load([0, 1])
    model.encoder.eval()
    encoded = model.encoder(batch.features, batch.feature_lengths)
    first, second = (asrkit.search_nbest(model, encoded, 3) for _ in range(2))
    assert first.transcripts == second.transcripts and first.log_probs.requires_grad
    assert not torch.equal(first.log_probs, second.log_probs)
    assert model.decoder.training and not model.encoder.training


def test_each_hypothesis_has_the_score_that_the_search_gave_it(toy, trained):
    model, batch = load_asr(trained / "asr" / "model.loss.best")[0], toy.corpus().load([0, 1])
    samples = asrkit.search_nbest(model, model.encoder(batch.features, batch.feature_lengths), 3)
    found = Recognizer(model, DecodeOptions(beam_size=3, nbest=3))(batch)
    assert samples.transcripts == [each.tokens for nbest in found for each in nbest]
    scores = torch.tensor([[each.score for each in nbest] for nbest in found])
    torch.testing.assert_close(samples.log_probs, scores, rtol=0, atol=1e-4)
