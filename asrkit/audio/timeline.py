"""From a container's timestamps to a player's time, in which subtitles are written."""

from asrkit.errors import UserError

MIN_GAP, MAX_GAP = 0.1, 3600  # seconds. Less is a codec's delay, or the jitter of a clock
# Seconds from one picture to the next. Pictures are stored out of order, but not by this much.
_MIN_PICTURE_STEP, _MAX_PICTURE_STEP = -1.0, 10.0


class Timeline:
    """`origin` is the timestamp of time 0, in seconds.

    A broadcast's clock `may_restart`, as at a splice. A jump that the picture shares is then no
    gap in the sound, and nor is one that goes back.
    """

    def __init__(self, origin: float, may_restart: bool) -> None:
        self.origin, self._may_restart = origin, may_restart
        self._restarts = 0.0  # by how much the picture's clock has jumped, in all
        self._first_origin = origin
        self._next_picture: float | None = None

    def see_picture(self, timestamp: float, duration: float) -> None:
        step = 0.0 if self._next_picture is None else timestamp - self._next_picture
        if not _MIN_PICTURE_STEP < step < _MAX_PICTURE_STEP:
            self._restarts += step
        self._next_picture = timestamp + duration

    def silence_before(self, timestamp: float, time: float) -> float:
        """Return the seconds from `time`, where the sound so far ends, to this timestamp."""
        gap = timestamp - self.origin - time
        if self._may_restart and abs(gap) > MIN_GAP:
            by_picture = timestamp - self._first_origin - self._restarts - time
            gaps = (each for each in (gap, by_picture) if -MIN_GAP < each <= MAX_GAP)
            gap = min(gaps, default=0.0)
            self.origin = timestamp - time - gap
        if gap > MAX_GAP:
            cause = f"its timestamps jump by {gap:.0f} s, and the limit is {MAX_GAP}"
            raise UserError(cause, cure="Convert it to WAV or FLAC, or leave it out.")
        return gap if gap > MIN_GAP else 0.0
