"""What was written against a release keeps working: its flags, configs, names and examples."""

import json

import pytest

from asrkit.commands.catalog import load_command
from asrkit.config.fields import fields_of
from tests.docs.pages import table_of
from tests.docs.public_names import assert_has_members
from tests.helpers import flags, read_log, run
from tests.sound import save_pretrained

LIST_FLAGS = """
import json
from asrkit.bin import main
from asrkit.config.fields import fields_of

listing = {}
for name in main.COMMANDS:
    command = main.command_module(name)
    classes = [*command.OPTIONS, *getattr(command, "PLUGIN_OPTIONS", ()), main.CommonOptions]
    fields = [field for options in classes for field in fields_of(options)]
    listing[name] = {
        "inert": getattr(command, "INERT", ()),
        "positional": [field.name for field in fields if field.positional],
        "flags": [
            [key, repr(field.default).split(" at ")[0], field.choices, field.is_list]
            for field in fields
            for key in (field.key, *field.aliases)
            if not field.positional
        ],
    }
print(json.dumps(listing))
"""


@pytest.mark.slow
def test_every_flag_keeps_its_default_and_its_choices(release):
    for name, released in json.loads(release.python(LIST_FLAGS)).items():
        if name == "recipe":  # only the shared stages call it, and they come with the package
            continue
        command = load_command(name)
        fields = [field for options in command.documented_options for field in fields_of(options)]
        assert len([f for f in fields if f.positional]) == len(released["positional"]), name
        assert {*released["inert"]} <= {*command.INERT, *(field.key for field in fields)}, name
        for key, default, choices, is_list in released["flags"]:
            if (name, key) == ("report", "output"):  # another name for --out
                continue
            if key == "ngpu" and name != "launch":
                default = "None"  # which is still 0 without a GPU
            if (name, key) == ("pack", "do-delta"):
                default = "None"  # as in training, and still false if that is not recorded
            if key == "dtype" and name in ("asr-recog", "align"):
                default = "None"  # still float32, but for a Whisper that transcribe runs otherwise
            if (name, key) == ("pack", "train-json"):
                default = "()"  # which is still none
            if (name, key) == ("transcribe", "format"):
                default = "('txt',)"  # which is still txt alone
            if (name, key) == ("asr-train", "true-length"):
                default = "False"  # but a model that it goes on from keeps its own
            if name == "vocoder-train":  # the paper's Adam, and a start that follows the run
                changed = {"adam-beta1": "0.5", "adam-beta2": "0.9", "discriminator-start": "None"}
                default = changed.get(key, changed.get(f"adam-{key}", default))
            assert any(
                key in (field.key, *field.aliases)
                and (
                    repr(field.default).startswith(default) or "MISSING" in default
                )  # or was required
                and {*choices} <= {*field.choices}
                and field.is_list >= is_list
                for field in fields
            ), f"asrkit {name} --{key}"


def test_every_listed_name_keeps_its_members(release, toy):
    rows = table_of(release / "docs/api.md", "name")
    assert len(rows) >= 16
    for name, *_, members in rows:
        assert_has_members(name.strip("`"), members, toy)


@pytest.mark.slow
def test_every_training_config_of_the_recipes_still_trains(release, toy, tones, tmp_path, no_plots):
    configs = sorted(release.directory.glob("egs/*/*/conf/train*.yaml"))
    assert len(configs) >= 9
    sizes = {"adim": 16, "elayers": 1, "eunits": 8, "dlayers": 1, "dunits": 8}
    small = {"dict": toy / "dict.txt", "train_json": toy / "dev.json", "batch_size": 7}
    small |= {"valid_json": toy / "dev.json", "epochs": 1, "threads": 1}
    small |= {"num_save_attention": 0, "num_save_ctc": 0, "batch_count": "seq"}
    for number, config in enumerate(configs):
        options = small | {"config": config, "outdir": tmp_path / str(number)}
        options |= {} if "wav2vec2" in config.name else sizes
        if "intermediate-ctc-layer" in config.read_text():
            del options["elayers"]
        if "wav2vec2" in config.name:
            save_pretrained(tmp_path / "hub")
            options |= {"model_module": "pretrained", "pretrained_model": tmp_path / "hub"}
            options |= {"pretrained_frozen_layers": 1, "dict": tones / "dict.txt"}
            options |= dict.fromkeys(("train_json", "valid_json"), tones / "sound.json")
        run("asr-train", *flags(options))
        assert "validation/main/loss" in read_log(options["outdir"])[-1], config


@pytest.mark.parametrize(
    ("flag", "example", "term"),
    [
        ("objective", "confidence_penalty.py:ConfidencePenalty", "loss_confidence"),
        ("objective", "domain_adversarial.py:DomainAdversarial", "loss_critic"),
        ("updater", "classic_updater.py:ClassicUpdater", "loss_att"),
    ],
)
def test_the_examples_train(release, toy, tmp_path, no_plots, flag, example, term):
    options = {flag: release / "docs/examples" / example}
    if "domain" in example:
        options["target_json"] = toy / "dev.json"
    run(*toy.asr_train(tmp_path, **options))
    assert read_log(tmp_path)[-1][f"main/{term}"] != 0
