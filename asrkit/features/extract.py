"""Filterbanks for the utterances of a data directory."""

import logging
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from asrkit.errors import UserError, raise_together, some
from asrkit.features import audio
from asrkit.features.bandwidth import rate_within
from asrkit.features.fbank import Fbank
from asrkit.formats.datadir import DataDir
from asrkit.formats.segments import Segment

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
    channel: int | None = None,
    bandwidth: float | None = None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the features of these recordings' utterances, decoding each recording once.

    `channel` is for those that name none themselves. Unreadable audio is reported at the end,
    all of it together.
    """
    errors, upsampled = [], []
    target_rate = fbank.options.sample_frequency
    for recording, utterances in utterances_of.items():
        segments = {utterance: data.segments[utterance] for utterance in utterances}
        try:
            choose = partial(_channels_of, segments.values(), channel)
            waveforms, info = audio.read_channels(data.recordings[recording], choose)
        except UserError as error:
            errors.append(error.at(recording))
            continue
        if (rate := info.rate) < target_rate:
            upsampled.append(recording)
        for utterance, segment in segments.items():
            samples = waveforms[segment.channel_among(info.channels, channel)]
            try:
                speech = audio.cut(samples, rate, segment)
            except UserError as error:
                errors.append(error.at(utterance))
                continue
            speech = audio.resample(speech, rate, narrow_rate := rate_within(bandwidth, rate))
            for speed in speeds:
                name = name_at_speed(utterance, speed)
                resampled = audio.resample(speech, narrow_rate * speed, target_rate)
                yield name, fbank(resampled, seed=zlib.crc32(name.encode()))
    if upsampled:
        logger.warning(
            "upsampled to %g Hz, which leaves their upper bands empty: %s",
            target_rate,
            some(upsampled),
        )
    raise_together(errors, "audio that cannot be used")


def _channels_of(segments: Iterable[Segment], default: int | None, count: int) -> set[int | None]:
    return {segment.channel_among(count, default) for segment in segments}
