"""Synthesise the recogniser's features from text. This is tts_decode.py.

It writes OUT.ark and OUT.scp, and beside them a data.json for asr-recog, plots in probs/ and, with
--cmvn or --vocoder, waveforms in wav/.
"""

from collections.abc import Iterator
from pathlib import Path

from asrkit.app.outputs import Outputs
from asrkit.app.synthesis import SynthesisJob, synthesize
from asrkit.config import Settings
from asrkit.models.tts.interface import SynthesisOptions
from asrkit.provenance.guard import Output, Unforeseen
from asrkit.text.tokenizers import UnitOptions


def _features_and_examples(stem: Path, settings: Settings) -> Iterator[Output]:
    yield from (Path(f"{stem}.ark"), Path(f"{stem}.scp"), stem.with_name("data.json"))
    yield from (Unforeseen(stem.with_name(folder)) for folder in ("probs", "wav"))


OPTIONS = (SynthesisJob, SynthesisOptions, UnitOptions)
OUTPUTS: Outputs = {"out": _features_and_examples}
INERT = ("debugmode",)
run = synthesize
