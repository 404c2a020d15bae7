"""A method that has no weight must give its control's model, or a study would flatter it."""

import pytest

from asrkit.bin.main import main
from asrkit.files import write_json
from asrkit.formats.data_json import read_entries
from asrkit.weights.files import load_weights
from tests.helpers import assert_identical, read_log, run
from tests.stacks import MINIMUM_WER, filterbank_student

pytestmark = pytest.mark.usefixtures("no_plots")
WEIGHT_OF = {
    "pseudo_label": "pseudo_label_weight",
    "mean_teacher": "consistency_weight",
    "ict": "consistency_weight",
    "cycle": "cycle_weight",
    "minimum_wer": "wer_weight",
}


@pytest.fixture
def go_on(toy, synthesisers, tmp_path):
    """Trains a weak seed model, and gives a way to go on from it."""

    def from_seed(**shared):
        run(*toy.asr_train(tmp_path / "seed", max_updates=2, **shared))
        shared |= {"init": tmp_path / "seed" / "model.loss.best", "ema_half_life": 20}

        def teacher_after(name, weight=None):
            own = {} if weight is None else {WEIGHT_OF[name]: weight}
            if name == "cycle":
                own["tts_model"] = synthesisers / "monotonic" / "model.loss.best"
                own |= {"unpaired_json": toy / "dev.json", "unpaired_text": toy / "dev.txt"}
            elif name == "minimum_wer":
                own["objective"] = MINIMUM_WER
            elif own:
                own |= {"objective": name, "unlabeled_json": toy / "dev.json", "collapse_ratio": 0}
            outdir = tmp_path / f"{name}{weight}"
            run(*toy.asr_train(outdir, epochs=1, **shared, **own))
            return load_weights(outdir / "teacher.acc.best")

        return teacher_after

    return from_seed


@pytest.mark.parametrize("method", WEIGHT_OF)
def test_at_weight_0_a_method_is_its_control(go_on, method):
    teacher_after = go_on(dropout_rate=0.2, cnn_module_norm="batch")
    assert_identical(teacher_after(method, 0), teacher_after("control"))


@pytest.mark.parametrize("method", WEIGHT_OF)
def test_so_it_is_with_all_its_work_done_and_too_little_weight_to_count(go_on, method):
    teacher_after = go_on()
    control, placebo = teacher_after("control"), teacher_after(method, 1e-30)
    assert max((placebo[name] - control[name]).abs().max() for name in control) < 1e-6


@pytest.mark.parametrize("method", ["pseudo_label", "mean_teacher"])
def test_on_cr_ctc_a_method_of_no_weight_is_cr_ctc(toy, trained, tmp_path, method):
    shared = {"init": trained / "asr" / "model.loss.best", "ema_half_life": 20, "epochs": 1}
    shared |= {"dropout_rate": 0.2, "preprocess_conf": toy / "augment.yaml"}
    own = {
        "objective": f"cr_ctc,{method}",
        WEIGHT_OF[method]: 0,
        "unlabeled_json": toy / "dev.json",
    }
    run(*toy.asr_train(tmp_path / "control", objective="cr_ctc", **shared))
    run(*toy.asr_train(tmp_path / "placebo", **own, **shared))
    assert_identical(
        *(load_weights(tmp_path / n / "teacher.acc.best") for n in ("control", "placebo"))
    )


def test_at_weight_0_distillation_is_its_control(toy, tones, shipped, tmp_path):
    student = filterbank_student(tones, shipped) | {"dropout_rate": 0.2, "max_updates": 2}
    control = student | dict.fromkeys(("objective", "teacher_model", "unlabeled_json"))
    run(*toy.asr_train(tmp_path / "control", **control))
    run(*toy.asr_train(tmp_path / "placebo", **student, distillation_weight=0))
    assert_identical(
        *(load_weights(tmp_path / n / "model.acc.best") for n in ("control", "placebo"))
    )


def test_fixed_labels_add_a_batch_to_the_controls_updates(toy, tmp_path):
    run(*toy.asr_train(tmp_path / "control"))
    labels = {"objective": "fixed_labels", "unlabeled_json": toy / "dev.json"}
    run(*toy.asr_train(tmp_path / "labels", **labels, unlabeled_batch_size=3))
    control, labelled = read_log(tmp_path / "control"), read_log(tmp_path / "labels")
    assert [r["iteration"] for r in labelled] == [r["iteration"] for r in control]
    assert labelled[-1]["validation/main/loss"] < control[-1]["validation/main/loss"]


def test_fixed_labels_need_labels(toy, tmp_path, capsys):
    entries = {
        name: entry | {"output": []} for name, entry in read_entries(toy / "dev.json").items()
    }
    write_json(tmp_path / "speech.json", {"utts": entries})
    labels = {"objective": "fixed_labels", "unlabeled_json": tmp_path / "speech.json"}
    assert main(toy.asr_train(tmp_path / "out", **labels)) == 1
    assert "needs a label for each utterance" in capsys.readouterr().err
