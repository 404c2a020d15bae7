"""Rebuild each utterance of a data directory from its features: a vocoder's copy synthesis.

OUT_DIR is a data directory with the same labels, to listen to or to recognise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import soundfile

from asrkit.audio.chosen_tracks import with_tracks
from asrkit.audio.waveforms import ChannelOptions, join
from asrkit.commands.inference.speech_inputs import SpeechInput, utterance_inputs
from asrkit.commands.outputs import Output, Outputs, Recorded, data_directory
from asrkit.commands.steps import Step, labelled_audio_sources, model_sources
from asrkit.config import Settings, option, positional
from asrkit.files import atomic_write
from asrkit.formats.datadir import DataDir, require_another_directory
from asrkit.inference.vocoder import Vocoder
from asrkit.machine.devices import chosen_device, gpu_option
from asrkit.machine.threads import yielding_when_busy
from asrkit.provenance.ledger import Ledger


@dataclass(frozen=True)
class Arguments(ChannelOptions):
    data_dir: Path = positional("The data directory of the real speech.")
    out_dir: Path = positional("The directory to write. Any earlier tables go to its .backup.")
    model: Path = option(help="The vocoder's weights, with its model.json beside them.")
    ngpu: int | None = gpu_option()


def _tables_and_audio(directory: Path, settings: Settings) -> Iterator[Output]:
    copied = Recorded(directory / "text")  # which does not depend on the vocoder
    yield from (each for each in data_directory(directory, settings) if each != copied)
    for speech in utterance_inputs(DataDir.read(settings.get(Arguments).data_dir), None):
        yield _file_of(speech, directory)


OPTIONS = (Arguments,)
OUTPUTS: Outputs = {"out_dir": _tables_and_audio}


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    data = labelled_audio_sources(options.data_dir)
    return Step([*data, *model_sources("model", options.model)])


@yielding_when_busy()
def run(settings: Settings) -> None:
    arguments, files = settings.get(Arguments), {}
    require_another_directory(arguments.out_dir, arguments.data_dir)
    data = with_tracks(DataDir.read(arguments.data_dir), arguments.track())
    vocoder = Vocoder.load(arguments.model, chosen_device(arguments.ngpu))
    for speech in utterance_inputs(data, arguments.chosen):
        features = vocoder.feature_pipeline(join(speech.waveform(vocoder.sample_rate)))
        files[speech.name] = str(_file_of(speech, arguments.out_dir.absolute()))
        with atomic_write(Path(files[speech.name])) as file:
            soundfile.write(file, vocoder.sound_of(features), vocoder.sample_rate, format="FLAC")
    labels = {name: data.tables[name] for name in ("utt2spk", "text") if name in data.tables}
    replace(data, tables=labels | {"wav.scp": files}).write(arguments.out_dir)


def _file_of(speech: SpeechInput, directory: Path) -> Path:
    return directory / "audio" / f"{speech.place}.flac"
