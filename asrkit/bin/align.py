"""Cut long recordings by their transcripts, with a model's CTC. This is asr_align.py.

Each line of --output is `<utterance> <recording> <start> <end> <score>`: Kaldi's segments, and a
log-probability that is low where the text is not what was said. --model may also be a packed
model, or a CTC model of transformers'. For a plain text or hours of audio, use `asrkit cut`.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.alignment import align_recordings
from asrkit.app.outputs import Outputs, one_file
from asrkit.app.trained_model import ModelOptions
from asrkit.config import Settings, option
from asrkit.config.unsupported import Unsupported
from asrkit.inference.aligner import AlignOptions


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
