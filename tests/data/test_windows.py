"""Utterances joined into windows. Each is a tone whose level names it, between two silences."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions
from asrkit.data.window_plan import WindowLimits, WindowPlan
from asrkit.data.windows import WindowCorpus, speech_span
from asrkit.features.preprocess import Preprocess
from asrkit.formats.utterances import Excerpt, Label, Utterance

RATE, COUNT = 1000, 120
LIMITS = WindowLimits(frames=3000, tokens=444, is_padded=False, has_timestamps=True)


def level_of(number):
    return (100 + number) / 256


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, rng, clips = tmp_path_factory.mktemp("clips"), np.random.default_rng(0), []
    for number in range(COUNT):
        before, length, after = 20 * rng.integers([1, 25, 1], [50, 150 if number else 1400, 50])
        samples = np.pad(np.full(length, level_of(number)), (before, after))
        soundfile.write(folder / f"{number}.wav", samples, RATE)
        clips.append((str(folder / f"{number}.wav"), len(samples) // 10))
    return clips


def corpus_of(clips, tokens=3, limits=LIMITS, preprocess=Preprocess(), kind="training"):
    def utterance(number, path, frames):
        label, language = Label("", "", (number,) * tokens, COUNT), ["en", "de", None][number % 3]
        return Utterance(str(number), "", path, frames, 1, label, "", Excerpt(), language)

    utterances = [utterance(number, *clip) for number, clip in enumerate(clips)]
    speech = SpeechCorpus(utterances, preprocess, sample_rate=RATE)
    return WindowCorpus(speech, limits, kind)


def epoch(corpus, seed=1):
    """Yield each window's utterances, samples and description."""
    for indices in corpus.batches(BatchOptions(batch_frames_in=6000), 1):
        batch = corpus.load(indices, [seed])
        assert batch.features[..., 0].numel() <= corpus.size(indices) * 10 <= 60_000
        assert batch.transcripts() == [window.tokens for window in batch.windows]
        rows = zip(batch.ids, batch.features, batch.feature_lengths, batch.windows, strict=True)
        for name, samples, length, window in rows:
            yield [*map(int, name.split("+"))], samples[:length, 0].numpy(), window


@pytest.mark.parametrize("tokens", [3, 100])
def test_an_epoch_teaches_every_utterance_within_the_limits(clips, tokens):
    listed = Counter()
    for own, samples, window in epoch(corpus_of(clips, tokens)):
        listed.update(own)
        assert [segment.tokens[0] for segment in window.segments[: len(own)]] == own
        assert len(samples) <= 30 * RATE and len(window.segments) * (tokens + 2) <= LIMITS.tokens
    assert listed == Counter(range(COUNT))


def test_the_times_are_those_of_the_speech_and_all_speech_is_told(clips):
    cut = 0
    for _, samples, window in epoch(corpus_of(clips)):
        told = np.zeros_like(samples)
        for start, end, tokens in window.segments:
            told[round(start * RATE) : round(end * RATE)] = level_of(tokens[0])
        if window.cut_off is not None:
            cut, start = cut + 1, round(window.cut_off * RATE)
            assert window.is_timed and len(samples) == 30 * RATE and samples[start:].all()
            told[start:] = samples[start:]
        np.testing.assert_array_equal(told, samples)
    assert cut


def test_windows_are_of_every_kind_and_new_in_each_epoch(clips):
    corpus = corpus_of(clips)
    first, again, second = ([*epoch(corpus, seed)] for seed in (1, 1, 2))
    assert [row[::2] for row in first] == [row[::2] for row in again]
    joined = [{tuple(own) for own, _, _ in rows if len(own) > 1} for rows in (first, second)]
    assert len(joined[0] & joined[1]) < len(joined[0]) / 4
    rows = first + second
    assert {(w.is_timed, bool(w.context)) for _, _, w in rows} == {(0, 0), (1, 0), (1, 1)}


def test_at_true_length_most_windows_are_one_clip_and_a_few_are_padded():
    limits = WindowLimits(3000, 400, is_padded=False, has_timestamps=True)
    slots = WindowPlan.of(np.full(2000, 300), np.full(2000, 9), [""] * 2000, limits).slots
    alone = [slot.is_padded for slot in slots if slot.places.stop - slot.places.start == 1]
    assert len(alone) > 0.8 * len(slots) and 0.01 < np.mean(alone) < 0.06  # as other runtimes pad


def test_a_window_is_in_one_language(clips):
    for _, _, window in epoch(corpus_of(clips, kind="by language")):
        said = {segment.tokens[0] % 3 for segment in (*window.segments, *window.context)}
        assert said == {["en", "de", None].index(window.language)}
    assert {window.language for _, _, window in epoch(corpus_of(clips))} == {None}


def test_a_model_without_timestamps_gets_nothing_cut_off(clips):
    corpus = corpus_of(clips, limits=LIMITS._replace(has_timestamps=False))
    assert not any(window.is_timed or window.cut_off for _, _, window in epoch(corpus))


def test_a_teacher_hears_a_whole_window_as_it_is(clips):
    steps = [{"type": "noise", "probability": 1}, {"type": "no_speech", "probability": 0.5}]
    preprocess = Preprocess.from_stored(steps, "a test").for_input(None, RATE)
    limits = LIMITS._replace(is_padded=True, has_timestamps=False)
    speech = replace(corpus_of(clips, preprocess=preprocess).speech, teacher_view="clean")
    batch = WindowCorpus(speech, limits, "plain").load(range(4), [1])
    assert batch.teacher_lengths.equal(batch.feature_lengths)
    for name, heard, noisy in zip(batch.ids, batch.teacher_features, batch.features, strict=True):
        levels = {0, *(level_of(int(number)) for number in name.split("+"))}
        assert set(heard.unique().tolist()) == levels and len(noisy.unique()) > 1000


def test_a_teacher_gets_no_more_speech_than_it_has_tokens_for(clips):
    speech = corpus_of(clips[1:], tokens=0).speech
    limits = LIMITS._replace(is_padded=True, has_timestamps=False)
    corpus = WindowCorpus(speech, limits, "plain", tokens_per_frame=0.4)  # as in Telugu
    batches = map(corpus.load, corpus.batches(BatchOptions(batch_size=1), 1))
    longest = max(int(batch.feature_lengths.max()) for batch in batches) / 10
    assert limits.tokens / 2 < 0.4 * longest <= limits.tokens


def test_augmentation_keeps_the_labels_true(clips):
    steps = [{"type": "pad", "probability": 1}, {"type": "no_speech", "probability": 0.3}]
    preprocess = Preprocess.from_stored(steps, "a test").for_input(None, RATE)
    corpus, empty = corpus_of(clips, preprocess=preprocess), 0
    for indices in corpus.batches(BatchOptions(batch_size=1), 1):
        batch = corpus.load(indices, [1])
        samples, [window] = batch.features[0, :, 0].numpy(), batch.windows
        empty += not window.segments
        assert len(samples) <= 30 * RATE
        for start, end, tokens in window.segments:
            assert level_of(tokens[0]) in samples[round(start * RATE) : round(end * RATE)]
    assert empty


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "clip.wav"
    soundfile.write(path, np.full(29_900, 0.5), RATE)
    return str(path), 2990


def test_padding_pushes_no_words_out_of_a_window(long_clip):
    steps = [{"type": "pad", "probability": 1, "max_seconds": 5}]
    preprocess = Preprocess.from_stored(steps, "a test").for_input(None, RATE)
    for _, samples, _ in epoch(corpus_of([long_clip] * 20, preprocess=preprocess)):
        assert (samples > 0.4).sum() >= 29_900


def test_a_window_without_words_holds_no_speech(clips, long_clip):
    corpus = corpus_of([clips[1]] * 30 + [long_clip] * 30)
    noises = [
        replace(u, transcript=Label("", "", (), COUNT)) for u in corpus.speech.utterances[:30]
    ]
    speech = replace(corpus.speech, utterances=[*noises, *corpus.speech.utterances[30:]])
    wordless = [x for _, x, window in epoch(replace(corpus, speech=speech)) if not window.segments]
    assert wordless and not any(0.5 in samples for samples in wordless)


@pytest.mark.parametrize(("noise", "span"), [(0, (300, 800)), (0.02, (300, 800)), (0.5, (0, 1000))])
def test_speech_in_loud_noise_is_not_trimmed(noise, span):
    samples = np.pad(np.ones(500), (300, 200)) + np.random.default_rng(0).normal(0, noise, 1000)
    assert speech_span(samples, RATE) == span
    assert speech_span(np.zeros(30), RATE) == (0, 30)
