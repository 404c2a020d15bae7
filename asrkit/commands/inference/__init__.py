"""The commands that run, score and ship models."""
