"""The utterances of a data directory as data.json lists them: by features, or by audio."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asrkit.errors import some
from asrkit.features.excerpts import keep_as_files
from asrkit.features.extract import name_at_speed
from asrkit.features.survey import survey
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND
from asrkit.formats.datadir import DataDir, read_labels
from asrkit.formats.tables import read_table
from asrkit.formats.utterances import Excerpt, Label, Utterance
from asrkit.formats.vocabulary import Vocabulary
from asrkit.text.tokenizers import Tokenizer

logger = logging.getLogger(__name__)
_LONGEST_SEQUENTIAL = 30  # seconds


def list_features(
    directory: Path,
    feats_scp: Path,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    text: Path | None = None,
) -> Iterator[Utterance]:
    locations = read_table(feats_scp)
    speakers, texts = read_labels(directory, feats_scp, locations, text)
    transcripts = _tokenize(texts or {}, tokenizer, vocabulary, text or directory / "text")
    for name, location in locations.items():
        frames, dimension = read_matrix(location).shape
        yield Utterance(name, speakers[name], location, frames, dimension, transcripts.get(name))


def list_audio(
    directory: Path,
    audio_dir: Path,
    speeds: Sequence[float],
    channel: int | None,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
) -> Iterator[Utterance]:
    """`audio_dir` gets what could not be read an utterance at a time: the output of commands, which
    a data.json never runs, and long recordings that can only be decoded from their start.
    """
    data = DataDir.read(directory)
    transcripts = _tokenize(data.transcripts or {}, tokenizer, vocabulary, directory / "text")
    utterances_of = data.utterances_by_recording()
    commands = [name for name in utterances_of if data.recordings[name].endswith("|")]
    data = keep_as_files(data, commands, audio_dir)
    found = survey(data, channel=channel)
    found.raise_problems()
    sequential = [
        name
        for name, info in found.recordings.items()
        if not info.can_seek and info.seconds > _LONGEST_SEQUENTIAL and len(utterances_of[name]) > 1
    ]
    data = keep_as_files(data, sequential, audio_dir)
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
                excerpt=Excerpt(segment.start, segment.end, speed, found.channels[name]),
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
