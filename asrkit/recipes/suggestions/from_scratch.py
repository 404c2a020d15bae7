"""The size and schedule of a Conformer that is trained from scratch.

Under three hours they are the AN4 recipe's, and for an open vocabulary under ten the
speechocean762 recipe's. The larger sizes follow published Conformers.
"""

from asrkit.recipes.suggestions.task import FRAMES_PER_SECOND, SCHEDULE, Config, Task

_SMALL: Config = {
    "mtlalpha": 1.0,
    "transformer-encoder-selfattn-layer-type": "none",
    "frontend-channels": 32,
    "adim": 128,
    "elayers": 6,
    "eunits": 256,
    "cnn-module-kernel": 5,
    "lr": 7e-3,
    "warmup-updates": 50,
}
_SMALL_OPEN: Config = _SMALL | {
    "adim": 160,
    "elayers": 8,
    "eunits": 320,
    "cnn-module-kernel": 11,
    "pack-sequences": True,
    "intermediate-ctc-layer": "3,5",
    "intermediate-ctc-weight": 0.4,
    "self-conditioning": True,
    "lr": 6e-3,
    "train-dtype": "auto",
}
_MEDIUM: Config = {
    "mtlalpha": 1.0,
    "transformer-encoder-pos-enc-layer-type": "rotary",
    "frontend-channels": 64,
    "adim": 192,
    "elayers": 10,
    "eunits": 768,
    "cnn-module-kernel": 15,
    "lr": 3e-3,
    "warmup-updates": 500,
}
_LARGE: Config = _MEDIUM | {
    "mtlalpha": 0.3,
    "frontend-channels": 128,
    "adim": 256,
    "elayers": 12,
    "eunits": 1024,
    "macaron-style": True,
    "cnn-module-kernel": 31,
    "dlayers": 6,
    "dunits": 2048,
    "lsm-weight": 0.1,
    "transformer-length-normalized-loss": False,
    "lr": 2e-3,
    "warmup-updates": 2000,
}
_STREAMING: Config = {"chunk-sizes": "16", "pack-sequences": False, "dropout-rate": 0.05}


def training(task: Task) -> Config:
    size = _SMALL if task.is_small or task.streams else _LARGE if task.is_large else _MEDIUM
    frames = min(max(int(round(task.seconds * FRAMES_PER_SECOND / 45, -2)), 1500), 20_000)
    updates = 2000
    if task.is_small_and_open:
        size, frames, updates = _SMALL_OPEN, min(frames, 5000 if task.streams else 8000), 5700
    return {
        "model-module": "conformer",
        "transformer-input-layer": "conv2d6" if task.units == "word" else "conv2d",
        "use-cnn-module": True,
        "cnn-module-norm": "layer",
        "dropout-rate": 0.1,
        **size,
        **(_STREAMING if task.streams else {}),
        "opt": "muon",
        "weight-decay": 0.1,
        **SCHEDULE,
        **({"update-frames-in": 4 * frames} if task.is_large else {"batch-frames-in": frames}),
        "epochs": task.epochs(frames, updates, at_least=10 if task.streams else 40, at_most=150),
    }
