"""Synthesise the recogniser's features from text. This is tts_decode.py.

It writes OUT.ark and OUT.scp, and beside them a data.json for asr-recog, plots in probs/ and, with
--cmvn or --vocoder, waveforms in wav/.
"""

from asrkit.app.synthesis import SynthesisJob, synthesize
from asrkit.models.tts.interface import SynthesisOptions
from asrkit.text.tokenizers import UnitOptions

OPTIONS = (SynthesisJob, SynthesisOptions, UnitOptions)
INERT = ("debugmode",)
run = synthesize
