"""Running a fork of ESPnet1's updater inside our training loop."""
