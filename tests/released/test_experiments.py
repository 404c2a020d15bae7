"""An experiment that a release began is finished today as that release would have finished it."""

import json
import re
import shutil

import pytest

from tests.helpers import TINY, cycle_options, flags, read_log, run
from tests.sound import save_pretrained
from tests.stored.formats import assert_still_holds

RUN_COMMANDS = """
import json, sys
import asrkit.report.plots
asrkit.report.plots.plot_curves = lambda records, directory: None
from asrkit.bin.main import main
for argv in json.loads(sys.argv[1]):
    assert main(argv) == 0
"""
NO_CONFORMER = dict.fromkeys(TINY) | {"adim": 8, "elayers": 1, "eunits": 8, "dunits": 8}


@pytest.fixture
def experiments(toy, tones, trained, synthesisers, tmp_path):
    """One for each family and each objective."""
    tones, trained, synthesisers = (
        # Without today's records, which a release need not read
        shutil.copytree(made / "", tmp_path / f"input{n}", ignore=shutil.ignore_patterns(".*"))
        for n, made in enumerate((tones, trained, synthesisers))
    )
    for path in tmp_path.glob("input*/*/model.json"):  # in the version that every release reads
        path.write_text(re.sub(r'("asrkit_format": )\d+', r"\g<1>1", path.read_text()))
    save_pretrained(tmp_path / "hub")
    untranscribed = {"unlabeled_json": toy / "dev.json", "collapse_ratio": 0}
    seed = {"init": trained / "asr" / "model.loss.best"}
    pretrained = {"model_module": "pretrained", "pretrained_model": tmp_path / "hub", "mtlalpha": 1}
    pretrained |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
    return {
        "rnn": NO_CONFORMER | {"eprojs": 8, "lsm_type": "unigram", "lsm_weight": 0.1},
        "admin": NO_CONFORMER
        | {"model_module": "transformer", "transformer_init": "adaptive-profiling"}
        | {"transformer_normalize_before": False, "lsm_weight": 0.1},
        "conformer": {"macaron_style": True, "cnn_module_norm": "batch", "dropout_rate": 0.1},
        "pretrained": pretrained | {"dict": tones / "dict.txt"},
        "greedy_labels": seed | untranscribed | {"pseudo_label_balance": 0.02},
        "lm_labels": seed | untranscribed | {"pseudo_label_lm": trained / "lm/rnnlm.model.best"},
        "ict": untranscribed | {"objective": "ict"},
        "cycle": cycle_options(toy, trained, synthesisers),
    }


@pytest.mark.slow
def test_snapshots_resume_and_weights_decode(release, experiments, toy, tmp_path, no_plots):
    def decode(name, result):
        files = {"model": tmp_path / name / "model.loss.best", "result_label": result}
        files["recog_json"] = experiments[name].get("valid_json", toy / "dev.json")
        return ["asr-recog", "--beam-size=3", "--ctc-weight=0.5", *flags(files)]

    commands = []
    for name, options in experiments.items():
        commands += [
            toy.asr_train(tmp_path / name, **options),
            decode(name, tmp_path / f"{name}.json"),
        ]
    release.python(RUN_COMMANDS, json.dumps(commands))

    for name, options in experiments.items():
        resumed = tmp_path / f"{name}_resumed"
        run(*toy.asr_train(resumed, **options, resume=tmp_path / name / "snapshot.ep.1"))
        expected, found = read_log(tmp_path / name)[-1], read_log(resumed)[-1]
        del expected["elapsed_time"]
        assert_still_holds(expected, found, name)

        run(*decode(name, resumed / "result.json"))
        results = (tmp_path / f"{name}.json", resumed / "result.json")
        assert_still_holds(*(json.loads(path.read_text()) for path in results), name)
