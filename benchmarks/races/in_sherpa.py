"""Print what sherpa-onnx hears in a data directory, as `asrkit transcribe` does.

in_sherpa.py MAX_SECONDS EXPORT DATA_DIR
"""

import sys
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile

RATE = 16000


def pieces(samples: np.ndarray, longest: float) -> Iterator[np.ndarray]:
    if len(samples) <= longest * RATE:
        yield samples
        return
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    silero = sherpa_onnx.SileroVadModelConfig(
        str(model), min_silence_duration=0.25, max_speech_duration=longest
    )
    detector = sherpa_onnx.VoiceActivityDetector(sherpa_onnx.VadModelConfig(silero_vad=silero), 60)
    step = silero.window_size
    for start in range(0, len(samples), step):
        detector.accept_waveform(samples[start : start + step])
        if start + step >= len(samples):
            detector.flush()
        while not detector.empty():
            yield detector.front.samples
            detector.pop()


def main(longest: float, export: Path, data: Path) -> None:
    files = {path.stem: str(path) for path in export.glob("[!.]*")}
    recognizer = sherpa_onnx.OfflineRecognizer.from_zipformer_ctc(**files, num_threads=1)

    def heard(piece: np.ndarray) -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(RATE, piece)
        recognizer.decode_stream(stream)
        return str(stream.result.text)

    for line in (data / "wav.scp").read_text().splitlines():
        name, path = line.split(maxsplit=1)
        samples, _ = soundfile.read(path, dtype="float32")
        print(f"{name}\t{' '.join(map(heard, pieces(samples, longest)))}", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]), *map(Path, sys.argv[2:]))
