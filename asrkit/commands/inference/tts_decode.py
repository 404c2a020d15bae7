"""Synthesise the recogniser's features from text. This is tts_decode.py.

It writes OUT.ark and OUT.scp, and beside them a data.json for asr-recog, plots in probs/ and, with
--cmvn or --vocoder, waveforms in wav/.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import numpy as np
import soundfile
import torch

from asrkit.commands.outputs import Output, Outputs, Recorded
from asrkit.commands.steps import Step, model_sources
from asrkit.config import Settings, option
from asrkit.data.batch import pad_tokens
from asrkit.data.speaker_embeddings import SpeakerEmbeddings, SpeakerOptions
from asrkit.errors import UserError, some
from asrkit.features.pipeline import FeaturePipeline
from asrkit.files import atomic_write
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import read_data_json, require_labels, write_data_json
from asrkit.formats.tables import read_transcripts, write_table
from asrkit.formats.utterances import Utterance
from asrkit.formats.vocabulary import UNKNOWN, Vocabulary
from asrkit.inference.vocoder import Vocoder
from asrkit.machine.devices import chosen_device, gpu_option
from asrkit.machine.threads import yielding_when_busy
from asrkit.models.tts.interface import Synthesis, SynthesisOptions, Tts, TtsInput
from asrkit.provenance.guard import Unforeseen
from asrkit.provenance.ledger import Ledger
from asrkit.report.plots import plot_synthesis
from asrkit.stored.made_from import Source
from asrkit.text.tokenizers import UnitOptions
from asrkit.weights.description import TtsDescription
from asrkit.weights.trained import load_tts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Arguments(SpeakerOptions):
    """What to say, and where it goes"""

    model: Path = option(help="The TTS's weights, or a snapshot.")
    model_conf: Path | None = option(
        None, "The TTS's model.json, if that is not beside its weights."
    )
    out: Path = option(help="The start of the output's path, such as outputs/feats.")
    json: Path | None = option(None, "What to say, as a data.json.")
    text: Path | None = option(None, "What to say, as a Kaldi text file, which --units splits.")
    voice: Literal["drawn", "own"] = option(
        "drawn",
        "Each sentence's speaker embedding: drawn from the training set, or that of its own "
        "speech in --json.",
    )
    cmvn: Path | None = option(
        None, "The CMVN statistics that normalised the features. With them, waveforms are made too."
    )
    fbank_config: Path | None = option(
        None, "The filterbank options that made the features, for making waveforms."
    )
    vocoder: Path | None = option(
        None, "The weights of a vocoder, which then makes the waveforms in place of Griffin-Lim."
    )
    num_save_examples: int = option(10, "Sentences to plot and to make waveforms of.", at_least=0)
    batchsize: int = option(32, "Sentences that are synthesised together.", at_least=1)
    seed: int = option(
        1, "Random seed of the speaker embeddings drawn, and of synthesis.", at_least=0
    )
    ngpu: int | None = gpu_option()
    backend: Literal["pytorch"] = option("pytorch", "Accepted because ESPnet1's recipes pass it.")

    def __post_init__(self) -> None:
        if (self.json is None) == (self.text is None):
            raise UserError("give one of --json and --text")
        if self.xvector_scp and self.voice != "own":
            raise UserError("--xvector-scp is used only with --voice own")
        if self.voice == "own" and not self.json:
            raise UserError("--voice own needs the speech of --json")
        if self.out.name in ("", ".."):
            cure = f"Give the start of a file's name, such as {self.out / 'feats'}."
            raise UserError("is a directory", where=self.out, cure=cure)
        if self.json and self.json.resolve() == self.out.with_name("data.json").resolve():
            raise UserError("the output would overwrite --json", cure="Give another --out.")


def _features_and_examples(stem: Path, settings: Settings) -> Iterator[Output]:
    yield from (Path(f"{stem}.ark"), Path(f"{stem}.scp"), Recorded(stem.with_name("data.json")))
    yield from (Unforeseen(stem.with_name(folder)) for folder in ("probs", "wav"))


OPTIONS = (Arguments, SynthesisOptions, UnitOptions)
OUTPUTS: Outputs = {"out": _features_and_examples}
INERT = ("debugmode",)


def step(settings: Settings, ledger: Ledger) -> Step:
    options = settings.get(Arguments)
    said = [Source("json", options.json, "data.json")] if options.json else []
    models = model_sources("model", options.model)
    if options.vocoder:
        models += model_sources("vocoder", options.vocoder)
    return Step(models + said)


@yielding_when_busy()
def run(settings: Settings) -> None:
    arguments = settings.get(Arguments)
    directory = arguments.out.parent
    tts, description = load_tts(arguments.model, arguments.model_conf)
    tts.to(chosen_device(arguments.ngpu))
    sentences = _read_sentences(settings, description.vocabulary)
    sound_maker = _sound_maker(arguments, tts)
    cut_off = []

    def features() -> Iterator[tuple[str, np.ndarray]]:
        for index, (name, speech) in enumerate(_speak(tts, description, sentences, settings)):
            matrix = speech.features.cpu().numpy()
            if not speech.stopped:
                cut_off.append(name)
            if index < arguments.num_save_examples:
                stem, alignment = quote(name, safe=""), speech.alignment.cpu().numpy()
                plot_synthesis(matrix, alignment, directory / "probs" / f"{stem}.png")
                if sound_maker:
                    _write_sound(matrix, sound_maker, directory / "wav" / f"{stem}.wav")
            yield name, matrix

    locations, frames = write_ark(Path(f"{arguments.out}.ark"), features(), compress=False)
    write_table(Path(f"{arguments.out}.scp"), locations)
    write_data_json(
        directory / "data.json",
        (Utterance(name, name, locations[name], frames[name], tts.feature_size) for name in frames),
    )
    logger.info("%d of %d sentences stopped by themselves", len(frames) - len(cut_off), len(frames))
    if cut_off:
        logger.warning("cut off at maxlenratio: %s", some(cut_off))


def _read_sentences(settings: Settings, vocabulary: Vocabulary) -> dict[str, list[int]]:
    arguments = settings.get(Arguments)
    if arguments.json:
        utterances = read_data_json(arguments.json)
        require_labels(utterances, vocabulary, arguments.json)
        split = {u.id: vocabulary.decode(u.token_ids) for u in utterances}
    else:
        assert arguments.text is not None
        tokenizer, texts = settings.get(UnitOptions).build(), read_transcripts(arguments.text)
        if not (split := {name: tokenizer.split(text) for name, text in texts.items()}):
            raise UserError("holds no sentences", where=arguments.text)
    if unknown := {t for row in split.values() for t in row if t == UNKNOWN or t not in vocabulary}:
        logger.warning("the TTS has not learnt to say %s", some(sorted(unknown)))
    return {name: vocabulary.encode(tokens) for name, tokens in split.items()}


def _speak(
    tts: Tts, description: TtsDescription, sentences: dict[str, list[int]], settings: Settings
) -> Iterator[tuple[str, Synthesis]]:
    arguments, names, own = settings.get(Arguments), list(sentences), None
    if arguments.voice == "own" and arguments.json:
        description.require_voices(arguments.xvector_scp, arguments.model)
        own = SpeakerEmbeddings(
            read_data_json(arguments.json), arguments.xvector_scp, tts.voices.size(1)
        )
    torch.manual_seed(arguments.seed)
    drawn = tts.voices[torch.randint(len(tts.voices), [len(names)])]
    for start in range(0, len(names), arguments.batchsize):
        batch = slice(start, start + arguments.batchsize)
        tokens, lengths = pad_tokens([sentences[name] for name in names[batch]])
        voices = own.of(names[batch]).to(drawn) if own else drawn[batch]
        with torch.no_grad():
            text = TtsInput(tokens.to(drawn.device), lengths, voices)
            speeches = tts.synthesize(text, settings.get(SynthesisOptions))
        yield from zip(names[batch], speeches, strict=True)


def _sound_maker(arguments: Arguments, tts: Tts) -> Vocoder | FeaturePipeline | None:
    own = FeaturePipeline.read(arguments.fbank_config, arguments.cmvn) if arguments.cmvn else None
    if not arguments.vocoder:
        return own
    return Vocoder.load(arguments.vocoder, tts.voices.device).taking(own, tts.feature_size)


def _write_sound(features: np.ndarray, maker: Vocoder | FeaturePipeline, path: Path) -> None:
    with atomic_write(path) as file:
        soundfile.write(file, maker.sound_of(features), maker.sample_rate, format="WAV")
