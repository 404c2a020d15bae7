"""UnivNet, and optimisers that take turns."""

import json
import math
import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
import torch
from torch.nn import functional as F

from asrkit.bin.main import main
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.data.waveform_segments import SegmentCorpus
from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats.data_json import read_utterance_table
from asrkit.formats.datadir import DataDir
from asrkit.inference import vocoder as inference
from asrkit.models.vocoder.univnet import UnivNet, UnivNetOptions, location_variable_convolution
from asrkit.objectives.vocoder import DISCRIMINATORS, AdversarialOptions, VocoderObjective
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.tally import Tally
from asrkit.weights.files import load
from tests.helpers import (
    DEVICES,
    TINY_VOCODER,
    assert_identical,
    flags,
    flat,
    read_log,
    run,
    updater_for,
)
from tests.sound import RATE
from tests.training.test_ranks import assert_like_one_process, start_ranks, statuses

pytestmark = pytest.mark.usefixtures("no_plots")
ADAM = {"opt": "adam", "lr": 1e-3, "adam_beta1": 0.5, "adam_beta2": 0.9}
TINY = UnivNetOptions(channels=2, noise_dim=3, predictor_channels=2)


@pytest.fixture(scope="module")
def files(tones, tmp_path_factory):
    directory = tmp_path_factory.mktemp("vocoder")
    (directory / "fbank.conf").write_text("--num-mel-bins=12\n")
    DataDir.read(tones.directory).keep(sorted(tones.transcripts)[:7]).write(directory / "data")
    run("fbank", "--config", directory / "fbank.conf", directory / "data", directory / "fbank")
    run("cmvn", directory / "fbank" / "feats.scp", directory / "cmvn.ark")
    run("data2json", "--sound", directory / "data", tones / "dict.txt", directory / "sound.json")
    return directory


def training(files, outdir, **changes):
    options = {"train_json": files / "sound.json", "valid_json": files / "sound.json"}
    options |= {"cmvn": files / "cmvn.ark", "fbank_conf": files / "fbank.conf", "outdir": outdir}
    options |= {"batch_size": 3, "epochs": 2, "discriminator_start": 1}
    return ["vocoder-train", *flags(TINY_VOCODER | options | changes)]


@pytest.fixture(scope="module")
def weights(files):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "asrkit.commands.training.running.plot_curves", lambda records, directory: None
        )
        run(*training(files, files / "exp", lr=0.003, epochs=4))
    return files / "exp" / "model.loss.best"


def corpus_of(files, frames=6):
    pipeline = FeaturePipeline.read(files / "fbank.conf", files / "cmvn.ark")
    return SegmentCorpus(read_utterance_table(files / "sound.json"), pipeline, frames, 3)


def objective_for(files, plan, start=0, kind=VocoderObjective):
    torch.manual_seed(0)
    stream = BatchStream(corpus_of(files), plan[::-1], StreamOptions(sortagrad=-1))
    options = AdversarialOptions(
        spectrogram_channels=2, period_channels=1, periods=(2, 3), discriminator_start=start
    )
    return kind(UnivNet(12, 160, TINY), stream, RATE, options, OptimizerOptions(**ADAM))


def test_each_frame_is_convolved_with_its_own_kernel():
    x, weights, biases = torch.randn(2, 3, 20), torch.randn(2, 4, 5, 9), torch.randn(2, 4, 5)
    found = location_variable_convolution(x, weights, biases)
    for row, frame in np.ndindex(2, 4):
        kernel, own = weights[row, frame].view(5, 3, 3).mT, slice(5 * frame, 5 * frame + 5)
        whole = F.conv1d(x[row], kernel, biases[row, frame], padding=1)
        torch.testing.assert_close(found[row, :, own], whole[:, own])


@pytest.mark.parametrize(
    ("shift", "rates"), [(160, (8, 5, 4)), (256, (8, 8, 4)), (441, (9, 7, 7)), (79, (79, 1, 1))]
)
def test_a_frame_becomes_its_shift_in_samples(shift, rates):
    assert TINY.rates_for(shift) == rates
    assert UnivNet(4, shift, TINY)(torch.randn(2, 3, 4), torch.randn(2, 3, 3)).shape == (
        2,
        3 * shift,
    )


def test_a_segments_samples_lie_under_its_frames(files):
    corpus = corpus_of(files, frames=30)
    batch = corpus.load([0, 1], seed=[1])
    for features, samples in zip(batch.features, batch.waveforms, strict=True):
        again = corpus.feature_pipeline(np.pad(samples, (120, 120)))
        np.testing.assert_allclose(again[1:-1], features[1:-1], atol=1e-4)
    assert corpus_of(files, frames=500).load([0]).waveforms.shape == (1, 500 * 160)


def plain_stft_loss(made, real):
    total = 0
    for size, window, shift in ((512, 400, 80), (1024, 800, 160), (256, 160, 32)):
        hann = torch.hann_window(window, dtype=torch.float64, device=made.device)
        ours, theirs = (
            torch.stft(x, size, shift, window, hann, pad_mode="constant", return_complex=True)
            .abs()
            .square()
            .add(1e-7)
            .sqrt()
            for x in (made, real)
        )
        convergence = torch.linalg.matrix_norm(ours - theirs) / torch.linalg.matrix_norm(theirs)
        total += convergence.mean() + F.l1_loss(ours.log(), theirs.log())
    return total / 3


@pytest.mark.parametrize("device", DEVICES)
def test_it_equals_a_plain_loop_with_two_optimisers(files, device):
    plan, start, clip = [[0, 1], [2, 3, 4], [5], [6, 0]], 1, 0.05
    # On the same device, since CUDA's weight normalisation has only float32's precision.
    plain = objective_for(files, plan, start).to(device, torch.float64)
    updater = updater_for(objective_for(files, plan, start), ADAM, device, grad_clip=clip)
    generator, judges = plain.model, plain.discriminators
    optimizers = {
        net: torch.optim.Adam(net.parameters(), 1e-3, (0.5, 0.9)) for net in (generator, judges)
    }

    def step(network, loss):
        network.zero_grad()
        loss.backward()
        assert torch.nn.utils.clip_grad_norm_(network.parameters(), clip) > clip
        optimizers[network].step()

    def squares(waveforms, target):
        return sum(((scores - target) ** 2).mean() for scores in judges(waveforms)) / len(judges)

    for number in range(len(plan)):
        batch = next(plain.streams["main"]).to(torch.device(device), torch.float64)
        made, real = generator(batch.features, batch.noise), batch.waveforms
        loss = 2.5 * plain_stft_loss(made, real)
        if number >= start:
            step(judges, squares(real, 1) + squares(made.detach(), 0))
            loss = loss + squares(made, 1)
        step(generator, loss)
        assert updater.update()
        torch.testing.assert_close(flat(updater.objective), flat(plain), rtol=0, atol=1e-9)
        assert updater.tally.means()["loss"] == pytest.approx(loss.item())
        updater.tally = Tally()


def test_a_window_equals_one_large_batch(files):
    whole = updater_for(objective_for(files, [[0, 1, 2, 3, 4]]), ADAM, grad_clip=0.05)
    parts = updater_for(
        objective_for(files, [[0], [1, 2, 3], [4]]), ADAM, grad_clip=0.05, accum_grad=3
    )
    assert all(updater.update() for updater in (whole, parts) for _ in range(2))
    torch.testing.assert_close(flat(parts.objective), flat(whole.objective), rtol=0, atol=1e-9)
    assert parts.tally.means() == pytest.approx(whole.tally.means())


@pytest.mark.parametrize("turn", [DISCRIMINATORS, "main"])
def test_a_skip_ends_the_window_and_keeps_the_turns_before_it(files, turn):
    class Overflowing(VocoderObjective):
        overflows_in = turn

        def sums(self, batch, clock):
            factor = math.inf if clock.turn == self.overflows_in else 1
            return {name: factor * value for name, value in super().sums(batch, clock).items()}

    updater = updater_for(
        objective_for(files, [[0, 1]], kind=Overflowing), ADAM, loss_scale="dynamic"
    )
    sound, before = updater_for(objective_for(files, [[0, 1]]), ADAM), flat(updater.model)
    judges = updater.objective.discriminators
    expected = flat(judges)
    assert sound.update() and not updater.update()
    if turn == "main":
        expected = flat(sound.objective.discriminators)
    torch.testing.assert_close(flat(judges), expected, rtol=0, atol=1e-12)
    assert torch.equal(flat(updater.model), before)
    assert (updater.iteration, updater.skipped, updater.precision.scale) == (0, 1, 2**15)
    assert all(parameter.grad is None for parameter in updater.objective.parameters())
    assert updater.clock.turn == "main"  # as validation needs it
    updater.objective.overflows_in = None
    assert updater.update()


def test_a_turn_needs_a_further_optimiser(files):
    objective = objective_for(files, [[0]])
    objective.turns = ["main"]
    with pytest.raises(UserError, match="always has the last turn"):
        updater_for(objective)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "O2"])
def test_a_resumed_run_equals_an_unbroken_one(files, tmp_path, dtype):
    options = {"accum_grad": 2, "grad_noise": True, "train_dtype": dtype, "loss_scale": 2}
    run(*training(files, tmp_path / "whole", **options))
    run(*training(files, tmp_path / "broken", max_updates=3, **options))
    run(*training(files, tmp_path / "broken", resume="auto", **options))
    ends = [load(tmp_path / name / "snapshot.ep.2") for name in ("whole", "broken")]
    for part in ("objective", "updater"):
        assert_identical(ends[0][part], ends[1][part])
    assert ends[0]["updater"]["optimizer/discriminators"]["steps"] == 3


def adam_and_start(outdir):
    used = json.loads((outdir / "model.json").read_text())
    return [used[key] for key in ("lr", "adam_beta1", "adam_beta2", "discriminator_start")]


@pytest.mark.slow
def test_with_no_config_it_has_the_papers_adam_and_its_discriminators_start(files, tmp_path):
    options = {"discriminator_start": None, "batch_size": 100}  # one update an epoch
    run(*training(files, tmp_path, **options, epochs=5))
    assert adam_and_start(tmp_path) == [1e-4, 0.5, 0.9, 1] and read_log(tmp_path)[-1]["lr"] == 1e-4
    run(*training(files, tmp_path, **options, epochs=50, max_updates=10, resume="auto"))
    steps = load(tmp_path / "snapshot.ep.10")["updater"]["optimizer/discriminators"]["steps"]
    assert steps == 9


def test_a_resumed_run_keeps_the_optimiser_that_it_began_with(files, tmp_path, capsys):
    begun = {"discriminator_start": 200_000, "adam_beta1": 0.9, "adam_beta2": "", "lr": ""}
    run(*training(files, tmp_path, **begun, epochs=1))
    assert "the discriminators will not start" in capsys.readouterr().err
    run(*training(files, tmp_path, discriminator_start=None, resume="auto"))
    assert adam_and_start(tmp_path) == [None, 0.9, None, 200_000]
    assert read_log(tmp_path)[-1]["lr"] == 1e-3


@pytest.mark.slow
def test_two_processes_equal_one(files, tmp_path):
    options = {"train_dtype": "float64", "accum_grad": 2, "batch_size": 2}
    ranks = start_ranks(training(files, tmp_path / "together", **options), tmp_path)
    run(*training(files, tmp_path / "alone", **options))
    assert statuses(ranks) == [0, 0]
    assert_like_one_process(tmp_path / "together", tmp_path / "alone")


def test_it_learns_and_logs_each_turn(weights):
    first, *_, last = read_log(weights.parent)
    assert last["validation/main/loss"] < 0.9 * first["validation/main/loss"]
    assert (
        min(
            last[f"main/{key}"]
            for key in ("loss_adversarial", "loss_discriminators", "grad_norm_discriminators")
        )
        > 0
    )


def test_long_speech_in_blocks_is_as_if_whole(weights, monkeypatch):
    vocoder = inference.Vocoder.load(weights, torch.device("cpu"))
    features = np.random.default_rng(0).normal(size=(400, 12))
    whole = vocoder.sound_of(features)
    monkeypatch.setattr(inference, "_BLOCK_FRAMES", 150)
    np.testing.assert_allclose(vocoder.sound_of(features), whole, atol=1e-5)


def test_rebuilt_speech_has_the_frames_and_labels_of_the_real(files, weights, tmp_path):
    run("vocode", "--model", weights, files / "data", tmp_path / "rebuilt")
    run("fbank", "--config", files / "fbank.conf", tmp_path / "rebuilt", tmp_path / "fbank")
    assert (
        DataDir.read(tmp_path / "rebuilt").transcripts == DataDir.read(files / "data").transcripts
    )
    assert len({(d / "fbank" / "utt2num_frames").read_text() for d in (files, tmp_path)}) == 1


def test_a_tts_speaks_through_it(toy, synthesisers, files, weights, tmp_path, capsys):
    argv = ["tts-decode", "--model", synthesisers / "monotonic" / "model.loss.best"]
    argv += ["--json", toy / "dev.json", "--out", tmp_path / "feats", "--num-save-examples=1"]
    run(*argv, "--vocoder", weights)
    [wav] = tmp_path.glob("wav/*.wav")
    features = dict(kaldiio.load_ark(str(tmp_path / "feats.ark")))[wav.stem]
    vocoder = inference.Vocoder.load(weights, torch.device("cpu"))
    np.testing.assert_allclose(soundfile.read(wav)[0], vocoder.sound_of(features), atol=1e-4)

    (tmp_path / "other.conf").write_text("--num-mel-bins=12\n--low-freq=300\n")
    argv += ["--cmvn", files / "cmvn.ark", "--fbank-config", tmp_path / "other.conf"]
    assert main([*map(str, argv), f"--vocoder={weights}"]) == 1
    assert "trained on other filterbanks" in capsys.readouterr().err


def test_mistakes_are_named(toy, files, weights, tmp_path, capsys):
    def refusal(*argv):
        assert main([*map(str, argv)]) == 1
        return capsys.readouterr().err

    assert "needs audio" in refusal(*training(files, tmp_path, train_json=toy / "train.json"))
    assert "a frame has 160" in refusal(*training(files, tmp_path, upsample_rates="8,8,4"))
    stored = json.loads(weights.with_name("model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(stored | {"asrkit_format": 2}))
    later = shutil.copy(weights, tmp_path)
    assert "Upgrade" in refusal("vocode", "--model", later, files / "data", tmp_path / "out")


def test_away_from_the_edges_the_generator_is_that_of_transformers():
    transformers = pytest.importorskip("transformers")
    width, hidden, rates = 4, 6, (4, 4, 2)
    options = UnivNetOptions(
        channels=width, noise_dim=hidden, predictor_channels=hidden, upsample_rates=rates
    )
    ours = UnivNet(5, math.prod(rates), options).double()
    sizes = {"model_in_channels": hidden, "kernel_predictor_hidden_channels": hidden}
    sizes |= {"model_hidden_channels": width, "num_mel_bins": 5, "resblock_stride_sizes": rates}
    theirs = transformers.UnivNetModel(transformers.UnivNetConfig(**sizes)).double()
    pairs = [(ours.first, theirs.conv_pre), (ours.last, theirs.conv_post)]
    for stage, block in zip(ours.stages, theirs.resblocks, strict=True):
        own, other = stage.predictor, block.kernel_predictor
        pairs += [(stage.upsample, block.convt_pre), (own.first[0], other.input_conv)]
        pairs += zip(stage.dilated, (each.conv for each in block.resblocks), strict=True)
        for layers, each in zip(own.blocks, other.resblocks, strict=True):
            pairs += [(layers[0], each.conv1), (layers[2], each.conv2)]
        for part in ("weight", "bias"):
            rows = torch.stack([getattr(output, part) for output in own.outputs])
            rows = rows.unflatten(1, (-1, 2 * width))  # (layers, taps x inputs + 1, outputs, ...)
            kernels = rows[:, :-1].unflatten(1, (-1, width)).movedim(1, 3)
            for conv, values in ((other.kernel_conv, kernels), (other.bias_conv, rows[:, -1])):
                getattr(conv, part).data = values.reshape_as(getattr(conv, part))
    for own, other in pairs:
        other.weight.data, other.bias.data = own.weight.data, own.bias.data
    features, noise = torch.randn(2, 60, 5).double(), torch.randn(2, 60, hidden).double()
    inside = slice(25 * math.prod(rates), 35 * math.prod(rates))  # theirs reflects at the edges
    torch.testing.assert_close(
        ours(features, noise)[:, inside], theirs(features, noise).waveforms[:, inside]
    )
