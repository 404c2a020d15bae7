"""ESPnet1's commands, as modules and as programs."""
