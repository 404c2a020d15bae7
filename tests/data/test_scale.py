"""Large sets: packed tables, shards by duration, and features on the fly."""

import dataclasses
import gc
import json
import os
import pickle
import resource
import time
import zlib

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from asrkit.data.corpus import SpeechCorpus, TextCorpus
from asrkit.data.sentences import PackedSentences
from asrkit.data.stream import BatchStream
from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.fbank import FbankOptions
from asrkit.features.pipeline import FeaturePipeline
from asrkit.formats import data_json, utterances
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import read_data_json, read_utterance_table, write_data_json
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.utterances import Excerpt, Label, Utterance, UtteranceTable
from asrkit.formats.vocabulary import path_length
from tests.helpers import VOCABULARY, assert_identical, run

SAID = st.builds(
    Label, st.text(), st.text(), st.lists(st.integers(0, 3)).map(tuple), st.integers(0, 9)
)
UTTERANCES = st.builds(
    Utterance,
    frames=st.integers(0, 9999),
    dimension=st.integers(0, 99),
    transcript=st.none() | SAID,
    category=st.sampled_from(["", "en"]),
    excerpt=st.sampled_from([None, Excerpt(), Excerpt(0.5, 1.25, 0.9)]),
)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(data_json, "_MAX_BYTES_READ_WHOLE", 0)
    monkeypatch.setattr(data_json, "_MAX_SPELLINGS_CHECKED", 2)
    monkeypatch.setattr(utterances, "_CHUNK", 4)


def numbered(count):
    said = Label("A", "A", (2,), len(VOCABULARY))
    return [Utterance(f"u{number:04}", "s", "ark", 50, 12, said) for number in range(count)]


@given(st.lists(UTTERANCES, max_size=5))
def test_a_table_gives_back_what_it_was_given(given):
    table = UtteranceTable.of(given)
    assert list(table) == given and list(table[::-2]) == given[::-2]
    needed = table.column("tokens") + table.column("repeats")
    assert needed.tolist() == [path_length(utterance.token_ids) for utterance in given]
    unlabelled = [dataclasses.replace(utterance, transcript=None) for utterance in given]
    assert list(table.without_transcripts()) == unlabelled


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_large_file_reads_as_a_small_one(toy, tmp_path, encoding, request):
    expected = read_data_json(toy / "train.json")
    expected[0] = dataclasses.replace(expected[0], id="a.é.item", excerpt=Excerpt(0.5, 2.0))
    entries = {utterance.id: utterance.to_json() for utterance in reversed(expected)}
    content = json.dumps({"note": {"utts": 1}, "utts": entries}, ensure_ascii=False)
    (tmp_path / "data.json").write_text(content, encoding)
    request.getfixturevalue("as_if_large")
    assert read_data_json(tmp_path / "data.json") == expected


def test_a_large_file_is_parsed_once_until_it_changes(as_if_large, tmp_path, monkeypatch):
    write_data_json(path := tmp_path / "data.json", numbered(9))
    first = read_utterance_table(path)
    with monkeypatch.context() as patch:
        patch.setattr(data_json, "_parse", None)
        assert list(pickle.loads(pickle.dumps(read_utterance_table(path)))) == numbered(9)
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    time.sleep(0.02)  # a file's times move in ticks
    path.write_text(path.read_text().replace("u0008", "u0009"))
    os.utime(path, ns=times)
    assert read_utterance_table(path)[8].id == "u0009" and list(first) == numbered(9)


def test_data2json_leaves_training_nothing_to_parse(tones, as_if_large, tmp_path, monkeypatch):
    run("data2json", "--sound", tones.directory, tones / "dict.txt", path := tmp_path / "data.json")
    monkeypatch.setattr(data_json, "_parse", None)
    assert len(read_utterance_table(path)) == 32


@pytest.mark.parametrize("kept", [0, 5, 400, -9, -1])
def test_a_damaged_index_is_made_again(as_if_large, tmp_path, kept):
    write_data_json(path := tmp_path / "data.json", numbered(9))
    whole = (index := tmp_path / ".data.json.index").read_bytes()
    index.write_bytes(whole[:kept])
    assert read_data_json(path) == numbered(9) and index.read_bytes() == whole


def test_a_large_file_in_a_read_only_folder_needs_no_index(as_if_large, tmp_path, monkeypatch):
    write_data_json(path := tmp_path / "data.json", numbered(9))
    (tmp_path / ".data.json.index").unlink()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert read_data_json(path) == numbered(9) and list(tmp_path.iterdir()) == [path]


@given(st.lists(st.lists(st.integers(0, 99_999), max_size=4), max_size=4))
def test_packed_sentences_are_the_lists_that_they_stand_for(sentences):
    packed = PackedSentences(sentences)
    assert list(packed) == sentences and packed[::-2] == sentences[::-2]
    assert TextCorpus(packed).fingerprint() == zlib.crc32(repr(sentences).encode())


def test_the_layout_written_is_espnets(toy):
    text = (toy / "train.json").read_text()
    assert text == json.dumps(json.loads(text), indent=4, sort_keys=True) + "\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"u0008"', '"u0008', "invalid JSON after the entry of u000[67]"),
        ('"tokenid": "2"', '"tokenid": "2 x"', "u0000: its entry is malformed"),
        ('"feat"', '"feet"', "u0000: its entry lacks 'feat'"),
        ("50,", "-50,", "u0000: its entry is malformed"),
        ('"utts"', '"others"', "lists no utterances"),
    ],
)
def test_faults_in_a_large_file_are_named(as_if_large, tmp_path, old, new, message):
    write_data_json(path := tmp_path / "data.json", numbered(9))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read_utterance_table(path)


@pytest.mark.parametrize("ids", [(2, 0), (6, 2), (2, -1)])
def test_a_stray_id_is_found_outside_the_sample(as_if_large, ids):
    many = numbered(30)
    many[7] = dataclasses.replace(many[7], transcript=Label("", "", ids, len(VOCABULARY)))
    with pytest.raises(UserError, match="u0007: token id"):
        data_json.require_labels(many, VOCABULARY, "data.json")


def test_a_corpus_holds_no_object_for_each_utterance(tmp_path):
    write_data_json(tmp_path / "data.json", numbered(2000))
    gc.collect()
    before = len(gc.get_objects())
    corpus = SpeechCorpus(read_utterance_table(tmp_path / "data.json"))
    assert len(corpus.input_lengths()) == 2000 and len(gc.get_objects()) - before < 500


def test_more_archives_than_may_be_open_at_once(tmp_path):
    listed, matrix = [], np.ones((3, 2), np.float32)
    for number in range(40):
        locations, _ = write_ark(tmp_path / f"{number}.ark", [("u", matrix)], compress=False)
        listed.append(Utterance(str(number), "s", locations["u"], 3, 2))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with open(tmp_path / "0.ark") as first_free:
        resource.setrlimit(resource.RLIMIT_NOFILE, (first_free.fileno() + 10, limits[1]))
    try:
        assert SpeechCorpus(listed).load(range(40)).features.sum() == 240
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_stream_notices_other_labels_and_trusts_an_older_snapshot():
    first, second = numbered(4), numbered(4)
    second[2] = dataclasses.replace(second[2], transcript=Label("B", "B", (3,), 7))
    streams = [BatchStream(SpeechCorpus(each), [[0, 1], [2, 3]]) for each in (first, second)]
    streams[1].load_state_dict(streams[0].state_dict() | {"position": 1})
    assert streams[1].position == 0
    streams[1].load_state_dict({"epoch": 0, "position": 1, "fingerprint": 5})
    assert streams[1].position == 1


def test_features_are_sharded_by_duration(tmp_path):
    seconds = {"a": 3, "b": 1, "c": 1, "d": 1}
    for name, length in seconds.items():
        noise = np.random.default_rng(0).normal(0, 0.1, 16000 * length)
        soundfile.write(tmp_path / f"{name}.wav", noise, 16000)
    write_table(tmp_path / "wav.scp", {name: tmp_path / f"{name}.wav" for name in seconds})
    run("fbank", "--nj=2", tmp_path, tmp_path / "fbank")
    run("cmvn", tmp_path / "fbank/feats.scp", tmp_path / "cmvn.ark")
    run("dump", "--nj=2", tmp_path / "fbank/feats.scp", tmp_path / "cmvn.ark", tmp_path / "dump")
    for made in ("fbank", "dump"):
        shards = ["".join(read_table(tmp_path / made / f"feats.{job}.scp")) for job in (1, 2)]
        assert shards == ["a", "bcd"]


@pytest.mark.parametrize("snip_edges", [True, False])
def test_a_front_end_foretells_its_frames(snip_edges):
    feature_pipeline = FeaturePipeline(
        FbankOptions(snip_edges=snip_edges), Cmvn(np.zeros(80), np.ones(80))
    )
    counts = np.array([0, 79, 80, 399, 400, 559, 560, 1000])
    frames = [len(feature_pipeline(np.ones(n))) for n in counts]
    assert feature_pipeline.fbank.frames_in(counts).tolist() == frames


@pytest.fixture
def undumped(tones, tmp_path):
    """A directory with conf, cmvn.ark, dict and sound.json."""
    (tmp_path / "fbank.conf").write_text("--num-mel-bins=12\n--dither=1\n")
    VOCABULARY.write(tmp_path / "dict")
    config = f"--config={tmp_path / 'fbank.conf'}"
    run("fbank", config, "--sample=6", tones.directory, tmp_path / "sample")
    run("cmvn", tmp_path / "sample/feats.scp", tmp_path / "cmvn.ark")
    listing = [tones.directory, tmp_path / "dict", tmp_path / "sound.json"]
    run("data2json", "--units=word", "--sound=true", *listing)
    return tmp_path


def test_features_on_the_fly_are_the_dumped_ones(tones, undumped):
    assert len({name[:2] for name in read_table(undumped / "sample/feats.scp")}) == 4
    conf, cmvn, dump = undumped / "fbank.conf", undumped / "cmvn.ark", undumped / "dump"
    run("fbank", f"--config={conf}", tones.directory, undumped / "all")
    run("dump", "--compress=false", "--do-delta=true", undumped / "all/feats.scp", cmvn, dump)
    listing = [tones.directory, undumped / "dict", dump / "data.json"]
    run("data2json", "--units=word", f"--feat={dump}/feats.scp", *listing)

    stored = json.loads(json.dumps(FeaturePipeline.read(conf, cmvn, deltas=True).to_stored()))
    sound = read_utterance_table(undumped / "sound.json")
    fresh = SpeechCorpus(sound, feature_pipeline=FeaturePipeline.from_stored(stored, "model.json"))
    dumped = SpeechCorpus(read_data_json(dump / "data.json"))
    assert_identical(vars(fresh.load(range(9))), vars(dumped.load(range(9))))
    assert {*(dumped.input_lengths() - fresh.input_lengths()).tolist()} <= {0, 1}
    with pytest.raises(UserError, match="it is sound, and features are needed"):
        SpeechCorpus(sound).load([0])
    with pytest.raises(UserError, match="12 dimensions, the filterbanks 80"):
        FeaturePipeline.read(None, cmvn)


def test_a_model_trained_on_the_fly_decodes_sound_by_itself(toy, tones, undumped, no_plots):
    sound, model = undumped / "sound.json", undumped / "exp"
    data = {"train_json": sound, "valid_json": sound, "epochs": 20, "batch_size": 8, "mtlalpha": 1}
    feature_pipeline = {"cmvn": undumped / "cmvn.ark", "fbank_conf": undumped / "fbank.conf"}
    run(*toy.asr_train(model, **data, **feature_pipeline))
    for path in feature_pipeline.values():
        path.unlink()
    files = [f"--model={model}/model.loss.best", f"--result-label={undumped}/result.json"]
    run("asr-recog", f"--recog-json={sound}", "--ctc-weight=1", *files)
    found = data_json.read_entries(undumped / "result.json")
    right = [
        found[n]["output"][0]["rec_token"] == f"{t} <eos>" for n, t in tones.transcripts.items()
    ]
    assert np.mean(right) > 0.8


def test_deep_nesting_in_a_large_file_is_named(tmp_path, as_if_large):
    (tmp_path / "data.json").write_text('{"utts": {"a": ' + "[" * 12_000 + "]" * 12_000 + "}}")
    with pytest.raises(UserError, match="nested too deeply"):
        data_json.read_data_json(tmp_path / "data.json")
