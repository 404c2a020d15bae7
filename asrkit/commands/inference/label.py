"""Transcribe a data directory with any model, and write the confident part as a new one.

Long recordings are cut into utterances at pauses. OUT_DIR/utt2conf has each label's confidence.
The model's results are kept in OUT_DIR/hypotheses, so a second run goes on where the first stopped,
and another --keep or --normalize costs no time. Any transcripts in DATA_DIR are ignored.
"""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.data.leaks import HeldOutOptions, without_held_out
from asrkit.commands.inference import directory_recognition
from asrkit.commands.inference.records import sources_of_model
from asrkit.commands.outputs import Outputs, data_directory
from asrkit.commands.steps import Step, audio_sources
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import CONFIDENCES, DataDir, require_another_directory
from asrkit.formats.segments import Segment
from asrkit.formats.transcripts import Passage
from asrkit.inference.recordings import Result
from asrkit.provenance.ledger import Ledger
from asrkit.search.options import ESPNET_SEARCH_KEYS
from asrkit.text.normalize import Normalization, NormalizationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelOptions(HeldOutOptions):
    """Which labels are kept"""

    keep: float = option(
        0.5, "The share of the labels to keep, the most confident first.", at_least=0.001, at_most=1
    )
    confidence: float = option(
        0.0, "Keep a label only if it has this probability per token.", at_least=0, at_most=1
    )
    normalize_like: Path | None = option(
        None, "A data directory, whose text normalisation the labels get before --normalize."
    )


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory of the untranscribed speech.")
    out_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


OPTIONS = (Arguments, LabelOptions, NormalizationOptions, *directory_recognition.OPTIONS)
OUTPUTS: Outputs = {"out_dir": data_directory}
INERT = ESPNET_SEARCH_KEYS


def step(settings: Settings, ledger: Ledger) -> Step:
    audio = audio_sources(settings.get(Arguments).data_dir)
    return Step(sources=[*audio, *sources_of_model(settings)])


def run(settings: Settings) -> None:
    source, out_dir = vars(settings.get(Arguments)).values()
    require_another_directory(out_dir, source)
    data, normalize = DataDir.read(source), settings.get(NormalizationOptions).build()
    track = settings.get(ChannelOptions).track(settings.get(NormalizationOptions).language)
    data = with_tracks(data, track)
    if results := directory_recognition.recognize_directory("label", data, out_dir, settings):
        options = settings.get(LabelOptions)
        labels = labelled(data, results, options, normalize)
        without_held_out(labels, options, source).write(out_dir)


class Label(NamedTuple):
    utterance: str  # of the source, which may give several labels
    segment: Segment
    passage: Passage


def labelled(
    data: DataDir, results: Mapping[str, Result], options: LabelOptions, normalize: Normalization
) -> DataDir:
    normalize = Normalization.of_directory(options.normalize_like) + normalize
    labels = _in_commonest_language(labels_of(data, results, normalize))
    if not (kept := _most_confident(labels, options)):
        cause = "no label is confident enough" if labels else "the model recognised no words"
        raise UserError(cause, cure="Check the audio, and that the model is for its language.")
    seconds = sum(label.passage.end - label.passage.start for label in kept.values())
    least = min(label.passage.confidence for label in kept.values())
    logger.info(
        "kept %d of %d labels, %.1f minutes, with a confidence of %.2f or more",
        *(len(kept), len(labels), seconds / 60, least),
    )
    has_segments = "segments" in data.tables or any(name not in data.speakers for name in kept)
    tables = {
        "utt2spk": {name: data.speakers[label.utterance] for name, label in kept.items()},
        "segments": {n: str(label.segment) for n, label in kept.items()} if has_segments else None,
        "text": {name: label.passage.text for name, label in kept.items()},
        CONFIDENCES: {name: f"{label.passage.confidence:.4f}" for name, label in kept.items()},
    }
    return replace(data.with_tables(tables).keep(kept), normalization=normalize.steps)


def labels_of(
    data: DataDir, results: Mapping[str, Result], normalize: Normalization
) -> dict[str, Label]:
    """Return a label for each utterance, or for each chunk, named by its start in centiseconds.

    A chunk with unheard speech gives none, since it would teach a model to skip speech.
    """
    labels = {}
    for utterance, (transcript, is_cut) in results.items():
        for passage in transcript.passages:
            if any(
                passage.start <= (s.start + s.end) / 2 < passage.end for s in transcript.unheard
            ):
                continue
            name, segment = utterance, data.segments[utterance]
            if is_cut:
                name = f"{utterance}-{round(100 * passage.start):08d}"
                start, end = (round(segment.start + t, 3) for t in (passage.start, passage.end))
                segment = replace(segment, start=start, end=end)
            if text := normalize(passage.text):
                labels[name] = Label(utterance, segment, replace(passage, text=text))
    return labels


def _in_commonest_language(labels: dict[str, Label]) -> dict[str, Label]:
    """Fine-tuning is in one language, and a short clip with an accent is easily mistaken."""
    languages = Counter(label.passage.language for label in labels.values())
    if len(languages) < 2:
        return labels
    [(commonest, count)] = languages.most_common(1)
    logger.warning(
        "left out %d labels that are not in '%s'. If all the speech is, give --language %s",
        *(len(labels) - count, commonest, commonest),
    )
    return {name: label for name, label in labels.items() if label.passage.language == commonest}


def _most_confident(labels: Mapping[str, Label], options: LabelOptions) -> dict[str, Label]:
    ranked = sorted(labels.items(), key=lambda item: (-item[1].passage.confidence, item[0]))
    best = ranked[: math.ceil(round(options.keep * len(ranked), 6))]
    return {name: label for name, label in best if label.passage.confidence >= options.confidence}
