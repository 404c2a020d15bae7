"""From what a user has to a data directory whose audio is known to be usable."""

import logging
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrkit.config import option
from asrkit.errors import UserError, raise_together, some
from asrkit.features.survey import survey
from asrkit.formats.datadir import FEATURE_TABLES, DataDir, group_by, require_another_directory
from asrkit.formats.inspection import Inspection
from asrkit.formats.segments import format_seconds
from asrkit.importing.audio_folders import read_audio_folder
from asrkit.importing.clips import Imported, as_entry
from asrkit.importing.manifests import ManifestOptions, find_audio, read_manifest
from asrkit.text.normalize import Normalization

logger = logging.getLogger(__name__)
_FOLDER_MANIFESTS = ("metadata.csv", "metadata.jsonl", "validated.tsv")


@dataclass(frozen=True)
class ImportOptions:
    """Importing"""

    no_text: bool = option(False, "Ignore any transcripts, and import untranscribed speech.")
    empty: Literal["drop", "keep"] = option(
        "drop", "For an utterance without a transcript among others: keep says it has no speech."
    )
    skip_bad: bool = option(False, "Leave out what cannot be used, instead of stopping.")


def import_data(
    source: Path,
    output: Path,
    options: ImportOptions,
    columns: ManifestOptions,
    normalize: Normalization,
) -> None:
    if (source / "wav.scp").exists():
        require_another_directory(output, source)
    imported = _read_source(source, columns, with_text=not options.no_text)
    data = _with_final_text(imported.data, normalize, options, source)
    audio = survey(data, origins=imported.origins)
    problems = imported.problems + [problem for problem, _ in audio.problems]
    if not (options.skip_bad and audio.seconds):
        cure = ". Put them right, or give --skip-bad true" if audio.seconds else ""
        raise_together(problems, f"{source} has problems{cure}")
    for problem in problems:
        logger.warning("left out: %s", problem)
    _warn_of_lookalikes(data)
    durations = {name: format_seconds(seconds) for name, seconds in audio.seconds.items()}
    data.keep(durations).with_tables({"utt2dur": durations}).write(output)


def _warn_of_lookalikes(data: DataDir) -> None:
    """One person under two spellings could be in both the training and the test set."""
    speakers = sorted({who for name, who in data.speakers.items() if who != name})
    plain = {who: unicodedata.normalize("NFKC", who).casefold().rstrip(".") for who in speakers}
    if alike := [" and ".join(group) for group in group_by(speakers, plain).values() if group[1:]]:
        logger.warning("these count as different speakers: %s", some(alike))


def _read_source(source: Path, options: ManifestOptions, with_text: bool) -> Imported:
    if not with_text:
        options = replace(options, text_column="none")
    if not source.is_dir():
        return read_manifest(source, options)
    if (source / "wav.scp").exists():
        return _read_data_directory(source, options.audio_dir, with_text)
    for manifest in (source / name for name in _FOLDER_MANIFESTS):
        if manifest.exists():
            return read_manifest(manifest, options)
    return read_audio_folder(source, with_text, options.speaker_column != "none")


def _read_data_directory(source: Path, audio_dir: Path | None, with_text: bool) -> Imported:
    """Kaldi's relative paths start at the recipe, which is usually two levels up."""
    ignored = [*FEATURE_TABLES, "utt2dur", *([] if with_text else ["text"])]
    inspection = Inspection(source, ignored)
    raise_together(inspection.unreadable, f"{source} cannot be read")
    data = replace(inspection.usable(), frame_shift="")
    folders = [audio_dir] if audio_dir else [Path(), source, *source.resolve().parents[:2]]
    entries = {
        name: entry if entry.endswith("|") else as_entry(find_audio(entry, folders), name)
        for name, entry in data.tables["wav.scp"].items()
    }
    return Imported(data.with_tables({"wav.scp": entries}), {}, inspection.problems)


def _with_final_text(
    data: DataDir, normalize: Normalization, options: ImportOptions, source: Path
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
