"""Folders of audio files, with their transcripts beside them or without any."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.errors import UserError, collecting, some
from asrkit.files import read_text
from asrkit.formats.editor_files import TIER
from asrkit.formats.tables import read_table
from asrkit.importing import annotations
from asrkit.importing.annotations import FORMATS, AnnotationOptions, format_of
from asrkit.importing.clips import Clip, Imported, absolute, require_forward, tabulate
from asrkit.importing.cues import Cue
from asrkit.importing.drafts import UNTOUCHED, at_their_origins, untouched_among
from asrkit.importing.folder_contents import RecordingsByName, is_transcript, recordings_among
from asrkit.importing.labels import as_labels
from asrkit.importing.sentences import PauseFinder, as_utterances
from asrkit.stored import drafts

logger = logging.getLogger(__name__)
_MANIFESTS = (".csv", ".tsv", ".jsonl")
_FEW_FOLDERS = 4  # show no pattern
TO_SPLIT_BY_RECORDING = (
    "To split by the recordings that clips were cut from, import a folder that has a subfolder for "
    "each, as in RECORDING/CLIP/audio.wav, or a manifest with the recording as the speaker"
)


@dataclass(frozen=True)
class _Transcript:
    """One of a recording's transcripts. Its label is the `en` of talk.en.srt."""

    path: Path
    label: str = ""
    text: str | None = None  # if it is a line of that file
    cues: Sequence[Cue] | None = None  # if they are some of that file's

    @property
    def ending(self) -> str:
        return f"{self.label}.{self.path.name.rpartition('.')[2]}".lstrip(".").casefold()


def read_audio_folder(
    files: Sequence[Path],
    options: AnnotationOptions,
    with_text: bool,
    with_speakers: bool,
    find_pauses: PauseFinder | None,
) -> Imported:
    """Import a folder's recordings. Subfolders are the speakers, unless transcripts name them."""
    recordings, twins = recordings_among(files)
    if twins:
        logger.warning("passed over for the audio files of the same names: %s", some(twins))
    folders = _speakers(recordings) if with_speakers and recordings else {}
    problems: list[UserError] = []
    if untouched := untouched_among(files if with_text else []):
        logger.warning("passed over, since each is %s: %s", UNTOUCHED, some(sorted(untouched)))
        files = [path for path in files if path not in untouched]
    found = _find_transcripts(files, recordings, problems) if with_text else {}
    rounds = {path for path in files if path.name.endswith(drafts.SUFFIX)}
    chosen = _choose(found, options, problems)
    clips: list[Clip] = []
    for path in (path for path in recordings if path not in found or path in chosen):
        origin = repr(path.name) if not path.name.isprintable() else path.name
        whole = Clip(origin, absolute(path), speaker=folders.get(path, ""))
        with collecting(problems):
            transcript = chosen.get(path)
            if rounds and (origins := drafts.origins_file(path)) in rounds:
                cues = _cues_in(transcript, options, problems)
                clips += at_their_origins(cues, drafts.read_origins(origins), problems)
            else:
                clips += _clips_of(whole, transcript, options, with_speakers, find_pauses, problems)
    tiers = {clip.tier for clip in clips}
    for pattern in options.tier_patterns if clips and with_text else ():
        if not any(annotations.is_named(tier, pattern) for tier in tiers):
            problems.append(UserError(f"no file has words in a tier '{pattern}'", where="--tier"))
    manifests = [path for path in files if path.suffix.lower() in _MANIFESTS]
    if with_text and manifests and not found:
        logger.warning("if the transcripts are in %s, import that file instead", some(manifests))
    return tabulate(clips, problems)


def annotated_by(annotation: Path, files: Sequence[Path]) -> list[Path]:
    """Return a file of subtitles or tiers, and then those of `files` that it annotates."""
    others = [path for path in files if not is_transcript(path)]
    recordings = recordings_among([annotation, *others])[0]
    found = _find_transcripts([annotation], recordings, [], quietly=True)
    return [annotation, *found, *filter(Path.exists, map(drafts.origins_file, found))]


def _find_transcripts(
    files: Sequence[Path],
    recordings: Sequence[Path],
    problems: list[UserError],
    quietly: bool = False,
) -> dict[Path, list[_Transcript]]:
    by_name, found, orphans = RecordingsByName(recordings), defaultdict(list), []
    for path in filter(is_transcript, files):
        beside, label = by_name.of_transcript(path)
        with collecting(problems):
            if format_of(path) == "stm":
                owned = _of_stm(path, beside, by_name, problems)
            elif path.name.endswith(".trans.txt") and not beside:
                owned = _of_librispeech(path, by_name)
            else:
                owned = [(recording, _Transcript(path)) for recording in beside]
            for recording, transcript in owned:
                found[recording].append(replace(transcript, label=label))
            orphans += [] if owned else [path]
    if orphans and not quietly:
        logger.warning("%d transcripts have no recording: %s", len(orphans), some(orphans))
    return dict(found)


def _of_librispeech(path: Path, by_name: RecordingsByName) -> list[tuple[Path, _Transcript]]:
    return [
        (recording, _Transcript(path, text=text))
        for name, text in read_table(path).items()
        for recording in by_name.named(name, path.parent)
        if recording.parent == path.parent
    ]


def _of_stm(
    path: Path, beside: Sequence[Path], by_name: RecordingsByName, problems: list[UserError]
) -> list[tuple[Path, _Transcript]]:
    """Match an STM's lines to the recordings that they name. A lone one may have been renamed."""
    cues_of, owned = defaultdict(list), []
    for cue in annotations.read_cues(path, problems):
        cues_of[cue.recording].append(cue)
    for name, cues in cues_of.items():
        found = beside if beside and len(cues_of) == 1 else by_name.named(name, path.parent)
        if len(found) == 1:
            owned.append((found[0], _Transcript(path, cues=cues)))
        else:
            cause = f"'{name}' may be {some(found)}" if found else f"no recording is named '{name}'"
            problems.append(UserError(cause, where=cues[0].origin))
    return owned


def _choose(
    found: Mapping[Path, list[_Transcript]], options: AnnotationOptions, problems: list[UserError]
) -> dict[Path, _Transcript]:
    """Choose each recording's transcript. Plain text wins over an aligner's TextGrid."""
    order = [*FORMATS, None] if options.tier else [None, *FORMATS]
    ending, chosen, passed_over = (options.annotations or "").strip("*.").casefold(), {}, []

    def rank(each: _Transcript) -> tuple[int, bool, bool]:
        return order.index(format_of(each.path)), each.text is not None, each.ending != "txt"

    for recording, own in found.items():
        fitting = [each for each in own if each.ending == ending] or [
            each for each in own if not ending or f".{ending}." in f".{each.ending}."
        ]
        fitting.sort(key=rank)
        labels = {each.label for each in fitting if format_of(each.path)}
        names = some(each.path.name for each in own)
        cure = "Say how the names of the right ones end, as in --annotations en.srt."
        if not fitting:
            cause = f"none of its transcripts ends in '{ending}': {names}"
            problems.append(UserError(cause, where=recording, cure=cure))
        elif format_of(fitting[0].path) and len(labels) > 1:
            problems.append(
                UserError(f"has several transcripts: {names}", where=recording, cure=cure)
            )
        else:
            chosen[recording] = fitting[0]
            passed_over += [each.path.name for each in fitting[1:]]
    if passed_over:
        logger.warning(
            "passed over for other transcripts (see --annotations): %s", some(passed_over)
        )
    return chosen


def _cues_in(
    transcript: _Transcript | None, options: AnnotationOptions, problems: list[UserError]
) -> list[Cue]:
    """Read a round of drafts. Its cues are whole sentences already, so they stay as they are."""
    if transcript is None:
        return []
    if format_of(path := transcript.path):
        cues = annotations.read_cues(path, problems)
        patterns = options.tier_patterns or [TIER] * any(cue.tier == TIER for cue in cues)
        return annotations.choose_tiers(cues, path, patterns, "")
    if (labels := as_labels(read_text(path), path)) is None:
        raise UserError("is not Audacity's labels", where=path, cure="Export the labels again.")
    return labels


def _clips_of(
    whole: Clip,
    transcript: _Transcript | None,
    options: AnnotationOptions,
    with_speakers: bool,
    find_pauses: PauseFinder | None,
    problems: list[UserError],
) -> list[Clip]:
    if transcript is None:
        return [whole]
    cues: Sequence[Cue] | None
    if format_of(path := transcript.path):
        cues = transcript.cues or annotations.read_cues(path, problems)
    else:
        text = read_text(path) if transcript.text is None else transcript.text
        if (cues := as_labels(text, path)) is None:
            return [replace(whole, text=text)]
    if not cues:
        return [whole]
    clips, is_one_side = [], len({cue.channel for cue in cues}) == 1
    cues = annotations.choose_tiers(cues, path, options.tier_patterns, whole.speaker)
    are_subtitles = annotations.are_subtitles(path)
    if are_subtitles and find_pauses and (pauses := find_pauses(whole.audio)):
        cues = as_utterances(cues, pauses)
    for cue in cues:
        named = cue.speaker
        if are_subtitles and annotations.is_numbered(named):
            named = whole.speaker or f"{whole.audio.stem}-{named}"
        # The utterances of one recording stay in one set when the data is split.
        speaker = (named or whole.speaker or whole.audio.stem) if with_speakers else ""
        channel, side = (None, cue.channel) if is_one_side else (cue.channel, None)
        with collecting(problems, cue.origin):
            require_forward(cue.start, cue.end)
            clip = Clip(cue.origin, whole.audio, cue.text, speaker, start=cue.start, end=cue.end)
            voice = cue.speaker or speaker
            clips.append(replace(clip, channel=channel, side=side, tier=cue.tier, voice=voice))
    return clips


def _speakers(recordings: Sequence[Path]) -> Mapping[Path, str]:
    depth = len(Path(os.path.commonpath([path.parent for path in recordings])).parts)
    speakers = {path: path.parts[depth] for path in recordings if len(path.parts) > depth + 1}
    sizes = Counter(speakers.values())
    if sizes:
        logger.info("the speakers are the folders: %s", some(sorted(sizes)))
    if 2 * (alone := [*sizes.values()].count(1)) > max(len(sizes), _FEW_FOLDERS):
        logger.warning(
            "%d of the %d folders hold one audio file each. If those are clips, a split by "
            "speaker will be by clip. %s",
            *(alone, len(sizes), TO_SPLIT_BY_RECORDING),
        )
    return speakers
