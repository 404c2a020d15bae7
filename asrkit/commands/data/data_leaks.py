"""Check that no speech of dev or test is in another set, with exit status 1 if there is any.

Utterances are compared by their audio, their times and their channel, and not by their names. A
link, a copied file, the same samples in another lossless format and a copy at another speed are
all found. No command of a wav.scp is run.
"""

from asrkit.commands.data.leaks import Sets, require_no_leaks
from asrkit.commands.outputs import Outputs
from asrkit.config import Settings

OPTIONS = (Sets,)
OUTPUTS: Outputs = {}


def run(settings: Settings) -> None:
    require_no_leaks(settings.get(Sets))
    print("No speech is shared between the training, dev and test sets.")
