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

from asrkit.audio.reading import measure
from asrkit.formats.ark import read_matrix
from asrkit.formats.data_json import write_entries
from asrkit.formats.decoding_time import DecodingTime
from asrkit.formats.tables import read_table, write_table
from asrkit.formats.wav_entries import entry_at_speed, without_speed
from tests.helpers import ROOT
from tests.media import read_entry

pytestmark = pytest.mark.slow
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
    slow, plain = (read_entry(entry)[0] for entry in table("data/both/wav.scp").values())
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
        "data2json.sh --multilingual true a b",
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


def test_result_files_have_sclites_sums(sh, peer):
    rng, words = np.random.default_rng(0), ["GO", "ON", "no", "NO"]
    for side in ("ref", "hyp"):
        lines = (
            f"{' '.join(rng.choice(words, 1 + n % 5 + len(side)))} (s{n % 3}-{n})\n"
            for n in range(16)
        )
        Path(f"{side}.trn").write_text("".join(lines))
    for case in ("", "-s"):
        score = (
            f"{case} -r ref.trn trn -h hyp.trn trn -i rm -o all stdout | grep -e Avg -e SPKR -m 2"
        )
        ours, theirs = sh(f"(sclite {score}) || true"), sh(f"({peer('sclite')} {score}) || true")
        assert (
            "Sum/Avg" in ours and ours.replace("|", " ").split() == theirs.replace("|", " ").split()
        )


def test_results_are_scored_without_case_and_punctuation(sh):
    output = {
        "text": "Go, it's on.",
        "token": "▁Go , ▁it's ▁on .",
        "rec_token": "▁go ▁its ▁on ! <eos>",
    }
    write_entries(Path("out/data.1.json"), {"u": {"output": [output], "utt2spk": "s-1"}})
    sums = sh("score_sclite_case.sh --case lc.rm --wer true out dict").splitlines()[-1]
    assert " ".join(sums.split()) == "| Sum/Avg | 1 3 | 66.7 33.3 0.0 0.0 33.3 100.0 |"
    assert json.loads(Path("out/score.json").read_text())["word"]["errors"] == 1
    sh("""
        concatjson.py out/data.*.json >all.json
        json2trn.py all.json dict --refs ref.trn --hyps hyp.trn
    """)
    assert sh("echo '!' >list; filt.py -v list hyp.trn") == "▁go ▁its ▁on (s_1-u)\n"
    assert sh("""echo "«A» <space> b's $1," | remove_punctuation.pl""") == "A <space> b's\n"


def test_a_value_is_read_from_yaml(sh):
    Path("a.yaml").write_text(
        "model_module: x.transformer:E2E  # c\nprocess:\n- {F: 30, a: true}\n"
    )
    keys = "model-module etype process.0.F process.0.a process.1.F"
    printed = sh(f'for key in {keys}; do echo "$(get_yaml.py a.yaml $key)"; done')
    assert printed.splitlines() == ["x.transformer:E2E", "", "30", "True", ""]


@pytest.mark.parametrize("subtype", ["PCM_16", "ULAW"])
def test_sph2pipe_gives_the_same_samples_whether_it_is_run_or_understood(sh, subtype):
    stereo = np.random.default_rng(0).uniform(-1, 1, (8000, 2))
    soundfile.write("call.sph", stereo, 8000, subtype, format="NIST")
    second = soundfile.read("call.sph", dtype="float32")[0][:, 1]
    sh("sph2pipe -f wav -p -c 2 -t 0.25:0.5 call.sph >part.wav")
    assert np.array_equal(soundfile.read("part.wav")[0], second[2000:4000])
    samples, rate = read_entry("/no/such/kaldi/sph2pipe -f wav -p -c 2 call.sph |")
    assert rate == 8000 and np.array_equal(samples, second)


def test_a_real_sph2pipe_reads_what_asrkit_cannot(sh):
    Path("real").mkdir()
    Path("real/sph2pipe").write_text("#!/bin/sh\ncat a-1.flac\n")
    Path("real/sph2pipe").chmod(0o755)
    Path("odd.sph").write_text("NIST_1A in a coding of its own")
    sh("PATH=$PATH:real sph2pipe -f wav odd.sph | cmp - a-1.flac")
    assert len(read_entry("real/sph2pipe -f wav odd.sph |")[0]) == 1840


def test_lines_are_split_shuffled_and_mapped(sh):
    sh("seq 5 >five; split_scp.pl five one two; printf 'A 7\\n<unk> 1\\n' >map")
    assert sh("cat one; echo; split_scp.pl -j 2 1 five") == "1\n2\n3\n\n4\n5\n"
    once, again = sh("seq 20 | shuffle_list.pl").split(), sh("shuffle_list.pl <(seq 20)").split()
    assert once == again != sorted(once, key=int) == [str(n) for n in range(1, 21)]
    assert sh("echo A A B | apply_map.pl -f 2 map") == "A 7 B\n"
    assert "does not map 'B'" in sh("echo A A B | apply_map.pl map", status=1)
    assert sh("echo A A B | sym2int.pl --map-oov '<unk>' -f 2- map") == "A 7 1\n"
    assert sh("make_absolute.sh data/all/text") == f"{Path.cwd()}/data/all/text\n"


def test_segments_are_padded_until_they_meet(sh):
    Path("segments").write_text("b r 1.1 2\na r 0.1 1\nc other 1 2\n")
    padded = sh(
        "utils/data/extend_segment_times.py --start-padding=0.2 --end-padding=0.3 <segments"
    )
    assert padded == "b r 1.1 2.1\na r 0 1.1\nc other 0.8 2.1\n"


def test_speakers_are_divided_and_repeats_removed(sh):
    write_table(Path("data/all/text"), {"a-1": "YES", "a-2": "YES", "b-1": "YES", "b-2": "NO"})
    write_table(Path("data/all/spk2gender"), {"a": "f", "b": "m"})
    sh("""
        utils/data/modify_speaker_info.sh --seconds-per-spk-max 0.4 data/all data/divided
        utils/data/remove_dup_utts.sh 2 data/all data/fewer
        wav-to-duration --read-entire-file=true scp:data/all/wav.scp ark,t:durations
    """)
    assert table("durations") == {"a-1": "0.115", "a-2": "0.215", "b-1": "0.315", "b-2": "0.415"}
    assert table("data/divided/spk2utt") == {"a-1": "a-1 a-2", "b-1": "b-1", "b-2": "b-2"}
    assert table("data/divided/spk2gender") == {"a-1": "f", "b-1": "m", "b-2": "m"}
    assert sorted(table("data/fewer/text").values()) == ["NO", "YES", "YES"]


def test_the_real_time_factor_is_summed_over_the_jobs(sh):
    Path("log").mkdir()
    Path("log/decode.1.log").write_text(f"# a header\n{DecodingTime(3, 600, 1.0)}\n")
    Path("log/decode.2.log").write_text("# a header\n")
    assert "decode.2.log: this job did not finish" in sh("calculate_rtf.py --log-dir log", status=1)
    Path("log/decode.2.log").write_text(f"{DecodingTime(1, 400, 1.5)}\n")
    assert "RTF: 0.250\nLatency: 625.000" in sh("calculate_rtf.py --log-dir log")


def test_a_translated_corpus_keeps_its_texts_through_every_step(sh):
    texts = {"en": dict.fromkeys(TEXT, "no"), "de": dict.fromkeys(TEXT, "nein") | {"a-2": "x" * 9}}
    for lang, text in texts.items():
        for case, spell in (("tc", str.title), ("lc", str), ("lc.rm", str)):
            write_table(
                Path(f"data/all/text.{case}.{lang}"), {n: spell(t) for n, t in text.items()}
            )
    sh("""
        rm data/all/text; mkdir conf; touch conf/fbank.conf; printf '<unk> 1\nN 2\no 3\n' >dict
        speed_perturb.sh --cmd run.pl --nj 1 --speeds "0.9 1.0" --cases "lc.rm lc tc" \
            --langs "en de" data/all data/sp fbank
        divide_lang.sh sp "en de"
        clean_corpus.sh --maxframes 40 --maxchars 5 data/sp "en de"
        data2json.sh --feat data/sp.en/feats.scp --text data/sp.en/text.tc --lang en \
            data/sp.en dict >data.json
    """)
    kept = [f"sp{speed}-{name}" for speed in ("0.9", "1.0") for name in ("a-1", "b-1")]
    kept.remove("sp1.0-a-1")  # 10 frames, which is the lower limit
    assert table("data/sp.de/text.tc") == dict.fromkeys(kept, "Nein")
    entries = json.loads(Path("data.json").read_text())["utts"]
    assert [*entries] == kept
    assert {(e["lang"], e["output"][0]["tokenid"]) for e in entries.values()} == {("en", "2 3")}


def test_features_are_measured_and_merged_into_json(sh, peer):
    sh(f"""
        mkdir conf; printf -- '--htk-compat=true\n--allow-downsample=true\n' >conf/fbank.conf
        steps/make_fbank.sh --nj 1 data/all; mv data/all/utt2num_frames frames
        utils/data/get_utt2num_frames.sh data/all; cmp frames data/all/utt2num_frames
        utils/data/get_utt2dur.sh data/all
        steps/compute_cmvn_stats.sh data/all log cmvn
        utt2spk_to_spk2utt.pl data/all/utt2spk >s2u
        {peer("compute-cmvn-stats")} --spk2utt=ark:s2u scp:data/all/feats.scp ark,scp:k.ark,k.scp
        reduce_data_dir.sh data/all <(echo b-1) data/one
        feat_to_shape.sh data/one/feats.scp shapes
        merge_scp2json.py --input-scps shape:shapes:shape --scps utt2spk:data/one/utt2spk >one.json
    """)
    assert table("data/all/utt2dur")["a-1"] == "0.115"
    ours, kaldis = (read_matrix(table(scp)["b"]) for scp in ("data/all/cmvn.scp", "k.scp"))
    np.testing.assert_allclose(ours, kaldis, rtol=1e-4)
    assert json.loads(Path("one.json").read_text())["utts"] == {
        "b-1": {"input": [{"name": "input1", "shape": [30, 23]}], "output": [], "utt2spk": "b"}
    }
