"""Voice activity detection with Silero VAD, whose weights come with its package.

The network is run here, in NumPy and a block at a time. The package's own loader sets torch's
thread count, needs the deprecated TorchScript, and takes several times as long, frame by frame.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

SAMPLE_RATE, FRAME_SAMPLES = 16000, 512
_CONTEXT, _FFT_SIZE = 64, 256  # in samples
_STRIDES = 1, 2, 2, 1
_SQUASH = np.array([0.5, 0.5, 1, 0.5], "f")  # s·tanh(s·x) + 1 - s is a sigmoid or a tanh


class VoiceActivityDetector:
    """Follows one recording from its start."""

    def __init__(self) -> None:
        self._weights = _weights()
        self._context = np.zeros(_CONTEXT, np.float32)
        self._hidden, self._cell = np.zeros((2, self._weights["lstm_cell.weight_hh"].shape[1]), "f")

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """The probability of speech in each of the next (frames, FRAME_SAMPLES)."""
        weights, x = self._weights, self._magnitudes(frames)
        for layer, stride in enumerate(_STRIDES, 1):
            padded = np.pad(x, ((0, 0), (1, 1), (0, 0)))
            windows = sliding_window_view(padded, 3, axis=1)[:, ::stride].swapaxes(2, 3)
            x = np.tensordot(windows, weights[f"conv{layer}.weight"])
            x = np.maximum(x + weights[f"conv{layer}.bias"], 0)
        states = np.maximum(self._lstm(x[:, 0]), 0)
        return _sigmoid(states @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"])

    def _magnitudes(self, frames: np.ndarray) -> np.ndarray:
        contexts = np.vstack([self._context, frames[:, -_CONTEXT:]])
        self._context = contexts[-1]
        padded = np.pad(np.hstack([contexts[:-1], frames]), ((0, 0), (0, _CONTEXT)), "reflect")
        windows = sliding_window_view(padded, _FFT_SIZE, axis=1)[:, :: _FFT_SIZE // 2]
        spectra = np.tensordot(windows, self._weights["stft_conv.weight"][:, 0], (2, 1))
        return np.asarray(np.sqrt(np.add(*np.split(spectra**2, 2, axis=2))))

    def _lstm(self, inputs: np.ndarray) -> np.ndarray:
        """Run the LSTM in place, since the time goes into the number of calls for each frame."""
        weights, cell = self._weights, self._cell
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        given = inputs @ weights["lstm_cell.weight_ih"].T + bias
        states, gates = np.empty((len(inputs), len(cell)), "f"), np.empty(len(bias), "f")
        admit, keep, new, emit = gates.reshape(4, -1)
        scales, offsets = _SQUASH.repeat(len(cell)), 1 - _SQUASH.repeat(len(cell))
        recurrent = weights["lstm_cell.weight_hh"]
        for own, state in zip(given, states, strict=True):
            np.tanh(np.add(recurrent.dot(self._hidden), own, gates), gates)
            gates *= scales
            gates += offsets
            cell *= keep
            cell += admit * new
            self._hidden = np.multiply(emit, np.tanh(cell), state)
        return states


@cache
def _weights() -> dict[str, np.ndarray]:
    """Load the weights, with kernels as (taps, inputs, outputs) and gates scaled for one tanh."""
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    weights = load_file(str(path))
    for name, values in weights.items():
        if name.startswith("conv"):
            weights[name] = values.T.copy()
        elif name.startswith("lstm"):
            weights[name] = (values.T * _SQUASH.repeat(len(values) // 4)).T
    return weights


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))
