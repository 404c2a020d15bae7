"""Short runs of the public corpora's recipes, through every stage, with their own configs.

The speech is the demo's, laid out as each corpus is, so they run wherever the clone is.
"""

import csv

import pympi
import pytest
import soundfile

from asrkit.formats.tables import read_table, write_table
from tests.helpers import ROOT, run
from tests.whisper import save_whisper

pytestmark = pytest.mark.slow
DEMO = ROOT / "egs/demo/asr1"
SHORT = ("--epochs", 1, "--n-average", 1, "--nj", 1)
TESTED = 2  # of the speakers


@pytest.fixture(scope="module")
def speakers():
    """Eight, each with three clips and their transcripts."""
    found = {}
    with (DEMO / "corpus/utterances.tsv").open() as file:
        for _, voice, _, start, end, text in [*csv.reader(file, delimiter="\t")][1:]:
            found.setdefault(voice, []).append((float(start), float(end), text))
    speakers = []
    for voice, rows in [*found.items()][:8]:
        samples, rate = soundfile.read(next(DEMO.glob(f"corpus/**/{voice}.*")))
        speakers.append([(samples[int(a * rate) : int(b * rate)], rate, t) for a, b, t in rows[:3]])
    return speakers


def save(path, samples, rate):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)


def require_scored_and_packed(directory, test_set, clip, capsys):
    [decoded] = directory.glob(f"exp/*/decode_{test_set}_*")
    references = read_table(decoded / "ref.txt")
    assert len(references) == 3 * TESTED
    assert read_table(decoded / "hyp.txt").keys() == references.keys()
    run("transcribe", "--model", decoded.with_name("model"), clip)
    assert capsys.readouterr().out.startswith(f"{clip}\t")


def test_speechocean762(recipe, speakers, tmp_path, capsys):
    corpus = tmp_path / "corpora/speechocean762"
    for part, numbers in (("test", range(TESTED)), ("train", range(TESTED, len(speakers)))):
        tables = {"wav.scp": {}, "text": {}, "utt2spk": {}}
        for number in numbers:
            for index, (samples, rate, text) in enumerate(speakers[number]):
                name = f"{number:05d}{index:04d}"
                path = f"WAVE/SPEAKER{number:04d}/{name}.WAV"
                save(clip := corpus / path, samples, rate)
                for table, value in zip(tables.values(), (path, text, number), strict=True):
                    table[name] = value
        for name, table in tables.items():
            write_table(corpus / part / name, table)
    directory, run_sh = recipe("speechocean762")
    run_sh(*SHORT, ASRKIT_CORPORA=str(corpus.parent))
    assert {*read_table(directory / "data/dev/utt2spk").values()} == {str(TESTED + 4)}
    require_scored_and_packed(directory, "test", clip, capsys)


def test_librispeech(recipe, speakers, tmp_path, capsys):
    parts = ["test-clean"] * TESTED + ["dev-clean-2"] + ["train-clean-5"] * 5
    for number, (part, clips) in enumerate(zip(parts, speakers, strict=True)):
        chapter, texts = tmp_path / "LibriSpeech" / part / str(number) / "1", {}
        for index, (samples, rate, text) in enumerate(clips):
            texts[name := f"{number}-1-{index:04d}"] = text
            save(clip := chapter / f"{name}.flac", samples, rate)
        write_table(chapter / f"{number}-1.trans.txt", texts)
    directory, run_sh = recipe("librispeech")
    run_sh(*SHORT, "--datadir", tmp_path, "--nbpe", 30)
    require_scored_and_packed(directory, "test_clean", clip, capsys)


def test_common_voice(recipe, speakers, tmp_path, capsys):
    parts = ["test"] * TESTED + ["dev"] + ["train"] * 5
    rows = {part: ["client_id\tpath\tsentence\tup_votes\n"] for part in parts}
    for number, (part, clips) in enumerate(zip(parts, speakers, strict=True)):
        for index, (samples, rate, text) in enumerate(clips):
            save(clip := tmp_path / f"en/clips/common_voice_en_{number}{index}.mp3", samples, rate)
            rows[part].append(f"{number:064x}\t{clip.name}\t{text.capitalize()}.\t2\n")
    for part, lines in rows.items():
        (tmp_path / f"en/{part}.tsv").write_text("".join(lines))
    directory, run_sh = recipe("commonvoice")
    run_sh(*SHORT, "--datadir", tmp_path)
    said = read_table(directory / "data/test_en/text").values()
    assert sorted(said) == sorted(t.lower() for clips in speakers[:TESTED] for *_, t in clips)
    require_scored_and_packed(directory, "test_en", clip, capsys)


def test_killkan_reads_no_transcript_of_its_untranscribed_chapters(recipe, speakers, tmp_path):
    clips = [clip for speaker in speakers for clip in speaker]
    for chapter, (samples, rate, text) in enumerate(clips[:20], 1):
        (folder := tmp_path / f"killkan/data/Chapter{chapter}/1").mkdir(parents=True)
        soundfile.write(folder / "1.mp4", samples, rate, format="WAV")
        annotation = pympi.Eaf()
        annotation.add_annotation("default", 0, 500, f"¿{text.capitalize()}? [UNK]")
        annotation.to_file(folder / "1.eaf")
        if chapter not in (2, 18, 19, 20):
            (folder / "1.eaf").write_text("not to be opened")
    directory, run_sh = recipe("killkan")
    save_whisper(tmp_path / "whisper")
    run_sh("--stop-stage", 0, "--datadir", tmp_path, "--pretrained", "whisper")
    for name, chapters in {"train_10min": [2], "dev_10min": [18], "test": [19, 20]}.items():
        expected = {f"chapter{n:02}-001": clips[n - 1][2].lower() for n in chapters}
        assert read_table(directory / "data" / name / "text") == expected
    assert len(read_table(directory / "data/unlabeled_10min/wav.scp")) == 16
    assert not (directory / "data/unlabeled_10min/text").exists()
