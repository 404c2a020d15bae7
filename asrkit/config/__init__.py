"""One configuration language: a dataclass field is a flag, a YAML key and its documentation."""

from asrkit.config.fields import option, positional, to_dict, to_flags
from asrkit.config.settings import Settings

__all__ = ["Settings", "option", "positional", "to_dict", "to_flags"]
