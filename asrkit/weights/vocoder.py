"""What rebuilds a vocoder around its weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asrkit.config import Settings, to_dict
from asrkit.errors import UserError
from asrkit.features.pipeline import FeaturePipeline
from asrkit.files import read_json, write_json
from asrkit.models.vocoder.univnet import UnivNet, UnivNetOptions
from asrkit.stored.versions import VERSION_KEY, require_readable

FORMAT_VERSION = 1


@dataclass(frozen=True)
class VocoderDescription:
    feature_pipeline: FeaturePipeline
    options: UnivNetOptions

    def build(self) -> UnivNet:
        return UnivNet(self.feature_pipeline.size, self.feature_pipeline.fbank.shift, self.options)

    def write(self, path: Path, settings: dict[str, Any]) -> None:
        own = {"vocoder": "univnet", "front_end": self.feature_pipeline.to_stored()}
        write_json(path, settings | to_dict(self.options) | own | {VERSION_KEY: FORMAT_VERSION})

    @classmethod
    def read(cls, path: Path) -> "VocoderDescription":
        match read_json(path):
            case {"vocoder": str(), "front_end": front_end} as stored:
                require_readable(stored, FORMAT_VERSION, path)
                options = Settings.from_stored(stored, path).get(UnivNetOptions)
                return cls(FeaturePipeline.from_stored(front_end, path), options)
        raise UserError("this does not describe a vocoder of asrkit's", where=path)
