"""A transcript as text, JSON, CTM, SRT and WebVTT."""

import html
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Protocol

from asrkit.errors import UserError, some
from asrkit.formats.speakers import speaker_runs
from asrkit.formats.subtitles.cues import Cue, make_cues
from asrkit.formats.subtitles.limits import SubtitleOptions
from asrkit.formats.transcripts import Transcript, Word

logger = logging.getLogger(__name__)
FORMATS = ("txt", "json", "ctm", "srt", "vtt")
_LINE_BREAKS = "\n\v\f\r\x1c-\x1e\x85\u2028\u2029"
# SRT has no escapes, so what a player would take for markup gets characters that look alike.
_LOOKALIKES = str.maketrans("<>{}\\", "‹›❴❵⧵")


class Named(Protocol):
    """A file or an utterance, shown as its `str`. CTM knows it by its stem."""

    @property
    def stem(self) -> str: ...


def formatted(
    form: str, path: Named, transcript: Transcript, options: SubtitleOptions = SubtitleOptions()
) -> str:
    """Return the content of a file in one of `FORMATS`."""
    if form in ("srt", "vtt"):
        return (as_srt if form == "srt" else as_vtt)(transcript, options, str(path))
    return {"txt": as_text, "json": as_json, "ctm": as_ctm}[form](path, transcript)


def as_text(path: Named, transcript: Transcript) -> str:
    name, texts = re.sub(f"[\t{_LINE_BREAKS}]", _escaped, str(path)), [transcript.text]
    if transcript.turns is not None:
        texts = [_label(speaker) + run.text for speaker, run in speaker_runs(transcript)] or texts
    return "".join(f"{name}\t{text}\n" for text in texts)


def word_entry(word: Word, with_speaker: bool = False) -> dict[str, Any]:
    return {key: value for key, value in vars(word).items() if with_speaker or key != "speaker"}


def as_json(path: Named, transcript: Transcript) -> str:
    has_speakers = transcript.turns is not None
    content = {
        "path": str(path),
        "text": transcript.text,
        **({"language": transcript.language} if transcript.language else {}),
        "words": [word_entry(word, has_speakers) for word in transcript.words],
        "passages": [
            {"text": p.text, "start": p.start, "end": p.end}
            | ({"language": p.language} if p.language else {})
            for p in transcript.passages
        ],
    }
    if has_speakers:
        content["turns"] = [
            {"speaker": speaker, "text": run.text, "start": run.start, "end": run.end}
            for speaker, run in speaker_runs(transcript)
        ]
    if transcript.unheard:
        content["unheard"] = [asdict(stretch) for stretch in transcript.unheard]
    if len(transcript.nbest) > 1:
        content["nbest"] = [{"text": each.text, "score": each.score} for each in transcript.nbest]
    return re.sub(f"[{_LINE_BREAKS}]", _escaped, json.dumps(content, ensure_ascii=False)) + "\n"


def as_ctm(path: Named, transcript: Transcript) -> str:
    """With speakers, a line has the eight fields of NIST's Rich Transcription evaluations."""
    if not all(passage.words for passage in transcript.passages):
        cure = "Choose another --format, or a model with CTC."
        raise UserError("its words cannot be timed", where=path, cure=cure)
    name = _as_field(path.stem)
    return "".join(
        f"{name} 1 {w.start:.2f} {w.end - w.start:.2f} {_as_field(w.text)} {w.confidence:.3f}"
        + ("\n" if transcript.turns is None else f" lex {_as_field(w.speaker or 'unknown')}\n")
        for w in transcript.words
    )


def as_srt(transcript: Transcript, options: SubtitleOptions, name: str = "") -> str:
    _warn_of_excess(cues := make_cues(transcript, options, _label), name)
    return srt_of(cues)


def srt_of(cues: Sequence[Cue]) -> str:
    return "".join(
        f"{number}\n{_times(cue).replace('.', ',')}\n{_lines(cue).translate(_LOOKALIKES)}\n\n"
        for number, cue in enumerate(cues, 1)
    )


def as_vtt(transcript: Transcript, options: SubtitleOptions, name: str = "") -> str:
    _warn_of_excess(cues := make_cues(transcript, options), name)
    return vtt_of(cues)


def vtt_of(cues: Sequence[Cue]) -> str:
    def block(cue: Cue) -> str:
        speaker = html.escape(" ".join((cue.speaker or "").split()), quote=False)
        voice = speaker and f"<v {speaker}>"
        return f"{_times(cue)}\n{voice}{html.escape(_lines(cue), quote=False)}\n\n"

    return "WEBVTT\n\n" + "".join(map(block, cues))


def _warn_of_excess(cues: Sequence[Cue], name: str) -> None:
    excesses = {
        "pass the reading speed, since the speech does": [c for c in cues if c.is_too_fast],
        "have a word or a name that is wider than a line": [c for c in cues if c.is_too_wide],
    }
    for what, found in excesses.items():
        if found:
            counts, times = f"{len(found)} of {len(cues)}", some(_clock(c.start) for c in found)
            logger.warning("%s%s cues %s: at %s", name and f"{name}: ", counts, what, times)


def _label(speaker: str | None) -> str:
    """Name a speaker within plain text, in a way that importing can tell from the words."""
    return f"[{' '.join(speaker.split())}]: " if speaker else ""


def _lines(cue: Cue) -> str:
    return "\n".join(cue.lines)


def _as_field(text: str) -> str:
    return re.sub(r"\s", "_", text) or "_"


def _escaped(character: re.Match[str]) -> str:
    return json.dumps(character[0]).strip('"')


def _times(cue: Cue) -> str:
    return f"{_clock(cue.start)} --> {_clock(cue.end)}"


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
