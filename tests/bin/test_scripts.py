"""The scripts with Kaldi's and ESPnet1's names, called as their recipes call them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asrkit.features.audio import measure, read_wav_scp_entry
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import write_entries
from asrkit.formats.speed import entry_at_speed, without_speed
from asrkit.formats.tables import read_table, write_table
from tests.helpers import ROOT

TEXT = {"a-1": "GO <noise> ON", "a-2": "NO", "b-1": "ON É", "b-2": ""}


@pytest.fixture
def sh(tmp_path, monkeypatch):
    """Runs bash in a recipe that has a copy of utils/ alone, and the directory data/all."""
    recipe = tmp_path / "it's a $recipe"
    shutil.copytree(ROOT / "utils", recipe / "utils")
    (recipe / "steps").symlink_to("utils/steps")
    monkeypatch.chdir(recipe)
    for number, name in enumerate(TEXT, 1):
        noise = np.random.default_rng(number).normal(scale=0.1, size=240 + 1600 * number)
        soundfile.write(f"{name}.flac", noise, 16000)
    write_table(Path("data/all/wav.scp"), {name: recipe / f"{name}.flac" for name in TEXT})
    write_table(Path("data/all/utt2spk"), {name: name[0] for name in TEXT})
    write_table(Path("data/all/text"), TEXT)
    Path("nlsyms").write_text("<noise>\n")
    path = f"{Path(sys.executable).parent}:{recipe}/utils:/usr/bin:/bin"

    def call(commands, status=0):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", commands],
            env=os.environ | {"PATH": path, "LC_ALL": "C"},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stderr if status else done.stdout

    return call


def table(path):
    return read_table(Path(path))


def test_from_audio_to_data_json(sh):
    sh("""
        mkdir conf; echo --sample-frequency=16000 | tee conf/pitch.conf >conf/fbank.conf
        steps/make_fbank_pitch.sh --cmd run.pl --nj 1 --write_utt2num_frames true \
            data/all exp/make_fbank/all fbank
        remove_longshortdata.sh --maxframes 40 --maxchars 5 data/all data/train
        compute-cmvn-stats scp:data/train/feats.scp cmvn.ark
        dump.sh --cmd run.pl --nj 1 --do_delta true data/train/feats.scp cmvn.ark exp/dump dump
        printf '<unk> 1\nN 2\nO 3\n' >dict
        data2json.sh --feat dump/feats.scp --nlsyms nlsyms data/train dict >dump/data.json
        splitjson.py --parts 2 dump/data.json
    """)
    assert table("data/all/utt2num_frames") == {"a-1": "10", "a-2": "20", "b-1": "30", "b-2": "40"}
    assert read_matrix("cmvn.ark")[0, -1] == 50
    first, second = (json.loads(Path(f"dump/split2utt/data.{n}.json").read_text()) for n in (1, 2))
    assert ([*first["utts"]], [*second["utts"]]) == (["a-2"], ["b-1"])
    assert second["utts"]["b-1"]["input"][0]["shape"] == [30, 3 * (23 + 3)]
    assert second["utts"]["b-1"]["output"][0]["tokenid"] == "3 2 1 1"


def test_directories_are_copied_perturbed_and_combined(sh):
    sh("""
        utils/subset_data_dir.sh --last data/all 3 data/last
        utils/copy_data_dir.sh --utt-prefix x- --spk-suffix -y data/last data/copy
        utils/perturb_data_dir_speed.sh 0.5 data/copy data/slow
        utils/combine_data.sh --extra-files utt2uniq data/both data/slow data/copy
        sed -i /b-/d data/both/text
    """)
    said = sh("utils/validate_data_dir.sh --no-wav data/both", status=1)
    assert "4 of the ids" in said and "feats.scp: there is no such file" in said
    sh("utils/fix_data_dir.sh data/both")
    assert table("data/both/spk2utt") == {"a-y": "x-a-2", "sp0.5-a-y": "sp0.5-x-a-2"}
    slow, plain = (read_wav_scp_entry(entry)[0] for entry in table("data/both/wav.scp").values())
    assert len(slow) == 2 * len(plain) == 6880


@pytest.mark.parametrize("entry", ["a.wav", "/it's a $b.flac", "cat 'a b' |", "sox a -t wav - |"])
def test_a_change_of_speed_is_read_back_from_its_sox_command(entry):
    assert without_speed(entry_at_speed(entry_at_speed(entry, 0.5), 1.5)) == (entry, 0.75)


def test_kaldis_own_change_of_speed_needs_no_sox(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(8800), 8000)
    assert measure(f"sox -t wav {tmp_path}/a.wav -t wav - speed 1.1 |").seconds == pytest.approx(1)
    assert without_speed("sox '; ls |' -t wav - speed 1.1 |")[1] == 1


def test_tables_are_filtered_and_turned(sh):
    assert (
        sh("utils/utt2spk_to_spk2utt.pl <data/all/utt2spk | tee spk2utt")
        == "a a-1 a-2\nb b-1 b-2\n"
    )
    assert sh("utils/spk2utt_to_utt2spk.pl spk2utt") == Path("data/all/utt2spk").read_text()
    assert sh("utils/filter_scp.pl <(echo b-1 x) data/all/text") == "b-1 ON É\n"
    assert sh("echo a | utils/filter_scp.pl --exclude -f 2 - data/all/utt2spk") == "b-1 b\nb-2 b\n"


def test_text_becomes_tokens_as_in_espnet(sh):
    assert sh("text2token.py -s 1 -n 1 -l nlsyms data/all/text").split("\n")[:-1] == [
        "a-1 G O <space> <noise> <space> O N",
        "a-2 N O",
        "b-1 O N <space> É",
        "b-2 ",
    ]
    assert sh(r"printf '\xef\xbb\xbfAB C\r\n' | text2token.py -n 2 --space _") == " AB _C\n"
    assert sh("echo c b b '<unk>' a a c c d | text2vocabulary.py -s 2") == "<unk> 1\nb 2\nc 3\n"
    assert "input:2: this is not UTF-8" in sh(r"printf 'a\n\xe9' | text2token.py", status=1)


def test_pieces_spell_the_text_again(sh):
    train = "spm_train --input=input --model_type=bpe --model_prefix='a b' --vocab_size"
    Path("input").write_text("GO ON\n\nNO É\n", encoding="utf-8")
    sh(f"{train}=10 --input_sentence_size=100000000")
    for form, start in (("piece", "▁"), ("id", "123456789")):
        assert (
            sh(f"spm_encode --model='a b.model' --output_format={form} <input | tee out")[0]
            in start
        )
        assert sh(f"spm_decode --model='a b.model' --input_format={form} <out") == "GO ON\n\nNO É\n"
    assert "Please set it to a value <=" in sh(f"{train}=999", status=1)


def test_the_jobs_results_are_scored_only_when_they_are_all_there(sh):
    def job(number, name, said, heard):
        output = {"text": said, "token": "▁" + said.replace(" ", " ▁"), "rec_token": heard}
        write_entries(Path(f"out/data.{number}.json"), {name: {"output": [output], "utt2spk": "s"}})

    score = "score_sclite.sh --wer true --bpe 9 --bpemodel m --nlsyms nlsyms out dict"
    job(2, "v", "NO <noise> GO", "▁NO ▁GO ▁ <noise> <eos>")
    assert "has no data.1.json" in sh(score, status=1)
    job(1, "u", "GO ON", "▁GO <blank> ▁IN <eos>")
    sh(score)
    assert Path("out/result.wrd.txt").read_text().startswith("WER 25.00 %")
    job(3, "u", "GO ON", "<eos>")
    assert "an earlier job also has u" in sh(score, status=1)
    assert not Path("out/score.json").exists()


@pytest.mark.parametrize(
    "command",
    [
        "dump.sh --filetype hdf5 a b c d",
        "data2json.sh --preprocess-conf x a b",
        "score_sclite.sh --num_spkrs 2 a b",
        "compute-cmvn-stats --spk2utt=ark:x scp:a b",
        "combine_data.sh --extra-files text.lc a b",
    ],
)
def test_what_would_change_the_result_is_refused_by_name(sh, command):
    assert "is not supported" in sh(command, status=1)


def test_a_real_kaldi_is_not_shadowed(sh, peer):
    kaldi = peer("compute-cmvn-stats")
    behind = f"export PATH=$PATH:'{kaldi.parent}'"
    statistics = sh(f"{behind}; echo 'u [ 1 2 ]' | compute-cmvn-stats --binary=false ark:- -")
    assert statistics.split() == ["[", "1", "2", "1", "1", "4", "0", "]"]
    Path("kaldi").mkdir()
    Path("kaldi/fix_data_dir.sh").touch(mode=0o755)
    activated = f"PATH=${{PATH%%:*}}:/usr/bin:/bin:kaldi; {behind}; . '{ROOT}/tools/activate.sh'"
    found = sh(f"{activated}; type -P compute-cmvn-stats fix_data_dir.sh dump.sh").splitlines()
    assert found == [str(kaldi), "kaldi/fix_data_dir.sh", f"{ROOT}/utils/dump.sh"]
