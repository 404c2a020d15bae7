"""A user's model with ESPnet1's `ASRInterface`, whether or not it imports ESPnet."""
