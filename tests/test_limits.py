"""Each refusal comes in a real process, under a cap on its memory and its time."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from asrkit.bin.main import main
from asrkit.commands.catalog import load_command
from asrkit.config import limits
from asrkit.config.fields import fields_of
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import write_data_json
from asrkit.formats.utterances import Utterance
from asrkit.models.size import build_within_limits
from tests.helpers import BINS, ROOT, flags, start_process


@pytest.fixture
def refusal(tmp_path):
    def of(*argv):
        (log := tmp_path / "stderr").unlink(missing_ok=True)
        process = start_process([*map(str, argv)], log, capped=True)
        process.join()
        said = log.read_text()
        assert process.exitcode == 1 and "Traceback" not in said, said
        return said

    return of


def recog(toy, model, tmp_path, **changes):
    files = {"model": model / "model.loss.best", "recog_json": toy / "dev.json"}
    return ["asr-recog", *flags(files | {"result_label": tmp_path / "result.json"} | changes)]


@pytest.mark.parametrize(
    ("command", "option"),
    [
        *(("recog", name) for name in ("beam_size", "nbest", "maxlenratio")),
        *(("asr_train", name) for name in ("elayers", "dlayers", "adim", "eunits", "aheads")),
        *(("asr_train", name) for name in ("nproc", "threads", "n_iter_processes", "accum_grad")),
        *(("lm_train", name) for name in ("layer", "unit")),
        *(("fbank", name) for name in ("num_mel_bins", "sample_frequency", "frame_length", "nj")),
        ("decode", "nj"),
        ("dict", "nbpe"),
    ],
)
def test_a_flag_past_its_limit(toy, tmp_path, refusal, command, option):
    argv = {
        "recog": recog(toy, tmp_path, tmp_path),
        "asr_train": toy.asr_train(tmp_path),
        "lm_train": toy.lm_train(tmp_path),
        "decode": ["decode", toy / "dev.json", tmp_path, "x"],
    }.get(command, [command, toy / "text", tmp_path / "out"])
    said = refusal(*argv, *flags({option: 100_000_000}))
    most = re.search(f"--{option.replace('_', '-')}: must be at most ([0-9,]+),", said)[1]
    assert f"| {most} " in (ROOT / "docs" / "formats.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        ("asr_train", {"adim": 2048, "eunits": 65_536, "elayers": 1000}),
        ("lm_train", {"unit": 65_536}),
    ],
)
def test_sizes_that_are_too_large_only_together(toy, tmp_path, refusal, command, sizes):
    said = refusal(*getattr(toy, command)(tmp_path, **sizes))
    assert re.search("the model has over [0-9,]+ parameters", said)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"elayers": 1_000_000}, "elayers: must be at most 1,000"),
        ({"adim": 1024, "eunits": 8192, "elayers": 40}, "more than its file of weights can hold"),
    ],
)
def test_a_stored_model_past_a_limit(toy, trained, tmp_path, refusal, sizes, message):
    shutil.copy(trained / "asr" / "model.loss.best", tmp_path)
    *head, arguments = json.loads((trained / "asr" / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps([*head, arguments | sizes]))
    assert message in refusal(*recog(toy, tmp_path, tmp_path))


@pytest.mark.parametrize(("minutes", "beam", "most"), [(60, 1, "30,000"), (1, 10_000, "300")])
def test_a_beam_search_over_too_much(toy, trained, tmp_path, refusal, minutes, beam, most):
    frames = 6000 * minutes
    places, _ = write_ark(tmp_path / "ark", [("talk", np.zeros((frames, BINS), np.float32))], False)
    write_data_json(tmp_path / "long.json", [Utterance("talk", "s", places["talk"], frames, BINS)])
    options = {"recog_json": tmp_path / "long.json", "beam_size": beam}
    said = refusal(*recog(toy, trained / "asr", tmp_path, **options))
    assert re.search(f"talk: it has .* encoder frames.* at most {most}. Cut it", said)


def test_a_frame_of_too_many_samples(tones, tmp_path, refusal):
    sizes = flags({"sample_frequency": 768_000, "frame_length": 1000, "num_mel_bins": 1024})
    assert "at most 32,768 samples" in refusal("fbank", *sizes, tones.directory, tmp_path)


def test_a_large_model_gets_the_weights_that_it_would_have_had(monkeypatch):
    def built():
        torch.manual_seed(0)
        return build_within_limits(lambda: nn.Sequential(nn.Linear(9, 9), nn.Linear(9, 9)))

    plain = built()
    monkeypatch.setattr("asrkit.models.size._BUILT_UNCOUNTED", 100)
    torch.testing.assert_close(built().state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_the_shared_limits_are_stated():
    page = (ROOT / "docs" / "formats.md").read_text(encoding="utf-8")
    values = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert values and [value for value in values if f"| {value:,} " not in page] == []


@pytest.mark.parametrize("command", ["asr-train", "lm-train", "tts-train"])
@pytest.mark.parametrize("step", ["backward", "update_core"], ids=["in the trial", "later"])
def test_out_of_memory_names_the_commands_own_flags(
    toy, tmp_path, capsys, monkeypatch, command, step
):
    def too_much(*_):
        torch.empty(2**60, dtype=torch.int8)

    monkeypatch.setattr(f"asrkit.training.updater.CustomUpdater.{step}", too_much)
    kind = ["monotonic"] * (command == "tts-train")
    assert main(getattr(toy, command.replace("-", "_"))(tmp_path, *kind)) == 1
    said = capsys.readouterr().err.splitlines()[-1]
    own = {field.key for options in load_command(command).OPTIONS for field in fields_of(options)}
    assert "memory" in said and set() < {*re.findall("--([a-z-]+)", said)} <= own
