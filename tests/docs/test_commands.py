"""The commands in the docs: all are parsed, and those without a mark are run as they stand."""

import ast
import re
import shlex
import shutil
import subprocess

import pytest

from asrkit import UserError
from tests.docs.command_lines import ENVIRONMENT, check, commands_in, is_ours
from tests.docs.pages import CODE, DATA, NEEDS, PAGES, blocks_of, name_of, prose_of, spans_of
from tests.docs.reader import write_own_files, write_short_clone
from tests.helpers import ROOT

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
WRITTEN_BY_HAND = [page for page in PAGES if page.name != "options.md"]

# A page is followed from the top of a clone of its own, but for these.
# Stand-ins for other pages, which these pages' own commands would refuse to replace
MADE_BY_THE_PAGE = {"docs/data.md": "data/*/*", "docs/cluster.md": "dict.txt"}
STARTS_IN = {"docs/cluster.md": "egs/demo/asr1"}
NEED_THE_DEMO = ["docs/recipes.md", "docs/cluster.md", "egs/demo/tts1/RESULTS.md"]
ALONE = {name_of(block.page) for block in BLOCKS if block.is_run} - {*NEED_THE_DEMO}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_a_block_is_well_formed(block, tmp_path):
    assert block.language in (*CODE, *DATA)
    if block.language == "python":
        ast.parse(block.text)
    if block.language == "sh":
        subprocess.run(["bash", "-n", "-c", block.text], check=True)
        for words in commands_in(block.text):
            check(words, block.page, tmp_path)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.mark], ids=str)
def test_a_block_that_is_not_run_has_a_true_reason(block):
    kind, _, value = block.mark.partition(": ")
    assert kind == "run by" or (kind == "needs" and value in NEEDS)
    if kind == "run by" and block.language == "sh":  # which may add flags that shorten it
        theirs = [*commands_in((ROOT / value).read_text())]
        for words in commands_in(block.text):
            assert words in [command[: len(words)] for command in theirs]
    elif kind == "run by":
        assert " ".join(block.text.split()) in " ".join((ROOT / value).read_text().split())


@pytest.mark.parametrize("page", WRITTEN_BY_HAND, ids=name_of)
def test_commands_in_the_prose_exist(page, tmp_path):
    prose = prose_of(page)
    assert not re.search(r"\n\n {4}", prose), "fence this block, so that it is not overlooked"
    for span in {span for span in spans_of(prose) if is_ours(span.split())}:
        for words in commands_in(span.replace("\n", " ")):
            check(words, page, tmp_path)


@pytest.mark.parametrize(
    "command",
    [
        "asrkit data splits a b",
        "for n in 1 2; do asr_train.py --seed $n --epocs 1; done",
        "asrkit launch --ngpu 8 log -- \\\n asr_train.py --gpus 8",
        "torchrun --nnodes 2 -m asrkit asr-train --gpus 8",
        "sbatch --nodes 2 utils/cluster/recipe.sbatch --jobs 8",
        "echo # a comment\negs/an4/asr1/run.sh --config conf/none.conf",
        "cat a | python benchmarks/none.py",
        "no_such_program",
    ],
)
def test_a_wrong_command_would_be_noticed(command, tmp_path):
    with pytest.raises((AssertionError, UserError)):
        for words in commands_in(command):
            check(words, ROOT / "README.md", tmp_path)


@pytest.fixture(scope="session")
def clone(tones, shipped, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clone")
    write_short_clone(directory)
    write_own_files(directory, tones, shipped)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("names", [NEED_THE_DEMO, *([name] for name in sorted(ALONE))], ids=min)
def test_a_reader_can_follow_the_page(names, clone, tmp_path):
    top = shutil.copytree(clone, tmp_path / "a clone", symlinks=True)
    environment = ENVIRONMENT | {"ASRKIT": str(top), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    for name in names:
        for path in top.glob(MADE_BY_THE_PAGE[name]) if name in MADE_BY_THE_PAGE else ():
            path.unlink()
        typed = (
            block.text if block.language == "sh" else f"python -c {shlex.quote(block.text)}"
            for block in blocks_of(ROOT / name)
            if block.is_run
        )
        done = subprocess.run(
            ["bash", "-e", "-x", "-o", "pipefail", "-c", "\n".join(typed)],
            cwd=top / STARTS_IN.get(name, ""),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0 and "Traceback" not in done.stdout, f"{name}\n{done.stdout}"
