"""From the files that asr-train is given to its streams of batches."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asrkit.audio.bandwidth import bandwidth_of, recordings_in
from asrkit.audio.excerpts import require_channels_listed
from asrkit.commands.training.running import Session
from asrkit.commands.training.training_sets import (
    SEVERAL_SETS,
    read_training_sets,
    read_transcribed_sets,
)
from asrkit.config import Settings, option
from asrkit.data.corpus import SpeechCorpus, TeacherView
from asrkit.data.mixture import Mixture, MixtureOptions
from asrkit.data.plan import BatchOptions, plan_batches
from asrkit.data.screening import usable_utterances
from asrkit.data.stream import BatchStream, StreamOptions
from asrkit.data.window_plan import TIMESTAMPS_PER_UTTERANCE, WindowLimits
from asrkit.data.windows import WindowCorpus, Windows
from asrkit.errors import UserError, some
from asrkit.families.interface import AsrModel, Family
from asrkit.families.own_tokens import in_own_tokens
from asrkit.features.acoustics import ACOUSTIC_STEPS
from asrkit.features.extract import name_at_own_speed
from asrkit.features.pipeline import FeaturePipeline, OnTheFlyOptions
from asrkit.features.preprocess import Preprocess
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND, read_utterance_table, require_labels
from asrkit.formats.tables import read_transcripts
from asrkit.formats.utterances import Utterance, UtteranceTable
from asrkit.formats.vocabulary import Vocabulary
from asrkit.models.encoders.interface import InputSpec
from asrkit.objectives.task import AsrTask
from asrkit.training.objective import MAIN

_OVERFIT_EPOCH = 100
_RATE_EXAMPLES, _FAST_SPEECH = 1000, 1.25  # utterances; and a teacher's tokens against theirs


@dataclass(frozen=True)
class DataOptions(MixtureOptions):
    """Data"""

    train_json: tuple[Path, ...] = option(
        help=f"The training set's data.json. {SEVERAL_SETS}", repeatable=True
    )
    valid_json: Path = option(help="The validation set's data.json.")
    dict: Path = option(help="The dictionary of tokens.")
    preprocess_conf: Path | None = option(
        None, "A file of transforms and augmentation, such as SpecAugment."
    )
    bandwidth_of: Path | None = option(
        None,
        "The training set's data directory, for the bandwidth of dumped features. "
        "The model's input is brought to that.",
    )
    recorded_text: Path | None = option(
        None,
        "The Kaldi text of the training utterances that are not synthetic. A hybrid model's CTC "
        "then takes them as no evidence against tokens that only the others have.",
    )
    max_frames: int = option(6000, "Utterances of more frames are named and left out.", at_least=1)
    join_utterances: bool = option(
        True,
        "Train Whisper on utterances joined into windows of up to 30 s, with timestamps. Without "
        "that it learns to stop early, and loses words of long recordings.",
    )
    overfit_batch: bool = option(
        False, "Train and validate on one batch, unaugmented, 100 times an epoch."
    )


@dataclass(frozen=True)
class AsrSets:
    """The training and validation sets, checked against the dictionary."""

    options: DataOptions
    vocabulary: Vocabulary
    preprocess: Preprocess
    training: Sequence[Utterance]
    validation: Sequence[Utterance]
    feature_pipeline: FeaturePipeline | None
    sizes: Sequence[int]  # of the sets that are joined in `training`

    @classmethod
    def read(cls, data: DataOptions, on_the_fly: OnTheFlyOptions) -> "AsrSets":
        feature_pipeline = on_the_fly.build()
        vocabulary = Vocabulary.read(data.dict)
        preprocess = Preprocess.read(data.preprocess_conf)
        sizes = []

        def check(table: UtteranceTable, path: Path) -> None:
            require_labels(table, vocabulary, path)
            sizes.append(len(table))

        training = read_training_sets(data.train_json, check)
        validation = read_transcribed_sets([data.valid_json], vocabulary)
        for listed in (training, validation):
            require_channels_listed(listed, on_the_fly.fbank_conf)
        return cls(data, vocabulary, preprocess, training, validation, feature_pipeline, sizes)

    @property
    def input_size(self) -> int:
        if self.feature_pipeline:
            return self.feature_pipeline.size
        return max(utterance.dimension for utterance in self.validation)

    @property
    def lists_audio(self) -> bool:
        return bool(UtteranceTable.of(self.training).column("is_sound").any())

    def longest_frames(self, model: AsrModel) -> int:
        if self.options.join_utterances and model.window_limits:
            return model.window_limits.frames
        return int(UtteranceTable.of(self.training).column("frames").max())

    def require_input_for(self, family: Family) -> None:
        """Refuse waveforms for a model that takes features, and the reverse."""
        if not family.takes_waveforms:
            if self.input_size == 1:
                cure = "Give --cmvn to compute features on the fly, or list dumped ones."
                raise UserError(
                    "data.json lists waveforms, and this model takes features", cure=cure
                )
        elif self.feature_pipeline:
            raise UserError(f"the {family.name} model takes waveforms", cure="Leave out --cmvn.")
        elif self.preprocess.transforms:
            cure = f"For waveforms it takes only {', '.join(ACOUSTIC_STEPS)}."
            raise UserError("preprocess-conf transforms features, not waveforms", cure=cure)

    def bandwidth(self, model: AsrModel) -> float | None:
        """Return the training speech's bandwidth in Hz, if it is less than the model takes."""
        features, data_dir = self.feature_pipeline, self.options.bandwidth_of
        if not (sample_rate := features.sample_rate if features else model.encoder.sample_rate):
            return None
        if data_dir and not self.lists_audio:
            return bandwidth_of(recordings_in(data_dir), sample_rate)
        sample = self.training[:: 1 + len(self.training) // 100]
        files = [each.features for each in sample if each.excerpt and each.features[-1:] != "|"]
        return bandwidth_of(files, sample_rate)

    def task(
        self, settings: Settings, session: Session, model: AsrModel, bandwidth: float | None
    ) -> AsrTask:
        data, features = self.options, self.feature_pipeline
        preprocess = self.preprocess.for_input(features, model.encoder.sample_rate, bandwidth)
        streams = _Streams(
            settings, session, model, preprocess, data, features, bandwidth, self.training
        )
        listings = some(data.train_json)
        if data.overfit_batch:
            whole = streams.unaugmented(listings, self.training)
            stream, validation = _one_batch(whole, _OVERFIT_EPOCH), _one_batch(whole, 1)
        else:
            corpus = SpeechCorpus(self.training, preprocess)
            stream = streams.build(MAIN, listings, corpus, windows="training", sizes=self.sizes)
            validation = streams.unaugmented(data.valid_json, self.validation)
        return AsrTask(
            model,
            model.vocabulary,
            stream,
            streams.open,
            preprocess,
            validation,
            self._recorded(),
            session.ranks.device,
        )

    def _recorded(self) -> frozenset[str]:
        if not (path := self.options.recorded_text):
            return frozenset()
        listed = set(read_transcripts(path))
        names = frozenset(u.id for u in self.training if {u.id, name_at_own_speed(u.id)} & listed)
        if not names:
            raise UserError(f"it lists no utterance of {some(self.options.train_json)}", where=path)
        return names


@dataclass(frozen=True)
class _Streams:
    """Screens and batches speech for one model."""

    settings: Settings
    session: Session
    model: AsrModel
    preprocess: Preprocess
    data: DataOptions
    feature_pipeline: FeaturePipeline | None
    bandwidth: float | None
    training: Sequence[Utterance]

    def open(
        self,
        name: str,
        path: Path,
        batching: BatchOptions | None = None,
        teacher_view: TeacherView | None = None,
        windows: Windows | None = None,
    ) -> BatchStream:
        utterances = read_utterance_table(path)
        if teacher_view:
            utterances = utterances.without_transcripts()
        corpus = SpeechCorpus(utterances, self.preprocess, teacher_view)
        return self.build(name, path, corpus, batching, windows)

    def unaugmented(self, where: object, utterances: Sequence[Utterance]) -> BatchStream:
        corpus = SpeechCorpus(utterances, self.preprocess.without_augmentation())
        return self.build(MAIN, where, corpus, windows="plain")

    def build(
        self,
        name: str,
        where: object,
        corpus: SpeechCorpus,
        batching: BatchOptions | None = None,
        windows: Windows | None = None,
        sizes: Sequence[int] = (),  # of the training sets, which may have weights
    ) -> BatchStream:
        settings, encoder = self.settings, self.model.encoder
        limits, weights = self._window_limits(windows), self.data.weights(sizes) if sizes else []
        table = UtteranceTable.of(in_own_tokens(corpus.utterances, self.model))
        corpus = replace(
            corpus,
            utterances=table.in_sets(sizes) if weights else table,
            sample_rate=encoder.sample_rate,
            feature_pipeline=self.feature_pipeline,
            bandwidth=self.bandwidth,
        )
        corpus.require_input_size(encoder.input_size, where)
        usable = usable_utterances(
            corpus.table,
            encoder.output_lengths(corpus.input_lengths()),
            for_ctc=self.model.has_ctc,
            max_frames=min(self.data.max_frames, _max_frames(encoder.input_spec)),
            max_tokens=limits.tokens - TIMESTAMPS_PER_UTTERANCE
            if limits
            else self.model.max_tokens,
            where=where,
        )
        batching = batching or settings.get(BatchOptions)
        corpus, gpus = replace(corpus, utterances=usable), self.session.gpus
        order, share = settings.get(StreamOptions), self.session.ranks.share
        if limits and windows:
            rate = _FAST_SPEECH * self._tokens_per_frame() if corpus.teacher_view else 0
            joined = WindowCorpus(corpus, limits, windows, rate)
            plan = joined.batches(batching, gpus)
            mixture = Mixture.of(plan, *joined.sets_and_sizes(), weights) if weights else None
            return BatchStream(joined, plan, order, share, name, mixture)
        if encoder.input_spec.is_padded:
            usable = usable.with_frames(_max_frames(encoder.input_spec))
        plan = plan_batches(usable, batching, gpus, encoder.input_size)
        sets = usable.column("set")
        mixture = Mixture.of(plan, sets, np.ones_like(sets), weights) if weights else None
        return BatchStream(corpus, plan, order, share, name, mixture)

    def _tokens_per_frame(self) -> float:
        sample = self.training[:: 1 + len(self.training) // _RATE_EXAMPLES]
        table = UtteranceTable.of(in_own_tokens(sample, self.model))
        return float(table.column("tokens").sum() / table.column("frames").sum())

    def _window_limits(self, windows: Windows | None) -> WindowLimits | None:
        """Return the limits of a stream's windows, or None if its utterances stay apart."""
        limits = self.model.window_limits
        if windows == "by language":  # which only a window can have
            return limits
        if not (limits and windows and self.data.join_utterances):
            return None
        if windows == "plain":
            return limits._replace(has_timestamps=False) if limits.is_padded else None
        return limits


def _max_frames(spec: InputSpec) -> int:
    """Return the most frames that data.json may give for an utterance. For sound it rounds down."""
    if spec.max_length and spec.sample_rate:
        return spec.max_length * SOUND_FRAMES_PER_SECOND // spec.sample_rate - 1
    return spec.max_length or sys.maxsize


def _one_batch(stream: BatchStream, repeats: int) -> BatchStream:
    typical = stream.plan[len(stream.plan) // 2]
    return replace(stream, plan=[typical] * repeats)
