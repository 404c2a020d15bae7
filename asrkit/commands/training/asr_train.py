"""Train a recogniser. This is asr_train.py."""

import logging
from collections.abc import Sequence
from functools import partial

from asrkit.audio.excerpts import require_channels_listed
from asrkit.commands.outputs import Outputs, only_added_to, training_directory
from asrkit.commands.training.asr_data import AsrSets, DataOptions
from asrkit.commands.training.asr_objectives import OBJECTIVES, ObjectiveChoice, Stack
from asrkit.commands.training.batch_fitting import UpdateSize, fitted_batches
from asrkit.commands.training.forks import ForkOptions, chosen_fork, equip, fork_options
from asrkit.commands.training.running import Experiment, ProcessOptions, Session, train
from asrkit.compat.forks.runner import ForkRunner
from asrkit.config import Settings, to_dict
from asrkit.config.settings import CommonOptions
from asrkit.config.unsupported import Unsupported, UnsupportedInModels
from asrkit.data.plan import BatchOptions
from asrkit.data.stream import StreamOptions
from asrkit.errors import UserError
from asrkit.families.description import AsrDescription
from asrkit.families.ignored_options import ALL_OPTIONS, ignored_options
from asrkit.families.interface import Family
from asrkit.families.registry import (
    FamilyChoice,
    built_in_family,
    model_module_to_train,
    named_family,
)
from asrkit.features.acoustics import ACOUSTIC_STEPS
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
    TrainerOptions,
    BatchOptions,
    UpdateSize,
    StreamOptions,
    OptimizerOptions,
    UpdaterOptions,
    TransferOptions,
    ProcessOptions,
    ExampleOptions,
    Unsupported,
    FamilyChoice,
)
_CHOICES = (OnTheFlyOptions, UnsupportedInModels, ObjectiveChoice)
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
    """Those of the chosen family, objective and updater."""
    settings.get(Unsupported)  # first, since other keys take lists for several encoders
    family = _chosen_family(settings)
    updater_options = fork_options(fork) if (fork := chosen_fork(settings)) else []
    if family.is_self_contained:
        return [*family.options, *updater_options]
    settings.get(UnsupportedInModels)  # and before its own keys are found unknown
    ignored_options(family, settings)  # which refuses some
    stack = Stack.chosen(_objective_choice(settings, family), family)
    return [*family.options, *_CHOICES, *stack.options, *updater_options]


def unchosen_options(settings: Settings) -> Sequence[type]:
    """No mistakes of spelling: other families' options, and those of a seed model's CR-CTC."""
    if _chosen_family(settings).is_self_contained:
        return ()
    goes_on = settings.get(TransferOptions).init and settings.get(ObjectiveChoice).objective
    return (*ALL_OPTIONS, *([ConsistencyRegularizedCtc.Options] if goes_on else []))


def run(settings: Settings) -> int:
    classes = [*OPTIONS, *plugin_options(settings)]
    has_own_objective = ":" in (settings.get(ObjectiveChoice).objective or "")
    is_own = has_own_objective or not built_in_family(settings.get(FamilyChoice).model_module)
    return train("asr-train", settings, classes, build, likes_bfloat16=True, runs_users_code=is_own)


def build(settings: Settings, session: Session) -> Experiment:
    family = _chosen_family(settings)
    choices = Settings() if family.is_self_contained else settings
    stack = Stack.chosen(_objective_choice(settings, family), family)
    for options in stack.options:
        settings.get(options)  # which names their mistakes before the data is read
    if ignored := ignored_options(family, choices):
        logger.warning("the %s model ignores %s", family.name, ", ".join(ignored))

    features = choices.get(OnTheFlyOptions).build()
    sets = AsrSets.read(settings.get(DataOptions), family, features)
    _require_input_for(family, sets)
    for listed in (sets.training, sets.validation):
        require_channels_listed(listed, choices.get(OnTheFlyOptions).fbank_conf)
    if features and sets.lists_audio and stack.has(Cycle):
        raise UserError("the cycle needs dumped features", cure="Give a data.json that lists them.")
    transfer = settings.get(TransferOptions)
    is_trained = session.resume_from or transfer.init or transfer.enc_init
    if not (is_trained or family.recognizes_untrained(settings)):
        stack.require_able_to_start_untrained()

    model, config = family.start(settings, sets.input_size, sets.vocabulary)
    if not session.resume_from:
        copy_initial_weights(model.stored_module, transfer)
    freeze(model.stored_module, transfer.freeze_mods)
    description = AsrDescription(
        model_module_to_train(settings),
        family,
        config,
        model.encoder.input_size,
        model.vocabulary,
        sets.preprocess,
        features,
        sets.bandwidth(model),
    )
    batches = fitted_batches(settings, model, session.ranks)
    settings = batches | settings
    task = sets.task(settings, session, model, description.bandwidth)
    outdir = settings.get(CheckpointOptions).outdir
    assert task.validation
    plots = ExamplePlots(model, task.validation, settings.get(ExampleOptions), outdir)
    objective, new_updater = stack.build(task, settings), None
    if fork := chosen_fork(settings):
        equip(objective, task, settings.get(ForkOptions))
        arguments = to_dict(*map(settings.get, [*OPTIONS, *plugin_options(settings)]))
        new_updater = partial(ForkRunner, fork, arguments | config)
    return Experiment(
        objective,
        task.validation,
        _BEST_MODELS,
        description.write,
        observers=[Throttled(plots)],
        file_settings={"preprocessing": sets.preprocess.to_settings()},
        new_updater=new_updater,
        defaults=batches,
    )


def _chosen_family(settings: Settings) -> Family:
    name = model_module_to_train(settings)
    return built_in_family(name) or named_family(name, [*OPTIONS, CommonOptions])


def _objective_choice(settings: Settings, family: Family) -> Settings:
    if family.is_self_contained:
        return Settings()
    return settings.without("unlabeled_json") if chosen_fork(settings) else settings


def _require_input_for(family: Family, sets: AsrSets) -> None:
    if not family.takes_waveforms:
        if sets.input_size == 1:
            cure = "Give --cmvn to compute features on the fly, or list dumped ones."
            raise UserError("data.json lists waveforms, and this model takes features", cure=cure)
    elif sets.feature_pipeline:
        raise UserError(f"the {family.name} model takes waveforms", cure="Leave out --cmvn.")
    elif sets.preprocess.transforms:
        cure = f"For waveforms it takes only {', '.join(ACOUSTIC_STEPS)}."
        raise UserError("preprocess-conf transforms features, not waveforms", cure=cure)
