"""Where the shared stages are."""

from pathlib import Path


def utils_directory() -> Path:
    """A wheel carries `utils` inside the package, and a checkout has it beside."""
    package = Path(__file__).resolve().parents[1]
    return package / "utils" if (package / "utils").is_dir() else package.parent / "utils"
