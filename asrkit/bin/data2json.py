"""Gather a set's features, speakers and tokens in ESPnet1's data.json.

An utterance with an empty transcript is kept, as an example of no speech. A directory without
text gives entries without output.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.app.listing import list_audio, list_features
from asrkit.app.outputs import Outputs
from asrkit.audio.waveforms import ChannelOptions
from asrkit.config import Settings, option, positional
from asrkit.errors import UserError
from asrkit.formats.data_json import stream_data_json
from asrkit.formats.vocabulary import Vocabulary
from asrkit.provenance.guard import Output, Unforeseen
from asrkit.text.tokenizers import UnitOptions


@dataclass(frozen=True)
class Arguments:
    """Arguments"""

    data_dir: Path = positional("The data directory, with text and utt2spk if it has them.")
    dict: Path = positional("The dictionary that gives the tokens their ids.")
    data_json: Path = positional("The data.json to write.")
    feat: Path | None = option(None, "The table of features; DATA_DIR/feats.scp if not given.")
    text: Path | None = option(None, "The transcripts of the features, if not DATA_DIR/text.")
    lang: str = option("", "A language's name, to write into every entry as its lang.")
    category: str = option("", "A name for every entry's category. A batch never mixes two.")
    sound: bool = option(
        False, "List the audio files: for a model that takes waveforms, or features on the fly."
    )
    speeds: tuple[float, ...] = option(
        (1.0,),
        "Speed perturbation, with --sound: a copy for each factor, as in 0.9,1,1.1.",
        at_least=0.5,
        at_most=2,
    )
    fbank_conf: Path | None = option(
        None, "With --sound: Kaldi's filterbank options, of which --channel is taken."
    )

    def __post_init__(self) -> None:
        if (self.feat or self.text) if self.sound else self.speeds != (1,):
            raise UserError("--speeds goes with --sound, and --feat and --text without it")


def _listing_and_audio(path: Path, settings: Settings) -> list[Output]:
    return [path, Unforeseen(path.parent / "audio")]


OPTIONS = (Arguments, ChannelOptions, UnitOptions)
OUTPUTS: Outputs = {"data_json": _listing_and_audio}


def run(settings: Settings) -> None:
    arguments, tokenizer = settings.get(Arguments), settings.get(UnitOptions).build()
    directory = arguments.data_dir
    if not directory.is_dir():
        raise UserError("there is no such directory", where=directory)
    vocabulary = Vocabulary.read(arguments.dict)
    has_channel = settings.first_given("channel")
    if arguments.sound:
        configured = ChannelOptions.in_config(arguments.fbank_conf)
        channel = (settings.get(ChannelOptions) if has_channel else configured).chosen
        track = settings.get(ChannelOptions).track() or configured.track()
        audio_dir = arguments.data_json.parent / "audio"
        utterances = list_audio(
            directory, audio_dir, arguments.speeds, channel, tokenizer, vocabulary, track
        )
    elif has_channel:
        raise UserError("--channel goes with --sound", cure="For features, give it to fbank.")
    else:
        feats_scp = arguments.feat or directory / "feats.scp"
        utterances = list_features(directory, feats_scp, tokenizer, vocabulary, arguments.text)
    stream_data_json(
        arguments.data_json, utterances, lang=arguments.lang, category=arguments.category
    )
