"""The plan of a study: which runs it has, where they go, and what they share.

The model of stages 4 and 5 is the seed. Every run goes on from it with the same settings and the
same transcribed batches, and is averaged and decoded alike. All but the control add one batch of
the other data, of one size.
"""

from dataclasses import dataclass
from pathlib import Path

from asrkit.config import sources
from asrkit.config.paths import class_names, locate_class
from asrkit.errors import UserError
from asrkit.recipes.recipe import Recipe, configured


@dataclass(frozen=True)
class Study:
    seed: Recipe

    @property
    def has_data(self) -> bool:
        return bool(self.speech or self.seed["unpaired_text"])

    @property
    def speech(self) -> str:
        """The data directory of untranscribed speech, if there is one."""
        return self.seed["unlabeled"] or self.seed["unpaired_speech"]

    @property
    def speech_set(self) -> str:
        """The name under which that speech is dumped."""
        return "unlabeled" if self.seed["unlabeled"] else "unpaired"

    @property
    def methods(self) -> list[str]:
        """The runs that are judged against the control."""
        runs = self._teachers if self.seed["unlabeled"] else self._cycle_modes
        labelled = ["labelled"] if self.speech and self.seed["labeller"] else []
        return [*runs, *labelled, *self.students]

    @property
    def students(self) -> list[str]:
        """The generations of self-training. Each learns the labels of the one before."""
        count = self.seed.number("generations") if self.seed["unlabeled"] else 0
        return [f"student{n}" for n in range(1, count + 1)]

    def has_fixed_labels(self, run: str) -> bool:
        return run in ("labelled", "oracle", *self.students)

    @property
    def runs(self) -> list[str]:
        has_oracle = self.seed["unlabeled"] and self.seed["oracle"]
        return ["control", *self.methods, *(["oracle"] if has_oracle else [])]

    def directory(self, run: str) -> str:
        """Where a run goes. A recipe may set study_prefix and study_suffix to name it otherwise."""
        seed = self.seed
        if "study_prefix" not in seed.variables:
            return f"{seed['expdir']}_{run}{seed.get('study_suffix')}"
        return f"exp/{seed['study_prefix']}{run}{seed.get('study_suffix')}{seed['variant']}"

    def is_cycle(self, run: str) -> bool:
        return run == "cycle" if self.seed["unlabeled"] else run != "labelled"

    def method_of(self, run: str) -> str:
        return self.seed["teacher_method"] if run == "teacher" else run

    def config_of(self, run: str) -> str:
        """The file of a method's own settings."""
        if not self.seed["unlabeled"]:
            return self.seed["cycle_config"]
        method = self.method_of(run)
        for config in (f"conf/{method}.yaml", f"utils/conf/{method}.yaml"):
            if Path(config).exists():
                return config
        cure = f"Describe it in conf/{method}.yaml."
        raise UserError(f"there is no method '{method}'", cure=cure)

    def labels_with_lm(self, run: str) -> bool:
        return self.seed.is_on("label_with_lm") and self.method_of(run) == "pseudo_label"

    def language_model(self) -> str:
        """The seed model's LM, which must be there by now, or nothing if it has none."""
        if weights := self.seed.ask("decoded_lm"):
            self.seed.run("made_by", 5 if self.seed.number("lm_n_average") else 3, weights)
        return weights

    @property
    def epochs(self) -> str:
        """--epochs, where it shortens the runs. It never lengthens them."""
        own, asked = (
            configured(self.seed["continue_config"], "epochs", "epoch"),
            self.seed["epochs"],
        )
        return "" if own.isdecimal() and asked.isdecimal() and int(own) < int(asked) else asked

    @property
    def shared_objective(self) -> list[str]:
        """What every run adds to the supervised loss, such as the seed's CR-CTC."""
        if given := self.seed.training_flags.get("objective"):
            return [name for name in class_names(given) if name != "hybrid"]
        named = map(_objective_in, (self.seed["continue_config"], self.seed["train_config"]))
        return next((names for names in named if names is not None), [])

    def objective_of(self, run: str) -> str:
        """The shared objective with a run's method on top, as --objective takes it."""
        has_labels = self.has_fixed_labels(run)
        own = ["fixed_labels"] if has_labels else _objective_in(self.config_of(run)) or []
        return ",".join(dict.fromkeys([*self.shared_objective, *own]))

    def flags_for(self, objective: str) -> list[str]:
        """Return those of run.sh's flags that are options of a method in this objective."""
        words = self.seed.variables.get("method_options", [])
        pairs = zip(words[::2], words[1::2], strict=True)
        return [flag for owners, flag in pairs if {*owners.split(",")} & {*objective.split(",")}]

    def batch_limit(self, unit: str) -> str:
        """The size, bins or frames_in of each batch of the other speech: the first method's."""
        config = self.config_of([*self._teachers, "pseudo_label"][0])
        return configured(config, f"unlabeled_batch_{unit}", f"unpaired_batch_{unit}") or "0"

    def require_possible(self) -> None:
        """Refuse before the first stage what would stop a later one."""
        seed = self.seed
        if seed["unlabeled"] and (seed["unpaired_speech"] or seed["unpaired_text"]):
            cause = "--unlabeled and --unpaired-* start different studies"
            raise UserError(cause, cure="Run one after the other.")
        if seed["unlabeled"] and seed["teacher_method"] == "cycle":
            raise UserError("the cycle has no teacher", cure="Give --other-methods cycle.")
        if not self.methods:
            cure = "Give --generations or --labeller."
            raise UserError("--teacher-method none leaves nothing to run", cure=cure)
        has_cycle = any(map(self.is_cycle, self.methods))
        if has_cycle and seed["input_kind"] == "sound":
            cure = "Leave out --pretrained and --on-the-fly."
            raise UserError("the cycle's TTS needs dumped features, not waveforms", cure=cure)
        if seed.is_on("use_wordlm") and (has_cycle or seed.is_on("label_with_lm")):
            cause = f"--label-with-lm and --unpaired-* need an LM over {seed['units']} units"
            raise UserError(cause, cure="Give --use-wordlm false.")
        for run in self._teachers if seed["unlabeled"] else ():
            self.config_of(run)
            if self.labels_with_lm(run) and not seed.is_on("use_lm"):
                raise UserError("--label-with-lm true needs --use-lm true")

    @property
    def _teachers(self) -> list[str]:
        first = [] if self.seed["teacher_method"] == "none" else ["teacher"]
        return first + self.seed["other_methods"].split()

    @property
    def _cycle_modes(self) -> list[str]:
        speech, text = self.seed["unpaired_speech"], self.seed["unpaired_text"]
        data_of = {"speech": speech, "text": text, "both": speech and text}
        possible = [mode for mode, data in data_of.items() if data]
        for mode in self.seed["modes"].split():
            if mode not in possible:
                raise UserError(f"with this data --modes takes {' '.join(possible)}, not '{mode}'")
        return self.seed["modes"].split() or possible


def _objective_in(config: str) -> list[str] | None:
    """The names in a config's `objective`, but for the default. None if it has no such key."""
    for setting in sources.from_file(Path(config)) if Path(config).is_file() else []:
        if setting.name == "objective":
            names = class_names(locate_class(",".join(setting.words), Path(config)))
            return [name for name in names if name != "hybrid"]
    return None
