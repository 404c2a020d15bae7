"""Score any model on a data directory, which is recognised as by `asrkit transcribe`.

Both sides get the directory's text normalisation, and then --normalize. The model is not charged
for punctuation or digits that the references do not use. DECODE_DIR gets hyp.txt, ref.txt,
result.wrd.txt and score.json, which `asrkit results` and `asrkit compare` read. A second run goes
on where the first stopped.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference import directory_recognition
from asrkit.commands.inference.decode_dir import write_word_scores
from asrkit.commands.inference.records import sources_of_model
from asrkit.commands.outputs import Outputs, word_scores
from asrkit.commands.steps import Step, labelled_audio_sources
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir, require_another_directory
from asrkit.provenance.ledger import Ledger
from asrkit.scoring.conventions import in_conventions_of
from asrkit.search.options import ESPNET_SEARCH_KEYS
from asrkit.text.normalize import Normalization, NormalizationOptions


@dataclass(frozen=True)
class Arguments:
    data_dir: Path = positional("The data directory of the speech and its transcripts.")
    decode_dir: Path = positional("The directory that gets the hypotheses and scores.")


OPTIONS = (Arguments, NormalizationOptions, *directory_recognition.OPTIONS)
OUTPUTS: Outputs = {"decode_dir": word_scores}
INERT = ESPNET_SEARCH_KEYS


def step(settings: Settings, ledger: Ledger) -> Step:
    data = labelled_audio_sources(settings.get(Arguments).data_dir)
    return Step(sources=[*data, *sources_of_model(settings)])


def run(settings: Settings) -> None:
    source, decode_dir = vars(settings.get(Arguments)).values()
    if found := transcribed_and_recognized("evaluate", source, decode_dir, settings):
        write_word_scores(*found, decode_dir)


class BothSides(NamedTuple):
    references: dict[str, str]
    hypotheses: dict[str, str]  # in the references' conventions
    speakers: dict[str, str]
    normalize: Normalization  # which both have had


def transcribed_and_recognized(
    command: str, source: Path, out_dir: Path, settings: Settings
) -> BothSides | None:
    """Recognise a data directory that has transcripts. Within a job, return None."""
    require_another_directory(out_dir, source)
    data = DataDir.read(source)
    if (transcripts := data.transcripts) is None:
        cure = "`asrkit transcribe` and `asrkit label` need none."
        raise UserError("has no transcripts to score against", where=source, cure=cure)
    options = settings.get(NormalizationOptions)
    normalize = Normalization(data.normalization) + options.build()
    data = with_tracks(data, settings.get(ChannelOptions).track(options.language))
    if not (results := directory_recognition.recognize_directory(command, data, out_dir, settings)):
        return None
    said = {name: each.transcript.text for name, each in results.items()}
    references, hypotheses = (
        {name: normalize(text) for name, text in side.items()} for side in (transcripts, said)
    )
    locale = options.language or normalize.locale
    hypotheses = in_conventions_of(references, hypotheses, locale, out_dir.name)
    return BothSides(references, hypotheses, data.speakers, normalize)
