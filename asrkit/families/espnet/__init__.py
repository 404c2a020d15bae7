"""A user's class with ESPnet1's `ASRInterface`. Only this family needs ESPnet installed."""
