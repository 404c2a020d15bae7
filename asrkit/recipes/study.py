"""The runs of a study, which all go on from the seed model of stages 4 and 5."""

from dataclasses import dataclass
from pathlib import Path

from asrkit.errors import UserError
from asrkit.recipes.layout import Layout, average_name
from asrkit.recipes.variables import Variables, configured


@dataclass(frozen=True)
class Study:
    layout: Layout

    @property
    def variables(self) -> Variables:
        return self.layout.variables

    @property
    def study_runs(self) -> list[str]:
        """What is judged against the control."""
        variables = self.variables
        runs = self.teacher_runs if variables.unlabeled else self._cycle_modes
        has_cycle = "cycle" in runs or not variables.unlabeled
        if has_cycle and (variables.pretrained or variables.on_the_fly):
            cure = "Leave out --pretrained and --on-the-fly."
            raise UserError("the cycle's TTS needs dumped features, not waveforms", cure=cure)
        has_labels = variables.labeller and (variables.unlabeled or variables.unpaired_speech)
        return runs + ["labelled"] * bool(has_labels)

    @property
    def _cycle_modes(self) -> list[str]:
        variables = self.variables
        speech, text = variables.unpaired_speech, variables.unpaired_text
        data_of = {"speech": speech, "text": text, "both": speech and text}
        possible = [mode for mode, data in data_of.items() if data]
        for mode in variables.modes.split():
            if mode not in possible:
                raise UserError(f"with this data --modes takes {' '.join(possible)}, not '{mode}'")
        return variables.modes.split() or possible

    @property
    def teacher_runs(self) -> list[str]:
        variables = self.variables
        runs = ["teacher"] * (variables.teacher_method != "none") + variables.other_methods.split()
        if variables.teacher_method == "cycle":
            raise UserError("the cycle has no teacher", cure="Give --other-methods cycle.")
        if not (runs or variables.labeller):
            raise UserError("--teacher-method none leaves nothing to run", cure="Give --labeller.")
        return runs

    def study_dir(self, run: str) -> str:
        prefix, suffix = self.variables.study_prefix, self.variables.study_suffix
        return f"exp/{self.layout.expname + '_' if prefix is None else prefix}{run}{suffix}"

    def study_model_name(self) -> str:
        return average_name("teacher", self.variables.study_n_average, by_validation=True)

    def last_model_name(self) -> str:
        return average_name(self.variables.recog_part, 1, by_validation=False)

    def study_epochs(self) -> str:
        """--epochs shortens the continued runs too, and never lengthens them."""
        variables = self.variables
        own = configured(variables.continue_config, "epochs", "epoch")
        is_shorter = (
            own.isdecimal() and variables.epochs.isdecimal() and int(own) < int(variables.epochs)
        )
        return "" if is_shorter else variables.epochs

    def method_config(self, run: str) -> str:
        method = self._method_of(run)
        for config in (f"conf/{method}.yaml", f"utils/conf/{method}.yaml"):
            if Path(config).exists():
                return config
        raise UserError(
            f"there is no method '{method}'", cure=f"Describe it in conf/{method}.yaml."
        )

    @property
    def shared_objective(self) -> list[str]:
        """Flags that take the seed's objective out of all runs, if a method would replace it."""
        variables = self.variables
        is_replaced = variables.unlabeled or "labelled" in self.study_runs
        configs = variables.train_config, variables.continue_config
        has_own = any(configured(config, "objective") for config in configs)
        return ["--objective", "hybrid"] if is_replaced and has_own else []

    @property
    def unlabeled_batch(self) -> list[str]:
        """Flags that give every run the first method's batches of untranscribed speech."""
        sizes = self._unlabeled_batch
        return [
            f"--unlabeled-batch-{unit.replace('_', '-')}={size}" for unit, size in sizes.items()
        ]

    @property
    def unpaired_batch(self) -> list[str]:
        """The same for the cycle."""
        return [f"--unpaired-batch-frames-in={self._unlabeled_batch['frames_in']}"]

    @property
    def _unlabeled_batch(self) -> dict[str, str]:
        config = self.variables.cycle_config
        if self.variables.unlabeled:
            config = self.method_config([*self.teacher_runs, "pseudo_label"][0])
        return {
            unit: configured(config, f"unlabeled_batch_{unit}", f"unpaired_batch_{unit}") or "0"
            for unit in ("size", "bins", "frames_in")
        }

    def labelling_lm(self, run: str) -> str:
        if not (self.variables.label_with_lm and self._method_of(run) == "pseudo_label"):
            return ""
        if not self.variables.use_lm:
            raise UserError("--label-with-lm true needs --use-lm true")
        return self.layout.decoded_lm()

    def _method_of(self, run: str) -> str:
        return self.variables.teacher_method if run == "teacher" else run

    # The cycle's unpaired text, and the language model that has also read it

    def unpaired_tokens(self) -> str:
        return f"data/local/unpaired{self.layout.unit_suffix}.txt"

    def extra_lm_dir(self) -> str:
        return f"{self.layout.lmexpdir}_extra"

    def extra_lm_decode_dir(self, experiment: str, model: str) -> str:
        name, lm_name = self.layout.recog_sets[-1], f"{self.layout.lmtag}_extra"
        return self.layout.decode_dir_with_lm(experiment, model, name, lm_name)

    # The verdict

    @property
    def compared_sets(self) -> str:
        """The table's columns, in the order of each run's `compared_dirs`."""
        variables, sets = self.variables, self.layout.recog_sets
        further = {"text": variables.unpaired_text, "last": variables.study_scores_last}
        return " ".join(
            [*sets, *(f"{sets[-1]}+{name}" for name, is_on in further.items() if is_on)]
        )

    @property
    def compared_dirs(self) -> list[str]:
        layout, directories = self.layout, []
        has_oracle = self.variables.unlabeled and self.variables.oracle
        for experiment, model in self._models(*(["oracle"] if has_oracle else [])):
            directories += [layout.decode_dir_of(experiment, model, s) for s in layout.recog_sets]
            if self.variables.unpaired_text:
                directories.append(self.extra_lm_decode_dir(experiment, model))
            if self.variables.study_scores_last:
                last, tested = self.last_model_name(), layout.recog_sets[-1]
                directories.append(layout.decode_dir_of(experiment, last, tested))
        return directories

    @property
    def dev_dirs(self) -> list[str]:
        """Of the models that are packed. No test set has a say in which is shipped."""
        layout, dev = self.layout, self.variables.train_dev
        parts = [name for name in layout.recog_sets if name.startswith("dev")]
        sets = [dev] if dev in layout.recog_sets else parts
        return [layout.decode_dir_of(*model, name) for model in self._models() for name in sets]

    def _models(self, *more_runs: str) -> list[tuple[str, str]]:
        seed = self.layout.expdir, self.layout.decoded_model_name()
        runs = ("control", *self.study_runs, *more_runs)
        return [seed, *((self.study_dir(run), self.study_model_name()) for run in runs)]
