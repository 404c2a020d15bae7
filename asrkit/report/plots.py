"""Pictures of a training run: its curves, and what the model attends to."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from asrkit.files import atomic_write
from asrkit.formats.training_log import VALIDATION_OF, Record

# Each file shows the measures whose names start so.
CURVES = {
    "loss.png": ("loss",),
    "acc.png": ("acc",),
    "cer.png": ("cer", "wer"),
    "grad_norm.png": ("grad_norm",),
    "consistency_weight.png": ("consistency_weight",),
    "ema_decay.png": ("ema_decay",),
    "labels.png": ("labels_", "tokens_per_frame"),
}
_STYLES = {"main/": ".--", VALIDATION_OF["model"]: ".-", VALIDATION_OF["teacher"]: "x:"}


class Throttled:
    """An observer that draws after validations, but spends little of the run's time on it."""

    _MAX_SHARE_OF_TIME = 0.01

    def __init__(self, draw: Callable[[Sequence[Record]], None]) -> None:
        self._draw = draw
        self._not_before = 0.0

    def observe(self, records: Sequence[Record], final: bool) -> None:
        started = time.monotonic()
        if records and (final or ("snapshot" in records[-1] and started >= self._not_before)):
            self._draw(records)
            self._not_before = started + (time.monotonic() - started) / self._MAX_SHARE_OF_TIME


def plot_curves(records: Sequence[Record], directory: Path) -> None:
    keys = dict.fromkeys(key for record in records for key in record)
    measures = list(dict.fromkeys(key.split("/")[-1] for key in keys if "/" in key))
    for file_name, starts in CURVES.items():
        if not (shown := [measure for measure in measures if measure.startswith(starts)]):
            continue
        figure = Figure(figsize=(7, 4.2))
        axes = figure.subplots()
        for colour, measure in enumerate(shown):
            for start, style in _STYLES.items():
                key = start + measure
                points = [(r["epoch_detail"], r[key]) for r in records if key in r]
                if points:
                    axes.plot(*zip(*points, strict=True), style, color=f"C{colour}", label=key)
        if file_name == "loss.png" and axes.dataLim.ymin > 0:
            axes.set_yscale("log")
        axes.set_xlabel("epoch")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
        _save(figure, directory / file_name)


def plot_attention(weights: np.ndarray, path: Path) -> None:
    """Draw attention weights of shape (layers, heads, tokens, frames)."""
    layers, heads = weights.shape[:2]
    figure = Figure(figsize=(2.6 * heads + 1, 2.2 * layers + 1))
    grid = figure.subplots(layers, heads, squeeze=False, sharex=True, sharey=True)
    for (layer, head), axes in np.ndenumerate(grid):
        axes.imshow(weights[layer, head], aspect="auto", interpolation="nearest")
        axes.set_title(f"layer {layer + 1}, head {head + 1}", fontsize="small")
        axes.yaxis.get_major_locator().set_params(integer=True)
    figure.supxlabel("encoder frame", fontsize="medium")
    figure.supylabel("output token", fontsize="medium")
    figure.subplots_adjust(left=0.08, right=0.98, bottom=0.5 / (2.2 * layers + 1) + 0.02)
    _save(figure, path)


def plot_ctc(blank: np.ndarray, tokens: Mapping[int, np.ndarray], path: Path) -> None:
    """Draw the probability of the blank, and of the transcript's tokens, through the frames."""
    figure = Figure(figsize=(9, 3))
    axes = figure.subplots()
    axes.plot(blank, ":", color="grey")
    for token, probabilities in tokens.items():
        (line,) = axes.plot(probabilities)
        peak = int(probabilities.argmax())
        axes.text(peak, probabilities[peak] + 0.02, str(token), color=line.get_color(), ha="center")
    axes.set(xlabel="encoder frame", ylabel="probability", ylim=(0, 1.1))
    axes.set_title("the transcript's tokens by id, and the blank (dotted)", fontsize="medium")
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.17)
    _save(figure, path)


def plot_synthesis(features: np.ndarray, alignment: np.ndarray, path: Path) -> None:
    """Draw features (frames, bins) above their alignment (tokens, steps), both along time."""
    figure = Figure(figsize=(9, 5))
    grid = figure.subplots(2, sharex=True)
    pictures = {"bin": features.T, "place in the text": alignment}
    for axes, (label, picture) in zip(grid, pictures.items(), strict=True):
        extent = (0, len(features), -0.5, len(picture) - 0.5)
        axes.imshow(picture, aspect="auto", origin="lower", interpolation="nearest", extent=extent)
        axes.set_ylabel(label)
    grid[1].set_xlabel("frame")
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.1, top=0.97, hspace=0.08)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
