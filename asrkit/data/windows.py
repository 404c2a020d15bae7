"""Training windows: utterances joined into one waveform, with the times of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Literal

import numpy as np

from asrkit.data.batch import Segment, SpeechBatch, TwoViewBatch, Window, WindowBatch, pad_matrices
from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions, Plan, plan_batches
from asrkit.data.window_plan import TIMESTAMPS_PER_UTTERANCE, Slot, WindowLimits, WindowPlan
from asrkit.formats.data_json import SOUND_FRAMES_PER_SECOND
from asrkit.formats.utterances import Label, Utterance

# Windows to train on, in the model's own language or in those that data.json names; or plain
# ones, which only spare a model that pads the cost of short clips
Windows = Literal["training", "by language", "plain"]

_TIMED_SHARE = 0.3  # of the windows that cut nothing off. The others always have timestamps
_CONTEXT_SHARE, _MAX_CONTEXT = 0.5, 16  # of timed windows; and its utterances
_TRIMMED_SHARE, _MARGINS = 0.5, (0.1, 0.3)  # of windows, whose pauses are cut to so many seconds
# Speech is within so many dB of the peak and above the floor, but all close to the peak is speech.
_RANGE, _ABOVE_FLOOR, _CLOSE = 35, 8, 20


@dataclass(frozen=True)
class WindowCorpus:
    """Speech in windows. An index is that of a slot, which the seed fills."""

    speech: SpeechCorpus
    limits: WindowLimits
    kind: Windows = "training"
    tokens_per_frame: float = 0  # to leave room for, where a teacher will label the speech

    def batches(self, options: BatchOptions, gpus: int) -> Plan:
        """Batch the windows as if they were utterances."""
        tokens = self.speech.table.column("tokens")[self._plan.order]
        size = int(self.speech.table.column("vocabulary_size").max())
        labels = (Label("", "", (0,) * tokens[each.places].sum(), size) for each in self._slots)
        rows = zip(self._slots, labels, self.sets_and_sizes()[0], strict=True)
        windows = [Utterance("", "", "", slot.frames, 1, y, str(own)) for slot, y, own in rows]
        return plan_batches(windows, options, gpus)

    def sets_and_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the training set of each slot, and the number of its utterances."""
        sets = self.speech.table.column("set")[self._plan.order]
        own = [sets[each.places] for each in self._slots]
        return np.array([each[0] for each in own]), np.array([*map(len, own)])

    def load(self, indices: Sequence[int], seed: Sequence[int] = ()) -> SpeechBatch:
        rows = (self._row(index, tuple(seed)) for index in indices)
        ids, augmented, clean, windows = zip(*rows, strict=True)
        batch = SpeechBatch.of([*ids], *pad_matrices(augmented), [each.tokens for each in windows])
        if self.speech.teacher_view:
            features, lengths = pad_matrices(clean)
            return TwoViewBatch(**vars(batch), teacher_features=features, teacher_lengths=lengths)
        return batch if self.kind == "plain" else WindowBatch(**vars(batch), windows=[*windows])

    def size(self, indices: Sequence[int]) -> int:
        return len(indices) * max(self._slots[index].frames for index in indices)

    def fingerprint(self) -> int:
        return self.speech.fingerprint()

    @cached_property
    def _plan(self) -> WindowPlan:
        table = self.speech.table
        is_mixed = self.kind == "by language"
        languages = [each.language or "" for each in table] if is_mixed else [""] * len(table)
        # A window has one set, as it has one language.
        languages = [f"{a}/{b}" for a, b in zip(table.column("set"), languages, strict=True)]
        frames = table.column("frames") + 1  # data.json rounds down
        tokens = np.maximum(table.column("tokens"), self.tokens_per_frame * frames)
        return WindowPlan.of(frames, tokens, languages, self.limits)

    @property
    def _slots(self) -> list[Slot]:
        return self._plan.slots

    @property
    def _rate(self) -> int:
        assert self.speech.sample_rate
        return self.speech.sample_rate

    @property
    def _length(self) -> int:
        return self.limits.frames * self._rate // SOUND_FRAMES_PER_SECOND

    def _row(self, index: int, seed: tuple[int, ...]) -> tuple[str, np.ndarray, np.ndarray, Window]:
        """Return a window's name, its samples with and without augmentation, and what is said."""
        slot, rng = self._slots[index], np.random.default_rng([*seed, index])
        own = self._plan.utterances_of(index, seed)
        others = (self._plan.any_like(own[0], rng) for _ in count())
        clean, window = self._joined(chain(own, others if slot.is_full else ()), rng)
        if self.limits.has_timestamps and (slot.is_full or rng.random() < _TIMED_SHARE):
            context = self._context(others, rng) if rng.random() < _CONTEXT_SHARE else ()
            window = window._replace(is_timed=True, context=context)
        preprocess = self.speech.preprocess
        noise = None if self.speech.teacher_view else preprocess.instead_of_speech(clean, rng)
        if noise is None:
            samples = preprocess.split_off_timing()[1](clean, rng)
        else:
            samples, window = noise, Window([])
        if slot.is_padded:
            samples = np.pad(samples, ((0, self._length - len(samples)), (0, 0)))
        utterances = [self.speech.utterances[each] for each in own]
        name = "+".join(each.id for each in utterances)
        language = utterances[0].language if self.kind == "by language" else None
        return name, samples, clean, window._replace(language=language)

    def _joined(
        self, indices: Iterator[int], rng: np.random.Generator
    ) -> tuple[np.ndarray, Window]:
        """Join utterances until one does not fit, in time or in tokens. That one is cut off."""
        timing, is_trimmed = self.speech.preprocess.split_off_timing()[0], rng.random()
        parts: list[np.ndarray] = []
        window, at, tokens = Window([]), 0, 0
        for index in indices:
            recorded = self.speech.matrix(index)
            if len(samples := timing(recorded, rng)) > self._length:
                samples = recorded  # or the window would end before its last words
            start, end = speech_span(samples[:, 0], self._rate)
            if is_trimmed < _TRIMMED_SHARE:
                before, after = (rng.uniform(*_MARGINS, size=2) * self._rate).astype(int)
                first = max(start - before, 0)
                samples, start, end = samples[first : end + after], start - first, end - first
            said = self.speech.utterances[index].token_ids
            tokens += len(said) + TIMESTAMPS_PER_UTTERANCE
            if parts and (at + end > self._length or tokens > self.limits.tokens):
                # Only the end of a segment can tell where to go on.
                can_cut = window.segments and self.limits.has_timestamps
                if said and can_cut and at + start < self._length:
                    parts.append(samples)
                    window = window._replace(cut_off=(at + start) / self._rate, is_timed=True)
                break
            parts.append(samples)
            if said:
                times = (min(at + edge, self._length) / self._rate for edge in (start, end))
                window.segments.append(Segment(next(times), next(times), said))
            at += len(samples)
        return np.concatenate(parts)[: self._length], window

    def _context(self, others: Iterator[int], rng: np.random.Generator) -> list[Segment]:
        """Draw other transcripts, with the times that they would have had in earlier windows."""
        context, at = [], 0
        for _ in range(rng.integers(_MAX_CONTEXT) + 1):
            utterance = self.speech.utterances[next(others)]
            at = at if at + utterance.frames < self.limits.frames else 0
            start, at = at, at + utterance.frames
            seconds = (frame / SOUND_FRAMES_PER_SECOND for frame in (start, at))
            context.append(Segment(next(seconds), next(seconds), utterance.token_ids))
        return context


def speech_span(samples: np.ndarray, sample_rate: int) -> tuple[int, int]:
    """Find the first and the last sound of a clip. Where in doubt, the span is wider."""
    step = sample_rate // 50
    frames = np.pad(samples, (0, -len(samples) % step)).reshape(-1, step)
    levels = 10 * np.log10(np.square(frames).mean(axis=1) + 1e-10)
    peak, floor = levels.max(), np.percentile(levels, 10)
    loud = np.flatnonzero(levels > np.clip(floor + _ABOVE_FLOOR, peak - _RANGE, peak - _CLOSE))
    return int(loud[0]) * step, min((int(loud[-1]) + 1) * step, len(samples))
