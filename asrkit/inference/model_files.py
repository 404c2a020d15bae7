"""What a model's name stands for: a checkpoint, a pack, or a model of transformers or ESPnet2."""

import re
from pathlib import Path
from typing import Literal

from asrkit.errors import UserError
from asrkit.provenance import file_digests
from asrkit.stored.model_json import ESPNET2_FILES, FILE_NAME, WEIGHTS_NAME
from asrkit.stored.pack import MANIFEST

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?", re.ASCII)


def kind_of(name: str) -> Literal["checkpoint", "pack", "pretrained"]:
    path = Path(name)
    if path.is_file():
        is_espnet2s = path.suffix == ".pth" and path.with_name("config.yaml").exists()
        return "pretrained" if is_espnet2s else "checkpoint"
    if (path / MANIFEST).exists():
        return "pack"
    if not path.exists() and WEIGHTS_NAME.fullmatch(path.name):
        raise UserError("there is no such file", where=name)
    is_local = path.exists() or (path.parent != Path() and path.parent.is_dir())  # or mistyped
    is_described = any((path / file).exists() for file in ("config.json", *ESPNET2_FILES))
    if is_described or (_HUB_NAME.fullmatch(name) and not is_local):
        return "pretrained"
    cause = "this is not a packed model" if path.exists() else "there is no such directory"
    cure = "Give exp/<name>/model, which a recipe's last stage packs, or a checkpoint's file."
    raise UserError(cause, where=name, cure=cure)


def model_digest(name: str) -> str:
    """Return a digest that changes with the model, and not with its place."""
    if (kind := kind_of(name)) == "pretrained":
        from asrkit.families.hub_source import ModelSource  # slow to import

        return ModelSource(name).digest()
    path = Path(name)
    files = [path / MANIFEST] if kind == "pack" else [path, path.with_name(FILE_NAME)]
    return file_digests.of_words(file_digests.of_file(file) for file in files if file.is_file())
