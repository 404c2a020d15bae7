"""Tying an ESPnet1 recipe to asrkit: a new path.sh, and links in utils/ and steps/.

What is in the way moves to `before_asrkit`. Nothing is deleted or written through a link.
"""

import itertools
import logging
import os
from pathlib import Path

from asrkit.files import atomic_write
from asrkit.recipes.own_settings import own_settings
from asrkit.recipes.stages import read_template, utils_directory

logger = logging.getLogger(__name__)

BACKUP = "before_asrkit"
_STAND_IN = ".asrkit"  # $MAIN_ROOT, as utils/adopted/path.sh has it
IN_KALDI = {  # what recipes call under $KALDI_ROOT, and what of the recipe's serves for it
    "egs/wsj/s5/steps": "steps",
    "egs/wsj/s5/utils": "utils",
    "tools/sctk/bin/sclite": "utils/sclite",
    "tools/sph2pipe/sph2pipe": "utils/sph2pipe",
    "tools/sph2pipe_v2.5/sph2pipe": "utils/sph2pipe",
}
_OWN_LINES = "\n# This recipe's own settings. asrkit adopt keeps what is below this line.\n"


def provided_scripts() -> dict[str, Path]:
    """List the scripts that asrkit provides, by the paths that they have in a recipe."""
    utils = utils_directory()
    programs = (path for pattern in ("*", "data/*", "steps/*") for path in utils.glob(pattern))
    paths = [path for path in programs if path.is_file() and os.access(path, os.X_OK)]
    scripts = {}
    for path in sorted([*paths, utils / "parse_options.sh", utils / "thin.sh"]):
        name = path.relative_to(utils).as_posix()
        scripts[name if name.startswith("steps/") else f"utils/{name}"] = path
    return scripts


def adopt(recipe: Path) -> None:
    installed = recipe / _STAND_IN / "utils"
    installed.parent.mkdir(exist_ok=True)
    installed.unlink(missing_ok=True)
    installed.symlink_to(utils_directory())
    for name, script in provided_scripts().items():
        for folder in reversed(Path(name).parents[:-1]):
            _make_own_folder(recipe, recipe / folder)
        _link(recipe, recipe / name, installed / script.relative_to(utils_directory()))
    for name, target in IN_KALDI.items():
        _link(recipe, recipe / _STAND_IN / "tools" / "kaldi" / name, recipe / target)
    _write_path_sh(recipe)


def _make_own_folder(recipe: Path, folder: Path) -> None:
    """A link to a shared folder becomes a folder of links, so its other scripts stay in reach."""
    if folder.is_dir() and not folder.is_symlink():
        return
    entries = sorted(folder.resolve().iterdir()) if folder.is_dir() else []
    _set_aside(recipe, folder)
    folder.mkdir()
    ours = provided_scripts()
    for entry in entries:
        if (folder / entry.name).relative_to(recipe).as_posix() not in ours:
            (folder / entry.name).symlink_to(entry)


def _link(recipe: Path, link: Path, target: Path) -> None:
    relative = Path(os.path.relpath(target, link.parent))
    if not (link.is_symlink() and link.readlink() == relative):
        _set_aside(recipe, link)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(relative)


def _set_aside(recipe: Path, path: Path) -> None:
    if not os.path.lexists(path):
        return
    name = path.relative_to(recipe)
    backups = (recipe / BACKUP / f"{n}" if n > 1 else recipe / BACKUP for n in itertools.count(1))
    kept = next(backup / name for backup in backups if _is_free(backup, name))
    kept.parent.mkdir(parents=True, exist_ok=True)
    path.rename(kept)
    logger.info("%s is now %s", name, kept.relative_to(recipe))


def _is_free(backup: Path, name: Path) -> bool:
    is_behind_link = any((backup / folder).is_symlink() for folder in name.parents[:-1])
    return not is_behind_link and not os.path.lexists(backup / name)


def _write_path_sh(recipe: Path) -> None:
    path = recipe / "path.sh"
    earlier = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
    if _OWN_LINES in earlier:
        own = earlier.partition(_OWN_LINES)[2]
    else:
        settings = own_settings(earlier)
        own = settings.text
        for command in settings.left_out:
            logger.warning("the new path.sh lacks `%s`. Add it at the end if you need it", command)
    if (content := read_template("adopted/path.sh") + _OWN_LINES + own) != earlier:
        _set_aside(recipe, path)
        with atomic_write(path) as file:
            file.write(content.encode(errors="surrogateescape"))
