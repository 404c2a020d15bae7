"""Text-to-speech networks, which speak in the recogniser's own features."""
