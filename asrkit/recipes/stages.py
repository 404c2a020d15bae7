"""The shared stages and templates that come with asrkit."""

import shlex
import sysconfig
from pathlib import Path


def utils_directory() -> Path:
    """Find `utils`, which a wheel carries inside the package and a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / "utils" if (package / "utils").is_dir() else package.parent / "utils"


def read_template(name: str) -> str:
    """Read a file of `utils`, with this installation's programs in place of /path/to/bin."""
    text = (utils_directory() / name).read_text(encoding="utf-8")
    return text.replace("/path/to/bin", shlex.quote(sysconfig.get_path("scripts")))
