"""asrkit's own stored formats, each with a version."""
