import dataclasses

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asrkit.data.corpus import SpeechCorpus
from asrkit.data.plan import BatchOptions, plan_batches
from asrkit.data.screening import usable_utterances
from asrkit.data.stream import BatchStream, Share, StreamOptions
from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess
from asrkit.formats.utterances import Label, Utterance
from tests.helpers import assert_identical, tiny_model


def utterance(frames, tokens=(2,), name="u", category=""):
    return Utterance(name, "s", "", frames, 10, Label("", "", tuple(tokens), 30), category)


def sizes(utterances, gpus=1, **options):
    return [len(batch) for batch in plan_batches(utterances, BatchOptions(**options), gpus)]


def test_long_utterances_shrink_a_batch_as_in_espnet():
    utterances = [utterance(1700)] * 4 + [utterance(500, [2] * 150)] * 6 + [utterance(100)] * 13
    assert sizes(utterances, batch_size=12) == [4, 6, 12, 1]
    assert sizes(utterances, batch_size=6, gpus=2) == [4, 6, 12, 1]


def test_bins_count_the_vocabulary_too():
    assert sizes([utterance(7, [2])] * 5, batch_bins=299, gpus=2) == [2, 2, 1]  # 70 + 30 each


@given(
    st.lists(st.tuples(st.integers(1, 99), st.integers(0, 20), st.sampled_from("ab")), min_size=1)
)
def test_a_plan_has_each_utterance_once_within_its_limits(shapes):
    utterances = [utterance(frames, [2] * n, category=category) for frames, n, category in shapes]
    plan = plan_batches(utterances, BatchOptions(batch_frames_in=150, batch_frames_out=30))
    assert sorted(index for batch in plan for index in batch) == list(range(len(shapes)))
    for batch in plan:
        frames, tokens, categories = zip(*(shapes[index] for index in batch), strict=True)
        assert len(batch) * max(frames) <= 150 and len(batch) * max(tokens) <= 30
        assert len(set(categories)) == 1


@pytest.fixture
def stream(toy):
    corpus = SpeechCorpus(toy.corpus().utterances, Preprocess.read(toy / "augment.yaml"))
    plan = plan_batches(corpus.utterances, BatchOptions(batch_size=5))
    return lambda share=Share(), **options: BatchStream(
        corpus, plan, StreamOptions(**options), share
    )


def take(stream, batches):
    taken = [next(stream) for _ in range(batches)]
    stream.close()
    return taken


def test_every_id_appears_once_in_each_pass_in_a_new_order(stream):
    batches = take(stream(), 12)
    first, second = (
        [name for batch in part for name in batch.ids] for part in (batches[:6], batches[6:])
    )
    assert len(set(first)) == 26 and sorted(first) == sorted(second) and first != second


def test_sortagrad_goes_from_short_to_long_for_its_epochs(stream):
    source = stream(sortagrad=1)
    frames = {u.id: u.frames for u in source.corpus.utterances}
    longest = [frames[batch.ids[0]] for batch in take(source, 12)]
    assert longest[:6] == sorted(longest[:6]) and longest[6:] != longest[:6]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_restored_stream_goes_on_without_loading_what_came_before(stream, workers):
    whole, interrupted, restored = take(stream(), 14), stream(n_iter_processes=workers), stream()
    take(interrupted, 8)
    restored.load_state_dict(interrupted.state_dict())
    loads, corpus = [], restored.corpus
    restored.corpus = type(
        "Spy", (), {"load": lambda _, *job: loads.append(job) or corpus.load(*job)}
    )()
    for source in (restored, interrupted):
        assert_identical(
            [vars(batch) for batch in take(source, 6)], [vars(batch) for batch in whole[8:]]
        )
    assert len(loads) == 6


def test_augmentation_differs_between_epochs(stream):
    batches = take(stream(sortagrad=-1), 7)
    assert batches[0].ids == batches[6].ids and not torch.equal(
        batches[0].features, batches[6].features
    )


def test_ranks_share_out_every_batch(stream):
    shares = [take(stream(Share(rank, 3)), 6) for rank in range(3)]
    for whole, *parts in zip(take(stream(), 6), *shares, strict=True):
        assert sorted(name for part in parts if part for name in part.ids) == sorted(whole.ids)
    assert None in shares[2]


@pytest.mark.parametrize("workers", [0, 1])
def test_features_that_are_not_what_data_json_says_are_named(toy, workers):
    corpus = SpeechCorpus([dataclasses.replace(toy.corpus().utterances[0], frames=3)])
    with pytest.raises(UserError, match=r"^s0-train00: its features are .* says \(3, 12\)"):
        next(BatchStream(corpus, [[0]], StreamOptions(n_iter_processes=workers)))


def test_utterances_that_cannot_be_learnt_are_named_and_left_out(caplog):
    utterances = [  # 15 frames give three for CTC
        utterance(15, [2, 3, 2], "fits"),
        utterance(15, [2, 2, 3], "repeats"),
        utterance(6, [], "tiny"),
        utterance(60_000, [2], "ten-minutes"),
    ]
    lengths = tiny_model().encoder.output_lengths
    kept = usable_utterances(
        utterances,
        lengths(SpeechCorpus(utterances).input_lengths()),
        for_ctc=True,
        max_frames=6000,
        where="train",
    )
    assert [u.id for u in kept] == ["fits"]
    assert [message.rsplit(": ")[-1] for message in caplog.messages] == [
        "ten-minutes",
        "tiny",
        "repeats",
    ]
