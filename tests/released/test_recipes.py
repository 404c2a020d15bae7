"""A recipe that a release wrote, or that was copied from its egs/, runs on today's stages."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from asrkit.formats.tables import read_table
from tests.helpers import ROOT, importing_from

pytestmark = pytest.mark.slow
TINY_TRAINING = """
{model-module: transformer, adim: 8, aheads: 2, elayers: 1, eunits: 8, dunits: 8, opt: adam,
 batch-size: 8, epochs: 2, num-save-attention: 0, num-save-ctc: 0, threads: 1}
"""
# What the releases' docs tell a user's own stage to read
READ_THE_NAMES = """
echo "names: $expdir $lmexpdir $dict $train_set $original_set"
echo "names: $(dump_of more) $(json_of more) $(decoded_model_name) $(decoded_lm)"
echo "names: $(as_called mine.yaml) $(as_called conf/lm.yaml) $(as_called absent)"
[ -z "${recorded_set:-}" ] || echo "names: $recorded_set ${decode_dirs[*]}" # from the second
"""
OWN_STAGES = """
if in_stage 20 "copying"; then
    mkdir -p exp && cp "$(as_called "my words.txt")" exp/copy
    made_from exp/copy "$(as_called "my words.txt")"
fi
if in_stage 21 "counting"; then
    made_by 20 exp/copy
    wc exp/copy >exp/count
    made_from exp/count exp/copy
fi
"""


def run_recipe(directory, *words, cwd, package=ROOT, status=0):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ASRKIT")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [directory / "run.sh", *map(str, words)],
        cwd=cwd,
        env=environment | importing_from(package),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status and "Traceback" not in done.stdout, done.stdout
    return done.stdout


def edit(script, old, new):
    text = script.read_text()
    assert old in text
    script.write_text(text.replace(old, new))


def use_the_stages_of(package, egs):
    for name in ("asrkit", "tools", "utils"):
        (egs.parent / name).unlink(missing_ok=True)
        (egs.parent / name).symlink_to(package / name)


@pytest.fixture
def egs(release, tmp_path):
    """The release's recipes in today's checkout, with four voices in the demo."""
    egs = shutil.copytree(release / "egs", tmp_path / "checkout" / "egs", symlinks=True)
    use_the_stages_of(ROOT, egs)
    listing = egs / "demo/asr1/corpus/utterances.tsv"
    header, *rows = listing.read_text().splitlines(keepends=True)
    voices = ("adam", "ed", "zac", "f4")
    listing.write_text(header + "".join(row for row in rows if row.split("\t")[1] in voices))
    return egs


@pytest.mark.parametrize(
    ("recipe", "own_defaults", "flags"),
    [
        ("demo/asr1", "", "--train-config mine.yaml --resume auto --pick failed"),
        ("demo/asr1", "bpemode=bpe nbpe=30 speed_perturb='0.9 1' do_delta=true", "--lmtag x"),
        ("demo/tts1", "dumpdir=elsewhere", "--tag t"),
        ("an4/asr1", "units=char use_wordlm=true", "--on-the-fly true --lm-n-average 2"),
        ("an4/asr1", "", "--config conf/short.conf --recog-model snapshot.ep.3"),
        ("an4/asr1", "", "--config conf/wav2vec2.conf"),
        ("an4/semi1", "", "--tag again"),
        ("an4/asrtts1", "preprocess_config=", ""),
        ("librispeech/asr1", "", "--size 100"),
    ],
)
def test_the_names_are_the_releases(release, egs, tmp_path, recipe, own_defaults, flags):
    edit(egs / recipe / "run.sh", "help_message=", f"{own_defaults}\nhelp_message=")
    with (egs / recipe / "run.sh").open("a") as script:
        script.write(READ_THE_NAMES)
    (tmp_path / "conf").mkdir()
    for name in ("mine.yaml", "conf/lm.yaml"):  # the second is not the recipe's, and must not win
        (tmp_path / name).write_text("epochs: 1")

    def names_with(package):
        use_the_stages_of(package, egs)
        said = run_recipe(
            egs / recipe, "--stage", 99, *flags.split(), cwd=tmp_path, package=package
        )
        return [line for line in said.splitlines() if line.startswith("names:")]

    released = names_with(release.directory)
    assert len(released) >= 3 and names_with(ROOT)[: len(released)] == released


def test_a_stage_of_ones_own_has_the_documented_functions(egs, tmp_path):
    with (egs / "demo/asr1/run.sh").open("a") as script:
        script.write(OWN_STAGES)
    (typed := tmp_path / "my words.txt").write_text("one")

    def said_at(stage, status):
        stages = "--stage", stage, "--stop-stage", stage
        return run_recipe(egs / "demo/asr1", *stages, cwd=tmp_path, status=status)

    assert "exp/copy is missing. Stage 20 makes it" in said_at(21, status=1)
    assert "== stage 20: copying" in said_at(20, status=0)
    said_at(21, status=0)
    typed.write_text("two")
    assert "has changed since exp/copy was made. Start from stage 20" in said_at(21, status=1)


def test_the_recipes_scripts_find_what_they_import(release):
    sources = [script.read_text() for script in (release / "egs").rglob("*.py")]
    imports = {line for text in sources for line in re.findall(r"^from asrkit.*", text, re.M)}
    assert len(imports) >= 5
    exec("\n".join(imports), {})


def test_every_variable_is_still_a_flag(release, egs, tmp_path):
    def flags_with(package):
        use_the_stages_of(package, egs)
        said = run_recipe(egs / "an4/tts1", "--help", cwd=tmp_path, package=package)
        return {line.split()[0] for line in said.splitlines() if line.startswith("  --")}

    released = flags_with(release.directory)
    assert len(released) > 50 and flags_with(ROOT) >= released


@pytest.mark.parametrize(
    ("recipe", "corpus", "flags", "made"),
    [
        ("an4/tts1", "", "--stop-stage 0", "data/test/text"),
        ("an4/semi1", "", "--stop-stage 0", "data/unlabeled/wav.scp"),
        ("librispeech/asr1", "", "--stop-stage 0", "data/dev_mini/text"),
        ("commonvoice/asr1", "commonvoice", "--stop-stage 0 --lang de", "data/test_de/text"),
    ],
)
def test_the_corpora_are_prepared(egs, shared, recipe, corpus, flags, made):
    datadir = Path("corpora", corpus)  # from where run.sh is called
    run_recipe(egs / recipe, "--datadir", datadir, *flags.split(), cwd=shared)
    assert read_table(egs / recipe / made)


@pytest.mark.parametrize(
    ("recipe", "stage", "missing", "maker"),
    [
        ("an4/semi1", 6, "data/unlabeled/wav.scp", 0),
        ("an4/semi1", 7, "exp/seed/results/teacher.val3.avg.best", 5),
        ("an4/semi1", 8, "dump/unlabeled/deltafalse/data_word.json", 6),
        ("an4/semi1", 9, "exp/control/results/log", 7),
        ("an4/asrtts1", 6, "data/speech_only/wav.scp", 0),
        ("an4/asrtts1", 9, "exp/tts/results/model.loss.best", 8),
        ("an4/asrtts1", 11, "exp/seed/results/teacher.val3.avg.best", 5),
        ("an4/tts1", 4, "exp/train_pytorch_tts/results/model.loss.best", 3),
    ],
)
def test_the_stages_keep_their_numbers(egs, tmp_path, recipe, stage, missing, maker):
    said = run_recipe(egs / recipe, "--stage", stage, cwd=tmp_path, status=1)
    assert f"{missing} is missing. Stage {maker} makes it" in said


def test_a_recipe_that_the_release_wrote(release, tones, tmp_path):
    recipe = tmp_path / "recipe"
    release.python("from asrkit.bin.main import main; main()", "new", recipe)
    edit(recipe / "run.sh", "normalize= ", "units=char normalize=lower ")
    edit(recipe / "run.sh", "\nrun_asr_stages", '\nrun_asr_stages\necho "$expdir $dict $lm_config"')
    shutil.copytree(tones.directory, tmp_path / "data")  # the recipe comes to have a data/ too
    (recipe / "conf" / "lm.yaml").write_text("unit: 7")
    flags = ["--data", "data", "--unlabeled", "data", "--on-the-fly", "true", "--nj", 1]
    said = run_recipe(recipe, *flags, "--stop-stage", 2, cwd=tmp_path)
    assert (recipe / "utils").resolve() == ROOT / "utils"
    assert said.endswith("exp/asr data/lang_1char/train_units.txt conf/lm.yaml\n")
    assert "a" in read_table(recipe / "data/lang_1char/train_units.txt")
    assert (recipe / "dump/test/sound/data.json").exists()
    unlabeled, train = (read_table(recipe / f"data/{n}/wav.scp") for n in ("unlabeled", "train"))
    assert unlabeled == train  # the rest is dev and test


def test_the_demo_runs_to_its_end(egs, tmp_path):
    recipe = egs / "demo/asr1"
    (recipe / "conf/train.yaml").write_text(TINY_TRAINING)
    (recipe / "conf/lm.yaml").write_text("{layer: 1, unit: 8, epoch: 1, threads: 1}")
    edit(recipe / "run.sh", "n_average=3", "n_average=2 nj=1")
    edit(recipe / "run.sh", 'recog_set="dev test"', "recog_set=test")
    own_stage = 'if in_stage 7 "mine"; then cat "${decode_dirs[@]/%//hyp.txt}" >"$expdir/mine"; fi'
    edit(recipe / "run.sh", "\nrun_asr_stages", f"\nrun_asr_stages\n{own_stage}")
    said = run_recipe(recipe, cwd=tmp_path)
    experiment = recipe / "exp/train_pytorch_train_specaug"
    assert "== stage 6: packing" in said and (experiment / "model/pack.json").exists()
    assert read_table(experiment / "mine").keys() == read_table(recipe / "data/test/text").keys()
