"""Starting points that suit an amount of speech and a kind of text, and the time that they take."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from asrkit.recipes.budget import Plan
from asrkit.recipes.suggestions import fine_tuning, from_scratch, whisper
from asrkit.recipes.suggestions.augmentation import augmentation
from asrkit.recipes.suggestions.task import FRAMES_PER_SECOND, Config, Task

_PADDING = 1.05  # of batches that are sorted by length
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


@dataclass(frozen=True)
class Suggestions(Task):
    def variables(self) -> Config:
        """Choose the values that are variables of run.sh, and in no config."""
        letters = len({letter for text in self.transcripts for letter in text})
        has_trigram = self.is_small_and_open or self.has_trigram_over_subwords
        has_lm = not (self.is_small_and_open or self.keeps_subwords or self.has_decoder)
        if self.streams:  # it is scored as sherpa-onnx runs it
            has_trigram = has_lm = False
        return {
            **(whisper.SELF_TRAINING if self.is_new_language else {}),
            "units": self.units,
            "nbpe": letters + (500 if self.is_large else 100),
            "n_average": 0 if self.pretrained else 5,
            "use_lm": str(has_lm).lower(),
            "word_ngram_order": 3 if has_trigram else 0,
            "max_nj": (self.plan and self.plan.decoding_jobs) or "",
        }

    def configs(self) -> dict[str, Config]:
        if self.has_decoder:
            return whisper.configs(self)
        train = fine_tuning.training(self) if self.pretrained else from_scratch.training(self)
        return {
            "fbank": self._filterbanks(),
            "specaug": {"process": augmentation(self)},
            "fine_tune" if self.pretrained else "train": train,
            "continue": self._continuation(train),
            "lm": self._language_model(),
            "decode": self._decoding(train),
        }

    def fitted(self, plan: Plan) -> "Suggestions":
        """Return these suggestions with the settings that make them fit the plan's machine."""
        frames = replace(self, plan=plan).configs()["fine_tune"]["batch-frames-in"]
        return replace(self, plan=replace(plan, batch_seconds=frames / FRAMES_PER_SECOND).fitted())

    def seconds_to_train(self, dev: Collection[float]) -> float:
        """Estimate how long fine-tuning takes, with validation on utterances of these lengths."""
        assert self.plan
        epochs, window = self.configs()["fine_tune"]["epochs"], self._padded_seconds
        padding = window / whisper.WINDOW[1] if window else _PADDING
        trained = self.seconds * padding * (1 + self.keeps_speech)
        return epochs * (self.plan.seconds(trained, 0) + self.seconds_to_decode(dev))

    def seconds_to_decode(self, utterances: Collection[float]) -> float:
        assert self.plan
        padded = len(utterances) * self._padded_seconds
        return self.plan.seconds(0, padded or _PADDING * sum(utterances))

    @property
    def _padded_seconds(self) -> float:
        assert self.plan
        return 0 if whisper.is_true_length(self) else self.plan.network.window_seconds

    def _decoding(self, train: Config) -> Config:
        if self.streams:
            return {"search": "greedy", "ctc-weight": 1.0, "chunk-size": 16}
        if self.is_small_and_open:
            return _OPEN_DECODING
        if self.is_hybrid:
            return {"beam-size": 10, "ctc-weight": 0.3, "batchsize": 8}
        if self.has_trigram_over_subwords:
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

    def _continuation(self, train: Config) -> Config:
        """Choose what changes for the runs of a study."""
        return {
            "lr": train["lr"] / 2,
            "warmup-updates": min(train["warmup-updates"], 200),
            "epochs": math.ceil(train["epochs"] / 2),
            "ema-half-life": 150 if self.is_small else 2000,
        }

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
