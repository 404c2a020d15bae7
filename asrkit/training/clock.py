"""How far training has come."""

from dataclasses import dataclass


@dataclass
class Clock:
    updates: int = 0  # successful ones
    epoch: float = 0.0  # with its fraction, at the start of the window
    epochs: float = 1.0  # the epoch at which training is planned to end
    turn: str = "main"  # the optimiser whose pass this is, where they take turns
