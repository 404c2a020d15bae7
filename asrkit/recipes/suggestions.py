"""Settings that suit an amount of speech and a kind of text.

They are starting points. Under three hours they are the AN4 recipe's, and for an open vocabulary
under ten the speechocean762 recipe's. The larger sizes follow published Conformers.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from asrkit.formats.spacing import is_unspaced
from asrkit.recipes.budget import LORA_RATE, MAX_WINDOWS, Plan

Config = dict[str, Any]
_SMALL_HOURS, _SMALL_OPEN_HOURS, _LARGE_HOURS = 3, 10, 30
_TRIGRAM_HOURS = 1
_FEW_NEW_WORDS, _FEW_WORDS = 0.02, 1000
_FRAMES_PER_SECOND = 100
_PADDING = 1.05  # of batches that are sorted by length

_SMALL: Config = {
    "mtlalpha": 1.0,
    "transformer-encoder-selfattn-layer-type": "none",
    "frontend-channels": 32,
    "adim": 128,
    "elayers": 6,
    "eunits": 256,
    "cnn-module-kernel": 5,
    "lr": 7e-3,
    "warmup-updates": 50,
}
_SMALL_OPEN: Config = _SMALL | {
    "adim": 160,
    "elayers": 8,
    "eunits": 320,
    "cnn-module-kernel": 11,
    "pack-sequences": True,
    "intermediate-ctc-layer": "3,5",
    "intermediate-ctc-weight": 0.4,
    "self-conditioning": True,
    "lr": 6e-3,
    "train-dtype": "auto",
}
_MEDIUM: Config = {
    "mtlalpha": 1.0,
    "transformer-encoder-pos-enc-layer-type": "rotary",
    "frontend-channels": 64,
    "adim": 192,
    "elayers": 10,
    "eunits": 768,
    "cnn-module-kernel": 15,
    "lr": 3e-3,
    "warmup-updates": 500,
}
_LARGE: Config = _MEDIUM | {
    "mtlalpha": 0.3,
    "frontend-channels": 128,
    "adim": 256,
    "elayers": 12,
    "eunits": 1024,
    "macaron-style": True,
    "cnn-module-kernel": 31,
    "dlayers": 6,
    "dunits": 2048,
    "lsm-weight": 0.1,
    "transformer-length-normalized-loss": False,
    "lr": 2e-3,
    "warmup-updates": 2000,
}
_OPEN_DECODING: Config = {
    "beam-size": 80,
    "ctc-weight": 1.0,
    "ctc-prior-scale": 0.7,
    "word-ngram-weight": 1.2,
    "word-bonus": 0,
    "lm-weight": 0.3,
    "batchsize": 32,
}
_SUBWORD_DECODING: Config = {
    "beam-size": 10,
    "ctc-weight": 1.0,
    "word-ngram-weight": 0.2,
    "word-bonus": 0.5,
    "unknown-letter-cost": 0.5,
    "batchsize": 16,
}
_SCHEDULE: Config = {"lr-schedule": "cosine", "adam-beta2": 0.98, "patience": 0}
# A model learns from its own labels only what it must infer from less than it heard for them.
_NOISY_STUDENT: Config = {"pretrained-mask-share": 0.25}
# The frames and the mean seconds of speech of Whisper's window, and of as many clips at true length
_WINDOW, _CLIPS = (3000, 22), (2000, 16)
# An update takes Whisper back towards the original by this over the seconds of speech, at most 1 %.
_ANCHOR_SECONDS, _MAX_PULL = 12, 0.01
_KEEPING_PULL = 3  # times that, since replay alone covers only speech like its own

# For a language that Whisper does not know, as chosen on Killkan's dev set
_NEW_LANGUAGE: Config = {"letter-ctc-weight": 0.3, "frequency-warp": 0.08}
_JOINT_DECODING: Config = {"search": "beam", "beam-size": 3, "ctc-weight": 0.35}
_SELF_TRAINING: Config = {"teacher_method": "none", "generations": 2, "label_share": 0.85}
_NEW_PULL, _STUDENT_PULL = 0.5, 0.1  # times the usual. A student is pulled to the seed model
_TRUE_LENGTH_HOURS = 0.5  # with less, the decoder does not unlearn its padding, and loops
_UNLABELED_SECONDS_AN_UPDATE, _MAX_STUDY_UPDATES = 56, 1000

_NOISE: list[Config] = [
    {"type": "no_speech", "probability": 0.005},
    {"type": "pad", "probability": 0.15, "max_seconds": 0.8},
    {"type": "noise", "probability": 0.2, "min_snr": 12, "max_snr": 25},
]
# Spelling is slower to learn than a few words are, so less is hidden. No padding, for speed.
_OPEN_AUGMENTATION: list[Config] = [
    *(step for step in _NOISE if step["type"] != "pad"),
    {"type": "peak_level"},  # for its floor under digital silence
    {"type": "utterance_cmvn", "norm_vars": True},
    {"type": "shorten_pauses"},
    {"type": "time_stretch", "max_change": 0.15},
    {"type": "freq_stretch", "max_change": 0.12},
    {"type": "freq_mask", "F": 8, "n_mask": 2},
    {"type": "time_mask", "T": 15, "n_mask": 4, "max_share": 0.05},
]
# A stream's level and mean cannot be known beforehand, so the model learns to do without them.
_NEEDS_WHOLE_UTTERANCE = ("peak_level", "utterance_cmvn", "shorten_pauses")
_FOR_ANY_LEVEL: list[Config] = [{"type": "gain", "max_change": 0.4}, {"type": "floor"}]
_STREAMING: Config = {"chunk-sizes": "16", "pack-sequences": False, "dropout-rate": 0.05}


@dataclass(frozen=True)
class Suggestions:
    seconds: float
    transcripts: Sequence[str]
    pretrained: bool = False
    chosen_units: str | None = None
    chosen_epochs: int | None = None
    is_telephone_speech: bool = False
    has_decoder: bool = False  # a pretrained one, with its own tokens, as Whisper has
    keeps_subwords: bool = False  # of a pretrained CTC head, in place of the dictionary
    is_hybrid: bool = False  # it keeps its own CTC and decoder, as ESPnet2's do
    learning_rate: float | None = None  # that the pretrained model asks for
    language: str | None = None
    is_model_labelled: bool = False
    keeps_speech: bool = False  # other speech, which it must go on recognising
    is_new_language: bool = False  # to a model with a decoder
    unlabeled_seconds: float = 0  # of a study
    streams: bool = False
    plan: Plan | None = None  # that fits the fine-tuning to the machine

    @property
    def hours(self) -> float:
        return self.seconds / 3600

    @property
    def is_small(self) -> bool:
        return self.hours < _SMALL_HOURS

    @property
    def is_large(self) -> bool:
        return self.hours >= _LARGE_HOURS

    @cached_property
    def is_small_and_open(self) -> bool:
        """A little speech, from scratch, in words that are spelt out and spaced."""
        is_other = self.pretrained or self.units == "word"
        is_little = self.hours < _SMALL_OPEN_HOURS or self.streams
        return is_little and not (is_other or is_unspaced("".join(self.transcripts)))

    @cached_property
    def units(self) -> str:
        """Whole words where new speech is unlikely to hold new ones, as with commands."""
        if self.chosen_units:
            return self.chosen_units
        if self.pretrained or is_unspaced("".join(self.transcripts)):
            return "char"
        words = Counter(word for text in self.transcripts for word in text.split())
        said_once = list(words.values()).count(1)  # over all words, Good and Turing's estimate
        if said_once < _FEW_NEW_WORDS * words.total() and len(words) <= _FEW_WORDS:
            return "word"
        return "unigram" if self.is_large else "char"

    @property
    def _has_trigram_over_subwords(self) -> bool:
        """A few transcripts would only pull a pretrained model away from the words it knows."""
        return self.keeps_subwords and self.hours >= _TRIGRAM_HOURS

    def variables(self) -> Config:
        """Choose the values that are variables of run.sh, and in no config."""
        letters = len({letter for text in self.transcripts for letter in text})
        has_trigram = self.is_small_and_open or self._has_trigram_over_subwords
        has_lm = not (self.is_small_and_open or self.keeps_subwords or self.has_decoder)
        if self.streams:  # it is scored as sherpa-onnx runs it
            has_trigram = has_lm = False
        return {
            **(_SELF_TRAINING if self.is_new_language else {}),
            "units": self.units,
            "nbpe": letters + (500 if self.is_large else 100),
            "n_average": 0 if self.pretrained else 5,
            "use_lm": str(has_lm).lower(),
            "word_ngram_order": 3 if has_trigram else 0,
            "max_nj": (self.plan and self.plan.decoding_jobs) or "",
        }

    def configs(self) -> dict[str, Config]:
        if self.has_decoder:
            return self._configs_with_decoder()
        train = self._fine_tuning() if self.pretrained else self._training()
        return {
            "fbank": self._filterbanks(),
            "specaug": {"process": self._augmentation()},
            "fine_tune" if self.pretrained else "train": train,
            "continue": self._continuation(train),
            "lm": self._language_model(),
            "decode": self._decoding(train),
        }

    def fitted(self, plan: Plan) -> "Suggestions":
        """Return these suggestions with the settings that make them fit the plan's machine."""
        frames = replace(self, plan=plan).configs()["fine_tune"]["batch-frames-in"]
        return replace(self, plan=replace(plan, batch_seconds=frames / _FRAMES_PER_SECOND).fitted())

    def seconds_to_train(self, dev: Collection[float]) -> float:
        """Estimate how long fine-tuning takes, with validation on utterances of these lengths."""
        assert self.plan
        epochs, window = self.configs()["fine_tune"]["epochs"], self._padded_seconds
        padding = window / _WINDOW[1] if window else _PADDING
        trained = self.seconds * padding * (1 + self.keeps_speech)
        return epochs * (self.plan.seconds(trained, 0) + self.seconds_to_decode(dev))

    def seconds_to_decode(self, utterances: Collection[float]) -> float:
        assert self.plan
        padded = len(utterances) * self._padded_seconds
        return self.plan.seconds(0, padded or _PADDING * sum(utterances))

    @property
    def _is_true_length(self) -> bool:
        """Clips at their true length cost half as much, which pays for more epochs."""
        return self.is_new_language and self.hours >= _TRUE_LENGTH_HOURS

    @property
    def _padded_seconds(self) -> float:
        assert self.plan
        return 0 if self._is_true_length else self.plan.network.window_seconds

    def _decoding(self, train: Config) -> Config:
        if self.streams:
            return {"search": "greedy", "ctc-weight": 1.0, "chunk-size": 16}
        if self.is_small_and_open:
            return _OPEN_DECODING
        if self.is_hybrid:
            return {"beam-size": 10, "ctc-weight": 0.3, "batchsize": 8}
        if self._has_trigram_over_subwords:
            return _SUBWORD_DECODING
        if self.keeps_subwords:
            return {"search": "greedy", "ctc-weight": 1.0, "batchsize": 16}
        return {
            "beam-size": 10,
            "ctc-weight": 1.0 if train["mtlalpha"] == 1 else 0.3,
            "lm-weight": 0.5 if self.units == "word" else 0.3,
            "penalty": 1.0 if self.units == "word" else 0.5,
            "batchsize": 8,
        }

    def _filterbanks(self) -> Config:
        if self.is_telephone_speech:
            return {"sample-frequency": 8000, "num-mel-bins": 40}
        return {"num-mel-bins": 40 if self.is_small or self.is_small_and_open else 80}

    def _training(self) -> Config:
        size = _SMALL if self.is_small or self.streams else _LARGE if self.is_large else _MEDIUM
        frames = min(max(int(round(self.seconds * _FRAMES_PER_SECOND / 45, -2)), 1500), 20_000)
        updates = 2000
        if self.is_small_and_open:
            size, frames, updates = _SMALL_OPEN, min(frames, 5000 if self.streams else 8000), 5700
        return {
            "model-module": "conformer",
            "transformer-input-layer": "conv2d6" if self.units == "word" else "conv2d",
            "use-cnn-module": True,
            "cnn-module-norm": "layer",
            "dropout-rate": 0.1,
            **size,
            **(_STREAMING if self.streams else {}),
            "opt": "muon",
            "weight-decay": 0.1,
            **_SCHEDULE,
            **({"update-frames-in": 4 * frames} if self.is_large else {"batch-frames-in": frames}),
            "epochs": self._epochs(
                frames, updates, at_least=10 if self.streams else 40, at_most=150
            ),
        }

    def _fine_tuning(self) -> Config:
        frames = 1400 if self.is_small else 8000
        epochs = self._epochs(frames, updates=2000, at_least=5, at_most=30)
        warmup = 40 if self.is_small else 500
        if self.keeps_subwords:  # it starts with a head that works, so far fewer updates serve
            frames = 2000 if self.is_small else 8000
            epochs = self._epochs(frames, updates=500, at_least=1, at_most=10)
            warmup = min(math.ceil(epochs * self.seconds * _FRAMES_PER_SECOND / frames / 10), 500)
        own: Config = {"mtlalpha": 1.0}
        if self.keeps_subwords and epochs <= 2:  # too few to overfit, and dropout costs time
            own["pretrained-dropout"] = 0.0
        return {
            **({} if self.is_hybrid else own),
            "opt": "adamw",
            "lr": self._fine_tuning_rate,
            "warmup-updates": warmup,
            **_SCHEDULE,
            **self._fitted(frames),
            "epochs": epochs,
            "keep-snapshots": 1,
        }

    @property
    def _fine_tuning_rate(self) -> float:
        if self.plan and self.plan.lora_rank:
            return LORA_RATE
        return self.learning_rate or 1e-4

    def _fitted(self, batch_frames: int, batches: int = 1) -> Config:
        """Return the batches of an update, in the plan's parts, and what else it chooses."""
        parts = self.plan.batch_parts if self.plan else 1
        return {
            "batch-frames-in": batch_frames // parts,
            **({"accum-grad": batches * parts} if batches * parts > 1 else {}),
            **(self.plan.settings() if self.plan else {}),
        }

    def _configs_with_decoder(self) -> dict[str, Config]:
        """Fit the schedule to the run: the less speech, the more epochs and anchor-decay."""
        for_an_hour = 7.5 if self._is_true_length else 5
        epochs = self.chosen_epochs or min(max(round(for_an_hour * self.hours**-0.4), 2), 12)
        batches, updates = self._whisper_batches(self._is_true_length)
        train = {
            **({"language": self.language} if self.language else {}),
            "pretrained-mask-share": 0.15,
            **(_NEW_LANGUAGE if self.is_new_language else {}),
            **(_NOISY_STUDENT if self.is_model_labelled else {}),
            "freeze-mods": "decoder.embed_tokens",
            "opt": "adamw",
            "lr": self._fine_tuning_rate,
            "anchor-decay": self._anchor_decay(_NEW_PULL if self.is_new_language else 1),
            "warmup-updates": min(math.ceil(epochs * updates / 10), 500),
            **_SCHEDULE,
            "patience": max(epochs // 2, 3),  # dev often stalls until the rate has fallen
            **batches,
            "epochs": epochs,
            "keep-snapshots": 1,
            "num-save-attention": 0,
        }
        together = self.plan.decoded_windows if self.plan else MAX_WINDOWS
        search = _JOINT_DECODING if self.is_new_language else {"search": "greedy"}
        decode = search | {"batchsize": together}
        return {"fine_tune": train, "continue": self._continuation_with_decoder(), "decode": decode}

    def _continuation_with_decoder(self) -> Config:
        """Give a study's runs the updates for one pass over the untranscribed speech."""
        own: Config = {}
        batches, updates = self._whisper_batches(true_length=self.is_new_language)
        if self.is_new_language:  # the labels bring it enough speech for true length
            own = batches | {"anchor-decay": self._anchor_decay(_STUDENT_PULL)}
        needed = min(self.unlabeled_seconds / _UNLABELED_SECONDS_AN_UPDATE, _MAX_STUDY_UPDATES)
        epochs = self.chosen_epochs or max(round(needed / updates), min(max(200 // updates, 2), 10))
        return own | {
            **_NOISY_STUDENT,
            "patience": 0,  # so that a method and its control make as many updates
            "epochs": epochs,
            "warmup-updates": min(math.ceil(epochs * updates / 10), 200),
            "ema-half-life": 10 if self.is_small else 200,
        }

    def _whisper_batches(self, true_length: bool) -> tuple[Config, int]:
        """Return the settings of an update's batches, and the updates of an epoch."""
        windows, batches = (1, 1) if self.hours < 2 else (2, 1) if self.hours < 10 else (2, 2)
        frames, speech = _CLIPS if true_length else _WINDOW
        settings = self._fitted(windows * frames, batches)
        updates = math.ceil(self.seconds / (speech * windows * batches))
        return settings | ({"true-length": True} if true_length else {}), updates

    def _anchor_decay(self, factor: float) -> float:
        pull = factor * min(_ANCHOR_SECONDS / self.seconds, _MAX_PULL)
        pull *= _KEEPING_PULL if self.keeps_speech else 1
        return float(f"{pull / self._fine_tuning_rate:.2g}")

    def _continuation(self, train: Config) -> Config:
        """Choose what changes for the runs of a study."""
        return {
            "lr": train["lr"] / 2,
            "warmup-updates": min(train["warmup-updates"], 200),
            "epochs": math.ceil(train["epochs"] / 2),
            "ema-half-life": 150 if self.is_small else 2000,
        }

    def _epochs(self, batch_frames: int, updates: int, at_least: int, at_most: int) -> int:
        batches = math.ceil(self.seconds * _FRAMES_PER_SECOND / batch_frames)
        return self.chosen_epochs or min(max(updates // batches, at_least), at_most)

    def _augmentation(self) -> list[Config]:
        if not self.streams:
            return self._offline_augmentation()
        steps = [s for s in self._offline_augmentation() if s["type"] not in _NEEDS_WHOLE_UTTERANCE]
        acoustic = sum(step in _NOISE for step in steps)
        return [*steps[:acoustic], *_FOR_ANY_LEVEL, *steps[acoustic:]]

    def _offline_augmentation(self) -> list[Config]:
        if self.is_small_and_open:
            return _OPEN_AUGMENTATION
        stretches: list[Config] = [
            *_NOISE,
            {"type": "peak_level"},
            {"type": "time_stretch", "max_change": 0.2 if self.units == "word" else 0.1},
            {"type": "freq_stretch", "max_change": 0.1},
        ]
        if not self.is_small:
            masks = {"type": "time_mask", "T": 60, "n_mask": 5, "max_share": 0.05}
            return [*stretches, {"type": "freq_mask", "F": 27}, masks]
        jitters = ("freq_gain", "time_jitter", "freq_jitter", "freq_contrast", "cepstral_smoothing")
        masks = {"type": "time_mask", "T": 12, "n_mask": 3, "max_share": 0.05}
        return [*stretches, *({"type": name} for name in jitters), masks]

    def _language_model(self) -> Config:
        return {
            "model-module": "seq_rnn",
            "layer": 1 if self.is_small else 2,
            "unit": 256 if self.is_small else 650,
            "embed-unit": 64 if self.is_small else 256,
            "dropout-rate": 0.4,
            "opt": "adamw",
            "lr": 1e-2 if self.is_small else 2e-3,
            "weight-decay": 0.1,
            "lr-schedule": "cosine",
            "batchsize": 64,
            "maxlen": 100,
            "epoch": min(15, self.chosen_epochs or 15),
            "patience": 0,
        }
