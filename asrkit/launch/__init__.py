"""Running jobs through Kaldi-style launchers. This loads no heavy library."""
