"""Small data, models and objectives that many tests build on."""

import json
import multiprocessing
import os
import re
import resource
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch

import asrkit.commands.training.running
from asrkit.bin.main import main
from asrkit.commands.training.asr_objectives import ObjectiveChoice, Stack
from asrkit.config import Settings
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.families.registry import named_family
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import read_data_json, write_data_json
from asrkit.formats.utterances import Label, Utterance
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.tts.choice import TTS_OPTIONS
from asrkit.objectives.supervised import HybridObjective
from asrkit.objectives.task import AsrTask
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.ranks import Ranks
from asrkit.training.updater import CustomUpdater, UpdaterOptions
from asrkit.weights.description import TtsDescription

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "docs" / "examples"
VOCABULARY = Vocabulary.of_units("ABCD")
BINS = 12
ON_A_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
DEVICES = ["cpu", pytest.param("cuda", marks=ON_A_GPU)]
TINY = {
    "model_module": "conformer",
    "adim": 16,
    "aheads": 2,
    "elayers": 1,
    "eunits": 32,
    "dunits": 32,
    "frontend_channels": 4,
    "use_cnn_module": True,
    "cnn_module_kernel": 5,
    "cnn_module_norm": "layer",
}
TINY_TRANSDUCER = TINY | {"model_module": "conformer_transducer", "dunits": 8}
TINY_TRANSDUCER |= {"dec_embed_dim": 4, "joint_dim": 16}
TINY_TTS = {
    "monotonic": {"state_dim": 16, "context_layers": 1},
    "tacotron2": {
        **dict.fromkeys(("embed_dim", "econv_chans", "eunits", "prenet_units", "adim"), 8),
        "dunits": 16,
        "postnet_chans": 8,
        "econv_layers": 1,
        "postnet_layers": 2,
        "aconv_chans": 2,
        "aconv_filts": 2,
        "reduction_factor": 3,
        "dropout_rate": 0.1,
    },
}
TINY_VOCODER = {
    **dict.fromkeys(("channels", "noise_dim", "predictor_channels"), 2),
    **dict.fromkeys(("spectrogram_channels", "period_channels", "threads"), 1),
    "periods": "2,3",
    "segment_frames": 6,
}


def tiny_tts(name, **changes):
    """With random weights throughout, where a new one would start with zeros."""
    torch.manual_seed(0)
    options = TTS_OPTIONS[name](**TINY_TTS[name] | changes)
    tts = TtsDescription(BINS, VOCABULARY, 2 * BINS, False, options).build()
    tts.keep_voices(torch.randn(9, 2 * BINS))
    for parameter in tts.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return tts


def tiny_model(vocabulary=VOCABULARY, **changes):
    return new_model(TINY | changes, vocabulary)


def new_model(options, vocabulary=VOCABULARY, input_size=BINS):
    torch.manual_seed(0)
    family = named_family(options.get("model_module", "rnn"))
    return family.start(Settings.from_stored(options, "a test"), input_size, vocabulary)[0]


def write_set(directory, name, size, seed):
    """Utterances in which each token is a noisy pattern of its own, so that they can be learnt."""
    rng, patterns = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(9, BINS))
    spoken, matrices = {}, {}
    for number in range(size):
        key, ids = f"s{number % 3}-{name}{number:02}", rng.integers(2, 6, rng.integers(1, 5))
        frames = [row for i in ids for row in [i] * rng.integers(9, 13) + [0] * 4] + [0] * 6
        spoken[key] = ids.tolist()
        matrices[key] = (patterns[frames] + 0.2 * rng.normal(size=(len(frames), BINS))).astype("f")
    locations, rows = write_ark(directory / f"{name}.ark", matrices.items(), compress=False)
    utterances = []
    for key, ids in spoken.items():
        text = " ".join(VOCABULARY.decode(ids))
        transcript = Label(text, text, tuple(ids), len(VOCABULARY))
        utterances.append(Utterance(key, key[:2], locations[key], rows[key], BINS, transcript))
    write_data_json(directory / f"{name}.json", utterances)
    (directory / f"{name}.txt").write_text("".join(u.transcript.text + "\n" for u in utterances))


@dataclass
class Toy:
    """A toy corpus on disk."""

    directory: Path

    def __truediv__(self, name):
        return self.directory / name

    def corpus(self, name="train"):
        return SpeechCorpus(read_data_json(self / f"{name}.json"))

    def task(self, plan, model=None):
        # Sortagrad goes through a plan backwards, so this stream keeps the order given.
        def open_stream(name, _path=None, _batching=None, teacher_view=None, windows=None):
            options = StreamOptions(sortagrad=-1)
            corpus = SpeechCorpus(self.corpus().utterances, teacher_view=teacher_view)
            return BatchStream(corpus, plan[::-1], options, name=name)

        return AsrTask(model or tiny_model(), VOCABULARY, open_stream("main"), open_stream)

    def hybrid(self, plan, model=None, **options):
        return HybridObjective(self.task(plan, model), HybridObjective.Options(**options))

    def stack(self, objective, plan=([0, 1], [2, 3]), model=None, task=None, **options):
        """What asr-train would build. Every stream that it opens is the training set."""
        if re.search("teacher|ict|label", objective):
            options = {"unlabeled_json": self / "train.json"} | options
        given = {name: str(value) for name, value in options.items() if value is not None}
        settings = Settings.from_stored(given | {"objective": objective}, "a test")
        stack = Stack.chosen(settings, named_family("conformer"))
        settings.refuse_unknown([ObjectiveChoice, *stack.options])
        return stack.build(task or self.task(list(plan), model), settings)

    def cycle(self, synthesisers, plan=([0, 1], [2, 3]), model=None, **changes):
        options = {"tts_model": synthesisers / "monotonic" / "model.loss.best"}
        options |= {"unpaired_json": self / "train.json", "unpaired_text": self / "dev.txt"}
        return self.stack("cycle", plan, model, **options | changes)

    def tts_train(self, outdir, name, **changes):
        shared = {k: v for k, v in self._asr_options(outdir).items() if "num_save" not in k}
        return ["tts-train", *flags({"model_module": name} | TINY_TTS[name] | shared | changes)]

    def asr_train(self, outdir, **changes):
        sizes = {} if "pretrained_model" in changes else TINY
        return ["asr-train", *flags(sizes | self._asr_options(outdir) | changes)]

    def lm_train(self, outdir, **changes):
        options = {"train_label": self / "train.txt", "valid_label": self / "dev.txt"}
        options |= {"dict": self / "dict.txt", "outdir": outdir, "layer": 1, "unit": 16}
        options |= {"batchsize": 6, "epoch": 2, "patience": 0, "threads": 1}
        return ["lm-train", *flags(options | changes)]

    def _asr_options(self, outdir):
        options = {"train_json": self / "train.json", "valid_json": self / "dev.json"}
        options |= {"dict": self / "dict.txt", "outdir": outdir, "batch_size": 5, "epochs": 2}
        options |= {"opt": "adam", "lr": 0.01, "patience": 0, "threads": 1}
        return options | {"num_save_attention": 0, "num_save_ctc": 0}


def importing_from(folder):
    """The environment in which a child process has the asrkit that is in `folder`."""
    return {"PYTHONPATH": os.environ["PYTHONPATH"].replace(str(ROOT), str(folder), 1)}


def flags(options):
    return [f"--{k.replace('_', '-')}={v}" for k, v in options.items() if v is not None]


def cycle_options(toy, trained, synthesisers):
    """For asr-train: every part of the cycle at once."""
    return {
        "init": trained / "asr" / "model.loss.best",
        "cnn_module_norm": "layer",
        "tts_model": synthesisers / "monotonic" / "model.loss.best",
        "unpaired_json": toy / "dev.json",
        "unpaired_text": toy / "dev.txt",
        "unpaired_text_batch_size": 3,
        "cycle_lm": trained / "lm" / "rnnlm.model.best",
        "update_tts": True,
    }


def updater_for(objective, optimizer=None, device="cpu", kind=CustomUpdater, **options):
    """Plain SGD at rate 1 in float64 with no clip, so that a step is minus the gradient."""
    options = UpdaterOptions(**{"train_dtype": "float64", "grad_clip": 0} | options)
    optimizer = OptimizerOptions(**optimizer or {"opt": "sgd"})
    return kind(objective, options, optimizer, Ranks(device=torch.device(device)))


def flat(module):
    return torch.cat([parameter.detach().flatten().cpu() for parameter in module.parameters()])


def assert_identical(first, second):
    """Compare nested state bit for bit."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list | tuple):
        for one, other in zip(first, second, strict=True):
            assert_identical(one, other)
    elif isinstance(first, torch.Tensor):
        assert torch.equal(first, second)
    else:
        assert first == second


def run(*argv):
    assert main([str(word) for word in argv]) == 0


def read_log(outdir):
    return json.loads((outdir / "log").read_text())


def start_process(argv, stderr, environment=(), file_size_limit=None, capped=False):
    """Start `asrkit argv` as a real process, forked from one that has imported torch.

    If `capped`, it gets 10 seconds of CPU and 1.5 GB more than it starts with.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["tests.helpers", "asrkit.commands.training.asr_train", "torch._dynamo"]
    )
    process = context.Process(
        target=_be_asrkit, args=(argv, stderr, dict(environment), file_size_limit, capped)
    )
    process.start()
    return process


def _be_asrkit(argv, stderr, environment, file_size_limit, capped):
    os.setpgrp()  # so that a test can signal it together with its workers
    os.environ.update(environment)
    os.dup2(os.open(stderr, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    multiprocessing.set_start_method("fork", force=True)
    asrkit.commands.training.running.plot_curves = lambda records, directory: None
    if file_size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    if capped:
        memory = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (memory + 1_500_000_000,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    sys.exit(main(argv))


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
