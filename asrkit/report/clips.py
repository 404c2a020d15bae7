"""The audio of a few utterances, small enough to put in a page."""

import base64
import io
import logging
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

from asrkit.audio.recording import Recording
from asrkit.audio.waveforms import between, join, resample_blocks
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment
from asrkit.formats.tables import read_table
from asrkit.formats.wav_entries import is_command, with_file

logger = logging.getLogger(__name__)
_RATE, _MAX_SECONDS = 16000, 60


def find_data_dir(
    candidates: Iterable[Path], name: str, utterances: Collection[str]
) -> Path | None:
    """Find a data directory with all the utterances: the one of that name, or the smallest."""
    listings = [
        listing
        for directory in candidates
        if (listing := directory / "segments").is_file()
        or (listing := directory / "wav.scp").is_file()
    ]
    listings.sort(key=lambda path: (path.parent.name != name, path.stat().st_size))
    return next(
        (path.parent for path in listings if read_table(path).keys() >= {*utterances}), None
    )


def clips_of(directory: Path, utterances: Iterable[str], allow_commands: bool) -> dict[str, str]:
    """Return MP3 data URLs. A relative path is also looked for from the directory's recipe."""
    data, clips = DataDir.read(directory), {}

    def located(file: str) -> str:
        return file if Path(file).exists() else str(directory.absolute().parent.parent / file)

    for name in utterances:
        segment = data.segments[name]
        entry = with_file(data.recordings[segment.recording], located)
        try:
            if is_command(entry) and not allow_commands:  # the experiment may be a stranger's
                cure = "If you trust the file as you would a script, give --allow-commands true."
                raise UserError("it is a shell command", where=directory / "wav.scp", cure=cure)
            samples = _samples_of(entry, segment)
        except UserError as error:
            logger.warning("%s has no audio in the report: %s", name, error)
            continue
        soundfile.write(mp3 := io.BytesIO(), samples, _RATE, format="MP3")
        clips[name] = "data:audio/mpeg;base64," + base64.b64encode(mp3.getvalue()).decode()
    return clips


def _samples_of(entry: str, segment: Segment) -> np.ndarray:
    with closing(Recording(entry, [segment], None)) as recording:
        blocks = resample_blocks(recording.blocks(segment), recording.rate, _RATE)
        return join(between(blocks, 0, _RATE * _MAX_SECONDS))
