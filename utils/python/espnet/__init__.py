"""What makes `python -m espnet.bin.asr_train` run asrkit in an adopted recipe.

The rest of an ESPnet that is installed stays in reach, for a user's own model class.
"""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
