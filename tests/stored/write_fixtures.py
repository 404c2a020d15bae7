"""Write the fixture of a format's current version: python -m tests.stored.write_fixtures FORMAT...

`chainer` needs tools/peers/espnet/bin/python. The speech is made of tones, one for each letter.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import soundfile
import yaml

from asrkit import asr_updater
from asrkit.inference.export import export_onnx
from asrkit.inference.transcriber import Transcriber
from tests.helpers import ROOT, TINY_VOCODER, flags, run
from tests.sound import Tones
from tests.stored.formats import EXPECTED, FIXTURES, FORMATS, working_in

UNITS = ("--units=bpe", "--bpemodel=inputs/pieces.model")
# No dropout and no augmentation, since a later release may draw its random numbers otherwise.
TRAINING = "dict: inputs/dict.txt, opt: adam, lr: 0.02, sortagrad: -1, patience: 0, threads: 1"
SPEECH = "train-json: inputs/data.json, valid-json: inputs/data.json, batch-size: 3"
CONFIGS = {
    "asr": f"""{SPEECH}, model-module: conformer, adim: 8, aheads: 2, elayers: 1, eunits: 8,
        dunits: 8, frontend-channels: 4, use-cnn-module: true, cnn-module-kernel: 3,
        num-save-attention: 0, num-save-ctc: 0""",
    "lm": """train-label: inputs/tokens.txt, valid-label: inputs/tokens.txt, batchsize: 3,
        model-module: seq_rnn, type: gru, layer: 1, unit: 8, embed-unit: 4, dropout-rate: 0""",
    "tts": f"{SPEECH}, model-module: monotonic, state-dim: 8, context-layers: 0, n-ceps: 6",
}
E_BRANCHFORMER = {
    "model_module": "e_branchformer",
    "use_cnn_module": False,
    "cgmlp_linear_units": 8,
}
E_BRANCHFORMER |= {"cgmlp_conv_kernel": 3, "merge_conv_kernel": 3}
CTC_ALONE = {"mtlalpha": 1, "cnn_module_norm": "layer", "lr": 0.005}


def write_inputs(scratch):
    """What all fixtures share."""
    inputs, tones = scratch / "inputs", Tones.write(scratch, 9)
    inputs.mkdir()
    soundfile.write(inputs / "speech.flac", *soundfile.read(tones.audio("s1-05")))
    (inputs / "fbank.conf").write_text("--num-mel-bins=12\n")
    (inputs / "decode.yaml").write_text("beam-size: 4\nctc-weight: 0.7\nlm-weight: 0.3\n")
    units, features = ("--units=bpe", "--bpemodel", inputs / "pieces.model"), scratch / "fbank"
    run("fbank", "--config", inputs / "fbank.conf", scratch, features)
    run("cmvn", features / "feats.scp", inputs / "cmvn.ark")
    run("dump", features / "feats.scp", inputs / "cmvn.ark", scratch / "dump")
    run("dict", *units, "--nbpe", 10, tones / "text", inputs / "dict.txt")
    run("tokenize", *units, tones / "text", inputs / "tokens.txt")
    listing, feats = inputs / "data.json", scratch / "dump" / "feats.scp"
    run("data2json", *units, "--feat", feats, scratch, inputs / "dict.txt", listing)
    listing.write_text(listing.read_text().replace(str(scratch / "dump"), "inputs"))
    shutil.copy(scratch / "dump" / "feats.1.ark", inputs)
    shutil.copytree(inputs, FIXTURES / "inputs")


def write_config(name, **changes):
    options = yaml.safe_load(f"{{{TRAINING}, {CONFIGS[name]}, epochs: 3, outdir: {name}}}")
    options |= {key.replace("_", "-"): value for key, value in changes.items()}
    Path(f"{name}.yaml").write_text(yaml.safe_dump(options))
    return ["--config", f"{name}.yaml"]


def train(name, **changes):
    run(f"{name}-train", *write_config(name, **changes))


def write_sentences():
    pieces = Path("inputs/tokens.txt").read_text(encoding="utf-8")
    Path("sentences.txt").write_text(pieces.replace(" ", "").replace("▁", " "))
    return "sentences.txt"


# Each of these writes into the working directory, and returns patterns for the files to keep.


def write_model():
    train("asr", epochs=60, **E_BRANCHFORMER)
    train("lm")
    train("tts")
    return "*/model.json", "*/model.loss.best", "lm/rnnlm.model.best"


def write_snapshot():
    saving = {"save_interval_iters": 2, "keep_snapshots": 0, "lr_schedule": "cosine"}
    train("asr", **saving, **CTC_ALONE, ema_decay=0.8)
    train("lm", **saving, opt="muon", unit=32)  # the narrowest matrix that Muon takes for one
    return "*.yaml", "*/model.json", "*/snapshot.iter.2"


def write_pack():
    train("asr", epochs=60)
    train("lm")
    models = ["--model", "asr/model.loss.best", "--rnnlm", "lm/rnnlm.model.best"]
    run("ngram", "--order=2", write_sentences(), "words.arpa.gz")
    Path("words.txt").write_text("A\nB\nC\nD\n")
    models += ["--word-ngram", "words.arpa.gz", "--word-list", "words.txt"]
    models += ["--config", "inputs/decode.yaml"]
    models += [*UNITS, "--fbank-config", "inputs/fbank.conf", "--cmvn", "inputs/cmvn.ark"]
    Path("list.csv").write_text("audio,text\ninputs/speech.flac,B D C A\n")
    run("data", "import", "list.csv", "data", "--normalize", "no-nfc")
    models += ["--train-dir", "data", "--dtype", "float64"]
    run("data2json", *UNITS, "--sound", "true", "data", "inputs/dict.txt", "sound.json")
    run("decode", "--audio", "data", "sound.json", "decode_dev", "--", *models)
    run("pack", "model", *models, "--scores", "decode_dev")
    return ("model/**/*.*",)


def write_onnx():
    shutil.copytree(FIXTURES / "pack.v1" / "model", "model")
    # Short frames, since the graph holds a matrix of their length squared
    shipped = Transcriber.load("model").model
    pipeline = shipped.description.feature_pipeline
    pipeline = replace(pipeline, options=replace(pipeline.options, frame_length=4))
    shipped = replace(shipped, description=replace(shipped.description, feature_pipeline=pipeline))
    export_onnx(shipped, Path("model.onnx"), waveforms=True)
    return ("model.onnx",)


def write_chainer():
    import chainer

    updater = asr_updater(write_config("asr", **CTC_ALONE))
    trainer = chainer.training.Trainer(updater, (4, "iteration"))
    trainer.run()
    chainer.serializers.save_npz("trainer.npz", trainer)
    return "asr.yaml", "trainer.npz"


def write_normalization():
    Path("list.csv").write_text("audio,text\ninputs/speech.flac,B D C A\n")
    run("data", "import", "list.csv", ".", "--normalize", "tags,upper,numbers", "--language", "de")
    return ("normalization",)


def write_score():
    write_pack()
    shutil.copy("decode_dev/score.json", ".")
    return ("score.json",)


def write_made_from():
    Path("text").write_text("one A\n")
    run("dict", "text", "dict.txt")
    return "text", "*dict.txt*"


def write_journal():
    Path("list.csv").write_text("audio,text\ninputs/speech.flac,B D C A\n")
    run("data", "import", "list.csv", "data")
    return "data/text", "data/utt2spk", "data/.asrkit_written"


def write_drafts():
    soundfile.write("talk.ogg", *soundfile.read(ROOT / "egs/demo/asr1/corpus/audio/ed.ogg", 30000))
    run("draft", "--model", FIXTURES / "pack.v1" / "model", "--format=csv", "talk.ogg", "rounds")
    changes = {"csv": ("[draft] ", ""), "drafts.json": (f"{Path.cwd()}/", "")}
    for suffix, change in changes.items():
        path = Path(f"rounds/round1.{suffix}")
        path.write_text(path.read_text().replace(*change))
    return "talk.ogg", "rounds/round1.*"


def write_vocoder():
    Path("wav.scp").write_text("one inputs/speech.flac\n")
    run("data2json", "--sound", "true", ".", "inputs/dict.txt", "sound.json")
    data = {"train_json": "sound.json", "valid_json": "sound.json", "cmvn": "inputs/cmvn.ark"}
    data |= {"fbank_conf": "inputs/fbank.conf", "outdir": "vocoder", "epochs": 20, "lr": 0.01}
    run("vocoder-train", *flags(TINY_VOCODER | data))
    return "vocoder/model.json", "vocoder/model.loss.best"


def write(name, scratch):
    fixture, kept = FIXTURES / f"{name}.v{FORMATS[name].version}", scratch / "kept"
    if fixture.exists():
        sys.exit(f"{fixture} exists, and stands for files that users have. Raise the version.")
    if not (FIXTURES / "inputs").exists():
        write_inputs(scratch)
    with working_in(scratch / "writing"):
        for path in (path for glob in globals()[f"write_{name}"]() for path in Path().glob(glob)):
            (kept / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, kept / path)
    with working_in(shutil.copytree(kept, scratch / "opening")):
        expected = json.dumps(FORMATS[name].open(), indent=1, ensure_ascii=False)
    (kept / EXPECTED).write_text(expected + "\n", encoding="utf-8")
    shutil.copytree(kept, fixture)


if __name__ == "__main__":
    if not (names := sys.argv[1:]) or not {*names} <= {*FORMATS}:
        sys.exit(f"{__doc__}\nThe formats are {', '.join(FORMATS)}.")
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            write(name, Path(directory))
