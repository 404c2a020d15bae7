"""ESPnet1's `preprocess-conf`: a list of transforms applied as utterances are loaded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from asrkit.config import Settings, option, sources, to_dict
from asrkit.errors import UserError
from asrkit.features.acoustics import ACOUSTIC_STEPS, AcousticStep, NoSpeech, apply_steps
from asrkit.features.domains import Domain, MelPowers, Waveforms
from asrkit.features.pipeline import FeaturePipeline
from asrkit.features.transforms import TRANSFORMS, Transform

STEPS: dict[str, type[Transform] | type[AcousticStep]] = {**ACOUSTIC_STEPS, **TRANSFORMS}
_NAMES = {kind: name for name, kind in STEPS.items()}


@dataclass(frozen=True)
class _Step:
    type: str = option(help="The transform's name.")


@dataclass(frozen=True)
class Preprocess:
    """The steps of a preprocess-conf. Acoustic ones come first, and a model does not keep them."""

    transforms: tuple[Transform, ...] = ()
    acoustics: tuple[AcousticStep, ...] = ()
    domain: Domain | None = None  # in which the acoustic steps work; see `for_input`

    @classmethod
    def read(cls, path: Path | None) -> "Preprocess":
        if path is None:
            return cls()
        root = sources.compose_yaml(path)
        sections = {k.value: v for k, v in root.value} if isinstance(root, yaml.MappingNode) else {}
        steps = sections.pop("process", None)
        sections.pop("mode", None)  # ESPnet1 knows no mode but "sequential"
        if sections or not isinstance(steps, yaml.SequenceNode):
            raise UserError(
                "expected 'process:' with a list of transforms, and no more", where=path
            )
        return cls._of(
            (Settings(sources.from_yaml_mapping(step, path)), sources.place_of(step, path))
            for step in steps.value
        )

    @classmethod
    def from_stored(cls, steps: Iterable[Mapping[str, Any]], where: object) -> "Preprocess":
        return cls._of((Settings.from_stored(step, where), where) for step in steps)

    @classmethod
    def _of(cls, steps: Iterable[tuple[Settings, object]]) -> "Preprocess":
        transforms: list[Transform] = []
        acoustics: list[AcousticStep] = []
        for settings, where in steps:
            if isinstance(step := _build(settings, where), Transform):
                transforms.append(step)
            elif transforms:
                cause = f"'{_NAMES[type(step)]}' acts on sound, so it comes before the transforms"
                cure = f"Move it above '{_NAMES[type(transforms[0])]}'."
                raise UserError(cause, where=where, cure=cure)
            else:
                acoustics.append(step)
        return cls(tuple(transforms), tuple(acoustics))

    def to_stored(self) -> list[dict[str, Any]]:
        """Describe the transforms, as model.json keeps them."""
        return [_stored(step) for step in self.transforms]

    def to_settings(self) -> list[dict[str, Any]]:
        """Describe all steps and their clips, to compare with those of a resumed run."""
        acoustics = (_stored(step) | {"clips": step.clips.checksum()} for step in self.acoustics)
        return [*acoustics, *self.to_stored()]

    def for_input(
        self,
        pipeline: FeaturePipeline | None,
        sample_rate: int | None,
        bandwidth: float | None = None,
    ) -> "Preprocess":
        """Prepare the acoustic steps for waveforms at this rate, or else for these features."""
        if not self.acoustics:
            return self
        for step in self.acoustics:
            len(step.clips)  # names unusable files now, and lists them once for all workers
        if sample_rate:
            return replace(self, domain=Waveforms(sample_rate, bandwidth=bandwidth))
        if pipeline:
            return replace(self, domain=MelPowers(pipeline, bandwidth=bandwidth))
        raise UserError(
            f"'{_NAMES[type(self.acoustics[0])]}' needs to know how the features were made",
            cure="Give --cmvn, and the --fbank-conf and --do-delta that they were dumped with.",
        )

    def without_augmentation(self) -> "Preprocess":
        return Preprocess(tuple(step for step in self.transforms if not step.training_only))

    def needing_whole_utterances(self) -> list[str]:
        return [_NAMES[type(step)] for step in self.transforms if step.needs_whole_utterance]

    def split_off_timing(self) -> tuple["Preprocess", "Preprocess"]:
        """Split into the steps that move frames, and the others."""

        def those(keep_time: bool) -> Preprocess:
            transforms = tuple(step for step in self.transforms if step.keeps_time == keep_time)
            acoustics = tuple(step for step in self.acoustics if step.keeps_time == keep_time)
            return Preprocess(transforms, acoustics, self.domain)

        return those(keep_time=False), those(keep_time=True)

    def instead_of_speech(self, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
        """Draw an example of no speech to take this utterance's place, or most often None.

        It is apart from the other steps because the caller must then drop the transcript.
        """
        steps = [step for step in self.acoustics if isinstance(step, NoSpeech)]
        replaced = self._with_some_of(steps, matrix, rng)
        return None if replaced is matrix else Preprocess(self.transforms)(replaced, rng)

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        steps = [step for step in self.acoustics if not isinstance(step, NoSpeech)]
        features = self._with_some_of(steps, features, rng)
        for transform in self.transforms if len(features) else ():
            features = transform(features, rng)
        return features

    def _with_some_of(
        self, steps: Sequence[AcousticStep], matrix: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        drawn = [step for step in steps if rng.random() < step.probability]
        if not drawn or not len(matrix):
            return matrix
        assert self.domain, "for_input comes first"
        return apply_steps(drawn, self.domain, matrix, rng)


def _stored(step: Transform | AcousticStep) -> dict[str, Any]:
    options = {field.name for field in fields(step)}
    return {"type": _NAMES[type(step)]} | {k: v for k, v in to_dict(step).items() if k in options}


def _build(settings: Settings, where: object) -> Transform | AcousticStep:
    try:
        name = settings.get(_Step).type
    except UserError:
        raise UserError("this transform needs a 'type'", where=where) from None
    if name not in STEPS:
        cure = f"Choose from {', '.join(STEPS)}."
        raise UserError(f"the transform '{name}' is not supported", where=where, cure=cure)
    settings.refuse_unknown([_Step, STEPS[name]], inert=["inplace", "mode"])
    return settings.get(STEPS[name])
