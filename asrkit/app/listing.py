"""The utterances of a data directory as data.json lists them: by features, or by audio.

They come in order and one at a time, so that only the directory's tables are held.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.excerpts import keep_as_files
from asrkit.audio.survey import survey
from asrkit.audio.tracks import TrackChoice
from asrkit.errors import some
from asrkit.features.extract import name_at_speed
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
    label = _labeller(texts or {}, tokenizer, vocabulary, text or directory / "text")

    def listed(name: str) -> Utterance:
        frames, dimension = read_matrix(locations[name]).shape
        return Utterance(name, speakers[name], locations[name], frames, dimension, label(name))

    return map(listed, sorted(locations))


def list_audio(
    directory: Path,
    audio_dir: Path,
    speeds: Sequence[float],
    channel: int | None,
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    track: TrackChoice,
) -> Iterator[Utterance]:
    """`audio_dir` gets what could not be read an utterance at a time: the output of commands, which
    a data.json never runs, and long recordings that can only be decoded from their start.
    """
    data = with_tracks(DataDir.read(directory), track)
    label = _labeller(data.transcripts or {}, tokenizer, vocabulary, directory / "text")
    utterances_of = data.utterances_by_recording()
    commands = [name for name in utterances_of if data.recordings[name].endswith("|")]
    data = keep_as_files(data, commands, audio_dir)
    found = survey(data, channel=channel)
    found.raise_problems()

    def is_read_in_parts(recording: str) -> bool:
        first, *others = utterances_of[recording]
        return bool(others) or data.segments[first].start > _LONGEST_SEQUENTIAL

    sequential = [
        name
        for name, info in found.recordings.items()
        if not info.can_seek and info.seconds > _LONGEST_SEQUENTIAL and is_read_in_parts(name)
    ]
    data = keep_as_files(data, sequential, audio_dir)

    def listed(name: str, speed: float) -> Utterance:
        segment = data.segments[name]
        return Utterance(
            id=name_at_speed(name, speed),
            speaker=name_at_speed(data.speakers[name], speed),
            features=data.recordings[segment.recording],
            frames=int(found.seconds[name] / speed * SOUND_FRAMES_PER_SECOND),
            dimension=1,
            transcript=label(name),
            excerpt=Excerpt(segment.start, segment.end, speed, found.channels[name]),
        )

    copies = {name_at_speed(*copy): copy for copy in product(found.seconds, speeds)}
    return (listed(*copies[name]) for name in sorted(copies))


def _labeller(
    texts: Mapping[str, str], tokenizer: Tokenizer, vocabulary: Vocabulary, where: Path
) -> Callable[[str], Label | None]:
    """Warn of the transcripts' faults now, and return what gives an utterance its label."""
    unknown, empty = Counter[str](), []
    for name, text in texts.items():
        tokens = tokenizer.split(text)
        unknown.update(token for token in tokens if token not in vocabulary)
        empty += [] if tokens else [name]
    if unknown:
        count, listed = unknown.total(), some(sorted(unknown))
        logger.warning("%s: %d tokens become <unk>: %s", where, count, listed)
    if empty:
        logger.warning("%s: %d empty transcripts are kept: %s", where, len(empty), some(empty))

    def label(name: str) -> Label | None:
        if name not in texts:
            return None
        tokens = tokenizer.split(texts[name])
        ids = tuple(vocabulary.encode(tokens))
        return Label(texts[name], " ".join(tokens), ids, len(vocabulary))

    return label
