"""The settings for fine-tuning Whisper, on a language that it knows or on a new one."""

import math

from asrkit.recipes.budget import MAX_WINDOWS
from asrkit.recipes.suggestions.fine_tuning import fitted_batches, learning_rate
from asrkit.recipes.suggestions.task import SCHEDULE, Config, Task

# A model learns from its own labels only what it must infer from less than it heard for them.
_NOISY_STUDENT: Config = {"pretrained-mask-share": 0.25}
# The frames and the mean seconds of speech of Whisper's window, and of as many clips at true length
WINDOW, _CLIPS = (3000, 22), (2000, 16)
# An update takes Whisper back towards the original by this over the seconds of speech, at most 1 %.
_ANCHOR_SECONDS, _MAX_PULL = 12, 0.01
_KEEPING_PULL = 3  # times that, since replay alone covers only speech like its own

# For a language that Whisper does not know, as chosen on Killkan's dev set
_NEW_LANGUAGE: Config = {"letter-ctc-weight": 0.3, "frequency-warp": 0.08}
_JOINT_DECODING: Config = {"search": "beam", "beam-size": 3, "ctc-weight": 0.35}
SELF_TRAINING: Config = {"teacher_method": "none", "generations": 2, "label_share": 0.85}
_NEW_PULL, _STUDENT_PULL = 0.5, 0.1  # times the usual. A student is pulled to the seed model
_TRUE_LENGTH_HOURS = 0.5  # with less, the decoder does not unlearn its padding, and loops
_UNLABELED_SECONDS_AN_UPDATE, _MAX_STUDY_UPDATES = 56, 1000


def configs(task: Task) -> dict[str, Config]:
    """Fit the schedule to the run: the less speech, the more epochs and anchor-decay."""
    for_an_hour = 7.5 if is_true_length(task) else 5
    epochs = task.chosen_epochs or min(max(round(for_an_hour * task.hours**-0.4), 2), 12)
    batches, updates = _batches(task, is_true_length(task))
    train = {
        **({"language": task.language} if task.language else {}),
        "pretrained-mask-share": 0.15,
        **(_NEW_LANGUAGE if task.is_new_language else {}),
        **(_NOISY_STUDENT if task.is_model_labelled else {}),
        "freeze-mods": "decoder.embed_tokens",
        "opt": "adamw",
        "lr": learning_rate(task),
        "anchor-decay": _anchor_decay(task, _NEW_PULL if task.is_new_language else 1),
        "warmup-updates": min(math.ceil(epochs * updates / 10), 500),
        **SCHEDULE,
        "patience": max(epochs // 2, 3),  # dev often stalls until the rate has fallen
        **batches,
        "epochs": epochs,
        "keep-snapshots": 1,
        "num-save-attention": 0,
    }
    together = task.plan.decoded_windows if task.plan else MAX_WINDOWS
    search = _JOINT_DECODING if task.is_new_language else {"search": "greedy"}
    decode = search | {"batchsize": together}
    return {"fine_tune": train, "continue": _continuation(task), "decode": decode}


def is_true_length(task: Task) -> bool:
    """Clips at their true length cost half as much, which pays for more epochs."""
    return task.is_new_language and task.hours >= _TRUE_LENGTH_HOURS


def _continuation(task: Task) -> Config:
    """Give a study's runs the updates for one pass over the untranscribed speech."""
    own: Config = {}
    batches, updates = _batches(task, true_length=task.is_new_language)
    if task.is_new_language:  # the labels bring it enough speech for true length
        own = batches | {"anchor-decay": _anchor_decay(task, _STUDENT_PULL)}
    needed = min(task.unlabeled_seconds / _UNLABELED_SECONDS_AN_UPDATE, _MAX_STUDY_UPDATES)
    epochs = task.chosen_epochs or max(round(needed / updates), min(max(200 // updates, 2), 10))
    return own | {
        **_NOISY_STUDENT,
        "patience": 0,  # so that a method and its control make as many updates
        "epochs": epochs,
        "warmup-updates": min(math.ceil(epochs * updates / 10), 200),
        "ema-half-life": 10 if task.is_small else 200,
    }


def _batches(task: Task, true_length: bool) -> tuple[Config, int]:
    """Return the settings of an update's batches, and the updates of an epoch."""
    windows, batches = (1, 1) if task.hours < 2 else (2, 1) if task.hours < 10 else (2, 2)
    frames, speech = _CLIPS if true_length else WINDOW
    settings = fitted_batches(task, windows * frames, batches)
    updates = math.ceil(task.seconds / (speech * windows * batches))
    return settings | ({"true-length": True} if true_length else {}), updates


def _anchor_decay(task: Task, factor: float) -> float:
    pull = factor * min(_ANCHOR_SECONDS / task.seconds, _MAX_PULL)
    pull *= _KEEPING_PULL if task.keeps_speech else 1
    return float(f"{pull / learning_rate(task):.2g}")
