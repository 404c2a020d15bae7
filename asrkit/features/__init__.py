"""From audio to normalised, augmented filterbanks."""
