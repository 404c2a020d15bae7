"""Stage 12: a small streaming model, which learns all the speech from the recipe's best one.

It is trained by a recipe of its own, in which it can then be tuned or studied like any other.
"""

import shutil
from pathlib import Path

from asrkit.recipes.study import Study
from asrkit.recipes.study_steps import best_model, label

_CLUSTER_FILES = ("cmd.sh", "conf/slurm.conf", "conf/queue.conf")
_SHARE = "0.95"  # of the labels. From scratch, more speech is worth more than its worst labels cost


def distil(study: Study) -> None:
    seed = study.seed
    folder = Path("distilled", Path(seed["expdir"]).name).absolute()
    if not (folder / "run.sh").exists():
        seed.run("asrkit", "new", folder)
        for file in filter(Path.exists, map(Path, _CLUSTER_FILES)):
            shutil.copy(file, folder / file)
    teacher = best_model(study) or seed
    labels = label(study, teacher.changed(label_share=_SHARE), "distilled")
    print(f"The labels are those of {teacher['expdir']}.")
    speech = Path("data", f"{labels}_and_transcripts")
    transcribed = f"data/{seed['original_set']}"
    seed.run("add_to_transcripts", f"data/{labels}", "labelled-", transcribed, speech)
    dev, test = seed["train_dev"], seed["recog_set"].split()[-1]
    flags = ["--data", speech.absolute(), "--dev-data", Path("data", dev).absolute()]
    flags += ["--test-data", Path("data", test).absolute()] if test != dev else []
    for name in ("nj", "ngpu", "seed", "epochs", "overwrite", "allow_commands"):
        flags += [f"--{name.replace('_', '-')}", seed.get(name)] if seed.get(name) else []
    flags += ["--resume", "auto"] if seed["resume"] == "auto" else []
    as_its_own = "env", "-u", "ASRKIT_STAGE", "-u", "ASRKIT_STAGE_FILE"
    seed.run(*as_its_own, folder / "run.sh", "--streaming", "true", *flags)
