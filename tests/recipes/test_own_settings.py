"""The settings of a user's path.sh have the same values after asrkit adopt."""

import subprocess

import pytest

from tests.helpers import run
from tests.recipes.test_adopt import in_recipe

BEFORE = """MAIN_ROOT=$PWD/../espnet
KALDI_ROOT=$MAIN_ROOT/tools/kaldi
[ -f $KALDI_ROOT/tools/env.sh ] && . $KALDI_ROOT/tools/env.sh
export PATH=$PWD/utils/:$KALDI_ROOT/tools/openfst/bin:$PATH
export LC_ALL=POSIX
"""
AFTER = """
if [ -e $MAIN_ROOT/tools/venv/conda.sh ]; then
    source $MAIN_ROOT/tools/venv/conda.sh && conda activate
fi
export PATH=$MAIN_ROOT/utils:$MAIN_ROOT/espnet/bin:$PATH
export OMP_NUM_THREADS=1
"""


@pytest.mark.parametrize(
    "own",
    [
        "IN_DOMAIN_ROOT=/in\nexport B=$IN_DOMAIN_ROOT/v2",
        "if [ -d /absent ]; then\n  export B=1\nelif true; then B=2; export B\nelse exit 1; fi",
        "if true; then\n  OMP_NUM_THREADS=4\n  export LC_ALL=POSIX B=1\nfi",
        "if true; then export OMP_NUM_THREADS=4; else B=1; fi; export B=${B:-2}",
        'case $(uname) in\n  Plan9) B=1 ;;\n  *) B="é ü"; export B ;;\nesac',
        "for d in a b; do export B=${B:-}:$d; done",
        "export B=1\n[ -d /absent ] && export B=2",
        "export B=$MAIN_ROOT/../corpora/$KALDI_ROOT.v2 # é",
        "A=$(cd $MAIN_ROOT/.. 2>/dev/null || echo $MAIN_ROOT)\nexport B=$A",
        "export B='$MAIN a\nb' \\\n  A=2",
        ': "${B:=default}"\nexport B',
        "A=(x y)\nA+=(z)\nexport B=${A[2]}",
        "choose() {\n  export B=$1\n}\nchoose mine",
        "set -a\n. ./db.sh\nset +a",
        "set -a\n. ./kaldi_corpora.sh\nset +a",
        "export B=1\nunset B\nexport B=${B:-2}",
        "export B=$(LC_ALL=C; echo $LC_ALL)",
        "export B=caf\udce9",
    ],
)
def test_a_setting_keeps_its_value(tmp_path, own):
    (tmp_path / "path.sh").write_text(BEFORE + own + AFTER, errors="surrogateescape")
    (tmp_path / "run.sh").write_text(". ./path.sh\n")
    for name in ("db.sh", "kaldi_corpora.sh"):
        (tmp_path / name).write_text("B=sourced\n")
    show = "printenv B | od -c"
    command = ["bash", "-c", f". ./path.sh; {show}"]
    before = subprocess.check_output(command, cwd=tmp_path, text=True)
    run("adopt", tmp_path)
    ours = "echo $LC_ALL ${OMP_NUM_THREADS:-free} ${MAIN_ROOT##*/}"
    assert in_recipe(tmp_path, f"{ours}; {show}") == f"C free .asrkit\n{before}"
    assert before.count("\n") > 1


def test_the_old_setup_is_left_behind_and_other_commands_are_named(tmp_path, capsys):
    own = """BIN=$MAIN_ROOT/espnet/bin
export PATH="/my tools:$BIN:$KALDI_ROOT/bin:$PATH"
if [ -d $KALDI_ROOT ]; then B=1; else exit 1; fi
source activate espnet
module load cuda"""
    (tmp_path / "path.sh").write_bytes((BEFORE + own + AFTER).replace("\n", "\r\n").encode())
    (tmp_path / "run.sh").write_text(". ./path.sh\n")
    run("adopt", tmp_path)
    path = in_recipe(tmp_path, 'echo "$PATH"')
    assert path.startswith("/my tools:") and "../espnet" not in path
    said = capsys.readouterr().err
    assert "lacks `module load cuda`" in said and "lacks `source activate espnet`" in said
