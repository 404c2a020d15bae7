"""From samples to a model's input in one step: what `fbank` and `dump` do through files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asrkit.audio.waveforms import ChannelOptions
from asrkit.config import Settings, option, sources, to_dict
from asrkit.errors import UserError
from asrkit.features.cmvn import Cmvn
from asrkit.features.deltas import with_deltas
from asrkit.features.fbank import Fbank, FbankOptions
from asrkit.features.griffin_lim import griffin_lim


@dataclass(frozen=True)
class FeaturePipeline:
    options: FbankOptions
    cmvn: Cmvn
    deltas: bool = False

    @classmethod
    def read(
        cls, fbank_conf: Path | None, cmvn_ark: Path, deltas: bool = False
    ) -> "FeaturePipeline":
        settings = Settings(sources.from_file(fbank_conf) if fbank_conf else ())
        settings.refuse_unknown([FbankOptions, ChannelOptions])  # a channel is in data.json
        options, cmvn = settings.get(FbankOptions), Cmvn.read(cmvn_ark)
        if (size := _size(options)) != len(cmvn.mean):
            raise UserError(
                f"these statistics have {len(cmvn.mean)} dimensions, the filterbanks {size}",
                where=cmvn_ark,
                cure="Compute them with the same conf/fbank.conf.",
            )
        return cls(options, cmvn, deltas)

    @classmethod
    def from_stored(cls, stored: object, where: object) -> "FeaturePipeline":
        match stored:
            case {"fbank": fbank, "mean": [*mean], "deviation": [*spread], "deltas": bool(deltas)}:
                options = Settings.from_stored(fbank, where).get(FbankOptions)
                are_numbers = all(
                    isinstance(x, int | float) and abs(x) < 1e30 for x in mean + spread
                )
                if are_numbers and len(mean) == len(spread) == _size(options) and min(spread) > 0:
                    return cls(options, Cmvn(np.array(mean), np.array(spread)), deltas)
        raise UserError("its front_end is incomplete or malformed", where=where)

    def to_stored(self) -> dict[str, Any]:
        statistics = {"mean": self.cmvn.mean.tolist(), "deviation": self.cmvn.deviation.tolist()}
        return {"fbank": to_dict(self.options), "deltas": self.deltas, **statistics}

    @property
    def sample_rate(self) -> int:
        return round(self.options.sample_frequency)

    @property
    def size(self) -> int:
        return len(self.cmvn.mean) * (3 if self.deltas else 1)

    def __call__(self, samples: np.ndarray, seed: int = 0) -> np.ndarray:
        """Turn samples at `sample_rate` into (frames, size). The seed is for dither."""
        features = self.cmvn(self.fbank(samples, seed))
        return with_deltas(features) if self.deltas else features

    def sound_of(self, features: np.ndarray) -> np.ndarray:
        """Turn features, (frames, size), into samples by Griffin-Lim. Any deltas are ignored."""
        return griffin_lim(self.cmvn.undo(features[:, : len(self.cmvn.mean)]), self.fbank)

    @cached_property
    def fbank(self) -> Fbank:
        return Fbank(self.options)


def _size(options: FbankOptions) -> int:
    return int(Fbank(options)(np.zeros(round(options.sample_frequency))).shape[1])


@dataclass(frozen=True)
class OnTheFlyOptions:
    """The front end"""

    cmvn: Path | None = option(
        None,
        "Global CMVN statistics. They are needed to compute filterbanks on the fly from audio, "
        "and to add noise, reverberation or padding to dumped ones.",
    )
    fbank_conf: Path | None = option(None, "The filterbank options that go with --cmvn.")
    do_delta: bool = option(False, "With --cmvn, the features have deltas appended.")

    def __post_init__(self) -> None:
        if not self.cmvn and (self.fbank_conf or self.do_delta):
            raise UserError("--fbank-conf and --do-delta go with --cmvn")

    def build(self) -> FeaturePipeline | None:
        return (
            FeaturePipeline.read(self.fbank_conf, self.cmvn, self.do_delta) if self.cmvn else None
        )
