"""asrkit adopt, on small recipes in ESPnet1's style."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from asrkit.bin.main import main

PATH_SH = """
MAIN_ROOT=$PWD/../../..
KALDI_ROOT=$MAIN_ROOT/tools/kaldi
test -d $KALDI_ROOT || exit 1
export OMP_NUM_THREADS=1
export CORPUS=/my/corpus  # ours
which segmenter.sh
"""
CMD_SH = """
cmd_backend=local
if [ "$cmd_backend" = local ]; then
    export train_cmd=run.pl
elif [ "$cmd_backend" = ssh ]; then
    export train_cmd="ssh.pl --mem 1G"
fi
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def recipe(tmp_path):
    recipe = tmp_path / "it's a $recipe"
    for name, text in {"path.sh": PATH_SH, "cmd.sh": CMD_SH, "run.sh": ". ./path.sh\n"}.items():
        write(recipe / name, text)
    for name in ("utils", "steps"):
        (recipe / name).symlink_to(f"../../../tools/kaldi/egs/wsj/s5/{name}")
    return recipe


def in_recipe(recipe, commands):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    environment.pop("OMP_NUM_THREADS", None)
    command = ["bash", "-euc", f". ./path.sh; {commands}"]
    return subprocess.check_output(command, cwd=recipe, env=environment, text=True)


def state_of(directory):
    """Each file's content and each link's target. No link is followed."""
    paths = (Path(top, name) for top, *names in os.walk(directory) for name in names[0] + names[1])
    return {
        path.relative_to(directory): path.readlink() if path.is_symlink() else path.read_text()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def listed(recipe, capsys):
    """The exit status of a dry run, and the lines under each heading."""
    before = state_of(recipe)
    status = main(["adopt", "--dry-run", str(recipe)])
    assert state_of(recipe) == before
    sections = (part.strip().split("\n  ") for part in capsys.readouterr().out.split("\n\n"))
    return status, {heading: lines for heading, *lines in sections}


@pytest.mark.slow
def test_an_adopted_recipe_finds_everything_by_its_old_names(recipe):
    assert main(["adopt", str(recipe)]) == 0
    moved = recipe.rename(recipe.with_name("moved"))
    printed = in_recipe(
        moved,
        """echo "$CORPUS ${OMP_NUM_THREADS:-unset}"
        "$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe" --help | head -n 1
        python3 -m espnet.bin.asr_recog --help | sed -n 1p
        utils/data/modify_speaker_info.sh --help 2>&1
        steps/make_fbank_pitch.sh --help 2>&1""",
    ).splitlines()
    assert printed[0] == "/my/corpus unset"
    names = ("sph2pipe", "asr-recog", "modify_speaker_info.sh", "make_fbank.sh")
    assert all(name in line for name, line in zip(names, printed[1:], strict=False))


@pytest.mark.parametrize("is_link", [False, True])
def test_no_file_is_lost_and_a_second_run_changes_nothing(recipe, tmp_path, is_link):
    (recipe / "utils").unlink()
    utils = tmp_path / "shared" if is_link else recipe / "utils"
    for name in ("mine.sh", "data/deep.sh", "filter_scp.pl", "data/get_utt2dur.sh"):
        write(utils / name, f"#!/bin/sh\necho my {name}\n")
    if is_link:
        (recipe / "utils").symlink_to("../shared")
    before, shared = state_of(recipe), state_of(utils)

    main(["adopt", str(recipe)])
    after = state_of(recipe)
    for name, content in before.items():
        assert content in (after.get(name), after.get("before_asrkit" / name))
    assert not is_link or state_of(utils) == shared
    printed = in_recipe(
        recipe, "mine.sh; utils/data/deep.sh; echo a | utils/filter_scp.pl <(echo a)"
    )
    assert printed == "my mine.sh\nmy data/deep.sh\na\n"
    main(["adopt", str(recipe)])
    assert state_of(recipe) == after


def test_later_edits_of_path_sh_survive_another_run(recipe):
    main(["adopt", str(recipe)])
    edited = f"above=1\n{(recipe / 'path.sh').read_text()}below=2\n"
    (recipe / "path.sh").write_text(edited)
    main(["adopt", str(recipe)])
    assert in_recipe(recipe, "echo $below") == "2\n"
    assert (recipe / "before_asrkit" / "path.sh").read_text() == PATH_SH
    assert (recipe / "before_asrkit" / "2" / "path.sh").read_text() == edited


def test_what_is_provided_or_never_run_is_not_listed(recipe, capsys):
    run_sh = """
        n=0; helper() { echo "see steps/train_mono.sh"; }  # or utils/prepare_lang.sh
        helper; archive=$dir/$part.tgz
        if [[ $(hostname -f) == *.clsp.jhu.edu ]]; then utils/create_split_dir.pl a b; fi
        $train_cmd JOB=1:2 log python3 -m espnet.bin.asr_recog --model $dir/m --ngpu 4
        x=$(get_yaml.py conf/train.yaml etype) y=$KALDI_ROOT/tools/sph2pipe_v2.5/sph2pipe
        steps/compute_cmvn_stats.sh a; data2json.sh --lang en --filetype "$unknown" a b
    """
    write(recipe / "run.sh", run_sh)
    status, sections = listed(recipe, capsys)
    assert status == 0 and not any(sections.values())


def test_every_gap_is_listed_with_its_place(recipe, capsys):
    run_sh = """backend=chainer
        config=conf/train.yaml
        cat a | sort | uniq >b
        local/prepare_$corpus.sh >c
        $cuda_cmd --gpu 1 log asr_train.py --config $config --backend $backend --no-such 1
        local/gone.sh; segmenter.sh; data2json.sh --filetype hdf5 --no-such 1 a b
    """
    prepare = """utils=`pwd`/utils
        $utils/prepare_lang.sh "ark:apply-cmvn a b ark:- |"
        run.pl log cat a \\| json2sctm.py
        scorer=$KALDI_ROOT/tools/sctk/bin/hubscr.pl; python3 local/filter.py
    """
    write(recipe / "run.sh", run_sh)
    write(recipe / "local" / "prepare_ours.sh", prepare)
    write(recipe / "local" / "unused.sh", "steps/train_mono.sh")
    write(recipe / "local" / "filter.py", "from espnet.utils import io_utils")
    write(recipe / "cmd.sh", CMD_SH.replace("backend=local", "backend=ssh"))
    write(recipe / "conf" / "train.yaml", "num-encs: 2")
    write(recipe / "conf" / "tuning" / "decode_maskctc.yaml", "maskctc-n-iterations: 10")

    status, sections = listed(recipe, capsys)
    lacking, refused, absent, tools, others = sections.values()
    assert status == 1
    assert sorted(line.partition(" is unknown")[0] for line in lacking) == [
        "cmd.sh: ssh.pl",
        "local/filter.py: the module espnet.utils",
        "local/prepare_ours.sh:2: apply-cmvn",
        "local/prepare_ours.sh:2: utils/prepare_lang.sh",
        "local/prepare_ours.sh:3: json2sctm.py",
        "local/prepare_ours.sh:4: $KALDI_ROOT/tools/sctk/bin/hubscr.pl",
        "run.sh:5: asr-train: 'no-such'",
        "run.sh:6: data2json.sh --filetype hdf5",
        "run.sh:6: data2json.sh --no-such",
    ]
    assert "'chainer' is not supported" in refused[0]
    assert refused[1:] == ["conf/train.yaml: 'num-encs: 2' is not supported"]
    assert (absent, tools) == (["run.sh:6: local/gone.sh"], ["run.sh:6: segmenter.sh"])
    assert len(others) == 1 and "Mask-CTC" in others[0]


def test_a_directory_without_run_sh_is_left_alone(tmp_path, capsys):
    assert main(["adopt", str(tmp_path)]) == 1
    assert "has no run.sh" in capsys.readouterr().err and not state_of(tmp_path)


def test_a_line_after_a_long_pipeline_is_a_command_of_its_own(recipe, capsys):
    write(recipe / "run.sh", "cat a | sort | uniq -c\ntrn2ctm.py a b\ncat b >c\n")
    assert [*listed(recipe, capsys)[1].values()] == [["run.sh:2: trn2ctm.py"]]
