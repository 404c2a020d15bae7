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


class VoiceActivityDetector:
    """Follows one recording from its start."""

    def __init__(self) -> None:
        self._weights = _weights()
        self._context = np.zeros(_CONTEXT, np.float32)
        self._hidden = self._cell = np.zeros(self._weights["lstm_cell.weight_hh"].shape[1], "f")

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """The probability of speech in each of the next (frames, FRAME_SAMPLES)."""
        weights, x = self._weights, self._magnitudes(frames)
        for layer, stride in enumerate(_STRIDES, 1):
            windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (0, 0))), 3, axis=1)
            x = np.tensordot(windows[:, ::stride], weights[f"conv{layer}.weight"], ((2, 3), (1, 2)))
            x = np.maximum(x + weights[f"conv{layer}.bias"], 0)
        states = np.maximum(self._lstm(x[:, 0]), 0)
        return _sigmoid(states @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"])

    def _magnitudes(self, frames: np.ndarray) -> np.ndarray:
        contexts = np.vstack([self._context, frames[:, -_CONTEXT:]])
        self._context = contexts[-1]
        padded = np.pad(np.hstack([contexts[:-1], frames]), ((0, 0), (0, _CONTEXT)), "reflect")
        windows = sliding_window_view(padded, _FFT_SIZE, axis=1)[:, :: _FFT_SIZE // 2]
        spectra = np.tensordot(windows, self._weights["stft_conv.weight"][:, 0], (2, 1))
        return np.asarray(np.hypot(*np.split(spectra, 2, axis=2)))

    def _lstm(self, inputs: np.ndarray) -> np.ndarray:
        weights, states = self._weights, []
        bias = weights["lstm_cell.bias_ih"] + weights["lstm_cell.bias_hh"]
        for given in inputs @ weights["lstm_cell.weight_ih"].T + bias:
            gates = (given + weights["lstm_cell.weight_hh"] @ self._hidden).reshape(4, -1)
            admit, keep, _, emit = _sigmoid(gates)
            self._cell = keep * self._cell + admit * np.tanh(gates[2])
            self._hidden = emit * np.tanh(self._cell)
            states.append(self._hidden)
        return np.stack(states)


@cache
def _weights() -> dict[str, np.ndarray]:
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    return load_file(str(path))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))
