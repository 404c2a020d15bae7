"""Gather a set's features, speakers and tokens in ESPnet1's data.json.

An utterance with an empty transcript is kept, as an example of no speech. A directory without
text gives entries without output.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, some
from asrkit.features.excerpts import as_files
from asrkit.features.extract import name_at_speed
from asrkit.features.survey import survey
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND, write_data_json
from asrkit.formats.data_tables import DataTables
from asrkit.formats.datadir import DataDir, read_labels
from asrkit.formats.tables import read_table
from asrkit.formats.utterances import Excerpt, Label, Utterance
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.tokenizers import Tokenizer, UnitOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("Holds text and utt2spk, where there are any.")
    dict: Path = positional("The dictionary.")
    data_json: Path = positional("The file to write.")
    feat: Path | None = option(None, "The features; DATA_DIR/feats.scp if not given.")
    sound: bool = option(
        False, "List the audio itself: for a pretrained model, or features on the fly."
    )
    speeds: tuple[float, ...] = option(
        (1.0,), "With --sound: one copy for each, as in 0.9,1,1.1.", at_least=0.5, at_most=2
    )

    def __post_init__(self) -> None:
        if self.feat if self.sound else self.speeds != (1,):
            raise UserError("--speeds goes with --sound, and --feat without it")


OPTIONS = (Arguments, UnitOptions)


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    directory = arguments.data_dir
    if not directory.is_dir():
        raise UserError("there is no such directory", where=directory)
    vocabulary = Vocabulary.read(arguments.dict)

    def tokenized(texts: Mapping[str, str] | None) -> Mapping[str, Label]:
        return _tokenize(texts or {}, tokenizer, vocabulary, directory / "text")

    if arguments.sound:
        data = DataDir.read(directory)
        files = as_files(data.recordings, arguments.data_json.parent / "audio")
        data = replace(data, recordings=files)
        utterances = _of_sound(data, tokenized(data.transcripts), arguments.speeds)
    else:
        scp = arguments.feat or directory / "feats.scp"
        speakers, texts = read_labels(directory, scp, locations := read_table(scp))
        utterances = _of_features(locations, speakers, tokenized(texts))
    write_data_json(arguments.data_json, utterances)


def _of_features(
    locations: Mapping[str, str], speakers: Mapping[str, str], transcripts: Mapping[str, Label]
) -> Iterator[Utterance]:
    for name, location in locations.items():
        frames, dimension = read_matrix(location).shape
        yield Utterance(name, speakers[name], location, frames, dimension, transcripts.get(name))


def _of_sound(
    data: DataDir, transcripts: Mapping[str, Label], speeds: Sequence[float]
) -> Iterator[Utterance]:
    lines = {name: str(segment) for name, segment in data.segments.items()}
    found = survey(DataTables({"wav.scp": data.recordings, "segments": lines}))
    found.raise_problems()
    for name, seconds in found.seconds.items():
        segment = data.segments[name]
        for speed in speeds:
            yield Utterance(
                id=name_at_speed(name, speed),
                speaker=name_at_speed(data.speakers[name], speed),
                features=data.recordings[segment.recording],
                frames=int(seconds / speed * SOUND_FRAMES_PER_SECOND),
                dimension=1,
                transcript=transcripts.get(name),
                excerpt=Excerpt(segment.start, segment.end, speed),
            )


def _tokenize(
    texts: Mapping[str, str], tokenizer: Tokenizer, vocabulary: Vocabulary, where: Path
) -> Mapping[str, Label]:
    split = {name: tokenizer.split(text) for name, text in texts.items()}
    if unknown := [t for tokens in split.values() for t in tokens if t not in vocabulary]:
        listed = some(sorted(set(unknown)))
        logger.warning("%s: %d tokens become <unk>: %s", where, len(unknown), listed)
    if empty := [name for name, tokens in split.items() if not tokens]:
        logger.warning("%s: %d empty transcripts are kept: %s", where, len(empty), some(empty))
    size = len(vocabulary)
    return {
        name: Label(texts[name], " ".join(tokens), tuple(vocabulary.encode(tokens)), size)
        for name, tokens in split.items()
    }
