"""Train a recogniser. This is asr_train.py.

To fine-tune, give --model-module pretrained with --pretrained-model, or --init with the weights of
one of your own. To add a loss, give --objective file.py:Class.
"""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from asrkit.commands.outputs import Outputs, only_added_to, training_directory
from asrkit.commands.training.asr_data import AsrSets, DataOptions
from asrkit.commands.training.asr_objectives import OBJECTIVES, ObjectiveChoice, Stack
from asrkit.commands.training.batch_fitting import UpdateSize, fitted_batches
from asrkit.commands.training.forks import ForkOptions, chosen_fork, equip, fork_options
from asrkit.commands.training.running import Experiment, ProcessOptions, Session, train
from asrkit.compat.forks.runner import ForkRunner
from asrkit.config import Settings, to_dict
from asrkit.config.fields import names_in
from asrkit.config.own_parser import OwnParser, TrainScript
from asrkit.config.settings import CommonOptions
from asrkit.config.unsupported import Unsupported, UnsupportedInModels
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import StreamOptions
from asrkit.errors import UserError
from asrkit.families.description import AsrDescription
from asrkit.families.ignored_options import ALL_OPTIONS, ignored_options
from asrkit.families.interface import AsrModel, Family
from asrkit.families.registry import (
    FamilyChoice,
    built_in_family,
    model_module_to_train,
    named_family,
)
from asrkit.features.pipeline import OnTheFlyOptions
from asrkit.formats.training_log import VALIDATION_OF
from asrkit.objectives.cr_ctc import ConsistencyRegularizedCtc
from asrkit.objectives.cycle import Cycle
from asrkit.report.examples import ExampleOptions, ExamplePlots
from asrkit.report.plots import Throttled
from asrkit.training.checkpointer import BestModel, CheckpointOptions
from asrkit.training.optimizer import OptimizerOptions
from asrkit.training.trainer import TrainerOptions
from asrkit.training.updater import UpdaterOptions
from asrkit.weights.transfer import TransferOptions, copy_initial_weights, freeze

logger = logging.getLogger(__name__)

_BEST_MODELS = [
    BestModel(f"{part}.{measure}.best", measure, part)
    for part in VALIDATION_OF
    for measure in ("acc", "loss")
]
OPTIONS = (
    DataOptions,
    CheckpointOptions,
    FamilyChoice,
    TransferOptions,
    TrainerOptions,
    OptimizerOptions,
    BatchOptions,
    UpdateSize,
    StreamOptions,
    UpdaterOptions,
    ProcessOptions,
    TrainScript,
    ExampleOptions,
    Unsupported,
)
# An ESPnet1 class leaves none of these to choose, and may have options of the same names.
_CHOICES = (ObjectiveChoice, OnTheFlyOptions, UnsupportedInModels)
PLUGIN_OPTIONS = (
    *ALL_OPTIONS,
    *_CHOICES,
    *(kind.Options for kind in OBJECTIVES.values()),
    ForkOptions,
)
INERT = (
    *("debugmode", "debugdir", "ctc_type", "use-ddp", "threshold", "awin"),
    # ESPnet1's search for report-cer and report-wer, which are taken without one here
    *("beam-size", "nbest", "penalty", "maxlenratio", "minlenratio", "ctc-weight", "lm-weight"),
    *("search-type", "score-norm", "score-norm-transducer", "trans-type"),
)
OUTPUTS: Outputs = {"outdir": training_directory, "tensorboard_dir": only_added_to}
TO_SAVE_MEMORY = (
    "Lower --batch-size, --batch-bins or --batch-frames-in and raise --accum-grad, "
    "or lower --max-frames."
)


def plugin_options(settings: Settings) -> list[type]:
    """Return the options of the chosen family, objective and updater."""
    settings.get(Unsupported)  # first, since other keys take lists for several encoders
    family = _chosen_family(settings)
    updater_options = fork_options(fork) if (fork := chosen_fork(settings)) else []
    if family.is_self_contained:
        return [*family.options, *updater_options]
    settings.get(UnsupportedInModels)  # and before its own keys are found unknown
    ignored_options(family, settings)  # which refuses some
    stack = _chosen_stack(settings, family)
    chosen = [*family.chosen_options(settings), *_CHOICES, *stack.options, *updater_options]
    if script := settings.get(TrainScript).train_script:
        if not fork:
            raise UserError("train-script is for a fork's own model class or --updater")
        taken = frozenset(names_in([*OPTIONS, CommonOptions, *chosen]))
        chosen.append(OwnParser(script=script).options(taken))
    return chosen


def unchosen_options(settings: Settings) -> Sequence[type]:
    """Return options that are known but unused: other models', and a seed model's CR-CTC."""
    if _chosen_family(settings).is_self_contained:
        return ()
    goes_on = settings.get(TransferOptions).init and settings.get(ObjectiveChoice).objective
    return (*ALL_OPTIONS, *([ConsistencyRegularizedCtc.Options] if goes_on else []))


def run(settings: Settings) -> int:
    classes = [*OPTIONS, *plugin_options(settings)]
    likes_bfloat16 = not _chosen_family(settings).is_self_contained
    return train("asr-train", settings, classes, build, likes_bfloat16=likes_bfloat16)


def build(settings: Settings, session: Session) -> Experiment:
    """Read the data, and build the model and the objective that trains it."""
    family = _chosen_family(settings)
    stack = _chosen_stack(settings, family)
    for options in stack.options:
        settings.get(options)  # which names their mistakes before the data is read
    inherited = family.inherited(settings, session.resume_from)
    settings = inherited | settings
    choices = Settings() if family.is_self_contained else settings
    if ignored := ignored_options(family, choices):
        logger.warning("the %s model ignores %s", family.name, ", ".join(ignored))

    sets = AsrSets.read(settings.get(DataOptions), choices.get(OnTheFlyOptions))
    sets.require_input_for(family)
    if sets.feature_pipeline and sets.lists_audio and stack.has(Cycle):
        raise UserError("the cycle needs dumped features", cure="Give a data.json that lists them.")
    transfer = settings.get(TransferOptions)
    is_trained = session.resume_from or transfer.init or transfer.enc_init
    if not (is_trained or family.recognizes_untrained(settings)):
        stack.require_able_to_start_untrained()

    model, description = _starting_model(settings, family, sets, bool(session.resume_from))
    batches = fitted_batches(settings, model, session.ranks)
    settings = batches | settings
    task = sets.task(settings, session, model, description.bandwidth)
    assert task.validation
    outdir = settings.get(CheckpointOptions).outdir
    plots = ExamplePlots(model, task.validation, settings.get(ExampleOptions), outdir)
    objective, new_updater = stack.build(task, settings), None
    if fork := chosen_fork(settings):
        equip(objective, task, settings.get(ForkOptions))
        new_updater = partial(ForkRunner, fork, _forks_arguments(settings, description))
    return Experiment(
        objective,
        task.validation,
        _BEST_MODELS,
        description.write,
        observers=[Throttled(plots)],
        file_settings={"preprocessing": sets.preprocess.to_settings()},
        new_updater=new_updater,
        defaults=inherited | batches,
    )


def _forks_arguments(settings: Settings, description: AsrDescription) -> dict[str, Any]:
    chosen: list[Any] = [*map(settings.get, [*OPTIONS, *plugin_options(settings)])]
    arguments, script = to_dict(*chosen), settings.get(TrainScript).train_script
    if script and not description.family.is_self_contained:  # or else its config has them
        given = {name: v for name, v in to_dict(*chosen[:-1]).items() if settings.first_given(name)}
        arguments |= vars(OwnParser(script=script).parse(chosen[-1], given))
    return arguments | description.config | {"char_list": description.vocabulary.tokens}


def _starting_model(
    settings: Settings, family: Family, sets: AsrSets, is_resumed: bool
) -> tuple[AsrModel, AsrDescription]:
    model, config = family.start(settings, sets.input_size, sets.vocabulary)
    transfer = settings.get(TransferOptions)
    if not is_resumed:
        copy_initial_weights(model.stored_module, transfer)
    freeze(model.stored_module, transfer.freeze_mods)
    return model, AsrDescription(
        model_module_to_train(settings),
        family,
        config,
        model.encoder.input_size,
        model.vocabulary,
        sets.preprocess,
        sets.feature_pipeline,
        sets.bandwidth(model),
        sets.longest_frames(model),
    )


def _chosen_family(settings: Settings) -> Family:
    name = model_module_to_train(settings)
    shared = [*OPTIONS, CommonOptions, *([ForkOptions] if chosen_fork(settings) else [])]
    script = settings.get(TrainScript).train_script
    return built_in_family(name) or named_family(name, shared, script)


def _chosen_stack(settings: Settings, family: Family) -> Stack:
    if family.is_self_contained:
        return Stack.chosen(Settings(), family)
    # A fork's updater reads the untranscribed speech itself.
    own = settings.without("unlabeled_json") if chosen_fork(settings) else settings
    return Stack.chosen(own, family)
