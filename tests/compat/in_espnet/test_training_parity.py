"""Losses, gradients and ten updates beside ESPnet1's: the same weights, float64, no padding."""

import json
import math
import re
from itertools import cycle
from types import SimpleNamespace

import chainer
import pytest
import torch
from espnet.asr.pytorch_backend.asr import CustomUpdater as TheirUpdater
from espnet.bin import asr_train, lm_train
from espnet.lm.pytorch_backend.lm import BPTTUpdater
from espnet.nets.lm_interface import dynamic_import_lm
from espnet.nets.pytorch_backend.transformer.optimizer import get_std_opt
from espnet.scheduler.scheduler import dynamic_import_scheduler
from espnet.utils.dynamic_import import dynamic_import
from torch.nn.utils import clip_grad_norm_

from asrkit.commands.training.lm_train import LmOptimizerOptions
from asrkit.compat import espnet1
from asrkit.compat.forks.runner import ForkRunner
from asrkit.config import Settings
from asrkit.config.plugins import load_class
from asrkit.data.corpus import SpeechCorpus, TextCorpus
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.families.description import load_asr
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import write_data_json
from asrkit.formats.utterances import Label, Utterance
from asrkit.objectives.lm import LmObjective
from asrkit.objectives.supervised import HybridObjective
from asrkit.objectives.task import AsrTask
from asrkit.training.clock import Clock
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.ranks import Ranks
from asrkit.training.tally import Tally
from asrkit.training.updater import CustomUpdater, UpdaterOptions
from asrkit.weights.espnet_names import renamed
from asrkit.weights.trained import load_any_lm
from tests.helpers import BINS, EXAMPLES, ROOT, VOCABULARY, flags, flat

BACKEND = "espnet.nets.pytorch_backend"
FORKS = [f"{ROOT}/tests/compat/forks.py:{name}" for name in ("Standard", "OpenWindow")]
FORKS += [f"{path}:Fork" for path in sorted(ROOT.parent.glob("shared/forks/*.py"))]
PLAN = [[0, 1, 2], [3, 4], [5, 6, 7]]
SHAPES = [(45, 4), (38, 3), (30, 2)]  # the frames and tokens of each batch's rows
RNN = {"model_module": f"{BACKEND}.e2e_asr:E2E", "elayers": 2, "eunits": 8, "eprojs": 10}
RNN |= {"dunits": 12, "adim": 6, "aconv_chans": 3, "aconv_filts": 5, "eps": 1e-4}
TRANSFORMER = {"model_module": f"{BACKEND}.e2e_asr_transformer:E2E", "adim": 16, "aheads": 2}
TRANSFORMER |= {"elayers": 2, "eunits": 24, "dlayers": 2, "dunits": 20, "mtlalpha": 0.3}
TRANSFORMER |= {"lsm_weight": 0.1, "opt": "noam", "transformer_warmup_steps": 4}
TRANSFORMER |= {"transformer_lr": 0.1}
CONFORMER = TRANSFORMER | {"model_module": f"{BACKEND}.e2e_asr_conformer:E2E"}
RELATIVE = CONFORMER | {
    "transformer_encoder_pos_enc_layer_type": "rel_pos",
    "transformer_encoder_selfattn_layer_type": "rel_selfattn",
    "transformer_length_normalized_loss": False,
    "macaron_style": True,
    "use_cnn_module": True,
    "cnn_module_kernel": 5,
}
INTERMEDIATE = {"elayers": 3, "intermediate_ctc_layer": "1,2", "intermediate_ctc_weight": 0.2}
RECOGNISERS = {
    "blstmp": RNN | {"subsample": "1_2_2", "atype": "location"},
    "vggblstm": RNN | {"etype": "vggblstm", "dlayers": 2, "opt": "adam", "eps": None},
    "vggbgrup": RNN | {"etype": "vggbgrup", "atype": "add", "dtype": "gru", "dlayers": 2},
    "lstmp": RNN | {"etype": "lstmp", "subsample": "2_3", "context_residual": True},
    "gru-ctc": RNN | {"etype": "gru", "mtlalpha": 1.0},
    "attention-alone": RNN | {"mtlalpha": 0.0, "lsm_weight": 0.1},
    "sampled": RNN | {"sampling_probability": 1.0, "atype": "add"},
    "unigram": RNN | {"lsm_type": "unigram", "lsm_weight": 0.2},
    "transformer": TRANSFORMER,
    "transformer-linear": TRANSFORMER | {"transformer_input_layer": "linear"},
    "conformer": CONFORMER,
    "conformer-legacy": RELATIVE,
    "conformer-latest": RELATIVE | {"rel_pos_type": "latest"},
    "intermediate": TRANSFORMER | INTERMEDIATE,
    "conditioned": TRANSFORMER | INTERMEDIATE | {"self_conditioning": True, "mtlalpha": 1.0},
    "conformer-conditioned": RELATIVE | INTERMEDIATE | {"self_conditioning": True},
}
LM = {"layer": 2, "unit": 12, "dropout_rate": 0.0}
LANGUAGE_MODELS = {
    "default": LM | {"embed_unit": 6},
    "default-gru": LM | {"type": "gru", "tie_weights": True},
    "seq_rnn": LM | {"model_module": "seq_rnn"},
    "transformer": LM | {"model_module": "transformer", "att_unit": 8, "embed_unit": 6, "lr": 0.1},
    "no-positions": LM | {"model_module": "transformer", "pos_enc": "none", "lr": 0.01},
}


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    directory, generator = tmp_path_factory.mktemp("even"), torch.Generator().manual_seed(0)
    shapes = {f"u{i}": shape for batch, shape in zip(PLAN, SHAPES, strict=True) for i in batch}
    matrices = (
        (k, torch.randn(n, BINS, generator=generator).numpy()) for k, (n, _) in shapes.items()
    )
    places, _ = write_ark(directory / "feats.ark", matrices, compress=False)
    utterances = []
    for name, (frames, tokens) in shapes.items():
        ids = tuple(torch.randint(2, 6, [tokens], generator=generator).tolist())
        transcript = Label("", "", ids, len(VOCABULARY))
        utterances.append(Utterance(name, "s", places[name], frames, BINS, transcript))
    write_data_json(directory / "data.json", utterances)
    return SimpleNamespace(corpus=SpeechCorpus(utterances), json=directory / "data.json")


def in_order(corpus):
    return BatchStream(corpus, PLAN[::-1], StreamOptions(sortagrad=-1))


class Batches(chainer.dataset.Iterator):
    drawn = 0

    @property
    def epoch(self):
        return self.drawn // len(PLAN)

    def __init__(self, batches):
        self._batches = cycle(batches)

    def __next__(self):
        self.drawn += 1
        return next(self._batches)


def store(model, description, directory):
    """As ESPnet1 does, but with noise on the weights, so that no bias is zero."""
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    (directory / "model.json").write_text(json.dumps(description))
    torch.save(model.state_dict(), directory / "model.best")
    return directory / "model.best"


def compare(ours, their_model, their_loss, their_update, record):
    """`their_loss` is that of the first batch; `their_update` updates, and returns its loss."""
    their_loss.backward()
    theirs = renamed(
        {n: p.grad for n, p in their_model.named_parameters(remove_duplicate=False)},
        ours.model.state_dict(),
    )
    their_model.zero_grad()
    batch = ours.get_iterator("main").first()
    (loss := ours.loss(batch)).backward()
    gradients = [(p.grad, theirs[name]) for name, p in ours.model.named_parameters()]
    own, wanted = (torch.cat([g.flatten() for g in side]) for side in zip(*gradients, strict=True))
    ours.clear_gradients()
    losses = []
    for _ in range(10):
        ours.tally = Tally()
        assert ours.update()
        losses.append((ours.tally.means()["loss"], their_update()))
    errors = {
        "loss": abs(loss.item() / their_loss.item() - 1),
        "gradients": float((own - wanted).norm() / wanted.norm()),
        "updates": max(abs(one - other) / min(1, abs(other)) for one, other in losses),
    }
    record("errors", errors)
    assert max(errors.values()) < 1e-9, errors
    assert abs(losses[9][1] / losses[0][1] - 1) > 0.01  # the same batch: they did move the model


def both_updaters(options, speech, directory, method=None, their_kind=TheirUpdater):
    """Ours has read the model from the files that ESPnet1 would write."""
    argv = [*flags(options), f"--train-json={speech.json}", "--backend=pytorch"]
    kind = dynamic_import(options["model_module"])
    args = kind.add_arguments(asr_train.get_parser(required=False)).parse_args(argv)
    args.char_list = VOCABULARY.tokens
    torch.manual_seed(0)
    model = kind(BINS, len(VOCABULARY), args)
    own, _ = load_asr(store(model, [BINS, len(VOCABULARY), vars(args)], directory))

    settings = Settings.from_command_line(argv, [])
    task = AsrTask(own.train(), VOCABULARY, in_order(speech.corpus), None)
    objective = HybridObjective(task, settings.get(HybridObjective.Options))
    objective = method(objective, task, method.Options()) if method else objective
    in_float64 = UpdaterOptions(train_dtype="float64")
    ours = CustomUpdater(objective, in_float64, settings.get(OptimizerOptions))

    parameters = model.double().parameters()
    if args.opt == "noam":
        optimizer = get_std_opt(
            parameters, args.adim, args.transformer_warmup_steps, args.transformer_lr
        )
    elif args.opt == "adam":
        optimizer = torch.optim.Adam(parameters)
    else:
        optimizer = torch.optim.Adadelta(parameters, rho=0.95, eps=args.eps)
    optimizer.target = model.reporter
    batches = Batches(converted(speech.corpus.load(rows), model) for rows in PLAN)
    return ours, their_kind(model, 5.0, {"main": batches}, optimizer, torch.device("cpu"), 0)


def converted(batch, model):
    step = int(model.subsample[0])
    return batch.features[:, ::step].double(), -(-batch.feature_lengths // step), batch.tokens


@pytest.mark.parametrize("name", RECOGNISERS)
def test_a_recogniser_trains_as_in_espnet(name, speech, tmp_path, record_property):
    ours, theirs = both_updaters(RECOGNISERS[name], speech, tmp_path)
    model = theirs.model
    if name == "unigram":  # ESPnet1 miscounts the tokens: see docs/migration.md
        model.dec.labeldist = ours.objective.loss_setup.token_frequencies.numpy()

    def their_update():
        theirs.update()
        return model.loss.item()

    loss = model(*converted(speech.corpus.load(PLAN[0]), model))
    compare(ours, model, loss, their_update, record_property)


@pytest.mark.parametrize(
    ("model", "accum_grad"),
    [
        (RECOGNISERS["blstmp"], 1),
        (TRANSFORMER, 4),
        # A bias before batch normalisation has no gradient, and Adam would enlarge its rounding.
        (RELATIVE | {"opt": "adadelta", "eps": 1e-4}, 2),
    ],
    ids=["blstmp", "transformer", "conformer"],
)
@pytest.mark.parametrize("name", FORKS, ids=lambda name: name.rpartition("/")[2])
def test_a_fork_makes_the_weights_that_it_makes_under_espnet(
    name, model, accum_grad, speech, tmp_path
):
    kind = load_class(name, espnet1.CustomUpdater)
    own = {key: value for key, value in vars(kind).items() if callable(value)}
    their_kind = type("Fork", (TheirUpdater,), own)
    usual, theirs = both_updaters(model, speech, tmp_path, their_kind=their_kind)
    theirs.accum_grad, theirs.converter = accum_grad, lambda batch, device: batch
    options = UpdaterOptions(train_dtype="float64", accum_grad=accum_grad)
    optimizer = usual.get_optimizer("main").options
    ours = ForkRunner(kind, {}, usual.objective, options, optimizer, Ranks())

    before = flat(ours.model)
    while ours.iteration < 10:
        ours.update()
    while theirs.get_iterator("main").drawn < ours.epoch_detail * len(PLAN) - 0.5:
        theirs.update()
    expected = renamed(theirs.model.state_dict(), ours.model.state_dict())
    torch.testing.assert_close(dict(ours.model.state_dict()), expected, rtol=0, atol=1e-9)
    assert (
        ours.fork.iteration == theirs.iteration and (flat(ours.model) - before).abs().max() > 1e-3
    )


def test_the_fork_in_the_docs_makes_the_updates_of_its_objective(speech, tmp_path):
    page = (ROOT / "docs" / "migration.md").read_text(encoding="utf-8")
    names = {"CustomUpdater": TheirUpdater, "math": math, "clip_grad_norm_": clip_grad_norm_}
    exec(re.search(r"```python\n(class Fork.*?)```", page, re.DOTALL)[1], names)
    method = load_class(f"{EXAMPLES}/confidence_penalty.py:ConfidencePenalty", object)
    ours, fork = both_updaters(TRANSFORMER, speech, tmp_path, method, names["Fork"])
    for updater in [ours, fork] * 3:
        updater.update()
    torch.testing.assert_close(*(flat(u.model.ctc) for u in (ours, fork)), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_language_model_trains_as_in_espnet(name, speech, tmp_path, record_property):
    argv = [*flags(LANGUAGE_MODELS[name]), "--backend=pytorch"]
    kind = dynamic_import_lm(LANGUAGE_MODELS[name].get("model_module", "default"), "pytorch")
    parser = kind.add_arguments(lm_train.get_parser(required=False))
    parser.add_argument("--lr", type=float, default=1.0)
    args = parser.parse_args(argv)
    args.char_list_dict = {token: index for index, token in enumerate(VOCABULARY.tokens)}
    torch.manual_seed(0)
    model = kind(len(VOCABULARY), args)
    own, description = load_any_lm(store(model, vars(args), tmp_path))
    model.double().eval()  # its positions have a dropout that no option turns off
    if name == "seq_rnn":  # ESPnet1 trains it along the batch instead of the sentence
        model.rnn.batch_first = True
        model.rnn.register_forward_hook(lambda _, __, out: (out[0].contiguous(), out[1]))

    corpus = TextCorpus([utterance.token_ids for utterance in speech.corpus.utterances])
    per_sentence = description.options.family == "default"
    ours = CustomUpdater(
        LmObjective(own.train(), VOCABULARY, in_order(corpus), per_sentence),
        UpdaterOptions(train_dtype="float64"),
        Settings.from_command_line(argv, []).get(LmOptimizerOptions),
    )
    pairs = [corpus.load(rows).inputs_and_targets(VOCABULARY.end, VOCABULARY.end) for rows in PLAN]
    batches = [list(zip(x.numpy(), t.numpy(), strict=True)) for x, t in pairs]
    optimizer = torch.optim.SGD(model.parameters(), lr=args.lr)
    optimizer.target = chainer.Link()
    theirs, reporter = (
        BPTTUpdater(Batches(batches), model, optimizer, [], [-1], 5.0),
        chainer.Reporter(),
    )
    reporter.add_observer("main", optimizer.target)

    def their_update():
        with reporter.scope(told := {}):
            theirs.update()
        return told["main/loss"]

    compare(
        ours, getattr(model, "model", model), model(*pairs[0])[0], their_update, record_property
    )


@pytest.mark.parametrize(("name", "own"), [("noam", {}), ("cosine", {"total": 30})])
def test_a_language_models_schedules_are_espnets(name, own):
    settings = {"warmup": 7} | own
    theirs = dynamic_import_scheduler(name).build("lr", **settings)
    keys = {f"lr_{name}_{key}": value for key, value in settings.items()}
    ours = LmOptimizerOptions(lr=0.5, schedulers=f"lr={name}", **keys)
    rates = [ours.rate(step + 1, Clock(), 1) for step in range(80)]
    assert rates == pytest.approx([0.5 * theirs.scale(step) for step in range(80)])
