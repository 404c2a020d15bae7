"""Run one of ESPnet2's programs, under the Python of tools/peers/espnet.

It imports packages that a Conformer never uses. They are left out, as are its checks of types,
which also makes it faster.
"""

import runpy
import sys
from unittest.mock import MagicMock

UNUSED = """
    einops einops.layers.torch g2p_en hydra jaconv jamo omegaconf tacotron_cleaner
    tacotron_cleaner.cleaners torchaudio torchaudio.compliance torchaudio.compliance.kaldi
    espnet2.tasks.enh_s2t
"""

if __name__ == "__main__":
    sys.modules |= {name: MagicMock() for name in UNUSED.split()}
    # It does without transformers where that cannot be imported.
    sys.modules["transformers"] = None  # type: ignore[assignment]
    sys.modules["typeguard"] = MagicMock(typechecked=lambda function: function)
    runpy.run_module(f"espnet2.bin.{sys.argv.pop(1)}", run_name="__main__")
