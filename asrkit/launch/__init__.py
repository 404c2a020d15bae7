"""Running jobs through Kaldi-style launchers. This needs the standard library alone."""
