"""TEMPORARY"""

from asrkit.formats.wav_entries import entry_at_speed, without_speed

__all__ = ["entry_at_speed", "without_speed"]
