"""Filterbanks for the utterances of a data directory."""

import logging
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np

from asrkit.audio.bandwidth import rate_within
from asrkit.audio.recording import Recording
from asrkit.audio.shortfalls import warn_of_shortfalls
from asrkit.audio.waveforms import join, resample
from asrkit.errors import UserError, collecting, raise_together, some
from asrkit.features.fbank import Fbank
from asrkit.formats.datadir import DataDir

logger = logging.getLogger(__name__)


def name_at_speed(name: str, speed: float) -> str:
    """Name a perturbed copy of an utterance or speaker, as Kaldi does."""
    return name if speed == 1 else f"sp{speed:g}-{name}"


def name_at_own_speed(name: str) -> str:
    return re.sub(r"^sp[\d.]+-", "", name)


def extract(
    data: DataDir,
    utterances_of: Mapping[str, list[str]],
    fbank: Fbank,
    speeds: Sequence[float],
    channel: int | None,
    bandwidth: float | None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the features of these recordings' utterances, opening each recording once.

    `channel` is for those that name none themselves. Unreadable audio is reported at the end,
    all of it together.
    """
    errors, upsampled = list[UserError](), []
    target_rate = fbank.options.sample_frequency
    for recording, utterances in utterances_of.items():
        segments = {utterance: data.segments[utterance] for utterance in utterances}
        entry = data.recordings[recording]
        with (
            collecting(errors, recording),
            closing(Recording(entry, segments.values(), channel)) as source,
        ):
            if source.rate < target_rate:
                upsampled.append(recording)
            narrow_rate = rate_within(bandwidth, source.rate)
            for utterance, segment in segments.items():
                with collecting(errors, utterance):
                    speech = resample(join(source.blocks(segment)), source.rate, narrow_rate)
                    for speed in speeds:
                        name = name_at_speed(utterance, speed)
                        resampled = resample(speech, narrow_rate * speed, target_rate)
                        yield name, fbank(resampled, seed=zlib.crc32(name.encode()))
            warn_of_shortfalls({recording: source.missing})
    if upsampled:
        logger.warning(
            "upsampled to %g Hz, which leaves their upper bands empty: %s",
            target_rate,
            some(upsampled),
        )
    raise_together(errors, "audio that cannot be used")
