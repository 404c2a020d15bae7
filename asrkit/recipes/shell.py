"""Handing names to the stages: values become variables, and methods become shell functions."""

import inspect
import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import asdict

from asrkit.recipes.layout import Layout
from asrkit.recipes.study import Study
from asrkit.recipes.variables import Variables

_VARIABLES = (
    *("recorded_set", "original_set", "train_set", "held_out_sets", "input_kind"),
    *("dict", "unit_suffix", "unit_options", "lm_unit_options", "lm_flag"),
    *("estimated_ngram", "word_options"),
    *("lmtag", "lmexpname", "lmexpdir", "tag", "expname", "expdir", "decode_dirs"),
)
_STUDY_VARIABLES = (
    *("study_runs", "shared_objective", "unlabeled_batch", "unpaired_batch"),
    *("compared_sets", "compared_dirs", "dev_dirs"),
)


def definitions(variables: Variables) -> str:
    """All that the stages need to be told, for bash to evaluate."""
    layout = Layout(variables)
    values = asdict(variables) | {name: getattr(layout, name) for name in _VARIABLES}
    lines = [assignment(name, value) for name, value in values.items() if value is not None]
    lines += _functions(layout.dump_of, layout.json_of, layout.lm_text_dir)
    lines += _functions(layout.tts_dir, layout.vocoder_dir)
    lines += _functions(layout.decoded_model_name, layout.decoded_lm, layout.decode_dir_of)
    if variables.unlabeled or variables.has_unpaired_data:
        lines += _study_definitions(Study(layout))
    return "".join(lines)


def _study_definitions(study: Study) -> list[str]:
    lines = [assignment(name, getattr(study, name)) for name in _STUDY_VARIABLES]
    lines += _functions(study.study_dir, study.study_model_name, study.study_epochs)
    lines += _functions(study.last_model_name)
    if study.variables.unlabeled:
        lookups = study.method_config, study.labelling_lm
        return [*lines, *(_lookup(method, study.teacher_runs) for method in lookups)]
    return lines + _functions(study.unpaired_tokens, study.extra_lm_dir, study.extra_lm_decode_dir)


def assignment(name: str, value: object) -> str:
    if isinstance(value, list):
        return f"{name}=({shlex.join(value)})\n"
    return f"{name}={str(value).lower() if isinstance(value, bool) else shlex.quote(str(value))}\n"


def _functions(*methods: Callable[..., str]) -> list[str]:
    return [_function(method) for method in methods]


def _function(method: Callable[..., str]) -> str:
    """For a method that only sets its arguments into a name. No name can hold the NUL."""
    count = len(inspect.signature(method).parameters)
    name = shlex.quote(method(*(f"\0{number}" for number in range(1, count + 1))))
    name = re.sub(r"\0(\d)", r"""'"$\1"'""", name)
    return f"{method.__name__}() {{ printf '%s\\n' {name}; }}\n"


def _lookup(method: Callable[[str], str], keys: Iterable[str]) -> str:
    cases = (f"{shlex.quote(key)}) printf '%s\\n' {shlex.quote(method(key))} ;; " for key in keys)
    return f"{method.__name__}() {{ case $1 in {''.join(cases)}esac; }}\n"
