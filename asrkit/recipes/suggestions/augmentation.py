"""The steps of augmentation that suit a task."""

from asrkit.recipes.suggestions.task import Config, Task

_NOISE: list[Config] = [
    {"type": "no_speech", "probability": 0.005},
    {"type": "pad", "probability": 0.15, "max_seconds": 0.8},
    {"type": "noise", "probability": 0.2, "min_snr": 12, "max_snr": 25},
]
# Spelling is slower to learn than a few words are, so less is hidden. No padding, for speed.
_OPEN_AUGMENTATION: list[Config] = [
    *(step for step in _NOISE if step["type"] != "pad"),
    {"type": "peak_level"},  # for its floor under digital silence
    {"type": "utterance_cmvn", "norm_vars": True},
    {"type": "shorten_pauses"},
    {"type": "time_stretch", "max_change": 0.15},
    {"type": "freq_stretch", "max_change": 0.12},
    {"type": "freq_mask", "F": 8, "n_mask": 2},
    {"type": "time_mask", "T": 15, "n_mask": 4, "max_share": 0.05},
]
# A stream's level and mean cannot be known beforehand, so the model learns to do without them.
_NEEDS_WHOLE_UTTERANCE = ("peak_level", "utterance_cmvn", "shorten_pauses")
_FOR_ANY_LEVEL: list[Config] = [{"type": "gain", "max_change": 0.4}, {"type": "floor"}]


def augmentation(task: Task) -> list[Config]:
    if not task.streams:
        return _offline(task)
    steps = [s for s in _offline(task) if s["type"] not in _NEEDS_WHOLE_UTTERANCE]
    acoustic = sum(step in _NOISE for step in steps)
    return [*steps[:acoustic], *_FOR_ANY_LEVEL, *steps[acoustic:]]


def _offline(task: Task) -> list[Config]:
    if task.is_small_and_open:
        return _OPEN_AUGMENTATION
    stretches: list[Config] = [
        *_NOISE,
        {"type": "peak_level"},
        {"type": "time_stretch", "max_change": 0.2 if task.units == "word" else 0.1},
        {"type": "freq_stretch", "max_change": 0.1},
    ]
    if not task.is_small:
        masks = {"type": "time_mask", "T": 60, "n_mask": 5, "max_share": 0.05}
        return [*stretches, {"type": "freq_mask", "F": 27}, masks]
    jitters = ("freq_gain", "time_jitter", "freq_jitter", "freq_contrast", "cepstral_smoothing")
    masks = {"type": "time_mask", "T": 12, "n_mask": 3, "max_share": 0.05}
    return [*stretches, *({"type": name} for name in jitters), masks]
