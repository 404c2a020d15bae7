"""Fine-tuning Whisper through the updater, and shipping it, on tiny random models."""

import json
import shutil
from pathlib import Path

import pytest
import soundfile
import torch

from asrkit.bin.main import main
from asrkit.families.description import load_asr
from asrkit.families.own_tokens import in_own_tokens
from asrkit.files import read_json, write_json
from asrkit.formats.data_json import read_entries
from asrkit.formats.tables import read_table
from asrkit.formats.utterances import Label, Utterance
from asrkit.inference.transcriber import Transcriber
from asrkit.search.options import DecodeOptions
from asrkit.text.byte_pairs import bytes_of
from asrkit.weights.files import load, load_weights
from tests.helpers import assert_identical, flags, read_log, run
from tests.training.test_precision import LEVELS
from tests.training.test_ranks import assert_like_one_process, start_ranks, statuses
from tests.whisper import save_whisper

transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_plots")]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    save_whisper(directory := tmp_path_factory.mktemp("whisper"), timestamps=True)
    return directory


@pytest.fixture(scope="module")
def training(tones, source):
    def argv(outdir, **changes):
        options = {"model_module": "pretrained", "pretrained_model": source, "language": "en"}
        options |= {"train_json": tones / "sound.json", "valid_json": tones / "sound.json"}
        options |= {"dict": tones / "dict.txt", "outdir": outdir, "batch_size": 8, "epochs": 2}
        options |= {"opt": "adam", "lr": 0.01, "patience": 0, "threads": 1, "keep_snapshots": 0}
        return ["asr-train", *flags(options | {"num_save_attention": 0} | changes)]

    return argv


@pytest.fixture(scope="module")
def tuned(training, tmp_path_factory):
    """On single clips, since random weights would take minutes to learn to follow a window."""
    directory = tmp_path_factory.mktemp("tuned")
    options = {"epochs": 25, "num_save_attention": 1, "keep_snapshots": 1, "language": None}
    run(*training(directory, **options, true_length=True, join_utterances=False))
    return directory / "model.loss.best"


def weights_after(training, outdir, **changes):
    run(*training(outdir, **{"epochs": 1} | changes))
    return load_weights(outdir / "model.loss.best")


def test_the_loss_is_that_of_transformers(training, tones, source, tmp_path):
    run(*training(tmp_path, epochs=1, lr=1e-30, join_utterances=False, batch_size=32))
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(source)
    processor = transformers.WhisperProcessor.from_pretrained(source)
    ids = processor.tokenizer.convert_tokens_to_ids
    prompt = ids(["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"])
    losses = []
    for name, text in tones.transcripts.items():
        said = processor.tokenizer.encode(f" {text.lower()}", add_special_tokens=False)
        heard = processor(soundfile.read(tones.audio(name))[0], return_tensors="pt")
        logits = theirs(**heard, decoder_input_ids=torch.tensor([prompt + said])).logits[0, 3:]
        wanted = torch.tensor([*said, ids("<|endoftext|>")])
        losses += torch.nn.functional.cross_entropy(logits, wanted, reduction="none").tolist()
    mean = sum(losses) / len(losses)
    assert read_log(tmp_path)[-1]["validation/main/loss"] == pytest.approx(mean, rel=1e-4)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_uneven_accumulated_batches_equal_one(training, tmp_path, lora_rank):
    options = {"train_dtype": "float64", "opt": "sgd", "lr": 1, "pretrained_mask_share": 0}
    options |= {"lora_rank": lora_rank}
    whole = weights_after(training, tmp_path / "whole", batch_size=32, **options)
    split = weights_after(training, tmp_path / "split", batch_size=12, accum_grad=3, **options)
    torch.testing.assert_close(split, whole, atol=1e-9, rtol=0)


@pytest.mark.parametrize("level", LEVELS)
def test_every_precision_learns(training, tmp_path, level):
    scale = {"loss_scale": 8} if level in ("float16", "O1", "O2") else {}
    run(*training(tmp_path, train_dtype=level, opt="sgd", lr=0.2, minibatches=2, **scale))
    first, second = (record["validation/main/loss"] for record in read_log(tmp_path))
    assert second < first


@pytest.mark.parametrize(
    "method",
    [
        {"grad_noise": True, "accum_grad": 2, "train_dtype": "O2", "loss_scale": 8}
        | {"anchor_decay": 10},
        {"lora_rank": 2, "ema_decay": 0.9, "train_dtype": "bfloat16", "true_length": True},
        {"objective": "pseudo_label", "pseudo_label_balance": 0.1, "collapse_ratio": 0},
    ],
    ids=["noise", "lora", "teacher"],
)
def test_resuming_is_exact(training, tones, tuned, tmp_path, method):
    options = method | {"pretrained_mask_share": 0.3, "minibatches": 2, "batch_size": 4}
    if "objective" in method:
        options |= {"init": tuned, "unlabeled_json": tones / "sound.json", "language": None}
        options |= {"true_length": False}  # so that the teacher hears windows
    run(*training(tmp_path / "whole", **options))
    run(*training(tmp_path / "resumed", **options, resume=tmp_path / "whole" / "snapshot.ep.1"))
    whole, resumed = (load(tmp_path / name / "snapshot.ep.2") for name in ("whole", "resumed"))
    assert_identical(whole["objective"], resumed["objective"])
    assert "objective" not in method or read_log(tmp_path / "whole")[-1]["main/labels_kept"] == 1


def test_a_model_of_an_earlier_release_stays_at_true_length(training, tmp_path):
    def described(name, **options):
        run(*training(tmp_path / name, epochs=1, minibatches=1, **options))
        stored = read_json(tmp_path / name / "model.json")[2]
        return [stored[key] for key in ("true_length", "join_utterances", "longest_train_frames")]

    before = described("old", true_length=True, join_utterances=False)
    *sizes, stored = read_json(tmp_path / "old/model.json")
    del stored["join_utterances"]
    write_json(tmp_path / "old/model.json", [*sizes, stored])
    assert described("old", resume="auto", overwrite=True) == before
    weights, out = tmp_path / "old/model.loss.best", tmp_path / "out"
    run("export", "--model", weights, "--format=transformers", "--check=false", out)
    assert described("a", init=weights) == described("b", pretrained_model=out) == [True, True, 200]
    assert described("c", init=weights, true_length=False) == [False, True, 200]


def test_kept_speech_is_replayed_in_its_own_language(training, tones, tmp_path):
    entries = {
        n: each | {"lang": "German"} for n, each in read_entries(tones / "sound.json").items()
    }
    write_json(kept := tmp_path / "kept.json", {"utts": entries})
    options = {"opt": "sgd", "lr": 0.1, "minibatches": 1}
    alone = weights_after(training, tmp_path / "alone", **options)
    both = weights_after(training, tmp_path / "both", **options, keep_json=kept)
    model = load_asr(tmp_path / "both" / "model.loss.best")[0]
    moved = (both["decoder.embed_tokens.weight"] - alone["decoder.embed_tokens.weight"]).norm(dim=1)
    german, chinese = (moved[model.vocabulary.languages[code]] for code in ("de", "zh"))
    assert german > 10 * chinese and model.language.code == "en"


@pytest.mark.parametrize(
    ("texts", "joined"),
    [
        (["你好。", "はい、", "「そう」"], "你好。はい、「そう」"),
        (["a b.", "c"], " a b. c"),
        (["สวัสดี", "ครับ"], " สวัสดี ครับ"),  # Thai parts its phrases
    ],
)
def test_joined_transcripts_are_spaced_as_their_script_is(source, texts, joined):
    model = Transcriber.load(source).model.network
    utterances = [Utterance(text, "", "", 100, 1, Label(text, "", (), 2)) for text in texts]
    ids = [token for each in in_own_tokens(utterances, model) for token in each.token_ids]
    assert b"".join(map(bytes_of, model.vocabulary.decode(ids))).decode() == joined


@pytest.mark.parametrize("name", ["DomainAdversarial", "Distillation", "MinimumWer"])
def test_the_examples_of_objectives_train_it(training, tones, tuned, tmp_path, monkeypatch, name):
    monkeypatch.setattr("asrkit.features.segmentation.is_spoken", lambda probabilities: True)
    entries = {n: each | {"output": []} for n, each in read_entries(tones / "sound.json").items()}
    write_json(speech := tmp_path / "speech.json", {"utts": entries})
    file, logged, options = {
        "DomainAdversarial": ("domain_adversarial", "loss_fool", {"target_json": speech}),
        "Distillation": ("distillation", "kept_taught", {"unlabeled_json": speech}),
        "MinimumWer": ("minimum_wer", "loss_wer", {}),
    }[name]
    options |= {"teacher_model": tuned} if name == "Distillation" else {}
    objective = f"{Path(__file__).parents[2]}/docs/examples/{file}.py:{name}"
    run(*training(tmp_path / "exp", objective=objective, epochs=1, minibatches=1, **options))
    assert f"main/{logged}" in read_log(tmp_path / "exp")[-1]


def test_a_tuned_model_takes_whole_windows_however_short_its_clips(training, tmp_path):
    run(*training(tmp_path, epochs=1, minibatches=1))
    assert load_asr(tmp_path / "model.loss.best")[1].longest_train_frames == 200


def test_noise_has_its_deviation_and_spares_what_is_frozen(training, tmp_path):
    options = {"opt": "sgd", "lr": 1, "grad_clip": 0, "batch_size": 32, "pretrained_mask_share": 0}
    plain = weights_after(training, tmp_path / "plain", **options)
    noisy = weights_after(
        training, tmp_path / "noisy", grad_noise=True, grad_noise_eta=0.01, **options
    )
    name = "decoder.embed_tokens.weight"
    assert (noisy[name] - plain[name]).std() == pytest.approx(0.01, rel=0.05)
    assert noisy["encoder.embed_positions.weight"].equal(plain["encoder.embed_positions.weight"])


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_two_processes_match_one(training, tmp_path, lora_rank):
    options = {"train_dtype": "float64", "batch_size": 5, "accum_grad": 3, "lora_rank": lora_rank}
    options |= {"grad_noise": True, "grad_noise_eta": 0.01, "pretrained_mask_share": 0}
    assert statuses(start_ranks(training(tmp_path / "two", **options), tmp_path)) == [0, 0]
    run(*training(tmp_path / "one", **options))
    assert_like_one_process(tmp_path / "two", tmp_path / "one")


def test_a_teacher_keeps_what_its_decoder_is_sure_of(training, tones, tuned, tmp_path, capsys):
    options = {"objective": "pseudo_label", "unlabeled_json": tones / "sound.json", "epochs": 1}
    assert main(training(tmp_path, **options, true_length=True)) == 1
    assert "Give --init" in capsys.readouterr().err
    options |= {"init": tuned, "language": None, "collapse_ratio": 0}
    run(*training(tmp_path, **options, pseudo_label_confidence=1))
    assert read_log(tmp_path)[-1]["main/labels_kept"] == 0
    assert main(training(tmp_path, **options | {"objective": "mean_teacher"})) == 1
    assert "choose the objective pseudo_label" in capsys.readouterr().err


@pytest.fixture
def decode(tuned, monkeypatch):
    """In this process, where tones pass for speech. Whisper is given nothing else."""
    monkeypatch.setattr("asrkit.features.segmentation.is_spoken", lambda probabilities: True)

    def decode(listing, directory, *options):
        files = "--recog-json", listing, "--result-label", directory / "data.1.json"
        run("asr-recog", "--model", tuned, *files, *options)
        run("gather", directory)

    return decode


def test_it_learns_the_tones(decode, tones, tmp_path):
    decode(tones / "sound.json", tmp_path, "--beam-size=2")
    assert json.loads((tmp_path / "score.json").read_text())["word"]["error_rate"] < 35


def test_a_clip_that_is_too_long_is_left_out_of_training_and_decoded_in_chunks(
    training, tones, decode, tmp_path, capsys
):
    data = tones.copy_through([], tmp_path / "data")
    samples, rate = soundfile.read(data / "s0-00.wav")
    soundfile.write(data / "s0-00.wav", [*samples] * 5, rate)
    run("data2json", "--sound", data, tones / "dict.txt", listing := tmp_path / "data.json")
    run(*training(tmp_path / "exp", train_json=listing, epochs=1))
    assert "s0-00" in capsys.readouterr().err
    decode(listing, tmp_path / "decoded")
    assert len(read_table(tmp_path / "decoded" / "hyp.txt")["s0-00"].split()) > 2


@torch.no_grad()
@pytest.mark.parametrize("true_length", [True, False])
def test_lora_packs_and_goes_back_to_transformers(training, tones, source, tmp_path, true_length):
    own = shutil.copytree(source, tmp_path / "source")
    options = {
        "pretrained_model": own,
        "lora_rank": 2,
        "true_length": true_length,
        "language": "de",
    }
    with torch.enable_grad():
        after = weights_after(training, tmp_path, **options)
    before = load(own / "model.safetensors")
    assert all(after[name.removeprefix("model.")].equal(value) for name, value in before.items())
    shutil.rmtree(own)
    run("pack", tmp_path / "pack", "--model", tmp_path / "model.loss.best")
    stored = json.loads((tmp_path / "pack" / "model.json").read_text())[2]
    assert stored["true_length"] == true_length and str(tmp_path) not in str(stored)
    how = "--format=transformers", "--check=false"
    run("export", "--model", tmp_path / "pack", *how, out := tmp_path / "out")

    samples = torch.tensor(soundfile.read(tones.audio("s0-00"), dtype="float32")[0])
    lengths = torch.tensor([len(samples)])

    def logits(model):
        tokens = torch.tensor([[model.vocabulary.start, 5, 6]])
        encoded = model.encoder(samples[None, :, None], lengths)
        return model.decoder.teacher_forced(tokens, None, encoded)[0]

    wanted = logits(load_asr(tmp_path / "model.loss.best")[0].eval())
    for path in (tmp_path / "pack", out):
        shipped = Transcriber.load(path, dtype="float32").model.network
        torch.testing.assert_close(logits(shipped), wanted, atol=1e-3, rtol=0)
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(out)
    processor = transformers.WhisperProcessor.from_pretrained(out)
    assert not theirs.model.encoder.layers[0].fc1.weight.equal(after["encoder.layers.0.fc1.weight"])
    spelt = shipped.vocabulary.encode(shipped.tokenizer.split("a hello 你"))
    assert processor.tokenizer.encode(" a hello 你", add_special_tokens=False) == spelt
    if not true_length:
        said = theirs.generate(**processor(samples, return_tensors="pt"), max_new_tokens=4)
        search = shipped.search(DecodeOptions(maxlenratio=-4))
        [[best]] = search(shipped.encoder(samples[None, :, None], lengths))
        assert (best.tokens, best.language) == (said[0].tolist(), "de")
    assert main(["export", "--model", str(out), "--format=transformers", str(out)]) == 1
