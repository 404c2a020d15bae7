"""No speech of dev or test gets into another set, under any name."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from asrkit.audio import identity
from asrkit.audio.overlap import Span, overlapping
from asrkit.bin.main import main
from asrkit.commands.data.leaks import Sets, require_no_leaks
from asrkit.errors import UserError
from asrkit.formats.datadir import DataDir
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.wav_entries import entry_of_track
from tests.helpers import ROOT, run

RATE = 8000


def noise(seed, seconds=1, channels=1):
    shape = (int(seconds * RATE), channels)
    return np.random.default_rng(seed).integers(-9000, 9000, shape, dtype=np.int16)


def save(path, samples, *subtype):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE, *subtype)
    return path


def directory(name, entry, segment=""):
    write_table(Path(name, "wav.scp"), {f"{name}-r": entry})
    if segment:
        write_table(Path(name, "segments"), {f"{name}-u": f"{name}-r {segment}"})
    return Path(name)


def leaks(train, test):
    try:
        require_no_leaks(Sets(train=(train,), test=(test,)))
    except UserError as error:
        assert f"1 utterances share speech with {test}" in str(error)
        return True
    return False


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("a.wav", noise(0, 4, channels=2))


def linked(make):
    make("a.wav", "b.wav")
    return "b.wav"


def with_one_sample_changed():
    samples = noise(0, 4, channels=2)
    samples[5] = 0
    return save("b.wav", samples)


@pytest.mark.parametrize(
    ("make", "is_same"),
    [
        (lambda: Path("a.wav").absolute(), True),
        (lambda: linked(os.symlink), True),
        (lambda: linked(os.link), True),
        (lambda: linked(shutil.copy), True),
        (lambda: shutil.copy("a.wav", "no extension.raw"), True),
        (lambda: save("b.flac", noise(0, 4, channels=2)), True),
        (lambda: save("b.aiff", noise(0, 4, channels=2), "PCM_24"), True),
        (lambda: "sox a.wav -t wav - speed 0.9 |", True),
        (lambda: f"flac -c -d -s {save('b.flac', noise(0, 4, channels=2))} |", True),
        (lambda: "cat ./a.wav | sox -t wav - -r 16000 -t wav -|", True),
        (lambda: "ffmpeg -i 'a.wav' -ar 16000 -f wav - |", True),
        (lambda: "sph2pipe -f wav -p -c 2 a.wav |", True),
        (lambda: entry_of_track("a.wav", 0), True),
        (lambda: entry_of_track("a.wav", 1), False),
        (lambda: save("other/a.wav", noise(1, 4, channels=2)), False),
        (with_one_sample_changed, False),
        (lambda: "missing.wav", False),
    ],
)
def test_audio_is_known_by_its_content(make, is_same):
    assert leaks(directory("train", make()), directory("test", "a.wav")) == is_same


def test_a_copy_of_compressed_audio_is_found():
    test = directory("test", save("a.mp3", noise(0)))
    assert leaks(directory("train", shutil.copy("a.mp3", "b.mp3")), test)
    assert not leaks(directory("train", save("b.mp3", noise(1))), test)


def test_other_commands_are_compared_by_their_words_and_files_and_are_not_run():
    test = directory("test", "touch ran; sox a.wav -t wav - trim 0 1 |")
    same = f"touch ran;  sox {linked(shutil.copy)} -t wav - trim 0 1 |"
    assert leaks(directory("train", same), test)
    assert not leaks(directory("train", same.replace("0 1", "2 1")), test)
    assert not Path("ran").exists()


def test_silence_is_no_copy():
    first, second = (save(name, np.zeros(RATE)) for name in ("b.wav", "c.wav"))
    assert not leaks(directory("train", first), directory("test", second))


@pytest.mark.parametrize(
    ("entry", "segment", "is_shared"),
    [
        ("a.wav", "", True),
        ("a.wav", "0 1.5", True),
        ("a.wav", "1.4 1.5", True),
        ("a.wav", "1.5 -1 0", True),
        ("a.wav", "0 1", False),
        ("a.wav", "1.8 3", False),
        ("a.wav", "1 2 1", False),
        ("sph2pipe -f wav -c 2 a.wav |", "", False),
        ("sox a.wav -t wav - speed 2 |", "0.5 1", True),
        ("sox a.wav -t wav - speed 2 |", "1 2", False),
    ],
)
def test_only_the_same_time_and_channel_is_shared(entry, segment, is_shared):
    train, test = directory("train", entry, segment), directory("test", "a.wav", "1 2 0")
    assert leaks(train, test) == leaks(test, train) == is_shared


SPANS = st.dictionaries(
    st.text("abcdef", min_size=1, max_size=2),
    st.builds(
        lambda start, length, *place: Span(start / 2, (start + length) / 2, *place),
        *(st.integers(0, 30), st.integers(1, 20), st.booleans(), st.sampled_from([None, 0, 1])),
    ),
)


@given(SPANS, SPANS)
def test_the_search_finds_what_trying_every_pair_finds(spans, held_out):
    def share(a, b):
        in_channel = len({a.channel, b.channel} - {None}) < 2
        return a.audio == b.audio and in_channel and a.start < b.end and b.start < a.end

    found = overlapping(spans, held_out)
    assert found.keys() == {n for n in spans if any(share(spans[n], b) for b in held_out.values())}
    assert all(share(spans[name], held_out[other]) for name, other in found.items())


def test_only_copies_are_read_whole(monkeypatch):
    files = [save(f"{n}.wav", noise(n)) for n in range(20)]
    shutil.copy("7.wav", "copy.wav")
    read, open_file = [], identity.open_file
    monkeypatch.setattr(identity, "open_file", lambda path: read.append(path) or open_file(path))
    assert identity.origins_of(files, {"copy.wav"}).keys() == {"7.wav", "copy.wav"}
    assert sorted(read) == [Path("7.wav"), Path("copy.wav")]


def test_every_pair_is_named_but_for_sets_of_one_kind():
    train, oracle, dev, test = (directory(n, "a.wav") for n in ("train", "oracle", "dev", "test"))
    with pytest.raises(UserError) as refusal:
        require_no_leaks(Sets(train=(train, oracle), dev=(dev,), test=(test,)))
    lines = [line.split() for line in str(refusal.value).splitlines()[1:-1]]
    pairs = {"dev:test", "train:test", "train:dev", "oracle:test", "oracle:dev"}
    assert {words[0] + words[6] for words in lines} == pairs


def corpus(name, speakers=10, each=3):
    """Each clip is a file, with its transcript beside it and in its speaker's folder."""
    for number in range(speakers * each):
        path = save(Path(name, f"s{number // each}", f"{number}.wav"), noise(number + 1, 0.5))
        path.with_suffix(".txt").write_text(f"clip {number}")
    return name


def texts(name):
    return set(read_table(Path(name, "text")).values())


def test_the_cure_that_is_given_works():
    run("data", "import", corpus("clips"), "train")
    run("data", "import", shutil.copytree("clips/s3", "copies"), "test")
    with pytest.raises(UserError) as refusal:
        require_no_leaks(Sets(train=(Path("train"),), test=(Path("test"),)))
    run(*shlex.split(str(refusal.value).split("`")[1])[1:])
    assert texts("OUT_DIR") == texts("train") - texts("test")


@pytest.mark.parametrize("by", ["auto", "speaker", "recording", "utterance"])
def test_a_split_keeps_copies_together(by):
    run("data", "import", corpus("clips"), "all")
    run("data", "import", shutil.copytree("clips", "again"), "twice")
    run("data", "copy", "twice", "renamed", "--prefix=b-")
    run("data", "copy", "all", "slow", "--speed=0.9", "--prefix=sp0.9-")
    run("data", "combine", "many", "all", "renamed", "slow")
    run("data", "split", "many", "sets", "--by", by)
    sets = [f"sets/{name}" for name in ("train", "dev", "test")]
    assert [len(texts(name)) for name in sets] == [24, 3, 3]
    assert [len(DataDir.read(Path(name))) for name in sets] == [72, 9, 9]


def test_a_split_keeps_the_speed_copies_of_segments_together():
    write_table(Path("all/segments"), {f"u{n}": f"r {n * 0.4} {n * 0.4 + 0.4}" for n in range(10)})
    write_table(Path("all/wav.scp"), {"r": "a.wav"})
    run("data", "copy", "all", "fast", "--speed=1.1", "--prefix=f-")
    run("data", "combine", "both", "all", "fast")
    run("data", "split", "both", "sets")
    for name, size in {"train": 8, "dev": 1, "test": 1}.items():
        ids = [*read_table(Path("sets", name, "segments"))]
        assert ids[:size] == [f"f-{each}" for each in ids[size:]] and len(ids) == 2 * size


def test_features_alone_are_kept_together_by_utt2uniq():
    names = [f"{speed}-{n}" for speed in ("sp0.9", "sp1.1") for n in range(10)]
    write_table(Path("all/feats.scp"), {name: f"a.ark:{n}" for n, name in enumerate(names)})
    write_table(Path("all/utt2uniq"), {name: name[-1] for name in names})
    run("data", "split", "all", "sets")
    first, second = read_table(Path("sets/test/utt2uniq")).values()
    assert first == second


def clips(name, seeds):
    write_table(Path(name, "wav.scp"), {f"u{n}": save(f"{n}.wav", noise(n)) for n in seeds})
    return name


def test_the_copies_of_fbank_stay_together_also_once_they_are_combined():
    fbank = "fbank", f"--sample-frequency={RATE}", "--num-mel-bins=20"
    run(*fbank, clips("some", range(10)), "perturbed", "--speeds=0.9,1,1.1")
    run(*fbank, clips("more", [10]), "more")
    run("data", "combine", "all", "perturbed", "more")
    run("data", "split", "all", "sets")
    train, dev, test = (
        {name.rpartition("-")[2] for name in read_table(Path("sets", part, "feats.scp"))}
        for part in ("train", "dev", "test")
    )
    assert len(train) + len(dev) + len(test) == 11


def test_a_flag_that_is_given_twice_drops_no_set():
    clips("all", range(3)), clips("first", [0]), clips("second", [1]), clips("other", [3])
    assert main(["data", "leaks", "--train=all", "--train=other", "--test=first"]) == 1
    assert main(["data", "leaks", "--train=all", "--test=first", "--test=other"]) == 1
    run("data", "subset", "all", "rest", "--apart-from=first", "--apart-from=second")
    assert [*read_table(Path("rest/wav.scp"))] == ["u2"]


def test_features_are_not_cleared_against_audio(capsys):
    write_table(Path("made/feats.scp"), {"u0": "a.ark:3"})
    clips("test", [0])
    for words in ("leaks --train made --test test", "subset made out --apart-from test"):
        assert main(["data", *words.split()]) == 1
        assert "made has no wav.scp, so its speech cannot be found" in capsys.readouterr().err


def test_speech_that_overlaps_a_held_out_speakers_is_left_out_of_a_split(capsys):
    turns = {f"s{n}": f"r {n} {n + 1.5}" for n in range(10)}
    write_table(Path("all/segments"), turns)
    write_table(Path("all/wav.scp"), {"r": save("talk.wav", noise(1, 12))})
    run("data", "split", "all", "sets", "--dev=0")
    [tested], trained = (read_table(Path("sets", name, "segments")) for name in ("test", "train"))
    assert trained.keys() == {name for name in turns if abs(int(name[1]) - int(tested[1])) > 1}
    assert f"left out of sets/train: {9 - len(trained)} utterances" in capsys.readouterr().err


def test_a_folder_for_each_clip_is_said_with_a_way_that_works(capsys):
    for number in range(40):
        save(f"flat/{number}/audio.wav", noise(number, 0.1))
        shutil.copytree(f"flat/{number}", f"nested/episode{number % 10}/{number}")
    run("data", "import", "flat", "all")
    assert "40 of the 40 folders hold one audio file each" in capsys.readouterr().err
    run("data", "split", "all", "sets")
    said = capsys.readouterr().err
    assert "the split is by clip" in said and "RECORDING/CLIP/audio.wav" in said
    run("data", "import", "nested", "all")
    run("data", "split", "all", "sets")
    assert "by clip" not in capsys.readouterr().err
    assert [len(read_table(Path("sets", n, "spk2utt"))) for n in ("train", "test")] == [8, 1]


def test_segments_without_speakers_can_be_split_by_recording(capsys):
    write_table(Path("all/wav.scp"), {f"r{n}": save(f"{n}.wav", noise(n, 3)) for n in range(10)})
    lines = {f"r{n}-{k}": f"r{n} {k} {k + 1}" for n in range(10) for k in range(3)}
    write_table(Path("all/segments"), lines)
    run("data", "split", "all", "sets")
    assert "--by recording" in capsys.readouterr().err
    run("data", "split", "all", "sets", "--by", "recording")
    assert [len(read_table(Path("sets", n, "wav.scp"))) for n in ("train", "test")] == [8, 1]


def run_sh(*words, status=0):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = ["bash", "recipe/run.sh", *words]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.slow
def test_a_recipe_leaves_its_test_speech_out_of_all_else():
    run("new", "recipe")
    clips = sorted(Path(corpus("clips")).glob("*/*.wav"))
    rows = [{"audio": str(p), "offset": 0.1, "duration": 0.3, "text": "x"} for p in clips[:4]]
    Path("te.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = ["--data", "clips", "--test-data", "te.jsonl", "--stop-stage", "0"]
    said = run_sh(*flags, "--unlabeled", shutil.copytree("clips", "more"))
    assert "left out of data/all: 4 utterances share speech with data/test" in said
    train, dev, unlabeled = (
        {Path(file).name for file in read_table(Path("recipe/data", name, "wav.scp")).values()}
        for name in ("train", "dev", "unlabeled")
    )
    assert train | dev == {path.name for path in clips[4:]} and unlabeled == train
    said = run_sh(*flags, "--dev-data", "te.jsonl", status=1)
    assert "all of its 4 utterances share speech with data/test" in said


SHARED_STAGES = """cd recipe; . utils/asr_stages.sh; . utils/parse_options.sh; start_recipe "$@"
train_cmd=run.pl decode_cmd=run.pl train_set=train train_dev=dev recog_set="dev dev_a test train"
start_stages"""


@pytest.mark.slow
def test_the_shared_stages_refuse_a_leak_and_take_harmless_overlap():
    def prepare(name, segment):
        shutil.copytree(directory(name, Path("a.wav").absolute(), segment), f"recipe/data/{name}")

    for name, segment in {"train": "0 1", "oracle": "0 2", "dev": "2 3", "dev_a": "2 2.5"}.items():
        prepare(name, segment)
    prepare("test", "3 4")
    prepare("more", "3.5 4")
    Path("recipe/utils").symlink_to(ROOT / "utils")
    Path("recipe/run.sh").write_text(SHARED_STAGES)
    run_sh("--unlabeled", "data/train", "--oracle", "data/oracle")
    for flag in ("--unlabeled", "--unpaired-speech"):
        said = run_sh("--stage", "6", flag, "data/more", status=1)
        assert "data/more: 1 utterances share speech with data/test" in said
    run_sh("--stage", "4")
    write_table(Path("recipe/data/dev/segments"), {"u": "dev-r 2 4"})
    assert "data/dev: 1 utterances share" in run_sh("--stage", "4", status=1)
