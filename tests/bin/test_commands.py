"""The commands as users and recipes call them."""

import dataclasses
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from asrkit.bin.main import main
from asrkit.commands.catalog import COMMANDS
from asrkit.formats.ark import write_ark
from asrkit.formats.data_json import read_entries, write_data_json
from asrkit.formats.tables import read_table, write_table
from tests.helpers import BINS, EXAMPLES, read_log, run

NEED_TORCH = {"asr-train", "lm-train", "asr-recog", "average", "tts-train", "tts-decode"}
NEED_TORCH |= {"align", "cut", "pack", "transcribe", "export", "label", "evaluate"}
NEED_TORCH |= {"draft", "review", "keep", "states", "vocode", "vocoder-train"}


def test_commands_that_need_no_torch_do_not_import_it():
    names = sorted(COMMANDS.keys() - NEED_TORCH)
    program = f"import sys; from asrkit.bin.main import main; [main([n, '-h']) for n in {names}]"
    done = subprocess.run(
        [sys.executable, "-c", f"{program}; sys.exit('torch' in sys.modules)"], capture_output=True
    )
    assert done.returncode == 0 and done.stdout.count(b"usage: asrkit") == len(names)


def test_the_command_line_of_an_espnet_recipe_is_accepted(toy, tmp_path, no_plots):
    espnet = "--preprocess-conf --ngpu 0 --backend pytorch --debugmode 1 --debugdir x"
    espnet += " --minibatches 2 --verbose 0 --resume"
    module = "espnet.nets.pytorch_backend.e2e_asr_conformer:E2E"
    run(*toy.asr_train(tmp_path, epochs=1, model_module=module), *espnet.split())
    inputs, outputs, arguments = json.loads((tmp_path / "model.json").read_text())
    assert (inputs, outputs, arguments["char_list"][-1]) == (BINS, 7, "<eos>")
    assert read_log(tmp_path)[-1]["iteration"] == 2


def test_an_objective_takes_its_options_from_the_same_yaml(toy, tmp_path, no_plots):
    objective = json.dumps(f"{EXAMPLES}/confidence_penalty.py:ConfidencePenalty")
    (tmp_path / "conf").write_text(f"objective: {objective}\nconfidence-weight: 3")
    run(*toy.asr_train(tmp_path, config=tmp_path / "conf", mtlalpha=1))
    last = read_log(tmp_path)[-1]
    expected = last["validation/main/loss_ctc"] + 3 * last["validation/main/loss_confidence"]
    assert last["validation/main/loss"] == pytest.approx(expected)


def test_an_objective_by_module_path_trains_on_speech_without_text(
    toy, tmp_path, monkeypatch, no_plots
):
    monkeypatch.syspath_prepend(EXAMPLES)
    unlabelled = [dataclasses.replace(u, transcript=None) for u in toy.corpus("dev").utterances]
    write_data_json(tmp_path / "target.json", unlabelled)
    objective = "domain_adversarial:DomainAdversarial"
    run(
        *toy.asr_train(
            tmp_path, objective=objective, target_json=tmp_path / "target.json", critic_lr=0.02
        )
    )
    last = read_log(tmp_path)[-1]
    assert last["lr_critic"] == 0.02 and last["main/grad_norm_critic"] > 0 < last["main/loss_fool"]


NUMPY_OBJECTIVES = """
import numpy as np
from asrkit import HybridObjective

class Ramped(HybridObjective):
    def counts(self, batch):
        return super().counts(batch) | {"acc": batch.token_lengths.sum()}

    def weights(self, counts, clock):
        return {name: np.exp(-clock.epoch) for name in self.terms}

class Stateful(HybridObjective):
    def get_extra_state(self):
        return np.zeros(3)
"""


def test_an_objectives_numpy_values_never_leave_an_unreadable_run(toy, tmp_path, no_plots):
    (tmp_path / "plugin.py").write_text(NUMPY_OBJECTIVES)
    for epochs in (1, 2):
        run(
            *toy.asr_train(
                tmp_path, epochs=epochs, resume="auto", objective=f"{tmp_path}/plugin.py:Ramped"
            )
        )
    assert main(toy.asr_train(tmp_path, objective=f"{tmp_path}/plugin.py:Stateful")) == 1


def test_a_classic_update_core_trains_like_ours(toy, tmp_path, no_plots):
    run(*toy.asr_train(tmp_path / "ours", train_dtype="float64"))
    classic = f"{EXAMPLES}/classic_updater.py:ClassicUpdater"
    run(*toy.asr_train(tmp_path / "classic", train_dtype="float64", updater=classic))
    ours, theirs = (read_log(tmp_path / name)[-1] for name in ("ours", "classic"))
    assert theirs["validation/main/loss"] == pytest.approx(ours["validation/main/loss"])
    assert "main/grad_norm" not in theirs  # so it was theirs that ran


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"objective": "absent.py:X"}, "absent.py: there is no such file"),
        ({"objective": "json:JSONDecoder"}, "not a subclass of asrkit.Objective"),
        ({"joint_dim": 8}, "'joint-dim' is not an option of the conformer model"),
        ({"joint_size": 8}, "'joint-size' is unknown or not supported"),
        ({"backend": "chainer"}, "'chainer' is not supported"),
        ({"batch_size": 0}, "the batches have no size"),
        ({"ngpu": 99}, "99 GPUs are asked for"),
        ({"train_json": "absent.json"}, "absent.json: cannot be read"),
    ],
)
def test_training_names_a_mistake(toy, tmp_path, capsys, changes, cause):
    assert main(toy.asr_train(tmp_path, **changes)) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["default", "transformer"])
def test_a_language_model_learns(toy, tmp_path, capsys, kind, no_plots):
    text = tmp_path / "text"
    text.write_text("A B C D\n" * 24)
    texts = dict.fromkeys(("train_label", "valid_label", "test_label"), text)
    run(
        *toy.lm_train(
            tmp_path, model_module=kind, att_unit=16, opt="adam", lr=0.03, epoch=10, **texts
        )
    )
    perplexity = float(re.search(r"perplexity of .*: (.*)", capsys.readouterr().err)[1])
    best = min(record["validation/main/loss_lm"] for record in read_log(tmp_path))
    assert 1.2 > perplexity == pytest.approx(np.exp(best), abs=0.006)


def recog_flags(trained):
    models = [f"--model={trained}/asr/model.loss.best", f"--rnnlm={trained}/lm/rnnlm.model.best"]
    return [*models, "--beam-size=4", "--ctc-weight=0.7", "--nbest=2"]


def test_decoding_writes_espnets_results_and_scores_every_clip(toy, trained, tmp_path, capsys):
    clips = {f"clip-{n}": np.zeros((n, BINS), "f") for n in (0, 6, 7)}
    locations, rows = write_ark(tmp_path / "clips.ark", clips.items(), compress=False)
    utterances = list(toy.corpus("dev").utterances)
    utterances += [
        dataclasses.replace(utterances[0], id=k, features=locations[k], frames=rows[k])
        for k in clips
    ]
    write_data_json(tmp_path / "data.json", utterances)
    out = tmp_path / "decode_dev"
    run("decode", "--nj=2", tmp_path / "data.json", out, "--", *recog_flags(trained))

    best, second = read_entries(out / "data.json")["s0-dev00"]["output"]
    assert (best["name"], second["name"]) == ("target1[1]", "target1[2]") and best[
        "score"
    ] > second["score"]
    assert (best["rec_token"], best["rec_tokenid"]) == (
        best["token"] + " <eos>",
        best["tokenid"] + " 6",
    )
    hypotheses, references = read_table(out / "hyp.txt"), read_table(out / "ref.txt")
    assert hypotheses["clip-0"] == hypotheses["clip-6"] == "" and len(references) == 10
    assert f"{best['text']} (s0-s0-dev00)\n" in (out / "hyp.wrd.trn").read_text()

    run("score", f"--ref={out}/ref.txt", f"--hyp={out}/hyp.txt", "--json")
    rate = json.loads(capsys.readouterr().out)["error_rate"]
    run("results", tmp_path)
    assert re.search(rf"decode_dev .* {rate:.2f} ", capsys.readouterr().out) and 0 < rate < 50


def test_what_does_not_match_the_model_is_named_before_decoding(toy, trained, tmp_path, capsys):
    argv = ["asr-recog", *recog_flags(trained), f"--result-label={tmp_path}/out.json"]
    write_data_json(
        tmp_path / "wide.json", [dataclasses.replace(toy.corpus().utterances[0], dimension=83)]
    )
    assert main([*argv, f"--recog-json={tmp_path}/wide.json"]) == 1
    assert "83 dimensions, the model's 12" in capsys.readouterr().err

    (tmp_path / "other.json").write_text((toy / "dev.json").read_text().replace('"A', '"Z'))
    assert main([*argv, f"--recog-json={tmp_path}/other.json"]) == 1
    assert "not the dictionary's" in capsys.readouterr().err

    (tmp_path / "lm.json").write_text(
        (trained / "lm" / "model.json").read_text().replace('"A"', '"Z"')
    )
    assert (
        main([*argv, f"--recog-json={toy / 'dev.json'}", f"--rnnlm-conf={tmp_path}/lm.json"]) == 1
    )
    assert "its tokens are not the recogniser's" in capsys.readouterr().err


def test_espnets_conformer_gives_espnets_scores(shared, tmp_path):
    reference, audio = (
        shared / "reference" / "espnet1_conformer",
        shared / "corpora/an4/wav/an4test_clstk",
    )
    expected = dict(list(read_entries(reference / "test_result.json").items())[:5])
    stems = {name: "{1}-{0}-{2}".format(*name.split("-")) for name in expected}
    write_table(
        tmp_path / "wav.scp",
        {name: audio / name[:4] / f"{stem}.flac" for name, stem in stems.items()},
    )
    run("fbank", tmp_path, tmp_path)
    run(
        "dump",
        "--compress=false",
        tmp_path / "feats.scp",
        reference / "cmvn.ark",
        tmp_path / "dump",
    )
    run("data2json", tmp_path / "dump", reference / "dict.txt", tmp_path / "data.json")
    search = [
        "--beam-size=10",
        "--ctc-weight=0.5",
        "--batchsize=5",
        f"--model={reference}/model.val5.avg.best",
    ]
    run(
        "asr-recog",
        *search,
        f"--recog-json={tmp_path}/data.json",
        f"--result-label={tmp_path}/out.json",
    )
    for name, entry in read_entries(tmp_path / "out.json").items():
        (ours,), (theirs,) = entry["output"], expected.pop(name)["output"]
        assert (ours["name"], ours["rec_text"]) == ("[1]", theirs["rec_text"])
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-3)
    assert not expected


def test_reports_are_utf8_in_any_locale(tmp_path):
    (text := tmp_path / "text").write_text("one CAFÉ\n", encoding="utf-8")
    argv = [sys.executable, "-m", "asrkit", "score", f"--ref={text}", f"--hyp={text}"]
    done = subprocess.run(argv, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "CAFÉ".encode() in done.stdout
