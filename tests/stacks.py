"""Stacks of methods, as options of asr-train, for the tests that every method must pass."""

from tests.helpers import EXAMPLES, TINY_TRANSDUCER, run

CONFIDENCE = f"{EXAMPLES}/confidence_penalty.py:ConfidencePenalty"
DISTILLATION = f"{EXAMPLES}/distillation.py:Distillation"
MINIMUM_WER = f"{EXAMPLES}/minimum_wer.py:MinimumWer"
E_BRANCHFORMER_TRANSDUCER = TINY_TRANSDUCER | {
    "model_module": "e_branchformer",
    "decoder": "transducer",
}
E_BRANCHFORMER_TRANSDUCER |= {"cgmlp_linear_units": 16}
E_BRANCHFORMER_TRANSDUCER |= dict.fromkeys(
    ("use_cnn_module", "cnn_module_kernel", "cnn_module_norm")
)
# With the terms that each must log
STACKS = {
    "distillation": ("loss_ctc_taught", "loss_att_taught"),
    "minimum_wer": ("loss_wer",),
    "transducer, teacher": ("loss_transducer_pseudo",),
    "cr_ctc, teacher": ("loss_cr", "loss_ctc_pseudo", "loss_att_pseudo"),
    "cr_ctc, teacher, own term": ("loss_cr", "loss_consistency", "loss_confidence"),
}


def filterbank_student(tones, shipped):
    """It spells the tones in characters, where the packed model that teaches it has words."""
    options = dict.fromkeys(("train_json", "valid_json", "unlabeled_json"), tones / "sound.json")
    options |= {"cmvn": shipped / "cmvn.ark", "fbank_conf": shipped / "fbank.conf"}
    options |= {"dict": tones / "dict.txt", "objective": DISTILLATION}
    return options | {"teacher_model": shipped / "exp" / "tones" / "model"}


def _transducer_seed(toy):
    if not (weights := toy / "transducer" / "model.acc.best").exists():
        run(*toy.asr_train(weights.parent, epochs=20, **E_BRANCHFORMER_TRANSDUCER))
    return weights


def stack_options(name, request):
    """Every stream has as many utterances as the main one."""
    fixture = request.getfixturevalue
    toy = fixture("toy")
    options = {"preprocess_conf": toy / "augment.yaml"}
    if name == "distillation":
        return options | filterbank_student(fixture("tones"), fixture("shipped"))
    teacher = {"unlabeled_json": toy / "train.json", "collapse_ratio": 0}
    if name == "transducer, teacher":
        return options | teacher | E_BRANCHFORMER_TRANSDUCER | {"init": _transducer_seed(toy)}
    options |= {"init": fixture("trained") / "asr" / "model.loss.best", "cnn_module_norm": "layer"}
    return (
        options
        | {
            "minimum_wer": {"objective": MINIMUM_WER},
            "cr_ctc, teacher": teacher | {"objective": "cr_ctc"},
            "cr_ctc, teacher, own term": teacher
            | {"objective": f"cr_ctc,mean_teacher,{CONFIDENCE}"},
        }[name]
    )
