"""Choose the next minutes that are most worth transcribing, and write the model's drafts of them.

Each run adds a round to OUT_DIR: round1.wav with the sentences, and round1.eaf or the like to
correct. Every draft starts with [draft]. Delete that once you have checked the sentence: until then
it is no transcript. A recipe takes the folder as --corrections. No sentence is chosen twice.
"""

import logging
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, count
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile

from asrkit.audio.chosen_tracks import choose_tracks
from asrkit.audio.overlap import locate, overlapping
from asrkit.audio.waveforms import ChannelOptions, join
from asrkit.commands.data.leaks import HeldOutOptions, without_held_out
from asrkit.commands.inference.model_options import MODEL_OPTIONS, load
from asrkit.commands.inference.speech_inputs import utterance_inputs
from asrkit.commands.inputs import Inputs, is_manifest, not_read, speech_source
from asrkit.commands.outputs import Outputs, only_added_to
from asrkit.commands.progress import Progress, showing
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, collecting, raise_together
from asrkit.features import vad
from asrkit.features.segmentation import cut_recording
from asrkit.files import atomic_write, claiming, write_text
from asrkit.formats.datadir import SIDES, DataDir
from asrkit.formats.editor_files import EDITOR_FORMATS, Annotation, Sentence, extension_of
from asrkit.formats.segments import Segment
from asrkit.formats.subtitles.cues import Cue
from asrkit.formats.transcript_files import srt_of, vtt_of
from asrkit.importing.annotations import AnnotationOptions
from asrkit.importing.clips import Clip, absolute, tabulate
from asrkit.importing.drafts import MARK, clip_at
from asrkit.importing.manifests import ManifestOptions
from asrkit.importing.sources import SourceReader
from asrkit.inference.model import LoadedModel
from asrkit.inference.recordings import recognize
from asrkit.scoring.selection import Candidate, most_worth
from asrkit.search.options import ESPNET_SEARCH_KEYS, DecodeOptions
from asrkit.stored import drafts
from asrkit.stored.drafts import Origin

logger = logging.getLogger(__name__)
_MIN_SECONDS, _MAX_SECONDS, _GAP = 0.5, 15, 1  # of a sentence, and between two in a round
_CANDIDATES = 20  # times the speech that is asked for. No more is recognised
_RATE = 32_000  # of a round's audio, which keeps the fricatives that a phonetician listens for


@dataclass(frozen=True)
class Arguments(HeldOutOptions):
    source: Path = positional("The untranscribed speech: anything that `data import` takes.")
    out_dir: Path = positional("The folder that gets the next round. Nothing in it is replaced.")
    minutes: float = option(10, "How much speech to choose.", at_least=0.01, at_most=600)
    format: Literal["eaf", "textgrid", "audacity", "csv", "srt", "vtt"] = option(
        "eaf", "The drafts' format: ELAN, Praat, Audacity's labels, a spreadsheet or subtitles."
    )
    seed: int = option(1, "The random seed of the candidates, where there is much speech.")


OPTIONS = (Arguments, ChannelOptions, *MODEL_OPTIONS, ManifestOptions)
OUTPUTS: Outputs = {"out_dir": only_added_to}
INPUTS: Inputs = {"source": speech_source, "audio_dir": not_read}
INERT = ESPNET_SEARCH_KEYS


def run(settings: Settings) -> None:
    options = settings.get(Arguments)
    speech, model, seconds = _read(options, settings), load(settings), 60 * options.minutes
    sentences = without_held_out(_as_sentences(speech), options, options.source)
    sentences = _not_drafted(sentences, options.out_dir)
    candidates = _recognized(model, _sample(sentences, _CANDIDATES * seconds, options.seed))
    if not (chosen := most_worth(candidates, seconds)):
        raise UserError("it has no speech that is yet to be drafted", where=options.source)
    texts = {name: candidates[name].text for name in chosen}
    options.out_dir.mkdir(parents=True, exist_ok=True)
    with claiming(options.out_dir / "round"):
        path = _write_round(sentences.keep(chosen), texts, options)
    minutes = sum(candidates[name].seconds for name in chosen) / 60
    logger.info(
        "%d sentences, %.1f minutes. Delete %s from each that you check", len(chosen), minutes, MARK
    )
    print(path)


def _read(options: Arguments, settings: Settings) -> DataDir:
    channels, source = settings.get(ChannelOptions), options.source
    if source.is_file() and not is_manifest(source):
        imported = tabulate([Clip(source.name, absolute(source))])
    else:
        manifests = replace(settings.get(ManifestOptions), text_column="none")
        extracted = options.out_dir / ".audio"  # of Parquet
        reader = SourceReader(manifests, AnnotationOptions(), channels.chosen, extracted)
        imported = reader.read(source)
    track = channels.track(settings.get(DecodeOptions).language)
    data, without_track = choose_tracks(imported.data, track)
    raise_together(imported.problems + without_track, f"{source} has problems")
    unset = (n for n, each in data.segments.items() if each.channel is None and each.side is None)
    return data.with_channels(dict.fromkeys(unset, channels.chosen))


def _as_sentences(data: DataDir) -> DataDir:
    """Cut at pauses. A short utterance stays as it is."""
    segments, speakers, problems = {}, {}, list[UserError]()
    for speech in utterance_inputs(data, None):
        whole, rate = speech.segment, vad.SAMPLE_RATE
        with collecting(problems, speech.name):
            blocks = speech.waveform(rate)
            for first, samples in cut_recording(
                blocks, rate, _MAX_SECONDS, trim=False, speech_only=True, name=speech.name
            ):
                if len(samples) >= _MIN_SECONDS * rate:
                    start, end = (
                        round(whole.start + n / rate, 3) for n in (first, first + len(samples))
                    )
                    name = f"{speech.name}-{round(100 * start):08d}"
                    segments[name] = str(replace(whole, start=start, end=end))
                    speakers[name] = data.speakers[speech.name]
    for problem in problems:
        logger.warning("left out: %s", problem)
    places = {name: table for name, table in data.tables.items() if name in ("wav.scp", SIDES)}
    return DataDir(places | {"segments": segments, "utt2spk": speakers})


def _not_drafted(sentences: DataDir, folder: Path) -> DataDir:
    """Leave out all of the earlier rounds, since what a person passed over is no better now."""
    earlier = [o for path in folder.rglob(f"*{drafts.SUFFIX}") for o in drafts.read_origins(path)]
    if not (earlier and sentences):
        return sentences
    drafted, own = locate([tabulate(clip_at(o, 0, o.seconds) for o in earlier).data], [sentences])
    return sentences.keep(sentences.speakers.keys() - overlapping(own, drafted))


def _sample(sentences: DataDir, seconds: float, seed: int) -> DataDir:
    names = random.Random(seed).sample(sorted(sentences.speakers), len(sentences))
    starts = accumulate((_seconds(sentences.segments[name]) for name in names), initial=0.0)
    return sentences.keep(name for name, at in zip(names, starts, strict=False) if at < seconds)


def _seconds(sentence: Segment) -> float:
    assert sentence.end
    return round(sentence.end - sentence.start, 3)


def _recognized(model: LoadedModel, sentences: DataDir) -> dict[str, Candidate]:
    inputs, candidates = [*utterance_inputs(sentences, None)], {}
    progress = Progress(len(inputs), "sentences")
    with showing(progress, lambda: [_seconds(each.segment) for each in inputs]):
        for speech, result in recognize(model, inputs):
            if isinstance(result, UserError):
                raise result.at(speech)
            progress.count(seconds := _seconds(speech.segment))
            if passages := result.transcript.passages:
                confidence = min(each.confidence for each in passages)
                candidates[speech.name] = Candidate(result.transcript.text, confidence, seconds)
    return candidates


def _write_round(chosen: DataDir, texts: Mapping[str, str], options: Arguments) -> Path:
    """Write the sentences in the order in which they were said. Return the file to correct."""
    folder, origins, sentences = options.out_dir, list[Origin](), list[Sentence]()
    stem = next(f"round{n}" for n in count(1) if not any(folder.glob(f"round{n}.*")))
    audio, path = folder / f"{stem}.wav", folder / f"{stem}.{extension_of(options.format)}"
    at = _GAP / 2
    with (
        atomic_write(audio) as file,
        soundfile.SoundFile(file, "w", _RATE, 1, "PCM_16", format="WAV") as sound,
    ):
        for speech in utterance_inputs(chosen, None):
            segment, seconds = speech.segment, _seconds(speech.segment)
            sound.write(np.zeros(max(round(at * _RATE) - sound.frames, 0)))
            sound.write(join(speech.waveform(_RATE)).clip(-1, 1))
            where = speech.entry, segment.start, segment.channel, segment.side
            origins.append(Origin(at, seconds, *where, chosen.speakers[speech.name]))
            sentences.append(Sentence(at, at + seconds, f"{MARK} {texts[speech.name]}"))
            at = round(at + seconds + _GAP, 3)
        sound.write(np.zeros(_GAP * _RATE // 2))
        drafts.write_origins(drafts.origins_file(audio), origins)
    write_text(
        path, _formatted(Annotation(sentences, audio, at - _GAP / 2, folder), options.format)
    )
    return path


def _formatted(annotation: Annotation, form: str) -> str:
    if form in EDITOR_FORMATS:
        return EDITOR_FORMATS[form](annotation)
    cues = [Cue((text,), start, end) for start, end, text, _ in annotation]
    return srt_of(cues) if form == "srt" else vtt_of(cues)
