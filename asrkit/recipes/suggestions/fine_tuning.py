"""The schedule for fine-tuning a pretrained model, and the rate and batches that fit its plan."""

import math

from asrkit.recipes.budget import LORA_RATE
from asrkit.recipes.suggestions.task import FRAMES_PER_SECOND, SCHEDULE, Config, Task


def training(task: Task) -> Config:
    frames = 1400 if task.is_small else 8000
    epochs = task.epochs(frames, updates=2000, at_least=5, at_most=30)
    warmup = 40 if task.is_small else 500
    if task.keeps_subwords:  # it starts with a head that works, so far fewer updates serve
        frames = 2000 if task.is_small else 8000
        epochs = task.epochs(frames, updates=500, at_least=1, at_most=10)
        warmup = min(math.ceil(epochs * task.seconds * FRAMES_PER_SECOND / frames / 10), 500)
    own: Config = {"mtlalpha": 1.0}
    if task.keeps_subwords and epochs <= 2:  # too few to overfit, and dropout costs time
        own["pretrained-dropout"] = 0.0
    return {
        **({} if task.is_hybrid else own),
        "opt": "adamw",
        "lr": learning_rate(task),
        "warmup-updates": warmup,
        **SCHEDULE,
        **fitted_batches(task, frames),
        "epochs": epochs,
        "keep-snapshots": 1,
    }


def learning_rate(task: Task) -> float:
    if task.plan and task.plan.lora_rank:
        return LORA_RATE
    return task.learning_rate or 1e-4


def fitted_batches(task: Task, batch_frames: int, batches: int = 1) -> Config:
    """Return the batches of an update, in the plan's parts, and what else it chooses."""
    parts = task.plan.batch_parts if task.plan else 1
    return {
        "batch-frames-in": batch_frames // parts,
        **({"accum-grad": batches * parts} if batches * parts > 1 else {}),
        **(task.plan.settings() if task.plan else {}),
    }
