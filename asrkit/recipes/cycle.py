"""What the ASR-TTS cycle adds to a study: its text, its TTS, and any other TTS as its reward."""

from pathlib import Path

from asrkit.files import write_text
from asrkit.recipes.recipe import Recipe
from asrkit.recipes.study import Study

_REWARDS = ("reward_lexicon", "reward_states", "reward_config")
_FOR_WORDS, _FOR_LETTERS = "utils/conf/tts.yaml", ["--config2", "utils/conf/tts_letters.yaml"]


def only_auto(resume: str) -> str:
    """A snapshot that --resume or --lm-resume names is one of the earlier stages'."""
    return resume if resume == "auto" else ""


def prepare_text(seed: Recipe) -> None:
    """Tokenise the unpaired text, and train a language model that has also read it."""
    text, tokens, folder = seed["unpaired_text"], _tokens(seed), f"{seed['lm_text_dir']}_extra"
    seed.run("made_by", 0, text)
    seed.run("asrkit", "tokenize", *seed.variables["unit_options"], text, tokens)
    seed.run("write_lm_text", folder, tokens)
    with_extra_lm(seed).run("train_language_model", folder)


def with_extra_lm(recipe: Recipe) -> Recipe:
    """The cheap way to use the unpaired text, beside which the cycle should be judged."""
    return recipe.changed(
        use_lm="true",
        lmtag=f"{recipe['lmtag']}_extra",
        lmexpdir=f"{recipe['lmexpdir']}_extra",
        lm_n_average="0",
        lm_resume=only_auto(recipe["lm_resume"]),
    )


def train_tts(study: Study) -> None:
    """Train the cycle's TTS on the paired data, and any other that is its reward."""
    seed = study.seed.changed(resume=only_auto(study.seed["resume"]))
    train_json = seed.ask("json_of", seed["train_set"])
    changes = [*_FOR_LETTERS] if (seed["units"], seed["tts_config"]) == ("char", _FOR_WORDS) else []
    seed.run("train_tts", study.directory("tts"), train_json, *changes)
    if not _has_own_reward(study):
        return
    options = []
    if seed["reward_lexicon"]:
        options += ["--lexicon", seed["reward_lexicon"]]
        changes = [*_FOR_LETTERS]
    if seed["reward_states"]:
        _dump_states(study)
        train_json = f"{_states(study)}/train/data.json"
        options += ["--valid-json", f"{_states(study)}/dev/data.json", "--observes", "states"]
        changes += ["--config3", "utils/conf/tts_states.yaml"]
    if seed["reward_config"]:
        seed, changes = seed.changed(tts_config=seed["reward_config"]), []
    seed.run("train_tts", study.directory("reward"), train_json, *options, *changes)


def training_options(study: Study, run: str) -> list[str]:
    """The flags of asr-train for a run of the cycle, which uses speech, text or both."""
    seed = study.seed
    options = ["--tts-model", _trained(study, "tts"), "--xvector-scp", seed["xvector_scp"]]
    if run != "text":
        seed.run("made_by", 6, listing := seed.ask("json_of", study.speech_set))
        options += ["--unpaired-json", listing, "--cycle-lm", study.language_model()]
        options.append(f"--unpaired-batch-frames-in={study.batch_limit('frames_in')}")
        if _has_own_reward(study):
            options += ["--reward-model", _trained(study, "reward")]
        if seed["reward_states"]:
            options += ["--reward-json", f"{_states(study)}/scored.json"]
    if run in ("text", "both"):
        seed.run("made_by", 6, _tokens(seed))
        options += ["--unpaired-text", _tokens(seed)]
    return options


def _tokens(seed: Recipe) -> str:
    return f"data/local/unpaired{seed['unit_suffix']}.txt"


def _has_own_reward(study: Study) -> bool:
    return bool(study.speech) and any(study.seed[name] for name in _REWARDS)


def _trained(study: Study, name: str) -> str:
    study.seed.run("made_by", 8, weights := f"{study.directory(name)}/results/model.loss.best")
    return weights


def _states(study: Study) -> str:
    return f"{study.directory('reward')}/states"


def _dump_states(study: Study) -> None:
    """Store the states of the paired speech, of dev, and of the speech that the reward scores."""
    seed, model, folder = study.seed, study.seed["reward_states"], _states(study)
    if model == "seed":
        seed.run("pack", 5)
        model = f"{seed['expdir']}/model"
    states = "asrkit", "states", "--layer", seed["reward_layer"], "--dtype", "auto"
    data2json = "asrkit", "data2json", *seed.variables["unit_options"]
    sets = {"train": f"data/{seed['original_set']}", "dev": f"data/{seed['train_dev']}"}
    for name, data in (sets | {"unpaired": study.speech}).items():
        out, like = f"{folder}/{name}", () if name == "train" else ("--like", f"{folder}/train")
        seed.run("in_decoding_jobs", *states, "--model", model, data, out, *like)
        seed.run(*data2json, "--feat", f"{out}/feats.scp", data, seed["dict"], f"{out}/data.json")
    scored = Path(folder, "scored.json")
    parts = [f"{folder}/{name}/data.json" for name in ("unpaired", "dev")]
    write_text(scored, seed.ask("utils/concatjson.py", *parts) + "\n")
    seed.run("made_from", scored, *parts)
