"""Writing the files that sherpa-onnx loads, if its transcripts agree with ours."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from asrkit.audio.waveforms import resample
from asrkit.errors import UserError, import_extra
from asrkit.features.fbank import PCM_SCALE, POWER_FLOOR, Fbank
from asrkit.files import write_together
from asrkit.formats.vocabulary import UNKNOWN
from asrkit.inference.model import LoadedModel
from asrkit.inference.onnx_graphs import exporting
from asrkit.inference.probes import babble
from asrkit.inference.recognizer import Recognizer
from asrkit.inference.sherpa.graphs import FBANK, Graphs
from asrkit.scoring.alignment import count_errors
from asrkit.search.options import DecodeOptions
from asrkit.text.tokenizers import SPACE, WORD_START

logger = logging.getLogger(__name__)
_RATE = round(FBANK.sample_frequency)
_PROBE_SECONDS = 2.1, 3.4, 5.0, 6.7, 8.3
_PROBE_SPREADS, _MIN_LETTERS = (1.5, 2.5, 4), 20
_MAX_FEATURE_ERROR = 0.15  # the root of its mean square, in standard deviations of the features
# Of the letters, beyond one token's. Babble leaves a model in doubt, where little changes much.
_MAX_DISAGREEMENT = {"float": 0.03, "int8 on babble": 0.25, "speech": 0.05}
_CURE = "Train it with --high-freq=-400 in fbank.conf, and the defaults for all but --num-mel-bins."


def export_for_sherpa(
    model: LoadedModel, directory: Path, streaming: bool, int8: bool, speech: Sequence[np.ndarray]
) -> list[str]:
    """`speech` is at the model's sample rate, and may be none. Returns sherpa-onnx's flags."""
    import_extra("sherpa_onnx", "sherpa-onnx")
    check = _Check(graphs := Graphs(model, streaming, int8))
    with exporting(), tempfile.TemporaryDirectory() as folder:
        check.features_of(speech or [babble(model, seconds) for seconds in _PROBE_SECONDS])
        sounds = speech or check.babble_with_words()
        files = {f"{name}.onnx": content for name, content in graphs.files().items()}
        files["tokens.txt"] = _token_table(model).encode()
        write_together({Path(folder, name): content for name, content in files.items()})
        check.words_of(sounds, _loaded(Path(folder), streaming), is_speech=bool(speech))
    write_together({directory / name: content for name, content in files.items()})
    names = {"model": "zipformer2-ctc-model" if streaming else "zipformer-ctc-model"}
    return [f"--{names.get(Path(f).stem, Path(f).stem)}={directory / f}" for f in files]


def _token_table(model: LoadedModel) -> str:
    """sherpa-onnx joins the tokens as they are, and takes ▁ for a space."""
    vocabulary, are_words = model.vocabulary, model.join(["a", "b"]) == "a b"
    spelt = [
        WORD_START if token == SPACE else WORD_START * (are_words and token in vocabulary) + token
        for token in vocabulary.tokens
    ]
    return "".join(f"{token} {number}\n" for number, token in enumerate(spelt))


def _loaded(folder: Path, streaming: bool) -> Callable[[np.ndarray], str]:
    sherpa, files = import_extra("sherpa_onnx"), {path.stem: str(path) for path in folder.iterdir()}
    kind = sherpa.OnlineRecognizer if streaming else sherpa.OfflineRecognizer
    of_ctc = "from_zipformer2_ctc" if streaming else "from_zipformer_ctc"
    recognizer: Any = getattr(kind, of_ctc if "model" in files else "from_transducer")(**files)

    def recognize(samples: np.ndarray) -> str:
        stream = recognizer.create_stream()
        stream.accept_waveform(_RATE, samples)
        if not streaming:
            recognizer.decode_stream(stream)
            return str(stream.result.text)
        stream.input_finished()
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
        return str(recognizer.get_result(stream))

    return recognize


class _Check:
    def __init__(self, graphs: Graphs) -> None:
        model, description = graphs.model, graphs.model.description
        self._graphs, self._model, self._front_end = graphs, model, graphs.front_end()
        # Framed as sherpa-onnx frames them, since any shift changes some words.
        pipeline = description.feature_pipeline
        assert pipeline
        pipeline = replace(pipeline, options=replace(pipeline.options, snip_edges=False, dither=0))
        self._reframed = replace(model, description=replace(description, feature_pipeline=pipeline))
        # Its search is greedy, and says at most one token at a frame.
        search = DecodeOptions(search="greedy", max_symbols_per_frame=1)
        if graphs.is_streaming:
            shift = model.encoder.chunking(model.options.chunk_size).shift
            search = replace(search, chunk_size=shift // model.encoder.frame_shift)
        self._recognizer = Recognizer(model.network, search)

    def features_of(self, sounds: Sequence[np.ndarray]) -> None:
        pairs = [(self._own_features(x), self._through_graph(x)) for x in sounds]
        errors = np.concatenate([own[: len(made)] - made[: len(own)] for own, made in pairs])
        if not (error := np.sqrt(np.square(errors).mean())) <= _MAX_FEATURE_ERROR:
            cause = (
                f"sherpa-onnx's filterbanks would be {error:.2f} deviations from the model's own"
            )
            raise UserError(cause, cure=_CURE)
        logger.info("sherpa-onnx's filterbanks give the model's own to %.3f deviations", error)

    def babble_with_words(self) -> list[np.ndarray]:
        """Two recognisers that both find nothing have not been compared."""
        for spread in _PROBE_SPREADS:
            sounds = [babble(self._model, seconds, spread) for seconds in _PROBE_SECONDS]
            if sum(len(self._text_of(self._through_graph(x))) for x in sounds) >= _MIN_LETTERS:
                return sounds
        logger.warning("the model finds few words in babble. For a real check, give --check-on")
        return sounds

    def words_of(
        self, sounds: Sequence[np.ndarray], theirs: Callable[[np.ndarray], str], is_speech: bool
    ) -> None:
        """Speech is held to our own transcripts, and babble to ours from the same features."""
        features_of = self._own_features if is_speech else self._through_graph
        errors = letters = 0
        for sound in map(self._with_tail, sounds):
            ours = self._text_of(features_of(sound))
            found = theirs(resample(sound, self._model.sample_rate, _RATE)).replace(UNKNOWN, "")
            errors += count_errors([*ours], [*"".join(found.split())])
            letters += len(ours)
        kind = "speech" if is_speech else "int8 on babble" if self._graphs.int8 else "float"
        said = f"sherpa-onnx differs from asrkit in {errors} of {letters} letters"
        if errors > _MAX_DISAGREEMENT[kind] * letters + max(map(len, self._model.vocabulary.units)):
            cure = "Leave out --int8." if self._graphs.int8 else _CURE
            raise UserError(f"{said}, so nothing was written", cure=cure)
        logger.info("%s, on %s", said, "your speech" if is_speech else "babble")

    def _with_tail(self, sound: np.ndarray) -> np.ndarray:
        """Streaming there drops a last chunk that is not whole."""
        return np.pad(sound, (0, self._graphs.is_streaming * self._model.sample_rate))

    def _own_features(self, sound: np.ndarray) -> np.ndarray:
        return self._reframed.input_of(sound)[self._front_end.skipped_frames :]

    def _through_graph(self, sound: np.ndarray) -> np.ndarray:
        energies = Fbank(FBANK)(resample(sound, self._model.sample_rate, _RATE))
        rescaled = energies - np.float32(2 * np.log(PCM_SCALE))
        given = torch.from_numpy(rescaled).clamp(min=np.log(POWER_FLOOR))
        return np.asarray(self._front_end(given[None], torch.tensor([len(given)]))[0][0])

    def _text_of(self, features: np.ndarray) -> str:
        """Return the letters that sherpa-onnx should find, without spaces."""
        [[best]] = self._recognizer.recognize([features])
        return "".join(self._model.text_of(best.tokens).replace(UNKNOWN, "").split())
