"""Make a data directory from a spreadsheet, a manifest, a folder of audio or a data directory.

SOURCE is CSV or TSV with a header (Common Voice's too), JSON Lines as NeMo writes it, Lhotse's
manifests, a Hugging Face data set in Parquet, WebDataset's shards, a Kaldi data directory, or a
folder of recordings. Beside each recording may be a .txt file, subtitles (SRT, WebVTT, ASS), a
TextGrid, an ELAN file or STM. DATA_DIR gets wav.scp with absolute paths, utt2spk, spk2utt, utt2dur
and, where the source has them, text and segments.
"""

import logging
import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Literal

from asrkit.audio.chosen_tracks import choose_tracks
from asrkit.audio.reading import stream_audio
from asrkit.audio.survey import survey
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.data.leaks import HeldOutOptions, without_held_out
from asrkit.commands.inputs import Inputs, not_read, speech_source
from asrkit.commands.outputs import Outputs, data_directory
from asrkit.commands.steps import Step, labelled_audio_sources, table_sources
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError, raise_together, some
from asrkit.formats.datadir import LANGUAGES, SIDES, DataDir, group_by, require_another_directory
from asrkit.formats.segments import format_seconds
from asrkit.importing.annotations import AnnotationOptions
from asrkit.importing.clips import Imported
from asrkit.importing.manifests import ManifestOptions
from asrkit.importing.sentences import Pauses
from asrkit.importing.sources import SourceReader
from asrkit.provenance.ledger import Ledger, current_stage
from asrkit.stored.made_from import Source
from asrkit.text.normalize import Normalization, NormalizationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments(ChannelOptions, HeldOutOptions):
    source: Path = positional("The manifest or the folder to import.")
    data_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")
    no_text: bool = option(False, "Ignore any transcripts, and import untranscribed speech.")
    empty: Literal["drop", "keep"] = option(
        "drop", "For an utterance without a transcript among others: keep says it has no speech."
    )
    skip_bad: bool = option(False, "Leave out what cannot be used, instead of stopping.")
    language: str | None = option(None, "The speech's language, to choose a video's audio track.")


OPTIONS = (Arguments, ManifestOptions, AnnotationOptions, NormalizationOptions)
OUTPUTS: Outputs = {"data_dir": data_directory}
INPUTS: Inputs = {"source": speech_source, "audio_dir": not_read}


def step(settings: Settings, ledger: Ledger) -> Step | None:
    """Record only in a recipe. Outside one, a data directory is its user's to keep right."""
    options = settings.get(Arguments)
    source = options.source
    if current_stage() is None or source.resolve() == options.data_dir.resolve():
        return None
    return Step(_sources_of(source))


def run(settings: Settings) -> None:
    options, normalize = settings.get(Arguments), settings.get(NormalizationOptions).build()
    manifests, annotations = settings.get(ManifestOptions), settings.get(AnnotationOptions)
    source, output = options.source, options.data_dir
    if (source / "wav.scp").exists():
        require_another_directory(output, source)
    if options.no_text:
        manifests = replace(manifests, text_column="none")
    pauses = partial(_pauses_in, options=options)
    reader = SourceReader(manifests, annotations, options.chosen, output / "audio", pauses)
    with _removed_on_failure(reader.audio_dir):
        data = _usable(reader.read(source), options, normalize)
        without_held_out(data, options, source).write(output)


def _pauses_in(audio: Path, options: Arguments) -> Pauses | None:
    from asrkit.features.recording_pauses import find_pauses  # only subtitles need these
    from asrkit.features.vad import SAMPLE_RATE

    track = options.track(options.language)
    try:
        return find_pauses(stream_audio(audio, SAMPLE_RATE, options.chosen, track))
    except UserError as error:
        logger.warning("its cues are taken as they are, since no pauses were found: %s", error)
        return None


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    """Remove a new folder of audio if the import fails: audio is extracted before it is checked."""
    is_new, is_parent_new = not os.path.lexists(folder), not folder.parent.exists()
    try:
        yield
    except UserError:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        if is_parent_new:
            with suppress(OSError):
                folder.parent.rmdir()
        raise


def _usable(imported: Imported, options: Arguments, normalize: Normalization) -> DataDir:
    source = options.source
    data = _with_final_text(imported.data, normalize, options, source)
    data, without_track = choose_tracks(data, options.track(options.language))
    audio = survey(data, origins=imported.origins, channel=options.chosen)
    problems = imported.problems + without_track + [problem for problem, _ in audio.problems]
    if not (options.skip_bad and audio.seconds):
        cure = ". Put them right, or give --skip-bad true" if audio.seconds else ""
        raise_together(problems, f"{source} has problems{cure}")
    if not audio.seconds:
        raise UserError("lists no utterances", where=source)
    for problem in problems:
        logger.warning("left out: %s", problem)
    _warn_of_lookalikes(data)
    durations = {name: format_seconds(seconds) for name, seconds in audio.seconds.items()}
    data = data.keep(durations).with_channels(audio.channels).with_tables({"utt2dur": durations})
    if data.tables.get(SIDES, {}).keys() < data.recordings.keys():
        data = data.with_tables({SIDES: None})  # what it said of some recordings is in segments now
    return data


def _warn_of_lookalikes(data: DataDir) -> None:
    """Warn of speakers who differ only in spelling, and could be in both train and test."""
    speakers = sorted({who for name, who in data.speakers.items() if who != name})
    plain = {who: unicodedata.normalize("NFKC", who).casefold().rstrip(".") for who in speakers}
    if alike := [" and ".join(group) for group in group_by(speakers, plain).values() if group[1:]]:
        logger.warning("these count as different speakers: %s", some(alike))


def _with_final_text(
    data: DataDir, normalize: Normalization, options: Arguments, source: Path
) -> DataDir:
    given = data.tables.get("text", {})
    if not any(given.values()):
        if given and not options.no_text:
            logger.warning("%s has no transcripts, so no text is written", source)
        return replace(data.with_tables({"text": None}), normalization=normalize.steps)
    in_context = Normalization(data.normalization).conventions + normalize
    texts = {name: in_context(text) for name, text in given.items()}
    if normalize.steps != data.normalization:
        data = replace(data, normalization=data.normalization + normalize.steps)
    data = data.with_tables({"text": texts})
    if not any(texts.values()):
        raise UserError("--normalize leaves nothing of any transcript", where=source)
    if empty := [name for name, text in texts.items() if not text]:
        fate = "left out (see --empty)" if options.empty == "drop" else "kept"
        logger.warning(
            "%d utterances without a transcript are %s: %s", len(empty), fate, some(empty)
        )
    return data.keep(texts.keys() - empty) if options.empty == "drop" else data


def _sources_of(source: Path) -> list[Source]:
    """List what is imported. Lhotse's recordings and supervisions are read together."""
    if (source / "wav.scp").exists():
        return [*labelled_audio_sources(source), *table_sources(source, LANGUAGES)]
    if source.is_dir():
        return [Source("source", source, "corpus")]
    kinds = permutations(("recordings", "supervisions"))
    partners = {source.with_name(source.name.replace(old, new)) for old, new in kinds} - {source}
    beside = (Source("partner", p, "file" if p.exists() else "table") for p in sorted(partners))
    return [Source("source", source), *beside]
