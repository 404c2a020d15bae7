"""Cut long recordings by their transcripts, with a model's CTC. This is asr_align.py.

Each line of --output is `<utterance> <recording> <start> <end> <score>`: Kaldi's segments, and a
log-probability that is low where the text is not what was said. --model may also be a packed
model, or a CTC model of transformers'. For a plain text or hours of audio, use `asrkit cut`.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.commands.inference.finished_model import FinishedModel
from asrkit.commands.inference.trained_model import ModelOptions
from asrkit.commands.outputs import Outputs, one_file
from asrkit.config import Settings, option
from asrkit.config.unsupported import Unsupported
from asrkit.errors import UserError, raise_together, some
from asrkit.files import read_text, write_text
from asrkit.inference.aligner import Aligner, AlignOptions
from asrkit.machine.threads import yielding_when_busy
from asrkit.text.normalize import Normalization

logger = logging.getLogger(__name__)


@yielding_when_busy()
def align_recordings(
    data_json: Path, utt_text: Path, output: Path, chosen: ModelOptions, options: AlignOptions
) -> None:
    if chosen.model.is_file():
        (model, description), conventions = chosen.load(), Normalization()
    else:
        finished = FinishedModel(
            model=str(chosen.model), model_module=chosen.model_module, ngpu=chosen.ngpu
        ).open(Settings())
        model, description = finished.recognizer.model, finished.description
        conventions = finished.conventions
        options = replace(options, bpemodel=options.bpemodel or finished.piece_model)
    aligner = Aligner(model, options, conventions)
    corpus = chosen.corpus(data_json, model, description)
    places = {recording.id: index for index, recording in enumerate(corpus.utterances)}
    lines, errors = [], []
    for recording, texts in _read_texts(utt_text, places).items():
        try:
            cuts = aligner(corpus.load([places[recording]]).features[0], texts)
        except UserError as error:
            errors.append(error.at(recording))
            continue
        logger.info("%s: %d utterances", recording, len(cuts))
        for name, (start, end, score) in cuts.items():
            lines.append(f"{name} {recording} {start:.2f} {end:.2f} {score:.9f}\n")
    if lines or not errors:
        write_text(output, "".join(lines))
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


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_json: Path = option(help="The data.json of the recordings, each as one entry.")
    utt_text: Path = option(
        help="Lines of `<utterance> <text>` in the order spoken. An id starts with its recording's."
    )
    output: Path = option(help="The file of segments to write.")


OPTIONS = (Arguments, ModelOptions, AlignOptions, Unsupported)
OUTPUTS: Outputs = {"output": one_file}
INERT = ("debugmode", "api")


def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    options = settings.get(ModelOptions), settings.get(AlignOptions)
    align_recordings(arguments.data_json, arguments.utt_text, arguments.output, *options)
