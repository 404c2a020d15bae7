"""Have ESPnet2 train two small models on AN4, and compare its transcripts and its loss with ours.

It needs tools/install_peers.sh. DIRECTORY keeps what ESPnet2 has made, so a second run is quick.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import sentencepiece
import yaml
from an4 import ROOT
from races import ESPNET2

from asrkit.files import write_text
from asrkit.formats.tables import read_table, read_transcripts
from asrkit.report.tables import table

LAYERS = {"output_size": 64, "linear_units": 128, "num_blocks": 2}
MODELS: dict[str, dict[str, Any]] = {
    "conformer": {
        "encoder_conf": LAYERS | {"macaron_style": True, "cnn_module_kernel": 15},
        "frontend_conf": {"n_mels": 40},
        "token_type": "char",
        "normalize": "global_mvn",
    },
    "e_branchformer": {
        "encoder_conf": LAYERS | {"use_ffn": True, "macaron_ffn": True, "cgmlp_linear_units": 128},
        "frontend_conf": {"fs": "16k", "n_mels": 40, "win_length": 400, "hop_length": 160},
        "token_type": "bpe",
    },
}
SHARED = {
    "decoder": "transformer",
    "decoder_conf": {"linear_units": 128, "num_blocks": 1},
    "model_conf": {"ctc_weight": 0.5, "lsm_weight": 0.1, "report_cer": False, "report_wer": False},
    "optim": "adam",
    "optim_conf": {"lr": 0.003},
    "max_epoch": 12,
    "keep_nbest_models": 1,
    "batch_type": "unsorted",
    "batch_size": 8,
    "valid_batch_size": 1,
    "num_workers": 0,
    "use_tensorboard": False,
    "use_matplotlib": False,
    "num_att_plot": 0,
    "log_level": "ERROR",
    "best_model_criterion": [["valid", "loss", "min"]],
}
SEARCH = {"beam_size": 5, "ctc_weight": 0.5}
WEIGHTS = "valid.loss.best.pth"


def run(*words: object) -> None:
    subprocess.run([*map(str, words)], check=True)


def train(name: str, data: Path, folder: Path) -> None:
    config, texts = SHARED | MODELS[name] | {"encoder": name}, read_transcripts(data / "train/text")
    folder.mkdir(parents=True, exist_ok=True)
    tokens = sorted({"<space>" if c == " " else c for text in texts.values() for c in text})
    if config["token_type"] == "bpe":
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts.values()),
            model_prefix=folder / "bpe",
            vocab_size=60,
            minloglevel=2,
        )
        tokens, config["bpemodel"] = [*read_table(folder / "bpe.vocab")][3:], f"{folder}/bpe.model"
    write_text(folder / "tokens.txt", "\n".join(["<blank>", "<unk>", *tokens, "<sos/eos>\n"]))
    write_text(folder / "train.yaml", yaml.safe_dump(config))
    flags = ["--config", folder / "train.yaml", "--token_list", folder / "tokens.txt"]
    for role, own in (("train", data / "train"), ("valid", data / "dev")):
        flags += [f"--{role}_data_path_and_name_and_type={own}/wav.scp,speech,sound"]
        flags += [f"--{role}_data_path_and_name_and_type={own}/text,text,text"]
        flags += [f"--{role}_shape_file={own}/wav.scp"]
    if config.get("normalize") == "global_mvn":
        gathering = "--collect_stats=true", "--normalize=none", "--output_dir", folder / "stats"
        run(*ESPNET2, "asr_train", *flags, *gathering)
        flags += ["--normalize_conf", f"stats_file={folder}/stats/train/feats_stats.npz"]
    run(*ESPNET2, "asr_train", *flags, "--output_dir", folder)


def their_results(data: Path, folder: Path) -> tuple[dict[str, str], float]:
    import torch

    if not (text := folder / "decode/1best_recog/text").exists():
        model = f"--asr_train_config={folder}/config.yaml", f"--asr_model_file={folder}/{WEIGHTS}"
        speech = f"--data_path_and_name_and_type={data}/test/wav.scp,speech,sound"
        search = (f"--{name}={value}" for name, value in SEARCH.items())
        out = f"--output_dir={folder}/decode", "--log_level=ERROR", "--num_workers=0"
        run(*ESPNET2, "asr_inference", *model, speech, *search, *out)
    epochs = torch.load(folder / "checkpoint.pth", weights_only=False)["reporter"]["stats"]
    return read_transcripts(text), min(each["valid"]["loss"] for each in epochs.values())


def our_results(data: Path, folder: Path) -> tuple[dict[str, str], float, float]:
    search = (f"--{name.replace('_', '-')}={value}" for name, value in SEARCH.items())
    run("asrkit", "evaluate", "--model", folder, *search, data / "test", folder / "ours")
    run("asrkit", "dict", data / "train/text", letters := folder / "letters.txt")
    run("asrkit", "data2json", "--sound=true", data / "dev", letters, dev := folder / "dev.json")
    model = "--model-module=pretrained", f"--pretrained-model={folder}", f"--dict={letters}"
    still = "--opt=sgd", "--lr=0", "--pretrained-frozen-layers=2", "--train-dtype=float32"
    sets = f"--train-json={dev}", f"--valid-json={dev}", "--batch-size=8", "--max-updates=1"
    run("asrkit", "asr-train", *model, *still, *sets, "--outdir", folder / "tuned")
    loss = json.loads((folder / "tuned/log").read_text())[-1]["validation/main/loss"]
    wer = json.loads((folder / "ours/score.json").read_text())["word"]["error_rate"]
    return read_transcripts(folder / "ours/hyp.txt"), loss, wer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="AN4")
    parser.add_argument("directory", type=lambda name: Path(name).absolute())
    arguments, rows = parser.parse_args(), []
    if not (data := arguments.directory / "data").exists():
        run(
            sys.executable,
            ROOT / "egs/an4/asr1/local/prepare_data.py",
            arguments.corpus,
            data,
            "full",
        )
    for name in MODELS:
        if not ((folder := arguments.directory / name) / WEIGHTS).exists():
            train(name, data, folder)
        (theirs, their_loss), (ours, loss, wer) = (
            their_results(data, folder),
            our_results(data, folder),
        )
        same = f"{sum(ours[each] == text for each, text in theirs.items())} of {len(theirs)}"
        rows.append([name, same, f"{wer:.1f}", f"{their_loss:.4f}", f"{loss:.4f}"])
    print(table(["", "same transcripts", "WER %", "ESPnet2's dev loss", "ours"], rows))


if __name__ == "__main__":
    main()
