"""Where the arguments in ESPnet1's `model.json` differ from those in ours."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asrkit.config import Settings
from asrkit.config.unsupported import UnsupportedInModels
from asrkit.errors import UserError
from asrkit.features.preprocess import Preprocess


def require_pytorch(arguments: Mapping[str, Any], where: Path) -> None:
    if arguments.get("backend") == "chainer":
        raise UserError("models of ESPnet1's Chainer backend are not supported", where=where)


def asr_arguments(arguments: Mapping[str, Any], where: Path) -> dict[str, Any]:
    """Translate the stored arguments of ESPnet1's asr_train.py into ours."""
    require_pytorch(arguments, where)
    own = {name: value for name, value in arguments.items() if value is not None}
    own.pop("decoder", None)  # ESPnet1 has no such option, so it is a fork's own
    try:
        Settings.from_stored(own, where).get(UnsupportedInModels)
    except UserError as error:
        raise error.at(where) from None
    for name in ("pos_enc_layer_type", "selfattn_layer_type"):
        if (key := f"transformer_encoder_{name}") in own and str(own[key]).startswith("legacy_"):
            own |= {key: own[key].removeprefix("legacy_"), "rel_pos_type": "legacy"}
    return own


def find_preprocess(name: object, description: Path) -> Preprocess:
    """ESPnet1 stores only the file's name, as seen from the recipe's directory."""
    if not name:
        return Preprocess()
    if not (isinstance(name, str) and name.isprintable() and Path(name).name):
        raise UserError("its preprocess_conf is not a file's name", where=description)
    from_above = (directory / name for directory in description.absolute().parents)
    for path in (description.with_name(Path(name).name), *from_above, Path(name)):
        if path.is_file():
            return Preprocess.read(path)
    cure = (
        f"Copy it from the model's recipe to {description.with_name(Path(name).name)}. If it only "
        "augmented, as SpecAugment does, a file with the line 'process: []' will do."
    )
    cause = f"the model was trained with the preprocessing in {name}, which is not there"
    raise UserError(cause, where=description, cure=cure)
