"""The commands that prepare speech, text and features."""
