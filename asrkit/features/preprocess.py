"""ESPnet1's `preprocess-conf`: a list of transforms applied as utterances are loaded."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from asrkit.config import Settings, option, sources, to_dict
from asrkit.errors import UserError
from asrkit.features.transforms import TRANSFORMS, Transform


@dataclass(frozen=True)
class _Step:
    type: str = option(help="The transform's name.")


@dataclass(frozen=True)
class Preprocess:
    transforms: tuple[Transform, ...] = ()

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
        transforms = (
            _build(Settings(sources.from_yaml_mapping(step, path)), sources.place_of(step, path))
            for step in steps.value
        )
        return cls(tuple(transforms))

    @classmethod
    def from_stored(cls, steps: Iterable[Mapping[str, Any]], where: object) -> "Preprocess":
        return cls(tuple(_build(Settings.from_stored(step, where), where) for step in steps))

    def to_stored(self) -> list[dict[str, Any]]:
        names = {kind: name for name, kind in TRANSFORMS.items()}
        return [{"type": names[type(step)], **to_dict(step)} for step in self.transforms]

    def without_augmentation(self) -> "Preprocess":
        return Preprocess(tuple(step for step in self.transforms if not step.training_only))

    def split_off_timing(self) -> tuple["Preprocess", "Preprocess"]:
        """The transforms that move frames, and the others."""
        timing = tuple(step for step in self.transforms if not step.keeps_time)
        return Preprocess(timing), Preprocess(tuple(s for s in self.transforms if s.keeps_time))

    def __call__(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for transform in self.transforms if len(features) else ():
            features = transform(features, rng)
        return features


def _build(settings: Settings, where: object) -> Transform:
    try:
        name = settings.get(_Step).type
    except UserError:
        raise UserError("this transform needs a 'type'", where=where) from None
    if name not in TRANSFORMS:
        cure = f"Choose from {', '.join(TRANSFORMS)}."
        raise UserError(f"the transform '{name}' is not supported", where=where, cure=cure)
    settings.refuse_unknown([_Step, TRANSFORMS[name]], inert=["inplace", "mode"])
    return settings.get(TRANSFORMS[name])
