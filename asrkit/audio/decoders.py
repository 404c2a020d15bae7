"""Decoders of audio files: libsndfile where it is exact, and FFmpeg for everything else."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import numpy as np
import soundfile

from asrkit.audio import waveforms
from asrkit.audio.containers import (
    may_have_tracks,
    name_if_cut_short,
    require_nearly_whole,
    streams_in,
)
from asrkit.audio.tracks import Track, TrackChoice
from asrkit.errors import UserError

if TYPE_CHECKING:
    from asrkit.audio.ffmpeg import Ffmpeg

_UNKNOWN_FRAMES = 2**62  # libsndfile gives more than this for FLAC that was written to a pipe


class Decoder(Protocol):
    """An open audio file. Unless it `can_seek`, it is read only once, by `blocks` or `count`."""

    rate: int
    channels: int
    can_seek: bool  # whether `blocks` gets to its start without decoding what is before
    missing: float  # the seconds by which the file is shorter than its header states
    tracks: Sequence[Track]  # the one that is decoded, and then the others; none in plain audio

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        """Yield those of these frames that exist, in float32 blocks of (frames, channels)."""

    def count(self) -> int:
        """Count the frames, without decoding them where that is possible."""

    def close(self) -> None: ...


def open_decoder(file: BinaryIO, track: TrackChoice, checked: bool = True) -> Decoder:
    """Open a file, to be decoded to its real end.

    Unless `checked`, FLAC and Ogg are not searched for that end, and so may stop too early.
    """
    try:
        decoder = _identified(file, track)
    except UserError:
        name_if_cut_short(file)
        raise
    if not checked and isinstance(decoder, _Libsndfile) and decoder.container in ("flac", "ogg"):
        return decoder
    try:
        if (streams := streams_in(file, decoder.container)) == [file]:
            return _with_its_end(decoder)
    except UserError:
        decoder.close()
        raise
    decoder.close()
    return _open_stream(streams[0], track) if len(streams) == 1 else _Joined(streams, track)


def _open_stream(stream: Any, track: TrackChoice) -> Decoder:
    missing = 0.0
    if stream.share_present < 1:
        with closing(_identified(stream, track)) as counter:
            seconds = counter.count() / counter.rate
        require_nearly_whole(seconds, stated := seconds / stream.share_present)
        missing = stated - seconds
    decoder = _with_its_end(_identified(stream, track))
    decoder.missing = missing
    return decoder


def _identified(stream: Any, track: TrackChoice) -> "_Libsndfile | Ffmpeg":
    """Open a stream with the library that reads its container, trusting its header."""
    stream.seek(0)
    if not (magic := stream.read(4)):
        raise UserError("is empty")
    # libsndfile stops at its own estimate of an MP3's length, and takes Ogg's first stream.
    may_be_mp3 = magic.startswith((b"ID3", b"\xff"))
    is_for_ffmpeg = may_be_mp3 or (magic == b"OggS" and may_have_tracks(stream))
    if not is_for_ffmpeg and (sound := _Libsndfile.attempt(stream)):
        return sound
    from asrkit.audio.ffmpeg import Ffmpeg  # slow to import, and most corpora never need it

    decoder = Ffmpeg(stream, track)
    if may_be_mp3:  # the other checks would not find their header behind an ID3 tag
        decoder.container = "mp3"
    return decoder


def _with_its_end(decoder: Decoder) -> Decoder:
    if isinstance(decoder, _Libsndfile):
        decoder.require_last_sample()
    return decoder


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        return False  # or soundfile would seek after each block


class _Libsndfile:
    missing = 0.0
    tracks: Sequence[Track] = ()

    def __init__(self, sound: _Sequential) -> None:
        self._sound, self._is_unread = sound, True
        self.container: str = sound.format.lower()
        self.rate: int = sound.samplerate
        self.channels: int = sound.channels
        # The telephone codecs cannot seek, nor can FLAC of unknown length be relied on to.
        self.can_seek: bool = soundfile.SoundFile.seekable(sound) and sound.frames < _UNKNOWN_FRAMES

    @classmethod
    def attempt(cls, stream: Any) -> "_Libsndfile | None":
        """Return None for what libsndfile cannot read, and for MP3 within another container."""
        try:
            sound = _Sequential(_fastest_source(stream))
        except soundfile.LibsndfileError:
            return None
        if sound.subtype.startswith("MPEG"):
            sound.close()
            return None
        waveforms.require_usable(sound.samplerate, sound.channels)
        return cls(sound)

    def require_last_sample(self) -> None:
        """Refuse FLAC that is cut short, which only decoding its end shows."""
        if self.container == "flac" and 0 < self._sound.frames < _UNKNOWN_FRAMES:
            try:
                self._sound.seek(self._sound.frames - 1)
                self._is_unread = False
            except soundfile.LibsndfileError:
                raise UserError("is cut short: its end is missing") from None

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        sound = self._sound
        stop = sound.frames if stop is None else min(stop, sound.frames)
        if start >= stop:
            return iter(())
        if start and not self.can_seek:
            return waveforms.between(self._read(0, stop), start, stop)
        return self._read(start, stop)

    def _read(self, position: int, stop: int) -> Iterator[np.ndarray]:
        # NumPy makes floats of 16-bit samples several times faster than libsndfile does.
        dtype = "int16" if self._sound.subtype == "PCM_16" else "float32"
        try:
            if position or not self._is_unread:
                self._sound.seek(position)
            self._is_unread = False
            while count := min(waveforms.block_frames(self.channels), stop - position):
                if not len(block := self._sound.read(count, dtype=dtype, always_2d=True)):
                    return
                position += len(block)
                if dtype == "float32":
                    waveforms.require_sane(block)
                yield block * np.float32(2**-15) if dtype == "int16" else block
        except soundfile.LibsndfileError as error:
            cause = f"is damaged ({error.error_string.rstrip('.')})"
            raise UserError(cause, cure="Copy it again, or leave it out.") from None

    def count(self) -> int:
        """Count the frames. Floats are always read, since they may be NaN or far too loud."""
        if self._sound.frames > _UNKNOWN_FRAMES or self._sound.subtype in ("FLOAT", "DOUBLE"):
            return sum(map(len, self.blocks()))
        return self._sound.frames

    def close(self) -> None:
        self._sound.close()


def _fastest_source(file: Any) -> Any:
    """Return a descriptor if there is one, which libsndfile reads with no calls into Python."""
    file.seek(0)
    if not isinstance(file, io.FileIO):
        return file
    return os.dup(file.fileno())  # its own, since version 1.2.0 closes one that it cannot read


class _Joined:
    """Files that were put end to end, at the sample rate and with the channels of the first."""

    can_seek = False

    def __init__(self, streams: Sequence[Any], track: TrackChoice) -> None:
        self._streams, self._track, self.missing = streams, track, 0.0
        with closing(_open_stream(streams[0], track)) as first:
            self.rate, self.channels, self.tracks = first.rate, first.channels, first.tracks

    def _decoders(self) -> Iterator[Decoder]:
        for stream in self._streams:
            with closing(_open_stream(stream, self._track)) as decoder:
                self.missing = decoder.missing  # only the last can be short
                yield decoder

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[np.ndarray]:
        blocks = ((block, each.rate) for each in self._decoders() for block in each.blocks())
        return waveforms.between(waveforms.conformed(blocks, self.rate, self.channels), start, stop)

    def count(self) -> int:
        return round(sum(each.count() * self.rate / each.rate for each in self._decoders()))

    def close(self) -> None:
        pass
