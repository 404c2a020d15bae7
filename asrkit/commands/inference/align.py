"""Cut long recordings by their transcripts, with a model's CTC. This is asr_align.py.

Each line of --output is `<utterance> <recording> <start> <end> <score>`: Kaldi's segments, and a
log-probability that is low where the text is not what was said. --model may also be a packed
model, or a CTC model of transformers'. For a plain text or hours of audio, use `asrkit cut`.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrkit.commands.inference.model_options import CTC_ALONE, DeviceOptions, load
from asrkit.commands.outputs import Outputs, one_file
from asrkit.config import Settings, option
from asrkit.config.unsupported import Unsupported
from asrkit.data.corpus import SpeechCorpus
from asrkit.errors import UserError, raise_together, some
from asrkit.files import read_text, write_text
from asrkit.formats.data_json import read_data_json
from asrkit.inference.aligner import Aligner, AlignOptions
from asrkit.inference.options import CheckpointOptions, ModelOptions, RuntimeOptions
from asrkit.machine.threads import yielding_when_busy

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    data_json: Path = option(help="The data.json of the recordings, each as one entry.")
    utt_text: Path = option(
        help="Lines of `<utterance> <text>` in the order spoken. An id starts with its recording's."
    )
    output: Path = option(help="The file of segments to write.")
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")


OPTIONS = (
    Arguments,
    AlignOptions,
    ModelOptions,
    DeviceOptions,
    RuntimeOptions,
    CheckpointOptions,
    Unsupported,
)
OUTPUTS: Outputs = {"output": one_file}
INERT = ("debugmode", "api")


@yielding_when_busy()
def run(settings: Settings) -> None:
    arguments, options = settings.get(Arguments), settings.get(AlignOptions)
    recordings = read_data_json(arguments.data_json)
    model = load(settings | CTC_ALONE, for_audio=any(each.excerpt for each in recordings))
    options = replace(options, bpemodel=options.bpemodel or model.text.subword_model)
    aligner = Aligner(model.recognizer, options, model.text.conventions)
    description = model.description
    corpus = SpeechCorpus(
        recordings,
        description.preprocess.without_augmentation(),
        sample_rate=model.encoder.sample_rate,
        feature_pipeline=description.feature_pipeline,
        bandwidth=description.bandwidth,
    )
    corpus.require_input_size(description.input_size, arguments.data_json)
    places = {recording.id: index for index, recording in enumerate(corpus.utterances)}
    lines, errors = [], []
    for recording, texts in _read_texts(arguments.utt_text, places).items():
        try:
            cuts = aligner(corpus.load([places[recording]]).features[0].numpy(), texts)
        except UserError as error:
            errors.append(error.at(recording))
            continue
        logger.info("%s: %d utterances", recording, len(cuts))
        for name, (start, end, score) in cuts.items():
            lines.append(f"{name} {recording} {start:.2f} {end:.2f} {score:.9f}\n")
    if lines or not errors:
        write_text(arguments.output, "".join(lines))
    raise_together(errors, "recordings that could not be aligned, and are not in the output")


def _read_texts(path: Path, recordings: Collection[str]) -> dict[str, dict[str, str]]:
    """Give each utterance to the recording with the longest id that its own starts with."""
    texts: dict[str, dict[str, str]] = {}
    strays: list[str] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        name, *words = line.split() or [""]
        starts = (name[:length] for length in range(len(name), 0, -1))
        recording = next((start for start in starts if start in recordings), None)
        text = " ".join(words)
        if recording is None:
            strays += filter(None, [name])
        elif texts.setdefault(recording, {}).setdefault(name, text) != text:
            raise UserError(f"'{name}' already has another text", where=f"{path}:{number}")
    if not texts:
        cause = f"no id starts with that of a recording, such as {some(recordings, 2)}"
        raise UserError(cause, where=path)
    if strays:
        logger.warning("%s: left out, as of no recording: %s", path, some(strays))
    if unspoken := [recording for recording in recordings if recording not in texts]:
        logger.warning("%s has no text for %s", path, some(unspoken))
    return texts
