"""Speech from text, by other programs' voices."""
