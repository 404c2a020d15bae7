"""Cut a long recording into utterances by its plain text, and write them as a data directory.

This is forced alignment with any CTC model. Speech that the text lacks and text that was not read
are passed over, and DATA_DIR/left_out.txt gets that text.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asrkit.audio.chosen_tracks import choose_tracks
from asrkit.audio.reading import stream_audio
from asrkit.audio.waveforms import ChannelOptions
from asrkit.commands.inference.model_options import CTC_ALONE, DeviceOptions, load
from asrkit.commands.inputs import Inputs, speech_source
from asrkit.commands.outputs import Output, Outputs, data_directory
from asrkit.config import Settings, positional
from asrkit.errors import UserError
from asrkit.files import read_text, write_text
from asrkit.formats.segments import format_seconds
from asrkit.importing.clips import Clip, absolute, tabulate
from asrkit.importing.folder_contents import recordings_in
from asrkit.inference.cutter import CutOptions, Cutter, TextCut
from asrkit.inference.options import NETWORK_OPTIONS
from asrkit.machine.threads import yielding_when_busy
from asrkit.text.normalize import NormalizationOptions

logger = logging.getLogger(__name__)
LEFT_OUT = "left_out.txt"


@dataclass(frozen=True)
class Arguments:
    audio: Path = positional("The recording, or a folder of them, such as a book's chapters.")
    text: Path = positional("What is said, as plain text in sentences or lines.")
    data_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")


def _tables_and_left_out(directory: Path, settings: Settings) -> list[Output]:
    return [*data_directory(directory, settings), directory / LEFT_OUT]


OPTIONS = (
    Arguments,
    CutOptions,
    ChannelOptions,
    NormalizationOptions,
    DeviceOptions,
    *NETWORK_OPTIONS,
)
OUTPUTS: Outputs = {"data_dir": _tables_and_left_out}
INPUTS: Inputs = {"audio": speech_source}


@yielding_when_busy()
def run(settings: Settings) -> None:
    audio, text_file, directory = vars(settings.get(Arguments)).values()
    channels, normalization = settings.get(ChannelOptions), settings.get(NormalizationOptions)
    channel, track = channels.chosen, channels.track(normalization.language)
    if (directory / LEFT_OUT).resolve() == text_file.resolve():
        raise UserError("would be overwritten", where=text_file, cure="Give another DATA_DIR.")
    text, normalize, model = read_text(text_file), normalization.build(), load(settings | CTC_ALONE)
    cutter = Cutter(model, text, settings.get(CutOptions))
    clips, kept = [], []
    for path in recordings_in(audio) if audio.is_dir() else [audio]:
        cuts = cutter(stream_audio(path, model.sample_rate, channel, track))
        minutes = sum(cut.end - cut.start for cut in cuts) / 60
        log = logger.info if cuts else logger.warning
        log("%s: %d utterances, %.1f minutes", path, len(cuts), minutes)
        whole = Clip(path.name, absolute(path), speaker=path.stem, channel=channel)
        for cut in cuts:
            if said := normalize(text[cut.characters]):
                start, end = round(cut.start, 3), round(cut.end, 3)
                clips.append(replace(whole, text=said, start=start, end=end))
                kept.append(cut)
    if not clips:
        cure = "Check that the text is this recording's, and the model for its language."
        raise UserError(f"none of it was found in {audio}", where=text_file, cure=cure)

    imported = tabulate(clips)
    data, problems = choose_tracks(imported.data, track)
    for problem in imported.problems + problems:
        raise problem
    data = replace(data, normalization=normalize.steps)
    seconds = {name: format_seconds(s.seconds(s.end or 0)) for name, s in data.segments.items()}
    data.with_tables({"utt2dur": seconds}).write(directory)
    _write_left_out(text, kept, directory / LEFT_OUT)


def _write_left_out(text: str, kept: Sequence[TextCut], path: Path) -> None:
    """Write a line for each stretch of the text that no utterance has."""
    stretches, reached = [], 0
    for span in sorted((cut.characters for cut in kept), key=lambda span: span.start):
        stretches.append(text[reached : span.start])
        reached = max(reached, span.stop)
    lines = [
        " ".join(part.split()) for part in (*stretches, text[reached:]) if re.search(r"\w", part)
    ]
    write_text(path, "".join(f"{line}\n" for line in lines))
    if lines:
        share = sum(map(len, lines)) / len(" ".join(text.split()))
        logger.warning("%.1f %% of the text is in no utterance: see %s", 100 * share, path)
